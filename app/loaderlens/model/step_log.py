"""What a training loop did, in order. Which batch fed which step is worked out from it when the file is read."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from loaderlens.model.batches import Array

PASS_BITS = 32


class Act(IntEnum):
    """A row of the log is an act, its subject and a value. NODES is how many autograd nodes the thread has made."""

    FETCHED = 0  # a pass, NODES
    EXHAUSTED = 1  # a pass, NODES: it was asked for a batch and had none
    BACKWARD = 2  # 1 if a loss scaler made the last node, NODES
    STEPPED = 3  # 1 if it begins a step and 0 if it joins the latest, a number for the optimizer
    # 1 if it skipped the step, 0 if it did so only for a loss that is not finite; the step from 1, or 0 for the latest
    SCALER_SKIPPED = 4
    COUNTED = 5  # a Count, the number of the next step
    FOR_LOOP = 6  # a pass whose batches go straight to a `for` statement, so that nothing reads ahead
    OTHER_THREAD = 7  # a pass that is not read by the thread that trains


class Count(IntEnum):
    """Who says which number a step has."""

    FRAMEWORK = 0
    OPTIMIZER = 1
    NOBODY = 2


def pass_subject(loader: int, number: int) -> int:
    return loader << PASS_BITS | number


class StepLog(NamedTuple):
    """The next part of one process's log."""

    acts: Array  # (row, 3)
    losses: Array  # of the next backward passes. Those on a GPU come later than their acts
    known: Array  # for each loss

    @classmethod
    def of(cls, acts: list[int], losses: list[float | None]) -> "StepLog":
        """From the rows' numbers end to end, and None for each loss that is not known."""
        known = np.array([loss is not None for loss in losses], bool)
        return cls(np.array(acts, np.int64).reshape(-1, 3), np.array(losses, np.float64), known)

    @classmethod
    def join(cls, logs: list["StepLog"]) -> "StepLog":
        return cls(*(np.concatenate(column) for column in zip(*logs)))


class KeptBatch(NamedTuple):
    """The contents of a batch that was recorded without them, now that its step has proved to matter."""

    loader: str
    number: int
    position: int  # among the batches that its iterator gave
    kept: dict[str, Any]
