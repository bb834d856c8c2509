"""Looks at what a dataset holds, without calling any of its code."""

import random
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from xxhash import xxh3_64

from loaderlens.recorder.columns import content_bytes
from loaderlens.recorder.fields import ARRAYS

GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, torch.Generator)
MAX_OBJECTS = 400
MAX_ITEMS = 24
FINGERPRINT_ROWS = 8


def held_objects(root: Any, name: str = "dataset") -> Iterator[tuple[str, Any]]:
    """Objects reachable through attributes and short containers, nearest first, each with its path."""
    queue, seen = [(name, root)], {id(root)}
    for path, value in islice(queue, MAX_OBJECTS):
        yield path, value
        for step, child in _children(value):
            if id(child) not in seen and not isinstance(child, (int, float, str, bytes, type, ModuleType)):
                seen.add(id(child))
                queue.append((path + step, child))


def _children(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, (*ARRAYS, *GENERATORS)):
        return []
    if isinstance(value, (list, tuple)):
        return [(f"[{i}]", item) for i, item in enumerate(value)] if len(value) <= MAX_ITEMS else []
    if isinstance(value, dict):
        return [(f"[{key!r}]", item) for key, item in value.items()] if len(value) <= MAX_ITEMS else []
    if isinstance(value, partial):
        return [(".func", value.func), (".args", value.args), (".keywords", value.keywords)]
    if isinstance(value, MethodType):
        return [(".__self__", value.__self__)]
    if isinstance(value, FunctionType):
        return []
    return [(f".{key}", item) for key, item in getattr(value, "__dict__", {}).items()]


def fingerprint(dataset: Any, size: int | None) -> int | None:
    """A hash of a few rows of everything that has one entry per sample. Transforms do not enter into it."""
    hashed, found = xxh3_64(), False
    for _, value in held_objects(dataset) if size else ():
        sized = isinstance(value, (list, tuple)) or (isinstance(value, ARRAYS) and value.ndim > 0)
        if sized and len(value) == size and not getattr(value, "is_cuda", False):
            for row in np.linspace(0, len(value) - 1, FINGERPRINT_ROWS).astype(int).tolist():
                item = value[row]
                if data := content_bytes(str(item) if isinstance(item, PurePath) else item):
                    hashed.update(data)
                    found = True
    return hashed.intdigest() if found else None
