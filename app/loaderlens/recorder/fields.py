"""Takes samples and batches apart into named fields."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from loaderlens.traces.batches import Array, Field

BARE = "data"
"""The name of the only field of a sample that has no parts."""

ARRAYS = (torch.Tensor, np.ndarray)
NUMBERS = (int, float, np.number, np.bool_)
NUMPY_FLOATS = {torch.float16, torch.float32, torch.float64}
MAX_POSITIONS = 16
MAX_DEPTH = 6


def named_parts(value: Any) -> Mapping[Any, Any] | None:
    if type(value) in (tuple, list, int, float, str):  # spares the slow tests below
        return None
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def _child(parent: str, key: Any) -> str:
    return f"{parent}.{key}" if parent else str(key)


def split_samples(samples: Sequence[Any], name: str = "", depth: int = 0) -> dict[str, Sequence[Any]]:
    """Each field's value in every sample. Working field by field keeps the loops over samples short."""
    first = samples[0]
    parts: Mapping[Any, Sequence[Any]] | None = None
    if (
        not isinstance(first, (*ARRAYS, int, float, str))
        and depth < MAX_DEPTH
        and len(set(map(type, samples))) == 1
    ):
        if (named := named_parts(first)) is not None:
            rows: Sequence[Any] = samples if named is first else list(map(named_parts, samples))
            parts = {key: [row.get(key) for row in rows] for key in named}
        elif _has_positions(first, depth) and len(set(map(len, samples))) == 1:
            parts = dict(enumerate(zip(*samples)))
    if not parts:
        return {name or BARE: samples}
    fields: dict[str, Sequence[Any]] = {}
    for key, values in parts.items():
        fields.update(split_samples(values, _child(name, key), depth + 1))
    return fields


def _has_positions(value: Any, depth: int) -> bool:
    """Whether a tuple or list is a record such as (x, y), and not a sequence such as [4, 8, 2]."""
    if not isinstance(value, (tuple, list)) or not 0 < len(value) <= MAX_POSITIONS:
        return False
    kinds = set(map(type, value))
    if isinstance(value, tuple):
        return len(value) <= 2 or len(kinds) > 1 or not isinstance(value[0], (*NUMBERS, str))
    if depth == 0 and isinstance(value[0], ARRAYS):
        return True
    return len(kinds) > 1 and not all(isinstance(item, NUMBERS) for item in value)


def split_batch(batch: Any, rows: int, own: frozenset[int] = frozenset(), name: str = "") -> dict[str, Any]:
    """The leaves of a batch: arrays, and lists with one entry per sample.

    `own` holds the id() of the samples and their fields, which tells a list of two samples from a pair of fields.
    """
    parts: Mapping[Any, Any] | None = None
    if isinstance(batch, ARRAYS) or name.count(".") >= MAX_DEPTH:
        pass
    elif (named := named_parts(batch)) is not None:
        parts = named
    elif isinstance(batch, (tuple, list)):
        if not _is_one_per_sample(batch, rows, own):
            parts = dict(enumerate(batch))
    elif hasattr(batch, "__dict__"):
        parts = {key: value for key, value in vars(batch).items() if isinstance(value, ARRAYS)}
    if not parts:
        return {name or BARE: batch}
    leaves: dict[str, Any] = {}
    for key, value in parts.items():
        if isinstance(value, ARRAYS):
            leaves[_child(name, key)] = value
        else:
            leaves.update(split_batch(value, rows, own, _child(name, key)))
    return leaves


def _is_one_per_sample(items: Sequence[Any], rows: int, own: frozenset[int]) -> bool:
    if not 0 < len(items) <= MAX_POSITIONS or id(items[0]) in own:
        return True
    if len(set(map(type, items))) > 1:
        return False
    if isinstance(items[0], ARRAYS):
        return len(items) == rows and not all(rows in item.shape for item in items)
    if isinstance(items[0], (tuple, list)):
        return len(items) == rows and not all(len(item) == rows for item in items)
    return len(items) == rows or isinstance(items[0], (*NUMBERS, str, bytes))


def as_array(value: Any, spare: bool = False) -> Array | None:
    """The numbers in a tensor, array or image, shared with it where possible.

    `spare` says that nobody will use the tensor again, which allows a quicker way.
    """
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided or value.is_nested or value.is_meta or value.is_quantized:
            return None
        if value.dtype not in NUMPY_FLOATS and value.is_floating_point():
            value = value.float()  # NumPy has no bfloat16 or float8
        if spare:
            return np.asarray(value.numpy(force=True))
        # Tensor.numpy() would forbid resizing it ever after, and the tensor is the user's.
        value = value.detach().cpu().resolve_conj().resolve_neg()
        if value.dtype == torch.bool:  # which NumPy 1.24 does not take this way
            return np.from_dlpack(value.view(torch.uint8)).view(bool)
        return np.from_dlpack(value)
    if isinstance(value, np.ndarray) or hasattr(value, "__array_interface__"):
        array = np.asarray(value)
        return array if array.dtype.kind in "biufc" else None
    return None


def describe_field(name: str, value: Any) -> Field:
    if isinstance(value, ARRAYS) and not getattr(value, "is_nested", False):
        return Field(name, tuple(value.shape), str(value.dtype).removeprefix("torch."))
    if isinstance(value, (list, tuple)):
        return Field(name, (len(value),), f"list[{type(value[0]).__name__}]" if value else "list")
    return Field(name, (), type(value).__name__)
