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

from loaderlens.recorder.code import is_users, names_used
from loaderlens.recorder.columns import content_bytes
from loaderlens.recorder.fields import ARRAYS

GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, torch.Generator)
MAX_OBJECTS = 400
MAX_ITEMS = 24
FINGERPRINT_ROWS = 8
LOADING_METHODS = ("__getitem__", "__getitems__", "__iter__", "__next__", "__call__")


def held_objects(root: Any, name: str = "dataset", through_code: bool = False) -> Iterator[tuple[str, Any]]:
    """Objects reachable through attributes and short containers, nearest first, each with its path.

    `through_code` adds the globals, closures and class attributes that the user's own code names.
    """
    queue, seen = [(name, root)], {id(root)}
    for path, value in islice(queue, MAX_OBJECTS):
        yield path, value
        children = [(path + step, child) for step, child in _children(value)]
        for step, child in children + (_named_by_code(value) if through_code else []):
            if id(child) not in seen and not isinstance(child, (int, float, str, bytes, type, ModuleType)):
                seen.add(id(child))
                queue.append((step, child))


def _named_by_code(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, FunctionType):
        return list(names_used(value).items()) if is_users(value) else []
    return [
        (f"{owner.__name__}.{key}", item)
        for owner in type(value).__mro__
        if is_users(owner)
        for key, item in vars(owner).items()
        if key in LOADING_METHODS or not key.startswith(("__", "_abc"))
    ]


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


def stored_rows(value: Any) -> int:
    """The length of a list or array that can be read cheaply and without running the user's code; else 0."""
    if type(value) in (list, tuple):
        return len(value)
    if isinstance(value, torch.Tensor) and not (value.is_cpu and value.layout == torch.strided):
        return 0
    return (
        len(value) if isinstance(value, ARRAYS) and value.ndim and not getattr(value, "is_nested", 0) else 0
    )


def spread_rows(size: int) -> list[int]:
    return sorted(set(np.linspace(0, size - 1, FINGERPRINT_ROWS).astype(int).tolist()))


def fingerprint(dataset: Any, size: int | None) -> int | None:
    """A hash of a few rows of everything that has one entry per sample. Transforms do not enter into it."""
    hashed, found = xxh3_64(), False
    for _, value in held_objects(dataset) if size else ():
        if stored_rows(value) == size:
            for row in spread_rows(len(value)):
                item = value[row]
                if data := content_bytes(str(item) if isinstance(item, PurePath) else item):
                    hashed.update(data)
                    found = True
    return hashed.intdigest() if found else None
