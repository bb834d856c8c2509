"""A sample is the same tile everywhere."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from loaderlens.analysis.coverage import coverage
from loaderlens.analysis.groupings import BY_FIELD, BY_PART, Grouping, grouping, groupings
from loaderlens.analysis.labels import Classes, class_codes, classes, codes_of
from loaderlens.analysis.names import class_name, class_names, parts_of
from loaderlens.model.batches import UNKNOWN, Array
from loaderlens.model.trace import Epoch, LoaderTrace
from loaderlens.privacy.stand_ins import is_stand_in
from loaderlens.text import field_name, shortened, value_text

COLOURS = 8  # the theme's classes c0 to c7, for things that have no order
RAMP = 6  # and r0 to r5, for things that have
PLACE_MARK = "@"
COLOURINGS = {
    "position": "place in the dataset",
    BY_PART: "part of the dataset",
}  # the others go by their names
SHORT_KEY = 3  # characters that fit a tile in the usual type
KEY_WIDTHS = (4, 5, 6, 7, 8, 10, 12, 16, 20)  # the classes keys-N of tiles.css
LEGEND_CHARACTERS = 24
TITLE_CHARACTERS = 40


class Tile(NamedTuple):
    key: str  # the sample's ID as users know it; empty when it is not known
    style: str  # CSS classes
    title: str = ""
    image: str = ""
    place: str = ""  # selects a sample that has no key: PLACE_MARK and its position in the epoch
    face: str = ""  # shown in place of the key

    def key_end(self, most: int) -> str:
        """For a tile of fixed width. Long IDs, such as paths, mostly differ at their ends."""
        return shortened((self.face or self.key)[::-1], most)[::-1]


class Swatch(NamedTuple):
    """An entry of a legend."""

    style: str
    text: str


def colour(code: int, ramp: bool = False) -> str:
    """The CSS class for a colour code."""
    if code == UNKNOWN:
        return ""
    if ramp:
        return f"r{code}"
    return f"c{code % COLOURS}"


def make_tile(key: object, style: str, title: str = "") -> Tile:
    """The tile of a sample with this public ID, which is None when it is not known."""
    text = "" if key is None else str(key)
    if len(text) > SHORT_KEY:
        style += " long"
    return Tile(text, style, title)


def width_class(tiles: Iterable[Tile]) -> str:
    """The CSS class under which all these tiles are as wide as the one with the longest key."""
    longest = max((len(tile.key) for tile in tiles), default=0)
    if longest <= SHORT_KEY:
        return ""
    width = next((width for width in KEY_WIDTHS if width >= longest), KEY_WIDTHS[-1])
    return f"even keys-{width}"


def colouring_title(by: str) -> str:
    if by.startswith(BY_FIELD):
        return f"field {field_name(by.removeprefix(BY_FIELD))}"
    return COLOURINGS.get(by, by)


def label_text(loader: LoaderTrace | None, label: object) -> str:
    """With the name of its class, where the loader's dataset has one."""
    if loader and (name := class_name(loader, label)) and not is_stand_in(name):
        return f"{label} {name}"
    return value_text(label)


def class_swatches(known: Classes, loader: LoaderTrace | None = None) -> list[Swatch]:
    """The colour and name of the first classes, as many as there are colours. Give the loader for its labels."""
    swatches = []
    names = [label_text(loader, value) for value in known.values[:COLOURS]]
    if len(set(names)) < len(names):  # rounding made two of them alike
        names = [str(value) for value in known.values[:COLOURS]]
    for code, whole_name in enumerate(names):
        name = shortened(whole_name, LEGEND_CHARACTERS)
        if known.continuous:
            name = f"from {name}"
        swatches.append(Swatch(colour(code, known.continuous), name))
    return swatches


class Painter:
    """Makes the tiles of one epoch, coloured `by` one of those `offered`, or else by the first."""

    def __init__(
        self, loader: LoaderTrace, epoch: Epoch, by: str | None = None, shows_labels: bool = False
    ) -> None:
        self.shows_labels = shows_labels  # on the tiles, in place of the IDs
        self.loader = loader
        self.epoch = epoch
        self.classes = classes(loader)
        self.offered = self._possible_colourings()
        self.by = "position"
        if by in self.offered:
            self.by = by
        elif self.offered:
            self.by = self.offered[0]
        self.ramp = self.by == "position"
        self._grouping: Grouping | None = None
        if self.by == "label" and self.classes is not None:
            self.ramp = self.classes.continuous
        elif self.by in groupings(loader, epoch):
            self._grouping = grouping(loader, epoch, self.by)
            self.ramp = self._grouping.classes.continuous
        self._id_count = self._count_ids()

    def _possible_colourings(self) -> list[str]:
        possible = []
        if self.classes is not None:
            possible.append("label")
        if self.loader.info.settings.num_workers:
            possible.append("worker")
        if len(self.loader.ranks) > 1:
            possible.append("rank")
        if self.loader.identity != "unknown":
            possible.append("position")
        return possible + groupings(self.loader, self.epoch)

    def groupings(self) -> dict[str, str]:
        """The titles of the colourings that go by what the samples are, and not by how they were loaded."""
        return {by: colouring_title(by) for by in self.offered if by not in ("worker", "rank", "position")}

    def _count_ids(self) -> int:
        """One more than the highest ID."""
        expected = self.loader.expected
        if expected is not None and len(expected):
            return int(expected[-1]) + 1
        return self.loader.dataset_size or int(self.epoch.batches.ids.max(initial=0)) + 1

    def codes(self, positions: Array) -> Array:
        """The colour of each delivered sample at these positions."""
        batches = self.epoch.batches
        if self._grouping:
            return self._grouping.codes[positions]
        if self.by == "position":
            return self._position_codes(batches.ids[positions])
        if self.by == "worker":
            return batches.worker[batches.batch_of(positions)]
        if self.by == "rank":
            return batches.rank[batches.batch_of(positions)]
        codes = class_codes(self.loader, self.epoch)
        if codes is None:
            return np.full(len(positions), UNKNOWN)
        return codes[positions]

    def _position_codes(self, ids: Array) -> Array:
        return np.where(ids == UNKNOWN, UNKNOWN, np.minimum(ids * RAMP // self._id_count, RAMP - 1))

    def delivered(self, positions: Array) -> list[Tile]:
        """Tiles for the samples at these positions of the epoch."""
        batches = self.epoch.batches
        ids = batches.ids[positions]
        keys = self.loader.public_ids(ids)
        codes = self.codes(positions).tolist()
        labels: list[object] = [None] * len(ids)
        if batches.labels is not None:
            labels = batches.labels[positions].tolist()
        tiles, has_names = [], class_names(self.loader) is not None
        for key, code, repeated, label in zip(keys, codes, self._are_repeated(ids), labels):
            hashable_label = label
            if isinstance(label, list) or (has_names and class_name(self.loader, label)):
                hashable_label = label_text(self.loader, label)
            tiles.append(_delivered_tile(key, code, self.ramp, repeated, hashable_label))
            if self.shows_labels and label is not None:
                tiles[-1] = tiles[-1]._replace(face=shortened(value_text(label), SHORT_KEY))
        for index in np.flatnonzero(ids == UNKNOWN).tolist():
            tiles[index] = tiles[index]._replace(place=f"{PLACE_MARK}{positions[index]}")
        return tiles

    def _are_repeated(self, ids: Array) -> list[bool]:
        repeated = coverage(self.loader, self.epoch).repeated_ids
        if repeated is None or not len(repeated):
            return [False] * len(ids)
        # They are sorted, and may be millions, so this is much quicker than np.isin.
        nearest = np.searchsorted(repeated, ids).clip(max=len(repeated) - 1)
        return list((repeated[nearest] == ids).tolist())

    def absent(self, ids: Array, style: str = "dropped") -> list[Tile]:
        """Tiles for samples wherever they are, coloured as far as their IDs allow."""
        tiles = []
        for key, code in zip(self.loader.public_ids(ids), self._codes_by_id(ids).tolist()):
            tiles.append(make_tile(key, f"{colour(code, self.ramp)} {style}"))
        return tiles

    def _codes_by_id(self, ids: Array) -> Array:
        if self.by == "position":
            return self._position_codes(ids)
        if self.by == BY_PART:
            return parts_of(self.loader, ids)
        if self.by != "label":
            return np.full(len(ids), UNKNOWN)
        key = (codes_of, ids.tobytes())  # the labels are searched for in every epoch, so keep them
        if key not in self.epoch.memo:
            self.epoch.memo[key] = codes_of(self.loader, ids)
        return np.asarray(self.epoch.memo[key])

    def legend(self) -> list[Swatch]:
        """What the colours mean."""
        if not self.offered:
            return []
        if self.by == "position":
            return [Swatch("r0", "first"), Swatch(f"r{RAMP - 1}", "last")]
        if self._grouping:
            return _class_legend(self._grouping.classes, None)
        if self.by == "label" and self.classes is not None:
            return _class_legend(self.classes, self.loader)
        numbers = self.loader.ranks
        if self.by == "worker":
            numbers = list(range(self.loader.info.settings.num_workers))
        return [Swatch(colour(number), str(number)) for number in numbers[:COLOURS]]


def _class_legend(known: Classes, loader: LoaderTrace | None) -> list[Swatch]:
    swatches = class_swatches(known, loader)
    if more := len(known.values) - len(swatches):
        swatches.append(Swatch("", f"colours repeat for {more:,} more"))
    return swatches


@lru_cache(2048, typed=True)
def _delivered_tile(key: object, code: int, ramp: bool, repeated: bool, label: object) -> Tile:
    style = colour(code, ramp)
    if repeated:
        style += " repeat"
    if label is None:
        return make_tile(key, style)
    return make_tile(key, style, f"label {shortened(value_text(label), TITLE_CHARACTERS)}")
