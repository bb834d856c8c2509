"""One field of all the samples in a batch, copied before the collate can change it."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import torch
from xxhash import xxh3_64_intdigest

from loaderlens.capture.arrays import NUMPY_TYPES, dtype_of, is_bulky, is_on_host
from loaderlens.capture.fields import (
    ARRAYS,
    MAX_DEPTH,
    NUMBERS,
    NUMERIC_KINDS,
    as_array,
    named_parts,
    shape_of,
)
from loaderlens.capture.inert import attributes, is_a, package_of, plain_text, sequence_items
from loaderlens.model.batches import Array
from loaderlens.model.numbers import Numbers as Numbers

MAX_ITEMS = 4096  # Python objects that are read for one value
MAX_LISTED_NUMBERS = 2**18  # a longer Python list takes too long to convert
MAX_SHARED_VALUES = 2**14  # a larger value that every sample holds is a corpus, not the sample's own


class Unread:
    """Stands in a column for a value that was not read."""

    __slots__ = ()


UNREAD = Unread()

Column: TypeAlias = Numbers | Sequence[Any]


def is_readable(column: Column) -> bool:
    """Whether anything can be learnt from the values of a column."""
    return isinstance(column, Numbers) or content_bytes(column[0]) is not None


def is_too_much(values: Sequence[object]) -> bool:
    """Whether a field holds whole memory maps, or a corpus that every sample points to."""
    first = values[0]
    if is_a(first, ARRAYS):
        if _may_be_bulky(values) and any(map(is_bulky, values)):
            return True
    elif sequence_items(first) is None:
        return False
    shared = len(values) > 1 and first is values[1] and first is values[-1]
    return shared and math.prod(shape_of(first)) > MAX_SHARED_VALUES


def _may_be_bulky(values: Sequence[Any]) -> bool:
    """A quick look that clears the usual small tensors."""
    if set(map(type, values)) <= {torch.Tensor}:
        return max(map(torch.Tensor.numel, values)) > MAX_SHARED_VALUES
    return True


def snapshot(values: Sequence[Any], from_device: bool = False) -> Column:
    """Numbers where the values are numeric and have the same number of axes; else the values themselves."""
    if (column := small_vectors(values)) is not None:
        return column
    kinds = set(map(type, values))
    try:
        if kinds == {torch.Tensor} and _are_plain_scalars(values):
            column = _joined_scalars(values)
        elif _are_numbers(kinds):
            column = Numbers.of_rows(np.array(values))
            if len(kinds) > 1:
                column.own_bytes = [np.array(value).tobytes() for value in values]
        else:
            column = _joined_lists(values) or _joined_arrays(values, from_device)
    except (TypeError, ValueError, RuntimeError):  # the samples disagree on what this field is
        return values
    if column is None or column.flat.dtype.kind not in NUMERIC_KINDS or column.flat.ndim != 1:
        return values
    return column


def _are_numbers(kinds: set[type]) -> bool:
    return kinds <= {int, float} or all(issubclass(kind, NUMBERS) for kind in kinds)


def _is_plain(tensor: torch.Tensor) -> bool:
    is_dense = tensor.layout is torch.strided and not tensor.is_nested
    return is_dense and tensor.dtype in NUMPY_TYPES and not tensor.requires_grad and is_on_host(tensor)


def small_vectors(values: Sequence[Any]) -> Numbers | None:
    """The usual tensors of tokens or features, copied in one call. None for all else, and for what may be too much."""
    first = values[0] if values else None
    if type(first) is not torch.Tensor or first.ndim != 1 or not _is_plain(first):
        return None
    if len(set(map(type, values))) > 1 or not _have_one_type(values):
        return None
    lengths = list(map(torch.Tensor.numel, values))
    if max(lengths) > MAX_SHARED_VALUES:
        return None
    try:
        flat = torch.cat(tuple(values)).numpy()
    except (TypeError, RuntimeError):  # a later one is of another kind, or on another device
        return None
    if flat.ndim != 1:
        return None
    return Numbers(flat, np.array(lengths, np.int64, ndmin=2).T)


def _are_plain_scalars(tensors: Sequence[torch.Tensor]) -> bool:
    if tensors[0].ndim or not _is_plain(tensors[0]):
        return False
    return all(map(is_on_host, tensors)) and _have_one_type(tensors)


def _have_one_type(tensors: Sequence[torch.Tensor]) -> bool:
    return len(set(map(dtype_of, tensors))) == 1


def _joined_scalars(tensors: Sequence[torch.Tensor]) -> Numbers | None:
    flat = as_array(torch.stack(list(tensors)), spare=True)
    if flat is None:
        return None
    return Numbers.of_rows(flat)


def _joined_lists(values: Sequence[Any]) -> Numbers | None:
    """Flat lists of numbers, copied in one call."""
    if not set(map(type, values)) <= {list, tuple}:
        return None
    if values[0] and not is_a(values[0][0], NUMBERS):
        return None
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    if lengths.max() > MAX_LISTED_NUMBERS:
        return None
    flat = list(chain.from_iterable(values))
    kinds = set(map(type, flat))
    if not _are_numbers(kinds):
        return None
    column = Numbers(np.array(flat), lengths[:, None])
    if len(kinds) > 1 and not (kinds == {int, float} and all(float in map(type, row) for row in values)):
        column.own_bytes = [np.array(row).tobytes() for row in values]
    return column


def _joined_arrays(values: Sequence[object], from_device: bool) -> Numbers | None:
    """Any tensors, arrays, images or nested lists, read one by one."""
    arrays = []
    for value in values:
        if _lists_numbers(value):
            arrays.append(np.array(value))
            continue
        array = as_array(value, from_device=from_device)
        if array is None:
            return None
        arrays.append(array)
    return Numbers.of_arrays(arrays)


def _lists_numbers(value: object, depth: int = 0) -> bool:
    """Whether it is nested lists of numbers alone. NumPy would call into anything else that it met there."""
    items = sequence_items(value)
    if items is None or len(items) > MAX_LISTED_NUMBERS or depth == MAX_DEPTH:
        return False
    if not items or is_a(items[0], NUMBERS):
        return _are_numbers(set(map(type, items)))
    return all(type(item) is np.ndarray or _lists_numbers(item, depth + 1) for item in items)


def columns_of_batch(
    leaves: Mapping[str, object], arrays: Mapping[str, Array], rows: int
) -> dict[str, Column]:
    """The columns of a batch that is known to hold one sample per row."""
    columns: dict[str, Column] = {}
    for name, leaf in leaves.items():
        if name in arrays:
            if arrays[name].shape[:1] == (rows,):
                columns[name] = Numbers.of_rows(arrays[name])
        elif (items := sequence_items(leaf)) is not None:
            if len(items) != rows:
                continue
            if is_too_much(items):
                columns[name] = items
            else:
                columns[name] = snapshot(items)
        elif is_a(leaf, ARRAYS) and shape_of(leaf)[:1] == (rows,):
            columns[name] = [UNREAD] * rows
    return columns


def digest_samples(columns: Mapping[str, Column], count: int) -> list[int] | None:
    """A hash of each sample's content, or None when some field's content cannot be read."""
    if not columns:
        return None
    digests = [0] * count
    for column in columns.values():
        pieces = bytes_of_samples(column)
        if pieces is None:
            return None
        digests = list(map(xxh3_64_intdigest, pieces, digests))  # each field's hash seeds the next
    return digests


def bytes_of_samples(column: Column) -> Iterable[bytes] | None:
    if isinstance(column, Numbers):
        return column.pieces()
    pieces = []
    for value in column:
        piece = content_bytes(value)
        if piece is None:
            return None
        pieces.append(piece)
    return pieces


def content_bytes(value: object) -> bytes | None:
    """Bytes that are equal for equal content, in any process. None if it cannot all be read, or is too much."""
    return _ContentReader().read(value, 0)


class _ContentReader:
    """Reads one value, and gives up after a few objects or on coming back to one."""

    def __init__(self) -> None:
        self._items_left = MAX_ITEMS
        self._being_read: set[int] = set()

    def read(self, value: object, depth: int) -> bytes | None:
        if type(value) is bytes or type(value) is bytearray:
            return bytes(value)
        if is_a(value, ARRAYS) and is_bulky(value):
            return None
        if (array := as_array(value)) is not None:
            return array.tobytes()
        if (text := plain_text(value)) is not None:
            return text.encode(errors="backslashreplace")
        return self._read_container(value, depth)

    def _read_container(self, container: object, depth: int) -> bytes | None:
        if depth >= MAX_DEPTH or id(container) in self._being_read:
            return None
        items = _stored_values(container, depth)
        if items is None or len(items) > self._items_left:
            return None
        self._items_left -= len(items)
        self._being_read.add(id(container))
        pieces = []
        for item in items:
            piece = self.read(item, depth + 1)
            if piece is None:
                return None
            if piece:
                pieces.append(piece)
        self._being_read.remove(id(container))
        return b"\0".join(pieces)


def _stored_values(value: object, depth: int) -> Collection[object] | None:
    """The values that make up a container or an object; None if it does not simply store them."""
    if (parts := named_parts(value)) is not None:
        return parts.values()
    if type(value) is np.ndarray:  # of text or objects
        if value.size > MAX_ITEMS:
            return None
        return list(value.ravel().tolist())
    if (items := sequence_items(value)) is not None:
        return items
    # An object deep inside another is a reference, as to a neighbour. A lazy one does not store its content.
    is_lazy = is_a(value, (*ARRAYS, Mapping, Sequence)) or package_of(type(value)) == "PIL"
    if depth > 1 or is_lazy:
        return None
    return attributes(value).values() or None
