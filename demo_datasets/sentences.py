"""Sentences.

Token IDs of uneven length. Label 1 marks a question.
"""

import random
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

SETTINGS = {"batch_size": 8, "shuffle": True, "collate": "pad", "seed": 11}

NOUNS = ["cat", "dog", "bird", "fox", "child", "robot", "river", "moon"]
VERBS = ["sees", "finds", "likes", "hears", "draws"]
LINKS = ["and", "near", "with", "under"]


class Sentences(Dataset[dict[str, torch.Tensor | int]]):
    def __init__(self, size: int) -> None:
        self.size = size
        self.vocabulary = ["<pad>", ".", "?", "the", *NOUNS, *VERBS, *LINKS]

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> dict[str, torch.Tensor | int]:
        draw = random.Random(index)  # the same sentence in every epoch
        words = ["the", draw.choice(NOUNS), draw.choice(VERBS), draw.choice(NOUNS)][: draw.randint(3, 4)]
        while len(words) < 15 and draw.random() < 0.6:
            words += [draw.choice(LINKS), "the", draw.choice(NOUNS)]
        question = draw.randrange(2)
        words.append(".?"[question])
        return {"tokens": torch.tensor([self.vocabulary.index(word) for word in words]), "label": question}


def make_dataset(size: int = 64) -> Sentences:
    return Sentences(size)


def pad_with_zero(samples: list[dict[str, Any]], pad: int = 0) -> dict[str, torch.Tensor]:
    tokens = pad_sequence([sample["tokens"] for sample in samples], batch_first=True, padding_value=pad)
    return {"tokens": tokens, "mask": tokens != pad, "label": torch.tensor([s["label"] for s in samples])}


def pad_with_full_stop(samples: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
    return pad_with_zero(samples, pad=1)  # the mask now hides the real full stops too
