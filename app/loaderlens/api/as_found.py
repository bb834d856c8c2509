"""Puts back what running a loader changes in the caller's process."""

import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.sharedctypes import Synchronized
from types import FunctionType, SimpleNamespace
from typing import Any, SupportsInt

import numpy as np
import torch
from torch.utils.data import DataLoader

from loaderlens.api.cuda_generators import preserved_cuda_generators
from loaderlens.capture import hooks
from loaderlens.capture.frameworks.nesting import samplers_and_datasets
from loaderlens.capture.held import held_objects
from loaderlens.model.batches import Array
from loaderlens.sources.kinds import is_loader
from loaderlens.sources.randomness import preserved_randomness
from loaderlens.sources.standalone.reach import layers, torch_loaders

MAX_COPIED_BYTES = 2**28
Undo = Callable[[], object]


@contextmanager
def left_as_found(source: object, *others: object) -> Iterator[None]:
    """`source` is a loader, a dataset or a dict of loaders. `others` are a sampler, a collate and the like."""
    with ExitStack() as undo:
        undo.enter_context(preserved_randomness())
        undo.enter_context(preserved_cuda_generators())
        # torch.manual_seed also seeds every other accelerator, and those are not put back.
        undo.callback(setattr, torch, "manual_seed", torch.manual_seed)
        torch.manual_seed = _seed_cpu_and_cuda
        owners = _owners(source, others)
        for step in _undo_steps(owners):
            undo.callback(step)
        undo.enter_context(hooks.borrowed())
        yield


def holds_iterator(source: object) -> bool:
    """Whether reading the source uses up something, such as a generator object, that cannot be put back."""
    for owner in _owners(source, ()):
        values = getattr(owner, "__dict__", {}).values()
        if not isinstance(owner, DataLoader) and any(isinstance(value, Iterator) for value in values):
            return True
    return False


def _seed_cpu_and_cuda(seed: SupportsInt) -> torch.Generator:
    if not torch.cuda._is_in_bad_fork():
        torch.cuda.manual_seed_all(int(seed))
    return torch.default_generator.manual_seed(int(seed))


def _owners(source: object, others: tuple[object, ...]) -> list[object]:
    """The loaders and their wrappers, with their samplers, datasets and collates."""
    owners = list(others)
    values = [source]
    if isinstance(source, Mapping):
        values = list(source.values())
    for value in values:
        if not is_loader(value):
            owners += samplers_and_datasets(SimpleNamespace(batch_sampler=None, sampler=None, dataset=value))
            continue
        for layer in layers(value):
            owners += [layer, *_kept_beside(layer)]
        for loader in torch_loaders(value):
            owners += [*samplers_and_datasets(loader), loader.collate_fn]
    return owners


def _kept_beside(layer: object) -> list[object]:
    """What a wrapper's pass changes outside itself. accelerate notes the loader in use in its gradient state."""
    attributes = getattr(layer, "__dict__", {})
    return [attributes[name] for name in ("dataset", "sampler", "gradient_state") if name in attributes]


def _reachable(owner: object) -> Iterator[object]:
    """What it holds, and the variables of the cell or file that defines it."""
    for _, value in held_objects(owner):
        yield value
        if isinstance(value, FunctionType):
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # a variable that is not set yet
                    yield cell.cell_contents
    variables = getattr(owner, "__globals__", None)
    if variables is None:
        module = sys.modules.get(getattr(owner, "__module__", None) or "")
        variables = getattr(module, "__dict__", {})
    yield from list(variables.values())


def _undo_steps(owners: list[object]) -> list[Undo]:
    steps = list(_generator_undos(owners))
    for owner in owners:
        steps += _attribute_undos(owner)
    return steps


def _generator_undos(owners: list[object]) -> Iterator[Undo]:
    """Steps that put back the state of each random generator within the owners' reach."""
    reached: dict[int, Any] = {}
    for owner in owners:
        for value in _reachable(owner):
            reached[id(value)] = value
    for value in reached.values():
        kind = type(value)  # isinstance would wake lazy proxies among a module's variables
        if issubclass(kind, (torch.Generator, np.random.RandomState)):
            yield partial(value.set_state, value.get_state())
        elif issubclass(kind, np.random.Generator):
            yield partial(setattr, value.bit_generator, "state", value.bit_generator.state)
        elif issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
            yield partial(value.setstate, value.getstate())


def _attribute_undos(owner: object) -> Iterator[Undo]:
    """Epochs, seeds, counters, and indices that are shuffled in place. The samples themselves are not copied."""
    attributes = getattr(owner, "__dict__", None)
    if not isinstance(attributes, dict):
        return
    yield partial(_refill, attributes, attributes.copy())
    for value in attributes.values():
        if type(value) is list:
            yield partial(value.__setitem__, slice(None), value.copy())
        elif type(value) in (dict, set):
            yield partial(_refill, value, value.copy())
        elif isinstance(value, Synchronized):
            yield partial(setattr, value, "value", value.value)
        elif _could_be_indices(value):
            yield partial(_copy_back, value, _copy_of(value))


def _could_be_indices(value: Any) -> bool:
    is_plain_tensor = type(value) is torch.Tensor and not value.is_meta and value.layout == torch.strided
    if not (is_plain_tensor or type(value) is np.ndarray) or value.ndim > 1:
        return False
    return str(value.dtype).endswith(("int32", "int64")) and value.nbytes <= MAX_COPIED_BYTES


def _refill(container: Any, saved: object) -> None:
    container.clear()
    container.update(saved)


def _copy_of(array: Array | torch.Tensor) -> Array | torch.Tensor:
    if isinstance(array, torch.Tensor):
        return array.to("cpu", copy=True)
    return array.copy()


def _copy_back(array: Any, saved: Any) -> None:
    if isinstance(array, torch.Tensor):
        saved = saved.to(array.device)
    # An array that did not change may be read-only.
    if array.shape == saved.shape and (array != saved).any():
        array[...] = saved
