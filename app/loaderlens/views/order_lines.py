"""Two short orders as two rows of tiles, with a line between each sample's places."""

from typing import NamedTuple

import numpy as np

from loaderlens.analysis.coverage import coverage
from loaderlens.analysis.order import Side
from loaderlens.views.tiles import Painter, Tile

MAX_TILES = 50
PITCH = 54
GAP = 22


class Strand(NamedTuple):
    tiles: list[tuple[int, Tile]]  # with their x
    groups: list[tuple[int, str]]
    width: int


def _dropped(side: Side) -> int:
    missing = coverage(side.loader, side.epoch).missing_ids
    return 0 if missing is None or side.rank is not None else len(missing)


def fits(side: Side) -> bool:
    return len(side.ids) + _dropped(side) <= MAX_TILES


def strand(side: Side, painter: Painter) -> Strand:
    batches, groups = side.epoch.batches, []
    for batch in side.batches:
        rank, span = int(batches.rank[batch]), batches.span(batch)
        number = batch - batches.rank_range(rank).start
        several = side.rank is None and len(side.loader.ranks) > 1
        short, long = (
            (f"{rank}/{number}", f"Rank {rank}, batch {number}")
            if several
            else (str(number), f"Batch {number}")
        )
        name = long if span.stop - span.start > 1 + several else short
        groups.append((name, painter.delivered(np.arange(span.start, span.stop))))
    missing = coverage(side.loader, side.epoch).missing_ids
    if _dropped(side) and missing is not None:
        groups.append(("Dropped", painter.absent(missing)))
    placed, names, x = [], [], 0
    for name, tiles in groups:
        names.append((x, name))
        placed += [(x + PITCH * slot, tile) for slot, tile in enumerate(tiles)]
        x += PITCH * len(tiles) + GAP
    return Strand(placed, names, x + GAP)


def joins(top: Strand, bottom: Strand) -> list[tuple[int, int, Tile]]:
    """The x of each line's two ends. Copies of a repeated sample pair up in order."""
    waiting: dict[str, list[int]] = {}
    for x, tile in bottom.tiles:
        waiting.setdefault(tile.key, []).append(x)
    return [(x, waiting[tile.key].pop(0), tile) for x, tile in top.tiles if waiting.get(tile.key)]
