"""Strips that show a whole epoch at once, and zoom down to the page of tiles."""

from typing import NamedTuple

import numpy as np

from loaderlens.traces.batches import UNKNOWN
from loaderlens.views.tiles import Painter, colour

COLUMNS = 96
SAMPLES_PER_COLUMN = 256
HEIGHT = 100


class Strip(NamedTuple):
    first: int  # batches
    end: int
    step: int  # batches in a column
    columns: int
    paths: list[tuple[str, str]]  # a colour, and its share of every column as an SVG path
    sampled: bool


def strip(painter: Painter, first: int, end: int, step: int) -> Strip:
    """The mix of colours in every `step` batches of the first rank."""
    batches = painter.epoch.batches
    own = batches.rank_range(max(painter.loader.ranks, key=lambda rank: len(batches.rank_range(rank))))
    bounds = batches.offsets[own.start + np.append(np.arange(first, end, step), end)]
    sizes = np.diff(bounds)
    taken = np.minimum(sizes, SAMPLES_PER_COLUMN)
    column = np.repeat(np.arange(len(sizes)), taken)
    within = np.arange(len(column)) - np.repeat(np.cumsum(taken) - taken, taken)
    codes = painter.codes(bounds[column] + within * sizes[column] // taken[column])
    kinds = np.where(codes == UNKNOWN, 8, codes % 8)
    counts = np.bincount(column * 9 + kinds, minlength=len(sizes) * 9).reshape(-1, 9)
    tops = (counts.cumsum(axis=1) * HEIGHT / np.maximum(taken, 1)[:, None]).round().astype(int)
    paths = []
    for kind in np.flatnonzero(counts.any(axis=0)).tolist():
        edges = zip((tops[:, kind - 1] if kind else tops[:, 0] * 0).tolist(), tops[:, kind].tolist())
        path = "".join(f"M{x} {a}h.9V{b}H{x}z" for x, (a, b) in enumerate(edges) if b > a)
        paths.append((colour(UNKNOWN if kind == 8 else kind, painter.ramp), path))
    return Strip(first, end, step, len(sizes), paths, bool((taken < sizes).any()))


def zoom_strips(painter: Painter, total: int, page: int, batch: int) -> list[Strip]:
    """The whole epoch, then the column of each strip that holds `batch`, until a column is one page."""
    strips, first, end = [], 0, total
    while end - first > page:
        step = page * -(-(end - first) // (page * COLUMNS))
        key = ("strip", painter.by, first, end, step)
        strips.append(painter.epoch.memo.get(key) or strip(painter, first, end, step))
        if len(strips) == 1:
            painter.epoch.memo[key] = strips[0]
        first += (batch - first) // step * step
        end = min(first + step, end)
    return strips
