"""A map of the whole dataset by how often each sample was seen."""

from typing import NamedTuple

import numpy as np

from loaderlens.analysis.coverage import expected_ids, tally
from loaderlens.analysis.memo import memoized
from loaderlens.traces.model import LoaderTrace
from loaderlens.views.overview import stacked_paths
from loaderlens.views.tiles import Tile

MAX_TILES = 300
COLUMNS = 100
LEAST_SHARE = 0.06  # of a column, so that one lost sample in a million still shows


class SeenMap(NamedTuple):
    tiles: list[Tile]
    paths: list[tuple[str, str]]  # for a large dataset: a state, and its share of each column as an SVG path
    columns: int
    per_column: int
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
    per_column = -(-len(ids) // COLUMNS)
    column = np.arange(len(ids)) // per_column
    counts = np.bincount(column * len(names) + state, minlength=(column[-1] + 1) * len(names)).reshape(
        -1, len(names)
    )
    shares = np.where(counts > 0, np.maximum(counts / counts.sum(axis=1, keepdims=True), LEAST_SHARE), 0)
    paths = stacked_paths(shares)
    return SeenMap([], [(names[kind], path) for kind, path in paths], len(counts), per_column, histogram)
