"""What a check reports."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from loaderlens.traces.batches import Array
from loaderlens.traces.model import Epoch, LoaderTrace, Trace

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass
class Finding:
    """JSON values only."""

    code: str
    severity: Severity
    loader: str
    message: str  # what happened, in numbers
    cause: str
    fix: str  # a few lines of code; empty where nothing needs fixing
    ids: list[Any]  # the first of the samples involved
    sample_count: int
    link: dict[str, Any]  # the view that shows it: {"page": name, "query": values}
    fix_settings: dict[str, Any]  # the settings under which it goes away, if there are any
    caused_by: str | None = None  # the code of this loader's finding of which this one is an effect


@dataclass
class Verdict:
    """A finding as its check words it."""

    severity: Severity
    message: str
    cause: str = ""
    fix: str = ""
    ids: Array | None = None
    page: str = "batches"
    epoch: Epoch | None = None
    query: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    explains: tuple[str, ...] = ()  # the codes of the effects that this cause has
    only_effect_of: tuple[str, ...] | None = (
        None  # where most causes with such an effect cannot be this one's
    )


class Unchecked(NamedTuple):
    why: str


Outcomes: TypeAlias = Iterator[Verdict | Unchecked]


class Check(NamedTuple):
    code: str
    passed: str  # what holds when the check has nothing to say
    run: Callable[[Trace, LoaderTrace], Outcomes]
    applies: Callable[[Trace, LoaderTrace], bool] = lambda trace, loader: True
