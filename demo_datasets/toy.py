"""Toy.

Sample i is [i, i + 0.25, i + 0.5], so its values give its index away.
"""

import torch
from torch.utils.data import TensorDataset

SETTINGS = {"batch_size": 4}


def make_dataset(size: int = 9) -> TensorDataset:
    index = torch.arange(size)
    return TensorDataset(index[:, None] + torch.tensor([0.0, 0.25, 0.5]), index % 2)
