"""One numeric field of all the samples in a batch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from loaderlens.model.batches import Array
from loaderlens.model.packed import row_bytes


@dataclass
class Numbers:
    """The samples' values end to end, and each sample's shape."""

    flat: Array
    shapes: Array  # (sample, axis)
    own_bytes: list[bytes] | None = None  # each sample's, where `flat` has widened the types of some
    _bounds: list[int] | None = None

    @classmethod
    def of_rows(cls, rows: Array) -> "Numbers":
        shapes = np.empty((len(rows), rows.ndim - 1), np.int64)
        if rows.ndim == 1 and rows.flags.c_contiguous:
            return cls(rows, shapes)
        shapes[:] = rows.shape[1:]
        return cls(rows.reshape(-1), shapes)

    @classmethod
    def of_arrays(cls, arrays: Sequence[Array]) -> "Numbers":
        shapes = np.array([array.shape for array in arrays], np.int64)
        numbers = cls(np.concatenate(arrays, axis=None), shapes)
        if any(array.dtype != numbers.flat.dtype for array in arrays):
            numbers.own_bytes = [array.tobytes() for array in arrays]
        return numbers

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def bounds(self) -> list[int]:
        """Where each sample begins in `flat`, and where the last one ends."""
        if self._bounds is None:
            if self.shapes.shape[1] == 1:  # spares the slower product
                sizes = self.shapes[:, 0]
            else:
                sizes = self.shapes.prod(axis=1)
            self._bounds = list(accumulate(sizes.tolist(), initial=0))
        return self._bounds

    def pieces(self) -> Iterable[Any]:
        """Each sample's bytes, which do not depend on the samples beside it."""
        if self.own_bytes is not None:
            return self.own_bytes
        flat = np.ascontiguousarray(self.flat)
        if not self.shapes.shape[1]:
            return row_bytes(flat, len(flat))
        memory = flat.data  # quicker to slice and to hash than an array
        # One at a time: thousands of views at once would set off the garbage collector.
        return (memory[start:end] for start, end in pairwise(self.bounds))

    def sample(self, index: int) -> Array:
        return self.flat[self.bounds[index] : self.bounds[index + 1]].reshape(self.shapes[index])

    def take(self, order: Sequence[int]) -> "Numbers":
        return Numbers.of_arrays([self.sample(index) for index in order])
