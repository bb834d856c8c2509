"""Notices when loading rewrites what the dataset stores, or hands out one buffer as several samples."""

import sys
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import ConcatDataset, IterableDataset, Subset
from xxhash import xxh3_64_intdigest

from loaderlens.recorder.fields import ARRAYS, NUMBERS, as_array, split_samples
from loaderlens.recorder.held import held_objects, stored_rows
from loaderlens.traces.batches import Array

WATCHED_SAMPLES = 4
MAX_STORES = 6
MIN_ROWS = 4
FEW_VALUES = 8
NO_ROWS = sys.maxsize  # a stream's size: no store has a row for each of its samples
MAX_DEPTH, MAX_ITEMS, HASHED_VALUES = 3, 256, 2**14
WHOLE_STORE_BYTES = 2**18


def _digest(value: Any, depth: int = 0) -> int | None:
    """Reads a bounded part of the value, as a stored row may be a whole volume, or refer to its dataset."""
    if (
        type(value) is torch.Tensor
        and value.is_cpu
        and value.layout is torch.strided
        and value.numel() <= FEW_VALUES
    ):
        return hash(repr(value.tolist()))  # quicker than making an array of it
    if isinstance(value, ARRAYS):
        array = None if getattr(value, "is_cuda", False) else as_array(value)
        return None if array is None else xxh3_64_intdigest(thinned_bytes(array))
    if value is None or isinstance(value, (*NUMBERS, str)):
        return None if value is None else hash(repr(value))
    parts = value if isinstance(value, (dict, list, tuple)) else getattr(value, "__dict__", None)
    if parts is None or depth == MAX_DEPTH:
        return None
    items = islice(parts.values() if isinstance(parts, dict) else parts, MAX_ITEMS >> 2 * depth)
    return hash((len(parts), *(_digest(item, depth + 1) for item in items)))


def thinned_bytes(array: Array) -> bytes:
    return (
        array if array.size <= HASHED_VALUES else array.flat[:: array.size // HASHED_VALUES | 1]
    ).tobytes()


def _root(dataset: Any, index: int) -> tuple[Any, int]:
    while isinstance(dataset, (Subset, ConcatDataset)):
        if isinstance(dataset, Subset):
            dataset, index = dataset.dataset, int(dataset.indices[index])
        else:
            part = int(np.searchsorted(dataset.cumulative_sizes, index, side="right"))
            dataset, index = dataset.datasets[part], index - [0, *dataset.cumulative_sizes][part]
    return dataset, index


def _is_small(store: Any) -> bool:
    """Whether hashing all of it is quick."""
    if type(store) is dict or type(store) is list:
        first = next(iter(store.values() if type(store) is dict else store), None)
        each = first.nbytes + 1000 if isinstance(first, ARRAYS) else 200 * stored_rows(first)
        return len(store) >= MIN_ROWS and 0 < each * len(store) <= WHOLE_STORE_BYTES
    return isinstance(store, ARRAYS) and stored_rows(store) >= MIN_ROWS and store.nbytes <= WHOLE_STORE_BYTES


class _Watched(NamedTuple):
    path: str
    place: int
    store: Any
    row: int | None  # None for all of the store
    before: int | None
    is_data: bool  # it has a row for every sample, so it is no scratch buffer


class StoredRows:
    """Hashes the stored rows of a fetch's first samples before it and after it."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._stores: dict[int, tuple[int, list[tuple[str, Any, bool]]]] = {}
        self._watched: list[_Watched] = []

    def _stores_of(self, root: Any) -> tuple[int, list[tuple[str, Any, bool]]]:
        if id(root) not in self._stores:
            size = (
                NO_ROWS if isinstance(root, IterableDataset) else len(root) if hasattr(root, "__len__") else 0
            )
            held = [
                (
                    path,
                    one,
                    stored_rows(one) >= size
                    or (size < NO_ROWS and type(one) is dict and type(next(iter(one), None)) is int),
                )
                for path, one in (held_objects(root, through_code=True) if size else ())
            ]
            stores = [one for one in held if one[2]] + [
                one for one in held if not one[2] and _is_small(one[1])
            ]
            self._stores[id(root)] = size, stores[:MAX_STORES]
        return self._stores[id(root)]

    def before_fetch(self, keys: list[Any] | None) -> None:
        self._watched = []
        for place, key in enumerate([0] if keys is None else keys[:WATCHED_SAMPLES]):
            root, index = _root(self._dataset, key) if type(key) is int else (None, 0)
            size, stores = self._stores_of(root)
            for path, store, is_data in stores if 0 <= index < size else ():
                # Windows over a series, or a list of indices, reach rows other than their own.
                whole = not is_data or (len(store) > size and _is_small(store))
                if not (whole and place):
                    row = None if whole else index
                    self._watched.append(
                        _Watched(path, place, store, row, _digest(_row(store, row)), is_data)
                    )

    def after_fetch(self) -> dict[str, dict[str, list[int]]]:
        """For each store that changed, the places in the fetch of the samples that changed it."""
        changed: dict[str, dict[str, list[int]]] = {"mutated": {}, "touched": {}}
        for one in self._watched:
            value = _row(one.store, one.row)
            if one.before is not None and _digest(value) != one.before:
                counter = isinstance(value, NUMBERS) or getattr(value, "ndim", None) == 0
                changed["mutated" if one.is_data and not counter else "touched"].setdefault(
                    one.path, []
                ).append(one.place)
        return changed


def _row(store: Any, row: int | None) -> Any:
    if row is None:
        return store
    return store.get(row) if type(store) is dict else store[row] if row < len(store) else None


def _address(value: Any) -> int | None:
    if isinstance(value, ARRAYS):
        if not stored_rows(value):
            return None
        return int(value.data_ptr() if isinstance(value, torch.Tensor) else value.ctypes.data)
    return id(value) if isinstance(value, (list, dict)) else None


class SharedBuffers:
    """Samples may share a constant. What they share is a buffer if a later fetch overwrites it."""

    def __init__(self) -> None:
        self._shared: list[tuple[str, Any, int | None]] = []

    def after_fetch(self, samples: list[Any], keys: list[Any] | None) -> str | None:
        """The field whose buffer this fetch overwrote; empty if it is the sample itself."""
        overwritten = next((name for name, value, before in self._shared if _digest(value) != before), None)
        self._shared = []
        # One index drawn twice gives the same object, and is no sign of anything.
        samples = list(dict(zip(keys or range(len(samples)), samples)).values())[: 4 * WATCHED_SAMPLES]
        for name, values in [*split_samples(samples).items(), ("", samples)] if samples else ():
            first = _address(values[0])
            if first is not None and first in map(_address, values[1:]):
                self._shared.append((name, values[0], _digest(values[0])))
        return overwritten
