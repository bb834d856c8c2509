"""A map of the whole dataset by how often each sample was seen."""

from typing import NamedTuple

import numpy as np

from loaderlens.analysis.coverage import expected_ids, tally
from loaderlens.analysis.memo import memoized
from loaderlens.traces.model import LoaderTrace
from loaderlens.views.tiles import Tile

MAX_TILES = 300
COLUMNS = 100
MAX_CELLS = 2400


class SeenMap(NamedTuple):
    tiles: list[Tile]
    paths: list[tuple[str, str]]  # for a large dataset: a state, and its cells as an SVG path
    rows: int
    per_cell: int
    histogram: list[tuple[int, int]]  # times seen, and how many samples


@memoized
def seen_map(loader: LoaderTrace, numbers: range) -> SeenMap | None:
    """Over the epochs at these places, against once in each."""
    epochs = [loader.epochs[number] for number in numbers]
    if loader.identity == "unknown" or not epochs:
        return None
    seen, counts = tally(np.concatenate([epoch.batches.ids for epoch in epochs]))
    expected = expected_ids(loader)
    ids = seen if expected is None else tally(np.concatenate([expected, seen]))[0]
    times = np.zeros(len(ids), np.int64)
    times[np.searchsorted(ids, seen)] = counts
    whole = all(epoch.complete for epoch in epochs) and expected is not None
    # In the order in which a cell that stands for several samples takes the last that applies.
    states = {
        "once": times == len(epochs),
        "fewer": (times > 0) & (times < len(epochs)),
        "repeat": times > len(epochs),
        "dropped" if whole else "unreached": times == 0,
    }
    histogram = list(zip(*(part.tolist() for part in tally(times))))
    state = np.select(list(states.values()), range(len(states)))
    names = list(states)
    if len(ids) <= MAX_TILES:
        rows = zip(loader.public_ids(ids), state.tolist(), times.tolist())
        tiles = [
            Tile(str(key), f"{names[kind]}{' long' * (len(str(key)) > 3)}", f"seen {n}×")
            for key, kind, n in rows
        ]
        return SeenMap(tiles, [], 0, 1, histogram)
    per_cell = -(-len(ids) // MAX_CELLS)
    cells = np.maximum.reduceat(state, np.arange(0, len(ids), per_cell))
    paths = [
        (
            name,
            "".join(
                f"M{cell % COLUMNS} {cell // COLUMNS}h.9v.9h-.9z"
                for cell in np.flatnonzero(cells == kind).tolist()
            ),
        )
        for kind, name in enumerate(names)
    ]
    return SeenMap([], paths, -(-len(cells) // COLUMNS), per_cell, histogram)
