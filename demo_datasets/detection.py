"""Detection.

An image, any number of boxes and a name. The collate stacks the images and keeps the rest as lists.
"""

import random
from typing import Any

import torch
from torch.utils.data import Dataset

SETTINGS = {"batch_size": 4, "shuffle": True, "collate": "stack_images"}


class Scenes(Dataset[dict[str, Any]]):
    def __init__(self, size: int) -> None:
        self.size = size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> dict[str, Any]:
        draw = random.Random(index)
        image, boxes = torch.full((3, 48, 48), 40, dtype=torch.uint8), []
        for _ in range(draw.randint(1, 4)):
            left, top, side = draw.randrange(32), draw.randrange(32), draw.randint(8, 15)
            image[draw.randrange(3), top : top + side, left : left + side] = 230
            boxes.append([left, top, left + side, top + side])
        return {"image": image, "boxes": torch.tensor(boxes, dtype=torch.float32), "name": f"scene-{index}"}


def stack_images(samples: list[dict[str, Any]]) -> dict[str, Any]:
    batch: dict[str, Any] = {key: [sample[key] for sample in samples] for key in samples[0]}
    return {**batch, "image": torch.stack(batch["image"])}


def make_dataset(size: int = 18) -> Scenes:
    return Scenes(size)
