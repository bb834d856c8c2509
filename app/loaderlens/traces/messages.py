"""What the recorder reports, in order. Every way of running a loader produces these and nothing else."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from loaderlens.traces.batches import Array, Batches, BatchRecord

PassStatus: TypeAlias = Literal["complete", "abandoned", "cut short"]
FailureKind: TypeAlias = Literal[
    "collate-error", "pickle-error", "dataset-error", "timeout", "crash", "memory", "stopped"
]


@dataclass
class Part:
    """The samples that a loader takes from one root dataset, found through Subset and ConcatDataset."""

    token: int  # equal for the very same object, within one rank
    class_name: str
    size: int | None
    fingerprint: int | None  # a hash of the data that the object holds; None if it holds none
    indices: Array | None  # None for all of them, in order


@dataclass
class LoaderInfo:
    """A loader as one rank has it."""

    name: str
    stream: bool
    dataset_class: str
    dataset_size: int | None  # len(dataset); for a stream, only what it declares
    members: Array | None  # the ID of each position in the dataset; None when they are 0, 1, 2, ...
    eligible: Array | None  # the IDs in the sampler's declared list of indices, if it has one
    parts: list[Part]
    settings: dict[str, Any]  # as the loader really has them, under the names of the settings
    sampler: dict[str, Any]  # see recorder.describe.describe_sampler
    facts: dict[str, Any] = field(default_factory=dict)  # JSON values only


class PassStarted(NamedTuple):
    loader: str
    number: int  # counts this loader's passes on this rank
    declared_batches: int | None  # len(loader)


class Members(NamedTuple):
    """A Subset's indices in one pass, as they may be shuffled between passes. No file holds these."""

    loader: str
    number: int
    members: Array


class Delivered(NamedTuple):
    loader: str
    number: int
    batches: BatchRecord | bytes | Batches  # for bytes, see traces.packed


class PassEnded(NamedTuple):
    loader: str
    number: int
    status: PassStatus
    facts: dict[str, Any]  # JSON values only; "caveat" is a sentence shown on the epoch


class Extras(NamedTuple):
    """Samples that no batch held, loaded after the run so that they can be drawn with their labels."""

    loader: str
    batches: Batches


@dataclass
class Reference:
    """One pass over a stream as the only reader, with nothing dropped."""

    loader: str
    complete: bool
    batches: Batches


@dataclass
class Failure:
    """Why a run ended early. The batches before it are kept."""

    kind: FailureKind
    message: str
    traceback: str = ""
    loader: str | None = None
    epoch: int | None = None
    rank: int | None = None
    worker: int | None = None
    sample: int | str | None = None  # the sample being loaded, where known
    batch_ids: list[Any] = field(default_factory=list)
    mismatch: dict[str, Any] | None = None  # for a collate: {"field": name, "shapes": one per batch_ids}


Message: TypeAlias = LoaderInfo | PassStarted | Members | Delivered | PassEnded | Extras | Reference | Failure
