"""One fetch, as far as it has come: its keys, its samples, and then its batch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from loaderlens.recorder.columns import Column, columns_of_batch, snapshot
from loaderlens.recorder.fields import ARRAYS, MAX_POSITIONS, as_array, split_batch, split_samples
from loaderlens.traces.batches import Array


@dataclass
class Fetch:
    keys: list[Any] | None = None  # None for a stream
    several: bool = True  # False when `batch_size=None` asks for one item
    samples: Sequence[Any] | None = None  # None when the dataset gave a ready batch
    collating: bool = False
    error: Exception | None = None  # the recorder's own

    copied: bool = False  # the columns were taken before the collate; if not, row i is sample i
    present: Sequence[int] = ()  # the samples that are not None
    fields: dict[str, Sequence[Any]] = field(default_factory=dict)
    columns: dict[str, Column] = field(default_factory=dict)

    size: int = 0
    leaves: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)

    @property
    def has_rows(self) -> bool:
        """False for a single sample that is delivered as it is."""
        return self.several or self.samples is None

    def copy_samples(self) -> None:
        samples = self.samples or []
        self.copied = True
        self.present = [index for index, sample in enumerate(samples) if sample is not None]
        self.fields = split_samples([samples[index] for index in self.present]) if self.present else {}
        self.columns = {name: snapshot(values) for name, values in self.fields.items()}

    def objects(self) -> list[Sequence[Any]]:
        """The samples themselves, and each of their fields."""
        if not (self.fields and self.samples):
            return []
        return [[self.samples[index] for index in self.present], *self.fields.values()]

    def take_batch(self, batch: Any, spare: bool) -> None:
        self.size = len(self.samples or self.keys or ()) or leading_size(batch) or 1
        could_pass_for_fields = self.several and len(self.present) <= MAX_POSITIONS
        own = (
            frozenset(id(one) for values in self.objects() for one in values)
            if could_pass_for_fields
            else frozenset()
        )
        rows = len(self.present) if self.copied else self.size
        self.leaves = split_batch(batch, rows if self.has_rows else -1, own)
        self.arrays = {
            name: array for name, leaf in self.leaves.items() if (array := as_array(leaf, spare)) is not None
        }
        if not self.copied:
            self.present = range(self.size)
            self.columns = columns_of_batch(self.leaves, self.arrays, self.size)


def leading_size(data: Any) -> int:
    """The number of rows in what is plainly a ready batch, else 0."""
    arrays = [leaf for leaf in split_batch(data, -1).values() if isinstance(leaf, ARRAYS)]
    sizes = {len(array) if array.ndim else 0 for array in arrays}
    return sizes.pop() if len(sizes) == 1 and any(array.ndim > 1 for array in arrays) else 0
