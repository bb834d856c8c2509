"""A sampler's keys as values that can be sent, compared and stored."""

import operator
from typing import Any

import numpy as np
import torch


def plain_keys(keys: Any) -> list[Any]:
    """Integers where the keys are integers of any kind; else text."""
    if isinstance(keys, (torch.Tensor, np.ndarray)):
        keys = keys.tolist()
    if set(map(type, keys)) <= {int}:
        return list(keys)
    return [_plain(key) for key in keys]


def _plain(key: Any) -> int | str:
    try:
        return operator.index(key)
    except TypeError:
        return str(key)


def keys_of_fetch(index: Any, auto_collation: bool, dataset: Any) -> tuple[list[Any], bool]:
    """The keys that one fetch asks for, and whether it asks for several at once.

    With `batch_size=None` one key can be a whole list.
    """
    if auto_collation or isinstance(index, (list, range)) or getattr(index, "ndim", 0) == 1:
        return plain_keys(index), True
    if isinstance(index, slice):
        return list(range(*index.indices(len(dataset)))), True
    return plain_keys([index]), False
