"""Hashes the stored rows behind a dataset's samples, so that they can be recognised under any transform."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Dataset, IterableDataset
from xxhash import xxh3_64_intdigest

from loaderlens.recorder.columns import Column, Numbers, snapshot
from loaderlens.recorder.fields import as_array, split_samples
from loaderlens.recorder.held import held_objects, spread_rows, stored_rows
from loaderlens.traces.batches import Array
from loaderlens.traces.packed import row_bytes

MAX_ROWS = 8192
MAX_BYTES = 8 * 2**20
LIST_ROWS = 2000  # Python objects are far slower to read than the rows of an array
DISK_ROWS = 128
SKETCH_SIZE = 512
NOT_KNOWN = 0
DROPPED_BITS = 12  # so that a hash is exact in JSON
BY_PLACE, BY_NAME = 1, 2  # the lowest bits of a hash: no row is stored, or only text such as a file's name


def is_distinctive(column: Column) -> bool:
    """Whether two samples could hardly be equal in this field by chance."""
    if not isinstance(column, Numbers):
        return all(isinstance(value, (str, bytes, PurePath)) for value in column) and (
            sum(len(str(value)) for value in column) >= 8 * len(column)
            and len(set(column)) >= 0.75 * len(column)
        )
    per_sample = 4 if column.flat.dtype.kind == "f" else 6
    some = column.flat[:: len(column.flat) // 1024 + 1]
    return len(column.flat) >= per_sample * len(column) and len(set(some.tolist())) >= 16


def origin_sketch(dataset: Any, size: int) -> dict[str, Any]:
    """The `positions` whose rows have the smallest `hashes`: two datasets keep the same ones of those they share."""
    hashes = _row_hashes(dataset, np.arange(min(size, MAX_ROWS)), size) >> np.uint64(DROPPED_BITS)
    known = np.flatnonzero(hashes)
    kept = np.sort(known[np.argsort(hashes[known], kind="stable")[:SKETCH_SIZE]])
    return {
        "positions": kept.tolist(),
        "hashes": hashes[kept].tolist(),
        "whole": len(kept) == size,
        "stored": not (hashes & np.uint64(BY_PLACE)).any(),
        "values": not (hashes & np.uint64(BY_PLACE | BY_NAME)).any(),
    }


def _row_hashes(dataset: Any, indices: Array, size: int) -> Array:
    if isinstance(dataset, ConcatDataset):
        hashes, ends = np.zeros(len(indices), np.uint64), dataset.cumulative_sizes
        for child, first, end in zip(dataset.datasets, [0, *ends], ends):
            own = (indices >= first) & (indices < end)
            hashes[own] = _row_hashes(child, indices[own] - first, end - first)
        return hashes
    attributes = list(getattr(dataset, "__dict__", {}).values())
    inner = [one for one in attributes if isinstance(one, Dataset) and not isinstance(one, IterableDataset)]
    lists = [found for one in attributes if (found := _index_list(one, size)) is not None]
    if len(inner) == 1 and hasattr(inner[0], "__len__") and inner[0] is not dataset:
        inner_size = len(inner[0])
        if len(lists) == 1 and lists[0].max() < inner_size:
            return _row_hashes(inner[0], lists[0][indices], inner_size)
        if inner_size == size:
            return _row_hashes(inner[0], indices, size)
    for through_code in (False, True):
        stores = [
            one for _, one in held_objects(dataset, through_code=through_code) if stored_rows(one) >= size
        ]
        stores = [one for one in stores[:8] if _distinctive_field(one) is not None]
        aligned = [one for one in stores if len(one) == size]
        # Of several globals, the code may choose one for each instance.
        if aligned and (len(aligned) == 1 or not through_code):
            return _hash_stores(aligned, indices, attributes)
        if len(stores) == 1 and len(lists) == 1 and lists[0].max() < len(stores[0]):
            return _hash_stores(stores, lists[0][indices], attributes)
    # With nothing stored, a sample is known by its place in this very object.
    name = f"{id(dataset)} {type(dataset).__name__} {size}".encode()
    places = [xxh3_64_intdigest(name, index) | BY_PLACE << DROPPED_BITS for index in indices.tolist()]
    return np.array(places, np.uint64)


def _index_list(value: Any, size: int) -> Array | None:
    """Indices into something else, as opposed to labels, which repeat."""
    if not size or (len(value) if isinstance(value, range) else stored_rows(value)) != size:
        return None
    if not isinstance(value[0], (int, np.integer)) and getattr(value, "ndim", 0) != 1:
        return None
    array = np.asarray(value.detach() if isinstance(value, torch.Tensor) else value)
    some = array[:1000]
    plausible = array.dtype.kind in "iu" and array.min() >= 0 and 2 * len(set(some.tolist())) > len(some)
    return array.astype(np.int64) if plausible else None


def _distinctive_field(store: Sequence[Any]) -> str | None:
    fields = split_samples([store[row] for row in spread_rows(len(store))])
    return next((name for name, values in fields.items() if is_distinctive(snapshot(values))), None)


def _hash_stores(stores: list[Any], indices: Array, attributes: list[Any]) -> Array:
    hashes, kind = [NOT_KNOWN] * len(indices), 0
    # A file's name stands for its content only within one folder.
    folders = str([one for one in attributes if isinstance(one, (str, PurePath))])
    for store in stores if len(indices) else ():
        name, table = _distinctive_field(store), as_array(store) if not isinstance(store, list) else None
        example = split_samples([store[0]]).get(name or "", [""])[0]
        first = _row_bytes(example, folders)
        kind |= BY_NAME if isinstance(example, (str, PurePath)) else 0
        most = LIST_ROWS if table is None else DISK_ROWS if isinstance(store, np.memmap) else MAX_ROWS
        wanted = indices[: min(MAX_BYTES // (len(first) + 1) + 1, most)]
        if table is None:
            rows = split_samples([store[index] for index in wanted.tolist()]).get(name or "", ())
            pieces: Any = (_row_bytes(row, folders) for row in rows)
        else:
            pieces = row_bytes(table[wanted], len(wanted))
        hashes = list(map(xxh3_64_intdigest, pieces, hashes))
    padded = np.array(hashes + [NOT_KNOWN] * (len(indices) - len(hashes)), np.uint64)
    kinds = np.uint64((BY_PLACE | BY_NAME) << DROPPED_BITS)
    return np.where(padded, padded & ~kinds | np.uint64(kind << DROPPED_BITS), padded)


def _row_bytes(row: Any, folders: str) -> bytes:
    array = as_array(np.array(row) if isinstance(row, (list, tuple)) else row)
    if array is not None:
        return array.tobytes()
    text = str(row)
    return (text if PurePath(text).is_absolute() else folders + text).encode(errors="backslashreplace")
