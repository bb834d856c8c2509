"""Spectrograms.

(frequency, time) pictures of a falling or rising tone. The uneven axis is the last one.
"""

import torch
from torch.utils.data import Dataset

SETTINGS = {"batch_size": 6, "shuffle": True, "collate": "pad"}


class Tones(Dataset[tuple[torch.Tensor, int]]):
    def __init__(self, size: int) -> None:
        self.size = size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        frames, rising = 14 + index * 7 % 27, index % 2
        ends = (2, 9 + index % 11 / 2)
        pitch = torch.linspace(ends[rising], ends[1 - rising], frames)
        return 0.1 + torch.exp(-((torch.arange(16.0)[:, None] - pitch) ** 2) / 3), rising


def make_dataset(size: int = 36) -> Tones:
    return Tones(size)
