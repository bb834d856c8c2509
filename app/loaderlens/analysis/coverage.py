"""Did an epoch see every sample exactly once?"""

from dataclasses import dataclass

import numpy as np

from loaderlens.analysis.memo import memoized
from loaderlens.traces.batches import UNKNOWN, Array
from loaderlens.traces.model import Epoch, LoaderTrace

MAX_LISTED_IDS = 200_000_000


@dataclass(frozen=True)
class Coverage:
    """What is not known is None."""

    delivered: int
    unique: int | None = None
    repeated_ids: Array | None = None
    missing: int | None = None
    missing_ids: Array | None = None

    @property
    def repeats(self) -> int | None:
        """Deliveries beyond each sample's first."""
        return None if self.unique is None else self.delivered - self.unique


def tally(ids: Array) -> tuple[Array, Array]:
    """The distinct known IDs in order, and how often each occurs."""
    ids = ids[ids != UNKNOWN] if len(ids) and ids.min() < 0 else ids
    if ids.max(initial=0) > 8 * len(ids) + 2**20:
        return np.unique(ids, return_counts=True)
    counts = np.bincount(ids)
    distinct = np.flatnonzero(counts)
    return distinct, counts[distinct]


def expected_ids(loader: LoaderTrace) -> Array | None:
    """None also for a dataset that declares an all but endless length."""
    if isinstance(loader.expected, range):
        return np.arange(len(loader.expected)) if len(loader.expected) <= MAX_LISTED_IDS else None
    return loader.expected


@memoized
def coverage(loader: LoaderTrace, epoch: Epoch) -> Coverage:
    ids = epoch.batches.ids
    if loader.identity == "unknown" or (len(ids) and ids.min() == UNKNOWN):
        return Coverage(len(ids))
    distinct, counts = tally(ids)
    missing, missing_ids, expected = None, None, expected_ids(loader) if epoch.complete else None
    if expected is not None:
        missing_ids = expected[~np.isin(expected, distinct, assume_unique=True)]
        missing = len(missing_ids)
    elif epoch.complete and loader.identity == "index" and (loader.dataset_size or 0) >= len(distinct) > 0:
        # Keys such as (index, crop size) can name one sample in many ways, so they say nothing of the rest.
        compound = any(str(key).startswith(("(", "[", "{")) for key in (loader.keys or ())[:1])
        missing = None if compound else (loader.dataset_size or 0) - len(distinct)
    return Coverage(len(ids), len(distinct), distinct[counts > 1], missing, missing_ids)


@memoized
def never_delivered(loader: LoaderTrace) -> Array | None:
    """The samples that are missing from every complete epoch, unless another epoch shows them."""
    missing = [coverage(loader, epoch).missing_ids for epoch in loader.epochs if epoch.complete]
    if not missing or missing[0] is None:
        return None
    never = missing[0]
    for epoch in loader.epochs:
        never = never[~np.isin(never, epoch.batches.ids)] if len(never) else never
    return never


def shared_counts(groups: list[Array]) -> list[list[int]]:
    """For every two groups of IDs, how many distinct samples both hold."""
    distinct = [tally(ids)[0] for ids in groups]
    everything, holders = tally(np.concatenate(distinct))
    shared = everything[holders > 1]
    has = np.array([np.isin(shared, ids, assume_unique=True) for ids in distinct], np.float64)
    counts = (has @ has.T).astype(np.int64)
    np.fill_diagonal(counts, [len(ids) for ids in distinct])
    return [list(row) for row in counts.tolist()]


@memoized
def rank_overlap(loader: LoaderTrace, epoch: Epoch) -> list[list[int]]:
    return shared_counts([epoch.batches.ids[epoch.batches.rank_span(rank)] for rank in loader.ranks])
