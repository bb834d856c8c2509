"""Shuffle buffer.

A stream sorted by class, shuffled through a buffer. A small buffer barely mixes it.
"""

import random
from collections.abc import Iterator

from torch.utils.data import IterableDataset, get_worker_info

SETTINGS = {"batch_size": 10, "id": "row"}


class Buffered(IterableDataset[dict[str, int]]):
    def __init__(self, size: int, buffer_size: int) -> None:
        self.size, self.buffer_size = size, buffer_size

    def __iter__(self) -> Iterator[dict[str, int]]:
        worker = get_worker_info()
        buffer = []
        for row in range(worker.id, self.size, worker.num_workers) if worker else range(self.size):
            buffer.append({"row": row, "label": row * 4 // self.size})
            if len(buffer) >= self.buffer_size:
                yield buffer.pop(random.randrange(len(buffer)))
        random.shuffle(buffer)
        yield from buffer


def make_dataset(size: int = 120, buffer_size: int = 8) -> Buffered:
    return Buffered(size, buffer_size)
