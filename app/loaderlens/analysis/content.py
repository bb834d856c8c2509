"""Tells a sample that arrives twice from two samples that happen to be equal."""

from typing import Any

import numpy as np

from loaderlens.traces.batches import Array, Batches
from loaderlens.traces.model import LoaderTrace


def evidence(loader: LoaderTrace) -> dict[str, Any]:
    """See recorder.evidence."""
    return dict(loader.info.facts.get("evidence", {}))


def noted(loader: LoaderTrace, name: str) -> list[Any]:
    """What the recorder noted under this name, on any batch."""
    return [note[name] for epoch in loader.epochs for note in epoch.batches.notes.values() if name in note]


def known_digests(batches: Batches) -> Array | None:
    digests = batches.digests
    return digests if digests is not None and len(digests) and digests.all() else None


def distinct(values: Array) -> Array:
    """np.unique, which on large arrays of hashes is many times slower than sorting them."""
    ordered = np.sort(values)
    return ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])] if len(values) else ordered


def among(values: Array, others: Array) -> Array:
    """np.isin, for hashes."""
    others, found = distinct(others), np.zeros(len(values), bool)
    order = np.argsort(values)
    if len(others):
        found[order] = (
            others[np.searchsorted(others, values[order]).clip(max=len(others) - 1)] == values[order]
        )
    return found


def beyond_chance(first: Array, second: Array, shared: int) -> bool:
    """Whether two groups of hashes share more contents than the equal rows within each would lead one to expect.

    Were equal rows spread over both at random, any two samples would be as likely to be equal as any other two.
    """
    sizes = np.array([len(first), len(second)], float)
    within = sum(len(one) - len(distinct(one)) for one in (first, second))
    across = sizes.prod() / (sizes.prod() + (sizes * (sizes - 1) / 2).sum())
    if within > 0.2 * sizes.sum() or shared < 0.9 * (shared + within):
        return False
    return bool(across**shared * (shared + within) ** within < 1e-5) if within < 50 else across < 0.8
