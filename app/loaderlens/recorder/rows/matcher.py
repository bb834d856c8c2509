"""Works out which sample is in which row of a batch, and where, for any collate."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from loaderlens.recorder.columns import Column, Numbers
from loaderlens.recorder.rows.own_masks import is_bookkeeping, mask_candidates
from loaderlens.recorder.rows.placement import Form, Placement, forms, place
from loaderlens.recorder.rows.search import Found, search_packed, search_rows, settle_ties
from loaderlens.traces.batches import Array

GIVE_UP_AFTER = 8  # batches in which a field of the batch matched no field of the samples


@dataclass
class Match:
    order: list[int] | None = None  # the sample in each row; None when no sample was found
    placements: dict[str, Placement] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)  # the field of the samples behind each placement
    reordered: dict[str, list[int]] = field(default_factory=dict)  # fields whose rows stand in another order


class RowMatcher:
    """Remembers what fitted the last batch, so that a steady collate costs one comparison per field."""

    def __init__(self) -> None:
        self._fitted: dict[str, tuple[str, Form | None]] = {}
        self._misses: Counter[str] = Counter()

    def match(self, columns: Mapping[str, Column], arrays: Mapping[str, Array], count: int) -> Match:
        sequences = {
            name: column
            for at, (name, column) in enumerate(columns.items())
            if isinstance(column, Numbers) and _holds_sequences(column, at == 0) and not is_bookkeeping(name)
        }
        # The order is taken from the first field, as that is the input. Later fields are held against it.
        wanted = {
            name: array for name, array in arrays.items() if array.ndim and not is_bookkeeping(name, array)
        }
        match = Match()
        for name, array in wanted.items():
            if name in self._fitted or self._misses[name] < GIVE_UP_AFTER:
                self._by_values(match, name, array, sequences, count)
        if match.order and len(match.placements) == 1 and match.order != list(range(count)):
            match.order = settle_ties(match.order, sequences[next(iter(match.sources.values()))], columns, arrays)
        for name, array in wanted.items():
            if name not in match.placements and array.ndim > 1 and not _is_new_mask(name, array, sequences):
                self._by_shapes(match, name, array, sequences, count)
        return match

    def _by_values(
        self, match: Match, name: str, array: Array, columns: dict[str, Numbers], count: int
    ) -> None:
        last_source, last_form = self._fitted.get(name, (name, None))
        sources = sorted(columns, key=lambda source: source != last_source)
        order = match.order or list(range(count))
        for source in sources:
            column = _in_order(columns[source], order)
            for form in (last_form,) if last_form and source == last_source else ():
                if placement := place(array, column, form, by_values=True):
                    return self._keep(match, name, source, form, Found(order, placement))
        for source in sources if array.ndim > 1 else ():
            column = _in_order(columns[source], order)
            for form in forms(array, column):
                if placement := place(array, column, form, by_values=True):
                    return self._keep(match, name, source, form, Found(order, placement))
        for source in sources:
            if found := _search(array, columns[source], order):
                return self._keep(match, name, source, None, found)
        self._misses[name] += 1
        return None

    def _keep(self, match: Match, name: str, source: str, form: Form | None, found: Found) -> None:
        self._fitted[name] = (source, form)
        if match.order is None:
            match.order = found.order
        if found.order == match.order:
            match.placements[name], match.sources[name] = found.placement, source
        elif sorted(found.order) == sorted(match.order):
            match.reordered[name] = found.order

    def _by_shapes(
        self, match: Match, name: str, array: Array, columns: dict[str, Numbers], count: int
    ) -> None:
        if name in match.reordered:
            return
        for source in sorted(columns, key=lambda source: source != name):
            longest_first = np.argsort(-columns[source].shapes.prod(axis=1), kind="stable").tolist()
            for order in [match.order] if match.order else [list(range(count)), longest_first]:
                column = _in_order(columns[source], order)
                for form in forms(array, column):
                    placement = place(array, column, form, by_values=False)
                    if placement is None:
                        continue
                    if placement.value is not None:
                        match.order = order
                    match.placements[name], match.sources[name] = placement, source
                    return


def _is_new_mask(name: str, array: Array, columns: Mapping[str, Numbers]) -> bool:
    """Ones and zeros that no field of the samples could have given: the collate's own mask."""
    return bool(mask_candidates({name: array}, {})) and not any(
        column.flat.dtype.kind != "c" and ((column.flat == 0) | (column.flat == 1)).all()
        for column in columns.values()
    )


def _holds_sequences(column: Numbers, is_input: bool) -> bool:
    """A field of shape (1,) is a label, unless it is the input: then it is a batch of one-word texts."""
    return bool(column.shapes.shape[1] and (is_input or (column.shapes != 1).any()))


def _in_order(column: Numbers, order: list[int]) -> Numbers:
    return column if order == list(range(len(column))) else column.take(order)


def _search(array: Array, column: Numbers, guess: list[int]) -> Found | None:
    one_row = array.ndim == 1 or len(array) == 1
    if one_row and (found := search_packed(array, column)):
        return found
    found = search_rows(array, column, guess) if array.ndim > 1 else None
    return found or (None if one_row else search_packed(array, column))


def order_of_objects(leaves: Mapping[str, Any], fields: Sequence[Sequence[Any]]) -> list[int] | None:
    """For a batch that keeps samples, or fields of them, in a list: the sample behind each entry."""
    for values in fields:
        positions: dict[int, list[int]] = {}
        for index, value in enumerate(values):
            positions.setdefault(id(value), []).append(index)
        if isinstance(values[0], (int, float)) or (
            isinstance(values[0], str) and len(positions) < len(values)
        ):
            continue  # Python shares such objects among unrelated samples
        for leaf in leaves.values():
            if isinstance(leaf, (list, tuple)) and leaf and all(id(item) in positions for item in leaf):
                waiting = {key: list(indices) for key, indices in positions.items()}
                return [waiting[id(item)].pop(0) for item in leaf if waiting[id(item)]]
    return None
