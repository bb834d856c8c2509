"""Stream.

Every worker runs its own copy of an IterableDataset. Unless it is sharded, each yields everything.
"""

from collections.abc import Iterator

import torch
import torch.distributed as dist
from torch.utils.data import IterableDataset, get_worker_info

SETTINGS = {"batch_size": 4, "num_workers": 2}


class Readings(IterableDataset[tuple[torch.Tensor, int]]):
    def __init__(self, size: int, shard: bool) -> None:
        self.size, self.shard = size, shard
        self.rank, self.ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)

    def __iter__(self) -> Iterator[tuple[torch.Tensor, int]]:
        rows = range(self.size)
        if self.shard:
            rows = rows[self.rank :: self.ranks]
            if worker := get_worker_info():
                rows = rows[worker.id :: worker.num_workers]
        for row in rows:
            yield torch.tensor([row, row + 0.5]), row % 2


def make_dataset(size: int = 12, shard: bool = False) -> Readings:
    return Readings(size, shard)
