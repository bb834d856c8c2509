"""Three classes.

The samples are sorted by label, as a folder of images is.
"""

import torch
from torch.utils.data import TensorDataset

SETTINGS = {"batch_size": 8, "shuffle": True, "drop_last": True, "seed": 11}


def make_dataset(size: int = 45) -> TensorDataset:
    index = torch.arange(size)
    return TensorDataset(index[:, None] + torch.tensor([0.0, 1.0, 2.0]), index * 3 // size)
