"""Holds the labels that a batch carries against those of the samples in its rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from loaderlens.recorder.rows.matcher import Match
from loaderlens.traces.batches import Array, Flag


def _per_row_values(
    leaves: Mapping[str, Any], arrays: Mapping[str, Array], rows: int
) -> dict[str, list[Any]]:
    lists = {
        name: list(leaf)
        for name, leaf in leaves.items()
        if isinstance(leaf, (list, tuple)) and len(leaf) == rows and isinstance(leaf[0], (str, int, float))
    }
    return lists | {name: array.ravel().tolist() for name, array in arrays.items() if array.size == rows}


def _comparable(values: list[Any]) -> list[Any]:
    """Collates turn Python's floats into float32, and booleans into numbers."""
    if all(isinstance(value, (int, float)) for value in values):
        return list(np.nan_to_num(np.array(values, np.float32)).tolist())
    return list(map(str, values))


def check_alignment(
    match: Match, labels: list[Any] | None, leaves: Mapping[str, Any], arrays: Mapping[str, Array]
) -> tuple[int, dict[str, Any] | None]:
    """The batch's flags, and the field whose rows stand in another order than the input's, if there is one."""
    flags, misaligned = _check_labels(labels, leaves, arrays) if labels else (Flag(0), None)
    if match.order is None:
        # Labels in the sampler's order vouch for that order. If they are not, nothing says which field is wrong.
        return 0 if flags & Flag.LABELS_AGREE else int(Flag.ROWS_UNMATCHED), None
    for name, order in match.reordered.items():
        rows = [row for row, (a, b) in enumerate(zip(order, match.order)) if a != b]
        misaligned = misaligned or {"field": name, "rows": rows, "carried": None}
    return int(flags), misaligned


def _check_labels(
    labels: list[Any], leaves: Mapping[str, Any], arrays: Mapping[str, Array]
) -> tuple[Flag, dict[str, Any] | None]:
    """`labels` are the samples' own, in row order."""
    carried = _per_row_values(leaves, arrays, len(labels))
    if labels in carried.values():
        return Flag.LABELS_AGREE, None
    own = _comparable(labels)
    comparable = {name: _comparable(values) for name, values in carried.items()}
    if own in comparable.values():
        return Flag.LABELS_AGREE, None
    for name, values in comparable.items():
        if type(values[0]) is type(own[0]) and sorted(values) == sorted(own):
            rows = [row for row, (a, b) in enumerate(zip(values, own)) if a != b]
            return Flag(0), {"field": name, "rows": rows, "carried": [carried[name][row] for row in rows]}
    return Flag.LABELS_CONVERTED, None


def rows_left(arrays: Mapping[str, Array], fetched: int) -> int:
    """How many samples a batch holds when none could be found in it: fewer only if all its fields say so."""
    leading = {len(array) for array in arrays.values() if array.ndim}
    one_value_per_row = any(array.ndim == 1 for array in arrays.values())
    several = sum(array.ndim > 0 for array in arrays.values()) > 1
    return min(*leading, fetched) if len(leading) == 1 and one_value_per_row and several else fetched
