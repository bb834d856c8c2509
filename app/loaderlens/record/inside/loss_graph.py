"""Reads a loss's graph: which nodes follow which, and the tensors that they saved."""

from math import prod
from typing import Any

import numpy as np
import torch

from loaderlens.model.batches import Array
from loaderlens.record.inside.losses import is_capturing

MAX_NODES = 20_000
MAX_READ_CELLS = 2**18
UNREDUCED = 0


def kind_of(node: Any) -> str:
    return type(node).__name__


def readers_of(roots: list[Any], stop_at_copies: bool = False) -> dict[Any, Any]:
    """For each node of the graph, one that takes its result."""
    readers = dict.fromkeys(roots)
    waiting = list(roots)
    while waiting:
        node = waiting.pop()
        if stop_at_copies and _makes_copies(node):
            continue
        for source, _ in node.next_functions:
            if source is not None and source not in readers:
                readers[source] = node
                waiting.append(source)
        if len(readers) > MAX_NODES:
            return {}
    return readers


def _makes_copies(node: Any) -> bool:
    """Whether it hands one value to many places, as an autoencoder hands its code to every position."""
    if kind_of(node) not in ("ExpandBackward0", "RepeatBackward0"):
        return False
    return bool(prod(node._input_metadata[0].shape) > prod(node._saved_self_sym_sizes))


def saved_tensor(node: Any, name: str) -> torch.Tensor | None:
    """None where reading could disturb the run: a hook may recompute the tensor, and a CUDA graph allows no copy."""
    if getattr(getattr(node, f"_raw_saved_{name}", None), "unpack_hook", True) is not None:
        return None
    try:
        tensor = getattr(node, f"_saved_{name}")
    except RuntimeError:  # it was changed in place, which the backward pass reports if it needs it
        return None
    if type(tensor) is not torch.Tensor or tensor.device.type not in ("cpu", "cuda", "mps"):
        return None
    if tensor.is_cuda and is_capturing():
        return None
    return tensor.detach()


def on_host(tensor: torch.Tensor | None) -> torch.Tensor | None:
    """Waits for a GPU, once for each loader. A script that has torch report its own waits hears nothing of this one."""
    if tensor is None:
        return None
    mode = tensor.is_cuda and torch.cuda.get_sync_debug_mode()
    try:
        if mode:
            torch.cuda.set_sync_debug_mode(0)
        return tensor.cpu()
    except RuntimeError:  # the GPU has failed, as on a label beyond the classes, or is full
        return None
    finally:
        if mode:
            torch.cuda.set_sync_debug_mode(mode)


def saved_integers(node: Any, name: str) -> Array | None:
    tensor = on_host(saved_tensor(node, name))
    if tensor is None:
        return None
    return np.asarray(tensor.long().numpy())


def saved_range(node: Any, name: str) -> tuple[float, float] | None:
    """Of a large tensor, that of its first rows."""
    tensor = saved_tensor(node, name)
    if tensor is None or not tensor.ndim or not tensor.numel():
        return None
    rows = on_host(tensor[: max(MAX_READ_CELLS // tensor[0].numel(), 1)])
    if rows is None:
        return None
    cells = rows.float().numpy()
    return float(cells.min()), float(cells.max())
