"""Records with tags.

Each sample is a dict. The default collate stacks the numbers and keeps the strings in a list.
"""

from typing import Any

import torch
from torch.utils.data import Dataset

SETTINGS = {"batch_size": 6, "shuffle": True, "label": "tag"}

TAGS = ["news", "sport", "science", "travel"]


class Records(Dataset[dict[str, Any]]):
    def __init__(self, size: int) -> None:
        self.size = size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"features": torch.tensor([index, index / 10]), "tag": TAGS[index % 4], "name": f"doc-{index}"}


def make_dataset(size: int = 22) -> Records:
    return Records(size)
