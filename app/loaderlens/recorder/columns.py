"""One field of all the samples in a batch, copied before the collate can change it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any, TypeAlias

import numpy as np
import torch
from xxhash import xxh3_64_intdigest

from loaderlens.recorder.fields import MAX_DEPTH, NUMBERS, as_array, named_parts
from loaderlens.traces.batches import Array
from loaderlens.traces.packed import row_bytes


@dataclass
class Numbers:
    """The samples' values end to end, and each sample's shape."""

    flat: Array
    shapes: Array  # (sample, axis)
    _bounds: list[int] | None = None

    @classmethod
    def of_rows(cls, rows: Array) -> "Numbers":
        shapes = np.empty((len(rows), rows.ndim - 1), np.int64)
        shapes[:] = rows.shape[1:]
        return cls(rows.reshape(-1), shapes)

    @classmethod
    def of_arrays(cls, arrays: Sequence[Array]) -> "Numbers":
        shapes = np.array([array.shape for array in arrays], np.int64)
        return cls(np.concatenate(arrays, axis=None), shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def bounds(self) -> list[int]:
        if self._bounds is None:
            sizes = self.shapes[:, 0] if self.shapes.shape[1] == 1 else self.shapes.prod(axis=1)
            self._bounds = list(accumulate(sizes.tolist(), initial=0))
        return self._bounds

    def pieces(self) -> Iterable[Any]:
        """Each sample's bytes."""
        flat = np.ascontiguousarray(self.flat)
        if not self.shapes.shape[1]:
            return row_bytes(flat, len(flat))
        return map(flat.__getitem__, map(slice, self.bounds, self.bounds[1:]))

    def sample(self, index: int) -> Array:
        return self.flat[self.bounds[index] : self.bounds[index + 1]].reshape(self.shapes[index])

    def take(self, order: Sequence[int]) -> "Numbers":
        return Numbers.of_arrays([self.sample(index) for index in order])


Column: TypeAlias = Numbers | Sequence[Any]


def snapshot(values: Sequence[Any]) -> Column:
    """Numbers where the values are numeric and have the same number of axes; else the values themselves."""
    first = values[0]
    try:
        if isinstance(first, torch.Tensor) and first.ndim == 1:
            flat = as_array(torch.cat(list(values)), spare=True)
            lengths = np.fromiter(map(torch.Tensor.numel, values), np.int64, len(values))
            return values if flat is None else Numbers(flat, lengths[:, None])
        if isinstance(first, torch.Tensor) and first.ndim == 0:
            flat = as_array(torch.stack(list(values)), spare=True)
            return values if flat is None else Numbers.of_rows(flat)
        if isinstance(first, NUMBERS):
            column = Numbers.of_rows(np.array(values))
        elif isinstance(first, (list, tuple)) and not (first and isinstance(first[0], (list, tuple))):
            if first and not isinstance(first[0], NUMBERS):
                return values
            lengths = np.fromiter(map(len, values), np.int64, len(values))
            column = Numbers(np.array(list(chain.from_iterable(values))), lengths[:, None])
        else:
            arrays = [np.array(v) if isinstance(v, (list, tuple)) else as_array(v) for v in values]
            if any(array is None for array in arrays):
                return values
            column = Numbers.of_arrays([array for array in arrays if array is not None])
    except (TypeError, ValueError, RuntimeError):  # the samples disagree on what this field is
        return values
    return column if column.flat.dtype.kind in "biufc" and column.flat.ndim == 1 else values


def columns_of_batch(leaves: Mapping[str, Any], arrays: Mapping[str, Array], rows: int) -> dict[str, Column]:
    """The columns of a batch that is known to hold one sample per row."""
    columns: dict[str, Column] = {}
    for name, leaf in leaves.items():
        if name in arrays:
            if arrays[name].shape[:1] == (rows,):
                columns[name] = Numbers.of_rows(arrays[name])
        elif isinstance(leaf, (list, tuple)) and len(leaf) == rows:
            columns[name] = snapshot(leaf)
    return columns


def digest_samples(columns: Mapping[str, Column], count: int) -> list[int] | None:
    """A hash of each sample's content, or None when some field's content cannot be read."""
    digests = [0] * count
    for column in columns.values():
        pieces: Any = column.pieces() if isinstance(column, Numbers) else list(map(content_bytes, column))
        if not isinstance(column, Numbers) and None in pieces:
            return None
        digests = list(map(xxh3_64_intdigest, pieces, digests))
    return digests if columns else None


def content_bytes(value: Any, depth: int = 0) -> bytes | None:
    """Bytes that are equal for equal content, in any process."""
    if isinstance(value, bytes):
        return value
    if value is None or isinstance(value, (str, int, float)):
        return str(value).encode(errors="backslashreplace")
    if (array := as_array(value)) is not None:
        return array.tobytes()
    if depth >= MAX_DEPTH:
        return None
    parts = named_parts(value)
    if parts is None and not isinstance(value, (list, tuple, np.ndarray)):
        parts = getattr(value, "__dict__", None)
        if not parts:
            # Paths, dates and the like spell out their value; the default repr is only an address.
            return None if " at 0x" in repr(value) else content_bytes(repr(value))
    pieces = [content_bytes(item, depth + 1) for item in (value if parts is None else parts.values())]
    return None if None in pieces else b"\0".join(filter(None, pieces))
