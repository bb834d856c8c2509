"""Logs one process's fetches, backward passes and steps. It runs on every step, so it only appends."""

import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.util import Finalize
from time import monotonic
from typing import Any

from torch import Tensor
from torch._C._autograd import _get_sequence_nr as nodes_made
from torch.utils.data import get_worker_info

from loaderlens.capture.by_identity import ByIdentity
from loaderlens.model.step_log import Act, Count
from loaderlens.record.inside.kept_steps import StepKeeper
from loaderlens.record.inside.link import PROMPT_PASSES, Link
from loaderlens.record.inside.losses import Losses, is_capturing
from loaderlens.record.inside.overflows import Overflows
from loaderlens.record.inside.step_counts import framework_steps

SEND_SECONDS = 0.05  # quicker steps are sent together, and a kill loses no more than these
MAX_UNSENT = 3 * 4096  # numbers, in a loop that makes no steps
# Plain numbers are quicker to pickle.
FETCHED, BACKWARD, STEPPED = int(Act.FETCHED), int(Act.BACKWARD), int(Act.STEPPED)
EXHAUSTED, FOR_LOOP = int(Act.EXHAUSTED), int(Act.FOR_LOOP)


class StepLogger:
    def __init__(self, link: Link, keeper: StepKeeper | None) -> None:
        self._link, self._keeper = link, keeper
        self.steps = 0  # that this process has made
        self.optimizer_calls = 0
        self.scale: Tensor | None = None  # a loss scaler's factor, from its `scale` until its `update`
        self._number_offset = 0  # a step's number, less its count
        self._acts: list[int] = []
        self._losses = Losses()
        self._overflows = Overflows()
        self._has_new_batch = True
        self._stepped_at: dict[int, int] = {}  # by optimizer of the latest step: the nodes made by then
        self._optimizers = ByIdentity[int]()
        self._latest_optimizer: Callable[[], object] = lambda: None
        self._optimizer_number = 0
        self._new_passes: dict[int, int] = {}  # since the latest step: the thread of each
        self._loaded_steps: list[int | None] = []  # of the optimizer states loaded since then
        self._framework_counts = False
        self._send_at = 0.0
        self._passes = 0
        self._lock = threading.RLock()
        self._started = False

    def pass_began(self, subject: int, for_loop: bool) -> None:
        self._start()
        self._new_passes[subject] = threading.get_ident()
        if for_loop:
            self._acts += (FOR_LOOP, subject, 0)
        if self._keeper:  # it must know the first step's number before that step is made
            self._read_count()

    def fetched(self, subject: int) -> None:
        self._acts += (FETCHED, subject, nodes_made())
        self._has_new_batch = True
        if len(self._acts) > MAX_UNSENT:
            self.send()

    def exhausted(self, subject: int) -> None:
        self._acts += (EXHAUSTED, subject, nodes_made())
        self._passes += 1
        if self._passes <= PROMPT_PASSES or monotonic() > self._send_at or self._keeper:
            self.send()

    def backward(self, roots: tuple[Any, ...]) -> None:
        self._acts += (BACKWARD, self.scale is not None, nodes_made())
        self._losses.add(roots, self.scale)
        if self._keeper:
            self._keeper.backward(self.steps)
        if len(self._acts) > MAX_UNSENT:
            self.send()

    def stepped(self, optimizer: object) -> None:
        """Optimizers that step for the same batch, each once, make one step together."""
        self.optimizer_calls += 1
        if self._latest_optimizer() is not optimizer:
            self._turn_to(optimizer)
        nodes, number = nodes_made(), self._optimizer_number
        if self._has_new_batch or self._stepped_at.get(number, nodes) != nodes:
            if self._new_passes or self._loaded_steps or not self._started:
                self._look_around()
            self._has_new_batch = False
            self._stepped_at = {number: nodes}
            self._acts += (STEPPED, 1, number)
            self.steps += 1
        else:
            self._stepped_at[number] = nodes
            self._acts += (STEPPED, 0, 0)
        if monotonic() > self._send_at:
            self.send()

    def _turn_to(self, optimizer: object) -> None:
        """Unlike id(), its number is never that of an optimizer that was freed."""
        self._optimizer_number = self._optimizers.setdefault(optimizer, lambda: self.optimizer_calls)
        self._latest_optimizer = weakref.ref(optimizer)

    def scaler_skipped(self, for_certain: bool, flags: tuple[Tensor, ...] = ()) -> None:
        """`flags` will tell for certain, once they are off the GPU."""
        self._acts += (Act.SCALER_SKIPPED, for_certain, 0)
        self._overflows.add(flags, self.steps)

    def state_loaded(self, steps: int | None) -> None:
        self._loaded_steps.append(steps)

    @property
    def next_number(self) -> int:
        return self.steps + 1 + self._number_offset

    def _look_around(self) -> None:
        """What is too slow for every step, and so is done at the first one of each pass."""
        self._start()
        self._read_count()
        self._loaded_steps.clear()
        for subject in list(self._new_passes):
            if self._new_passes.pop(subject) != threading.get_ident():
                self._acts += (Act.OTHER_THREAD, subject, 0)

    def _read_count(self) -> None:
        logged = framework_steps()
        if logged is not None:
            # A count that runs ahead is Lightning's, of batches, where the script accumulates by itself.
            if not (self._framework_counts and self.steps) or logged + 1 < self.next_number:
                self._count(Count.FRAMEWORK, logged)
            self._framework_counts = True
        elif self._loaded_steps and not self.steps:  # a later load goes back to a best model, not in the logs
            counts = [steps for steps in self._loaded_steps if steps is not None]
            if counts and self.scale is None:  # an optimizer does not count what a scaler skipped
                self._count(Count.OPTIMIZER, max(counts))
            else:
                self._count(Count.NOBODY, 0)

    def _count(self, by: Count, finished: int) -> None:
        self._number_offset = finished - self.steps
        self._acts += (Act.COUNTED, by, finished + 1)

    def _start(self) -> None:
        if not self._started:
            self._started = True
            if get_worker_info():  # what a dataset optimises for itself is no training step
                self._link.close()
            self._link.introduce()
            Finalize(None, self._at_exit, exitpriority=-50)  # before the link's own

    def send(self, wait: bool = False) -> None:
        if is_capturing():
            return
        self._start()
        with self._lock:
            self._send_at = monotonic() + SEND_SECONDS
            losses = self._take_losses(wait)
            acts = self._acts[:]
            del self._acts[: len(acts)]  # another thread may have added more
            if acts or losses:
                self._link.send([acts, losses])
            if self._keeper:
                self._keeper.judge(losses, self.steps, last=wait)

    def _take_losses(self, wait: bool) -> list[float | None]:
        with suppress(RuntimeError):  # a GPU that has failed
            for step in self._overflows.take(wait):
                self._acts += (Act.SCALER_SKIPPED, 1, step)
            return self._losses.take(wait)
        return []

    def _at_exit(self) -> None:
        self._link.later.clear()  # those are true only of a script that goes on
        with suppress(Exception):
            self.send(wait=True)
