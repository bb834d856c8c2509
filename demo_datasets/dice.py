"""Dice.

Every load rolls a die, as a stand-in for random augmentation. Workers get copies of the one generator,
so all roll alike until worker_init_fn reseeds them.
"""

from typing import Any

import numpy as np
from torch.utils.data import Dataset, get_worker_info

SETTINGS = {"batch_size": 4, "num_workers": 2, "label": "roll"}


class Dice(Dataset[dict[str, int]]):
    def __init__(self, size: int) -> None:
        self.size = size
        self.rng = np.random.default_rng(0)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> dict[str, int]:
        return {"index": index, "roll": int(self.rng.integers(1, 7))}


def reseed_worker(worker_id: int) -> None:
    info: Any = get_worker_info()
    info.dataset.rng = np.random.default_rng(info.seed)


def make_dataset(size: int = 24) -> Dice:
    return Dice(size)
