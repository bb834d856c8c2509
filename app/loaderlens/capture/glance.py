"""The quickest look at a batch: its labels, whether it has a row for each sample, and whether it is finite.

It is for *plain* loaders, whose integer keys, or turns in a stream, each gave one sample in every described batch.
"""

import math
import sys
from collections.abc import Collection, Sequence
from ctypes import string_at
from operator import itemgetter
from typing import Any

import numpy as np
from torch import Tensor, strided

from loaderlens.capture.arrays import MAX_MAPPED_BYTES, is_mapped, is_on_host
from loaderlens.capture.columns import snapshot
from loaderlens.capture.fetch import Fetch
from loaderlens.capture.fields import ARRAYS, as_array, shape_of, split_batch, split_samples
from loaderlens.capture.habits import Habits
from loaderlens.capture.inert import is_a, sequence_items
from loaderlens.capture.label_field import field_values
from loaderlens.capture.packer import leaves_of
from loaderlens.model.batches import BatchRecord
from loaderlens.model.layout import NO_LOSS
from loaderlens.model.tokens.summary import TOKEN_ROWS, Column
from loaderlens.model.values import TARGET_NAME

MAX_ROW_AXES = 3
MAX_SCANNED_BYTES = 2**14
TENSORS = {Tensor}


def learn_row_axes(habits: Habits, fetch: Fetch, rows: int) -> None:
    """From a batch whose rows were counted."""
    found = []
    for place, leaf in enumerate(fetch.leaves.values()):
        found += [(place, axis) for axis, size in enumerate(shape_of(leaf)) if size == rows]
    if habits.row_axes is not None:
        found = list(set(found).intersection(habits.row_axes))
    habits.leaves, habits.row_axes = len(fetch.leaves), sorted(found)


def learn_leaf_types(habits: Habits, fetch: Fetch, batch: object) -> None:
    entries = leaves_of(batch)
    habits.leaf_types = None
    if list(map(id, entries)) == list(map(id, fetch.leaves.values())):
        habits.leaf_types = list(map(type, entries))


def learn_loss_leaves(habits: Habits, fetch: Fetch, record: BatchRecord) -> None:
    tables = [rows for measure, rows in (record.measures or {}).items() if measure.name == TOKEN_ROWS.name]
    found = []
    if tables and habits.loss_leaves != []:
        loss = sum(int(np.asarray(table)[:, Column.LOSS].sum()) for table in tables)
        for place, (name, leaf) in enumerate(fetch.leaves.items()):
            if TARGET_NAME.search(name) and _labelled_cells(leaf) == loss:
                found.append(place)
    if habits.loss_leaves is not None:
        found = [place for place in found if place in habits.loss_leaves]
    habits.loss_leaves = found


def loss_tokens(habits: Habits, leaves: Collection[Any]) -> list[int]:
    """How many positions get loss, as one number; none if that is not known."""
    if not habits.loss_leaves or len(leaves) != habits.leaves:
        return []
    count = _labelled_cells(list(leaves)[habits.loss_leaves[0]])
    return [] if count is None else [count]


def _labelled_cells(leaf: object) -> int | None:
    array = as_array(leaf)
    if array is None or array.ndim < 2 or array.dtype.kind != "i":
        return None
    return int(np.count_nonzero(array != NO_LOSS))


def leaves_at_a_glance(habits: Habits, batch: object, rows: int) -> Collection[Any]:
    leaves = leaves_of(batch)
    if list(map(type, leaves)) == habits.leaf_types:
        return leaves
    return split_batch(batch, rows).values()


def has_rows(habits: Habits, leaves: Collection[Any], rows: int) -> bool:
    """Whether the axes that have always counted the rows say that there are so many.

    Where there is none, as for packed samples, the full description could not count them either.
    """
    if habits.hides_losses or habits.row_axes is None or len(leaves) != habits.leaves:
        return False
    listed = list(leaves)
    for place, axis in habits.row_axes[:MAX_ROW_AXES]:
        leaf = listed[place]
        if type(leaf) is tuple or type(leaf) is list:
            shape: Sequence[int] = (len(leaf),)
        else:
            shape = leaf.shape if type(leaf) is Tensor and not leaf.is_nested else shape_of(leaf)
        if len(shape) <= axis or shape[axis] != rows:
            return False
    return True


def labels_of(samples: Sequence[Any], label: str) -> list[Any] | None:
    values = _values_of(samples, label)
    if values is None:
        return None
    kinds = set(map(type, values))
    if kinds == {int}:
        return list(values)
    if kinds == TENSORS and all(map(is_on_host, values)) and set(map(Tensor.numel, values)) == {1}:
        return list(map(Tensor.item, values))
    return field_values({label: snapshot(values)}, label, "label")


def stacked_labels(batch: object, samples: Sequence[Any], label: str) -> list[Any] | None:
    """For the default collate, which leaves the samples as they are."""
    leaf = None
    if type(batch) is dict:
        leaf = batch.get(label)
    elif type(batch) is list and label.isdecimal():
        leaf = batch[int(label)]
    if type(leaf) is Tensor and leaf.ndim == 1 and is_on_host(leaf) and not leaf.is_complex():
        return leaf.tolist()
    return labels_of(samples, label)


def _values_of(samples: Sequence[Any], name: str) -> Sequence[Any] | None:
    kinds = set(map(type, samples))
    try:
        if kinds == {dict}:
            return list(map(itemgetter(name), samples))
        if kinds == {tuple}:
            return list(map(itemgetter(int(name)), samples))
    except (LookupError, ValueError):  # it lies deeper
        pass
    return split_samples(samples).get(name)


def carries_labels(leaves: Collection[Any], labels: list[Any] | None) -> bool:
    """Whether a field holds these labels in their order, and another order would show."""
    if not labels or labels.count(labels[0]) == len(labels):
        return False
    for leaf in leaves:
        is_column = type(leaf) is Tensor and not leaf.is_nested and leaf.shape == (len(labels),)
        if is_column and is_on_host(leaf) and leaf.layout is strided and leaf.tolist() == labels:
            return True
    return False


def seem_finite(values: Collection[Any], depth: int = 0) -> bool:
    """Goes by sums, which may also overflow. What the full description leaves unread is passed over."""
    for value in values:
        if type(value) is Tensor:
            if value.is_floating_point() and not _is_finite_tensor(value):
                return False
        elif is_a(value, ARRAYS):
            if not _is_finite_array(value):
                return False
        elif depth < 2 and not seem_finite(_arrays_in(value), depth + 1):
            return False
    return True


def _arrays_in(value: object) -> Collection[Any]:
    """Of a list with an array or a dict for each sample, or of such a dict."""
    if type(value) is dict:
        return value.values()
    items = sequence_items(value)
    if items and is_a(items[0], (*ARRAYS, dict)):
        return items
    return ()


def _is_finite_tensor(tensor: Tensor) -> bool:
    is_usual = tensor.layout is strided and not (tensor.is_nested or tensor.requires_grad)
    if is_usual and is_on_host(tensor) and tensor.itemsize >= 4:
        return _has_small_exponents(tensor) or math.isfinite(tensor.sum().item())
    return _is_finite_array(tensor)


def _has_small_exponents(tensor: Tensor) -> bool:
    """An exponent that is not finite fills its number's top byte. A few are read before torch can begin a sum."""
    size, step = tensor.nbytes, tensor.itemsize
    if size > MAX_SCANNED_BYTES or sys.byteorder != "little" or not tensor.is_contiguous():
        return False
    top_bytes = string_at(tensor.data_ptr(), size)[step - 1 :: step]
    return 0x7F not in top_bytes and 0xFF not in top_bytes


def _is_finite_array(value: object) -> bool:
    array = as_array(value)
    if array is None or array.dtype.kind != "f" or (array.nbytes > MAX_MAPPED_BYTES and is_mapped(array)):
        return True
    return bool(np.isfinite(array).all())
