"""One process's step log as columns, and the steps that it made. A time is a row of the log."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from loaderlens.model.batches import Array
from loaderlens.model.step_log import Act, Count, StepLog
from loaderlens.model.steps import STEP_UNKNOWN


class Uses(NamedTuple):
    """The times at which batches were trained on: one for each backward pass, or else for each step."""

    times: Array
    steps: Array  # STEP_UNKNOWN where no step followed


class Activity:
    def __init__(self, logs: list[StepLog]) -> None:
        log = StepLog.join(logs)
        self.acts, self.subjects, self.values = log.acts.T.copy()
        self._losses, self._known = log.losses, log.known
        self._stepped = self.times_of(Act.STEPPED)
        self.step_times = self._stepped[self.subjects[self._stepped] == 1]
        self.fetch_times = self.times_of(Act.FETCHED)
        self._backward_times = self.times_of(Act.BACKWARD)

    def __len__(self) -> int:
        return len(self.step_times)

    def times_of(self, act: Act) -> Array:
        return np.flatnonzero(self.acts == act)

    def passes_with(self, act: Act) -> set[int]:
        return set(self.subjects[self.times_of(act)].tolist())

    def times_by_pass(self, act: Act) -> dict[int, Array]:
        times = self.times_of(act)
        times = times[np.argsort(self.subjects[times], kind="stable")]
        subjects, firsts = np.unique(self.subjects[times], return_index=True)
        return dict(zip(subjects.tolist(), np.split(times, firsts[1:])))

    def _steps_after(self, times: Array) -> Array:
        """The step of the next optimizer to act."""
        steps = np.append(np.cumsum(self.subjects[self._stepped]) - 1, STEP_UNKNOWN)
        return steps[np.searchsorted(self._stepped, times)]

    @cached_property
    def _backward_steps(self) -> Array:
        return self._steps_after(self._backward_times)

    @cached_property
    def uses(self) -> Uses:
        if not len(self._backward_times):
            return Uses(self.step_times, np.arange(len(self)))
        return Uses(self._forward_times(), self._backward_steps)

    def _forward_times(self) -> Array:
        """When each loss was worked out. A loop may fetch its next batch between the forward and the backward pass."""
        counts_nodes = np.isin(self.acts, (Act.FETCHED, Act.EXHAUSTED, Act.BACKWARD))
        if elsewhere := self.passes_with(Act.OTHER_THREAD):
            counts_nodes &= (self.acts == Act.BACKWARD) | ~np.isin(self.subjects, list(elsewhere))
        times = np.flatnonzero(counts_nodes)
        is_backward = self.acts[times] == Act.BACKWARD
        grown = np.diff(self.values[times], prepend=self.values[times[0]])
        grown -= is_backward & (self.subjects[times] == 1)
        backwards = np.flatnonzero(is_backward)
        marks = np.where((grown > 0) | is_backward, np.arange(len(times)), 0)
        earlier = np.maximum.accumulate(marks)[np.maximum(backwards - 1, 0)]
        came_earlier = ~is_backward[earlier] & (grown[earlier] > 2 * grown[backwards]) & (grown[earlier] > 0)
        return np.where(came_earlier, times[earlier] - 0.5, times[backwards])

    def _per_step(self, steps: Array, weights: Array | None = None) -> Array:
        return np.bincount(steps + 1, weights, len(self) + 1)[1:]

    @cached_property
    def backwards(self) -> Array:
        return self._per_step(self._backward_steps)

    @property
    def fetches(self) -> Array:
        return self._per_step(self._steps_after(self.fetch_times))

    @property
    def optimizers(self) -> Array:
        return np.unique(self.values[self.step_times], return_inverse=True)[1]

    @cached_property
    def losses(self) -> Array:
        arrived = self._backward_steps[: len(self._losses)]
        return self._per_step(arrived, self._losses[: len(arrived)]).astype(np.float64)

    @property
    def loss_known(self) -> Array:
        arrived = self._backward_steps[: len(self._known)]
        known = self._per_step(arrived, self._known[: len(arrived)])
        is_known: Array = (known == self.backwards) & (self.backwards > 0)
        return is_known

    @property
    def scaler_skipped(self) -> Array:
        times = self.times_of(Act.SCALER_SKIPPED)
        named = self.values[times]
        steps = np.where(named > 0, named, np.searchsorted(self.step_times, times)) - 1
        is_skipped = (self.subjects[times] == 1) | (self.loss_known & ~np.isfinite(self.losses))[steps]
        skipped = np.zeros(len(self), bool)
        skipped[steps[is_skipped]] = True
        return skipped

    def numbers(self) -> tuple[Array, Count | None]:
        """Each step's number, and who gave the first one."""
        times = self.times_of(Act.COUNTED)
        firsts = np.searchsorted(self.step_times, times)
        offsets = np.append(1, self.values[times] - firsts)
        steps = np.arange(len(self))
        latest = np.searchsorted(firsts, steps, side="right")
        counted_by = None
        if latest[0]:
            counted_by = Count(self.subjects[times[latest[0] - 1]])
        return steps + offsets[latest], counted_by
