"""Imbalanced classes.

Of every 20 samples, 16 are class 0, three are class 1 and one is class 2.
"""

import torch
from torch.utils.data import TensorDataset

SETTINGS = {"batch_size": 10, "shuffle": True}


def make_dataset(size: int = 60) -> TensorDataset:
    index = torch.arange(size)
    labels = (index % 20 >= 16).long() + (index % 20 == 19).long()
    return TensorDataset(index[:, None] + torch.tensor([0.0, 0.5]), labels)
