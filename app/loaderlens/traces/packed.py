"""The record of a batch that is like an earlier one, as bytes: its worker, IDs, digests and labels.

The bytes of its fields may follow, when its contents are kept.
"""

from functools import cache
from struct import Struct

import numpy as np

from loaderlens.traces.batches import Array, BatchRecord

LABEL_CODES = {int: "q", float: "d", bool: "?"}
WORKER = Struct("<q")


@cache
def _packing(rows: int, label_code: str) -> Struct:
    return Struct(f"{WORKER.format}{rows}q{rows}Q{label_code * rows}")


def packing_like(model: BatchRecord) -> Struct:
    """Labels that are no numbers do not fit it."""
    return _packing(len(model.ids), LABEL_CODES.get(type(model.labels[0]), "q") if model.labels else "")


def worker_of(data: bytes) -> int:
    return int(WORKER.unpack_from(data)[0])


def unpacked(data: bytes, model: BatchRecord) -> BatchRecord:
    """`model` is the last record from the same worker that was not packed."""
    packing = packing_like(model)
    rows, (worker, *values) = len(model.ids), packing.unpack_from(data)
    ids, digests, labels = values[:rows], values[rows : 2 * rows], values[2 * rows :]
    contents, at = {}, packing.size
    for name, kept in (model.contents or {}).items() if len(data) > at else ():
        like = kept["array"]
        contents[name] = {"array": np.ndarray(like.shape, like.dtype, data, at), "shape": kept["shape"]}
        at += like.nbytes
    return BatchRecord(worker, ids, labels or None, digests, model.layout, {}, 0, {}, contents or None)


def ids_of(data: bytes, rows: int) -> Array:
    return np.frombuffer(data, "<i8", rows, WORKER.size)


def through_members(data: bytes, rows: int, members: Array) -> bytes:
    """With a Subset's keys replaced by the indices under it."""
    ids = members.take(ids_of(data, rows))
    return data[: WORKER.size] + ids.tobytes() + data[WORKER.size + ids.nbytes :]
