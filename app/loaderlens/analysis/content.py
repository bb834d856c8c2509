"""Compares samples by the hashes of their content, within an epoch and between epochs."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from loaderlens.analysis.coverage import tally
from loaderlens.model.batches import Array, Batches
from loaderlens.model.layout import Layout
from loaderlens.model.trace import Epoch, LoaderTrace

LOW_BITS = 2**20 - 1
SPARSE_IDS = 64  # IDs that range over this many times their count are too sparse to index a table with
NEW_IN_A_STREAM = 0.1  # a smaller share of new contents is what drop_last leaves out under another shuffle


def known_digests(batches: Batches) -> Array | None:
    """Each sample's hash, if the content of all could be read."""
    digests = batches.digests
    if digests is None or not len(digests) or not digests.all():
        return None
    return digests


def described_digests(batches: Batches) -> Array | None:
    """The same, with 0 for the samples that a recording's time budget left unhashed."""
    digests = batches.digests
    if digests is None or not digests.any() or not digests[batches.per_sample(batches.is_described)].all():
        return None
    return digests


def distinct(values: Array) -> Array:
    """np.unique, which on large arrays of hashes is many times slower than sorting them."""
    ordered = np.sort(values)
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_first]


def among(values: Array, others: Array) -> Array:
    """np.isin, for hashes."""
    others, found = distinct(others), np.zeros(len(values), bool)
    if not len(others):
        return found
    # Sorting is the slow part, so first rule out what the lowest bits can.
    possible = np.zeros(LOW_BITS + 1, bool)
    possible[others.view(np.int64) & LOW_BITS] = True
    candidates = np.flatnonzero(possible[values.view(np.int64) & LOW_BITS])
    order = candidates[np.argsort(values[candidates])]
    nearest = np.searchsorted(others, values[order]).clip(max=len(others) - 1)
    found[order] = others[nearest] == values[order]
    return found


def distinct_contents(epochs: list[Epoch]) -> int | None:
    """How many different samples these epochs hold together."""
    columns = []
    for epoch in epochs:
        digests = known_digests(epoch.batches)
        if digests is None:
            return None
        columns.append(digests)
    return len(distinct(np.concatenate(columns)))


class Changes(NamedTuple):
    """The samples that differ between two epochs."""

    changed: int
    compared: int
    ids: Array | None = None  # None where samples have no IDs


NOT_COMPARED = Changes(0, 0)


def changed_content(loader: LoaderTrace, epochs: list[Epoch]) -> Changes:
    """Between the first two of these epochs."""
    if len(epochs) < 2:
        return NOT_COMPARED
    first, second = epochs[0].batches, epochs[1].batches
    before, after = described_digests(first), described_digests(second)
    if before is None or after is None:
        return NOT_COMPARED
    if _has_mixed_types(loader, first) or _has_mixed_types(loader, second):
        if loader.info.stream and loader.identity != "field":
            return NOT_COMPARED
        usual = _usual_types(first)
        before, after = _digests_of_types(first, before, usual), _digests_of_types(second, after, usual)
    if not loader.info.stream or loader.identity == "field":
        return _changed_by_id(loader, first, before, second, after, unknown=0)
    if loader.identity == "content" and loader.expected is not None:
        return Changes(0, len(after))
    if len(before) != len(after):
        return NOT_COMPARED
    new = int(np.count_nonzero(~among(after, before)))
    if new <= NEW_IN_A_STREAM * len(after):
        return Changes(0, len(after))
    return Changes(new, len(after))


def _types_of(layout: Layout) -> tuple[str, ...]:
    return tuple(field.dtype for field in layout.fields)


def _has_mixed_types(loader: LoaderTrace, batches: Batches) -> bool:
    """The default collate's samples are hashed in their batch, where one of a wider type widens them all."""
    if loader.info.settings.collate != "default":
        return False
    return len({_types_of(layout) for layout in batches.layouts if layout.fields}) > 1


def _usual_types(batches: Batches) -> tuple[str, ...]:
    counts: Counter[tuple[str, ...]] = Counter()
    uses = np.bincount(batches.layout_index[batches.is_described])
    for layout, count in zip(batches.layouts, uses.tolist()):
        counts[_types_of(layout)] += count
    return max(counts, key=counts.__getitem__, default=())


def _digests_of_types(batches: Batches, digests: Array, types: tuple[str, ...]) -> Array:
    """The hashes, with 0 in each batch that has other types."""
    has_types = np.array([_types_of(layout) == types for layout in batches.layouts])
    return np.where(batches.per_sample(has_types[batches.layout_index]), digests, np.uint64(0))


def changed_labels(loader: LoaderTrace, epochs: list[Epoch]) -> Changes:
    """Between the first two of these epochs."""
    if len(epochs) < 2:
        return NOT_COMPARED
    first, second = epochs[0].batches, epochs[1].batches
    if first.labels is None or second.labels is None:
        return NOT_COMPARED
    return _changed_by_id(loader, first, first.labels, second, second.labels)


def _changed_by_id(
    loader: LoaderTrace,
    first: Batches,
    before: Array,
    second: Batches,
    after: Array,
    unknown: int | None = None,
) -> Changes:
    """Only the first rank counts, as ranks may hold different data under one index."""
    first_span, second_span = first.rank_span(loader.ranks[0]), second.rank_span(loader.ranks[0])
    ids, later_ids = first.ids[first_span], second.ids[second_span]
    if not len(ids) or not len(later_ids) or min(ids.min(), later_ids.min()) < 0:
        return NOT_COMPARED
    earlier = _places_among(ids, later_ids)
    before, after = before[first_span], after[second_span]
    in_both = earlier >= 0
    if unknown is not None:
        in_both &= (before[earlier] != unknown) & (after != unknown)
    differs = in_both & (before[earlier] != after) & (after == after)  # a NaN differs from itself
    changed = tally(later_ids[differs])[0]
    return Changes(len(changed), len(tally(later_ids[in_both])[0]), changed)


def _places_among(ids: Array, wanted: Array) -> Array:
    """A place in `ids` of each wanted ID, or -1."""
    numbers = np.concatenate([ids, wanted])
    if numbers.max() > SPARSE_IDS * len(numbers):
        numbers = np.unique(numbers, return_inverse=True)[1]
    place = np.full(numbers.max() + 1, -1)
    place[numbers[: len(ids)]] = np.arange(len(ids))
    return np.asarray(place[numbers[len(ids) :]])


def beyond_chance(first: Array, second: Array, shared: int) -> bool:
    """Whether two groups of hashes share more contents than the equal rows within each would lead one to expect.

    Were equal rows spread over both at random, any two samples would be as likely to be equal as any other two.
    """
    sizes = np.array([len(first), len(second)], float)
    within = len(first) - len(distinct(first)) + len(second) - len(distinct(second))
    across = sizes.prod() / (sizes.prod() + (sizes * (sizes - 1) / 2).sum())
    if within > 0.2 * sizes.sum() or shared < 0.9 * (shared + within):
        return False
    if within >= 50:  # the chance below would overflow
        return bool(across < 0.8)
    return bool(across**shared * (shared + within) ** within < 1e-5)
