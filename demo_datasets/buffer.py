"""Shuffle buffer.

A stream sorted by class, shuffled through a buffer. A small buffer barely mixes it.
"""

import random
from collections.abc import Iterator

import torch
from torch.utils.data import IterableDataset, get_worker_info

SETTINGS = {"batch_size": 10}


class Buffered(IterableDataset[tuple[torch.Tensor, int]]):
    def __init__(self, size: int, buffer_size: int) -> None:
        self.size, self.buffer_size = size, buffer_size

    def __iter__(self) -> Iterator[tuple[torch.Tensor, int]]:
        worker = get_worker_info()
        buffer = []
        for row in range(worker.id, self.size, worker.num_workers) if worker else range(self.size):
            buffer.append((torch.tensor([row, row + 0.5]), row * 4 // self.size))
            if len(buffer) >= self.buffer_size:
                yield buffer.pop(random.randrange(len(buffer)))
        random.shuffle(buffer)
        yield from buffer


def make_dataset(size: int = 120, buffer_size: int = 8) -> Buffered:
    return Buffered(size, buffer_size)
