"""Imports a user's Python file, or a demo, and finds its loaders."""

import importlib.util
import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.data import DataLoader, Dataset, IterableDataset, Sampler

from loaderlens.errors import SourceError
from loaderlens.recorder.failures import users_traceback
from loaderlens.settings import Settings
from loaderlens.sources.built import Built
from loaderlens.sources.demos import demo
from loaderlens.sources.options import build_options
from loaderlens.sources.source import Source


class _TrainingBegan(BaseException):
    """Not an Exception, so that a training loop's own handlers let it through."""


@contextmanager
def _training_stopped(source: Source) -> Iterator[None]:
    """Importing a training script must not train, and overwrite its checkpoints."""

    def stop(*_: Any, **__: Any) -> NoReturn:
        raise _TrainingBegan

    backward, hook = torch.autograd.backward, register_optimizer_step_pre_hook(stop)
    torch.autograd.backward = stop
    try:
        yield
    except _TrainingBegan as error:
        raise SourceError(
            f"{source.path.name} starts training when it is imported, so it was stopped at its first step. "
            f"To see what it receives, run: loaderlens record -o run.lens -- python {source.path.name}",
            users_traceback(error),
        ) from None
    finally:
        torch.autograd.backward = backward
        hook.remove()


def _import(path: Path, code: CodeType) -> ModuleType:
    # Spawned workers import the file again by its real name. Only a name already taken forces another.
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_source"
    sys.path.insert(0, str(path.parent))
    sys.argv = [str(path)]
    spec = importlib.util.spec_from_file_location(name, path, loader=SourceFileLoader(name, str(path)))
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(code, vars(module))
    return module


def build_demo(source: Source, settings: Settings) -> Built:
    spec = demo(source.path.stem)
    module = _import(source.path, spec.code)
    options = {**spec.options, **build_options(source, settings)}
    arguments = ", ".join(f"{name}={value!r}" for name, value in options.items())
    return Built(
        value=module.make_dataset(**options),
        name=source.path.stem,
        names=vars(module),
        defaults=spec.settings,
        definitions=spec.definitions,
        opening=[f"source = make_dataset({arguments})"],
        facts={"options": options, "names": _usable_names(module)},
    )


def build_python_file(source: Source) -> Built:
    with _training_stopped(source):
        # Compiled from the text, since a cached .pyc misses an edit made within the same second.
        module = _import(source.path, compile(source.path.read_bytes(), source.path, "exec"))
        choices = _choices(module)
        name, value, code = (
            _named(module, source, choices) if source.name else _default(module, source, choices)
        )
    return Built(
        value=value,
        name=name,
        names=vars(module),
        names_prefix="module.",
        definitions="import importlib.util\nimport sys",
        opening=[
            f"sys.path.insert(0, {str(source.path.parent)!r})",
            f"spec = importlib.util.spec_from_file_location({module.__name__!r}, {str(source.path)!r})",
            "module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)",
            "spec.loader.exec_module(module)",
            f"source = {code}",
        ],
        facts={"choices": choices, "names": _usable_names(module), **_doubts(source, name, choices)},
    )


def _doubts(source: Source, name: str, choices: dict[str, str]) -> dict[str, list[str]]:
    """A clean result must not pass for that of a loader that a function of the file makes."""
    if source.name or choices.get(name) != "dataset" or "function" not in choices.values():
        return {}
    caveat = (
        f"{source.path.name} has no DataLoader at its top level, so this is its dataset {name} in a loader of "
        f"LoaderLens's own. To see yours, name a function that returns it: {source.path.name}:NAME."
    )
    return {"caveats": [caveat]}


def is_loadable(value: Any) -> bool:
    """Whether a DataLoader can read it. Lists, tensors and other libraries' tables all qualify."""
    if isinstance(value, (DataLoader, Dataset)):
        return True
    indexable = hasattr(type(value), "__getitem__") and hasattr(type(value), "__len__")
    return indexable and not isinstance(value, (str, bytes, Mapping))


def _is_loader_dict(value: Any) -> bool:
    return (
        isinstance(value, Mapping) and bool(value) and all(isinstance(v, DataLoader) for v in value.values())
    )


def _is_dataset(value: Any) -> bool:
    """Stricter than `is_loadable`, as it must not take every list in the file for a dataset."""
    plain = isinstance(
        value, (list, tuple, range, np.ndarray, torch.Tensor, torch.nn.Module, DataLoader, Sampler)
    )
    return (
        is_loadable(value) and not plain and "Dataset" in "".join(cls.__name__ for cls in type(value).__mro__)
    )


def _takes_no_arguments(value: Any) -> bool:
    try:
        inspect.signature(value).bind()
    except (TypeError, ValueError):
        return False
    return True


def _choices(module: ModuleType) -> dict[str, str]:
    """The file's names that may serve as NAME, each with what it is."""
    choices = {}
    for name, value in vars(module).items():
        own = getattr(value, "__module__", None) == module.__name__
        if name.startswith("_") or isinstance(value, ModuleType):
            continue
        if isinstance(value, DataLoader) or _is_loader_dict(value):
            choices[name] = "loader" if isinstance(value, DataLoader) else "loaders"
        elif _is_dataset(value):
            choices[name] = "dataset"
        elif own and inspect.isclass(value) and issubclass(value, (Dataset, IterableDataset)):
            if _takes_no_arguments(value):
                choices[name] = "dataset class"
        elif own and inspect.isfunction(value) and name != "main" and _takes_no_arguments(value):
            choices[name] = "function"
    return choices


def _usable_names(module: ModuleType) -> dict[str, list[str]]:
    """Names to offer for the settings that take one. Any other name can still be given."""
    names: dict[str, list[str]] = {"sampler": [], "collate": [], "worker_init_fn": []}
    for name, value in vars(module).items():
        own = getattr(value, "__module__", None) == module.__name__
        parameter = value.__code__.co_varnames[:1] if own and inspect.isfunction(value) else ()
        if isinstance(value, Sampler) or (
            own and ("sampler" in name.lower() or Sampler in getattr(value, "__mro__", ()))
        ):
            names["sampler"].append(name)
        elif parameter and "worker" in f"{name} {parameter[0]}".lower():
            names["worker_init_fn"].append(name)
        elif (parameter and parameter[0] in ("batch", "samples", "examples")) or (
            "collat" in name.lower()
            and callable(value)
            and (own or not isinstance(value, (type, FunctionType)))
        ):
            names["collate"].append(name)
    return names


def _listed(source: Source, choices: dict[str, str]) -> str:
    if not choices:
        return "It defines no Dataset or DataLoader at its top level, and no function that could give one."
    listed = ", ".join(f"{name} ({kind})" for name, kind in choices.items())
    return f"Choose one as {source.path.name}:NAME from: {listed}."


def _refuse(message: str, source: Source, choices: dict[str, str]) -> NoReturn:
    error = SourceError(f"{message} {_listed(source, choices)}")
    error.choices = choices
    raise error


def _named(module: ModuleType, source: Source, choices: dict[str, str]) -> tuple[str, Any, str]:
    name = source.name
    if name is None or name not in vars(module):
        _refuse(f"{source.path.name} has no {name!r}.", source, choices)
    value, code = vars(module)[name], f"module.{name}"
    if callable(value) and (inspect.isclass(value) or not is_loadable(value)):
        if not _takes_no_arguments(value):
            _refuse(f"{name} needs arguments. Add a function that calls it with them.", source, choices)
        value, code = value(), f"{code}()"
    if isinstance(value, tuple) and value and all(isinstance(item, DataLoader) for item in value):
        _refuse(
            f'{name} gives a tuple of loaders. Give a dict, as in {{"train": ..., "val": ...}}.',
            source,
            choices,
        )
    if not (is_loadable(value) or _is_loader_dict(value)):
        _refuse(f"{name} gives a {type(value).__name__}, not a Dataset or DataLoader.", source, choices)
    return name, value, code


def _default(module: ModuleType, source: Source, choices: dict[str, str]) -> tuple[str, Any, str]:
    loaders: dict[int, tuple[str, Any, str]] = {}
    for name, kind in choices.items():
        value = vars(module)[name]
        if kind == "loader":
            loaders.setdefault(id(value), (name, value, f"module.{name}"))
        elif kind == "loaders":
            for key, loader in value.items():
                taken = any(str(key) == other for other, _, _ in loaders.values())
                loaders.setdefault(
                    id(loader), (f"{name}.{key}" if taken else str(key), loader, f"module.{name}[{key!r}]")
                )
    if len(loaders) > 1:
        code = ", ".join(f"{name!r}: {code}" for name, _, code in loaders.values())
        return source.path.stem, {name: loader for name, loader, _ in loaders.values()}, f"{{{code}}}"
    if loaders:
        return next(iter(loaders.values()))
    datasets = [name for name, kind in choices.items() if kind == "dataset"]
    # A class stands for the file's dataset only if nothing else there could be what the user means.
    only = datasets or [
        name for name, kind in choices.items() if kind == "dataset class" and len(choices) == 1
    ]
    if len(only) == 1:
        return _named(module, Source("python", source.path, only[0]), choices)
    _refuse(f"{source.path.name} has no DataLoader, and not exactly one dataset.", source, choices)
