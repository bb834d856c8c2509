"""Drawn images.

1 x 28 x 28 pictures of a ring, a square or a cross, shifted at random each time they are loaded.
"""

import torch
from torch.utils.data import Dataset

SETTINGS = {"batch_size": 16, "shuffle": True}

Y, X = torch.meshgrid(torch.arange(28.0) - 13.5, torch.arange(28.0) - 13.5, indexing="ij")
DISTANCES = [torch.hypot(X, Y), torch.maximum(X.abs(), Y.abs())]
SHAPES = [
    [(distance - radius).abs() < 1.3 for distance in DISTANCES]
    + [(torch.minimum(X.abs(), Y.abs()) < 2) & (DISTANCES[1] < radius)]
    for radius in range(5, 10)
]


class Shapes(Dataset[tuple[torch.Tensor, int]]):
    def __init__(self, size: int) -> None:
        self.size = size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        shift = torch.randint(-3, 4, (2,)).tolist()
        image = SHAPES[index % 5][index % 3].roll(shift, (0, 1))
        return image[None].float(), index % 3


def make_dataset(size: int = 64) -> Shapes:
    return Shapes(size)
