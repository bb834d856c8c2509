"""What the cases share. A case is a function of the dataset's size that gives a loader, or a dict of them."""

import os

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import Dataset, IterableDataset, TensorDataset, get_worker_info


def faulty(*codes, **settings):
    """The case's errors and warnings that are no effect of another must be exactly `codes`."""

    def mark(function):
        function.codes, function.settings = set(codes), settings
        return function

    return mark


def healthy(**settings):
    return faulty(**settings)


def rng(stream=0):
    return np.random.default_rng([int(os.environ.get("DATA_SEED", 0)), stream])


def rows(n, stream=0):
    return torch.tensor(rng(stream).normal(size=(n, 12)), dtype=torch.float32)


def classes(n, kinds=4, stream=1):
    return torch.tensor(rng(stream).integers(0, kinds, n))


def sorted_classes(n, kinds=4):
    return torch.arange(n) * kinds // n


def skewed_classes(n):
    return torch.tensor(rng(2).permutation(np.arange(n) % 8 == 0)).long()


def table(n, labels=None, stream=0):
    return TensorDataset(rows(n, stream), classes(n) if labels is None else labels)


def texts(n, low=8, high=14, stream=3):
    draw = rng(stream)
    return [torch.tensor(draw.integers(5, 500, size)) for size in draw.integers(low, high, n)]


def worker():
    info = get_worker_info()
    return (info.id, info.num_workers) if info else (0, 1)


def rank():
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def reader():
    (own_rank, ranks), (own_worker, workers) = rank(), worker()
    return own_rank * workers + own_worker, ranks * workers


def chunks(order, size):
    return [order[start : start + size] for start in range(0, len(order), size)]


class Stream(IterableDataset):
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        return iter(self.make())


class SizedStream(Stream):
    def __init__(self, make, size):
        self.make, self.size = make, size

    def __len__(self):
        return self.size


class Transformed(Dataset):
    def __init__(self, data, transform=None):
        self.data, self.transform = data, transform

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        x, y = self.data[index]
        return self.transform(x) if self.transform else x, y


def jitter(x):
    return x + 0.1 * torch.randn_like(x)
