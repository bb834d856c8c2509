"""What a batch's values say about padding where its rows could not be measured."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from loaderlens.recorder.columns import Column, Numbers
from loaderlens.recorder.rows.own_masks import NO_LOSS, is_bookkeeping
from loaderlens.traces.batches import Array

MAX_CELLS = 2**16
MIN_ROOM = 16


def _tables(arrays: Mapping[str, Array], kinds: str) -> dict[str, Array]:
    return {
        name: array
        for name, array in arrays.items()
        if array.ndim == 2 and array.dtype.kind in kinds and array.size and not is_bookkeeping(name, array)
    }


def erased_value(columns: Mapping[str, Column], arrays: Mapping[str, Array]) -> dict[str, Any] | None:
    """Labels that hold all of a field of the samples, shifted or not, but for every value that equals the pad value."""
    tables = {name: array for name, array in _tables(arrays, "i").items() if array.size <= MAX_CELLS}
    for by, labels in tables.items():
        ignored = labels == NO_LOSS
        beside = [one[ignored] for one in tables.values() if one.shape == labels.shape and one is not labels]
        pad_values = {Counter(cells.tolist()).most_common(1)[0][0] for cells in beside if len(cells)}
        for name, column in columns.items() if pad_values else ():
            # Samples of one length may have been padded before, and then the value is no real one.
            if (
                not isinstance(column, Numbers)
                or column.flat.dtype.kind != "i"
                or not np.ptp(column.bounds[1:] - np.array(column.bounds[:-1]))
            ):
                continue
            counted = np.sort(labels[~ignored])
            for values in (
                column.flat,
                np.delete(column.flat, column.bounds[:-1]) if column.shapes.all() else column.flat,
            ):
                for value in pad_values - {NO_LOSS}:
                    real = values == value
                    if real.any() and np.array_equal(np.sort(values[~real]), counted):
                        return {"field": name, "by": by, "value": value, "count": int(real.sum())}
    return None


def trailing_run(arrays: Mapping[str, Array]) -> dict[str, Any] | None:
    """The largest field, if its rows are dense up to a point of their own and hold one value from there on."""
    name, rows = max(arrays.items(), key=lambda item: item[1].size, default=("", np.zeros(0)))
    if name not in _tables(arrays, "iuf") or len(rows) < 2 or rows.shape[1] < MIN_ROOM:
        return None
    rows = rows[: max(MAX_CELLS // rows.shape[1], 2)]
    for edge in (-1, 0):
        value = np.median(rows[:, edge])
        real = rows != value
        lengths = real.sum(axis=1)
        block = np.arange(rows.shape[1]) < lengths[:, None]
        is_block = lengths.all() and np.ptp(lengths) and (real == (block if edge else block[:, ::-1])).all()
        if is_block and len(np.unique(rows[real][:256])) >= 8:
            return {
                "field": name,
                "value": rows.dtype.type(value).item(),
                "slots": rows.size,
                "real": int(lengths.sum()),
            }
    return None
