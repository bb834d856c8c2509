"""Notes where each DataLoader is made."""

import inspect
import itertools
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Generic, TypeVar

from torch.utils.data import DataLoader

from loaderlens.recording.inside.places import Place, callers, is_library, place_of, role_hint, users_places

Value = TypeVar("Value")
clock = itertools.count()


class ByIdentity(Generic[Value]):
    """Values for objects that are neither kept alive, changed, hashed nor compared."""

    def __init__(self) -> None:
        self._values: dict[int, Value] = {}

    def get(self, owner: Any) -> Value | None:
        return self._values.get(id(owner))

    def put(self, owner: Any, value: Value) -> None:
        if id(owner) not in self._values:
            weakref.finalize(owner, self._values.pop, id(owner), None).atexit = False
        self._values[id(owner)] = value

    def setdefault(self, owner: Any, make: Callable[[], Value]) -> Value:
        if id(owner) not in self._values:
            self.put(owner, make())
        return self._values[id(owner)]


@dataclass(eq=False)
class Origin:
    chain: tuple[Place, ...]  # the user's lines that led here, innermost first
    hint: str
    made_at: int = field(default_factory=clock.__next__)
    known_as: dict[Any, Any] = field(default_factory=dict)  # see Roster


_origins = ByIdentity[Origin]()
_lengths = ByIdentity[int | None]()


def origin_of(loader: DataLoader[Any]) -> Origin:
    """A loader that came out of a pickle or a copy is placed where it is first used."""
    return _origins.setdefault(loader, lambda: _origin_here(loader))


def length_told(loader: DataLoader[Any]) -> int | None:
    """What the script's own latest `len(loader)` gave."""
    return _lengths.get(loader)


def _origin_here(loader: DataLoader[Any]) -> Origin:
    inits = (
        inspect.unwrap(vars(kind)["__init__"]) for kind in type(loader).__mro__ if "__init__" in vars(kind)
    )
    own = {getattr(init, "__code__", None) for init in inits}
    frames = [frame for frame in callers() if frame.f_code not in own]
    for frame in itertools.takewhile(lambda frame: is_library(frame.f_code.co_filename), frames):
        if model := _rebuilt_from(frame):
            return model
    places = list(map(place_of, frames))
    return Origin(tuple(users_places(places)), role_hint(places))


def _rebuilt_from(frame: FrameType) -> Origin | None:
    """accelerate and Lightning make their own loader after the user's, which stays the one that it is named by."""
    code = frame.f_code
    if "dataloader" not in code.co_varnames[: code.co_argcount]:
        return None
    model = frame.f_locals.get("dataloader")
    return _origins.get(getattr(model, "__dict__", {}).get("base_dataloader", model))


def watch_loaders(on_made: Callable[[], None]) -> None:
    """Not every subclass calls `DataLoader.__init__`, but each one sets its dataset."""
    set_attribute, length = DataLoader.__setattr__, DataLoader.__len__

    def noting_origin(loader: Any, name: str, value: Any) -> None:
        set_attribute(loader, name, value)
        if name == "dataset":
            with suppress(Exception):  # tried again, and then reported, at its first pass
                origin_of(loader)
                _lengths.put(loader, None)  # now, as harmless_length would refuse the work of a first `put`
                on_made()

    def noting_length(loader: Any) -> int:
        told = length(loader)
        _lengths.put(loader, told)
        return told

    DataLoader.__setattr__ = noting_origin  # type: ignore[method-assign,assignment]
    DataLoader.__len__ = noting_length  # type: ignore[method-assign]
