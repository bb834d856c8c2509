"""One run, as those who wait for it see it."""

import threading
import time
from dataclasses import replace
from functools import cached_property
from typing import cast

from loaderlens.assemble.builder import TraceBuilder
from loaderlens.errors import LoaderLensError
from loaderlens.model.any_record import sample_count
from loaderlens.model.batches import Batches, BatchRecord
from loaderlens.model.messages import Delivered, FailureKind, Message, PassStarted
from loaderlens.model.notes import FileStamps
from loaderlens.model.progress import Phase, Progress
from loaderlens.model.tasks import AnswerT, Task, TraceLoaders
from loaderlens.model.trace import TracedRun
from loaderlens.pool.output import KeptOutput
from loaderlens.pool.processes import return_freed_memory
from loaderlens.pool.protocol import LEASE_SECONDS, Answer, Work
from loaderlens.settings import DEFAULT_EPOCHS
from loaderlens.sources.source import Source

LARGE_BYTES = 16 * 2**20
BYTES_PER_BATCH, BYTES_PER_SAMPLE = 100, 32  # roughly what a record takes once it is in columns


class Run:
    def __init__(self, source: Source, work: Work) -> None:
        self.source, self.work, self.settings = source, work, work.settings
        self.phase = Phase.STARTING
        self.stamps: FileStamps = {}
        self.error: LoaderLensError | None = None
        self.stop_asked = False
        self.given_up = False  # nobody wanted it any more, so it was ended early
        self.rebuild_reason: str | None = None  # why the source was built for this run alone
        self.ranks = self.settings.ranks or 1
        self.output: KeptOutput | None = None  # of a command
        self._builder: TraceBuilder | None = self._new_builder()
        self._trace: TracedRun | None = None
        self._answer: object = None
        self._lock = threading.Lock()
        self._done = threading.Event()
        self._leases: dict[str, float] = {}
        self._began = self._loading_began = time.monotonic()
        self._batches = 0
        self._bytes_held = 0
        self._declared: dict[tuple[str, int], int | None] = {}

    def _new_builder(self) -> TraceBuilder:
        return TraceBuilder(self.source.title, self.settings.given(), self.ranks)

    def set_ranks(self, ranks: int) -> None:
        """For a command that starts its own."""
        if ranks != self.ranks:
            self.ranks = ranks
            self.begin_again()

    def begin_again(self) -> None:
        """Forget what has arrived so far."""
        with self._lock:
            self._builder = self._new_builder()
            self._answer, self._batches, self._declared = None, 0, {}
            self._bytes_held = 0

    def add(self, rank: int, message: Message | Answer) -> None:
        """Take in what an agent has sent."""
        if isinstance(message, Answer):
            self._answer = message.value
            return
        if isinstance(message, Delivered):
            self._note_batches(rank, message)
        elif isinstance(message, PassStarted):
            if not self._declared:
                self.phase, self._loading_began = Phase.LOADING, time.monotonic()
            self._declared[message.loader, rank] = message.declared_batches
        with self._lock:
            assert self._builder is not None
            self._builder.add(rank, message)

    def _note_batches(self, rank: int, message: Delivered) -> None:
        batches = message.batches
        if isinstance(batches, Batches):
            batches.rank[:] = rank
            self._batches += len(batches)
            self._bytes_held += batches.nbytes
            return
        self._batches += 1
        self._bytes_held += BYTES_PER_BATCH + sample_count(batches) * BYTES_PER_SAMPLE
        if isinstance(batches, BatchRecord) and batches.notes:
            self.stamps.update(batches.notes.files_read)
            batches.notes.files_read = {}

    def finish(self) -> None:
        """Make the final trace, and wake whoever waits for it."""
        try:
            self._trace = self.trace_so_far()
            seconds = time.monotonic() - self._loading_began
            self._trace.facts = replace(
                self._trace.facts, seconds=seconds, rebuild_reason=self.rebuild_reason
            )
            if self.output and (command := self._trace.facts.command):
                command = replace(command, line=self.source.command_line, output=self.output.text)
                self._trace.facts = replace(self._trace.facts, command=command)
        finally:
            self._builder = None
            if self._bytes_held > LARGE_BYTES / 2:
                return_freed_memory()
            self._done.set()

    @cached_property
    def nbytes(self) -> int:
        """The memory that it holds, once it is done."""
        held = [part for part in (self._trace, self._answer) if isinstance(part, (TracedRun, Batches))]
        return sum(part.nbytes for part in held)

    def trace_so_far(self) -> TracedRun:
        with self._lock:
            builder = self._builder  # first, as `finish` lets go of it once there is a trace
            if self._trace:
                return self._trace
            assert builder is not None
            return builder.build()

    @property
    def is_trace(self) -> bool:
        return isinstance(self.work.task, TraceLoaders)

    @property
    def failure_kind(self) -> FailureKind | None:
        if self._trace and self._trace.failure:
            return self._trace.failure.kind
        return None

    @property
    def has_loaders(self) -> bool:
        return bool(self._declared)

    @property
    def has_streams(self) -> bool:
        """Whether the run, while it is under way, has met a stream."""
        builder = self._builder
        return builder is not None and builder.has_streams

    @property
    def done(self) -> bool:
        return self._done.is_set()

    def want(self, client: str, seconds: float = LEASE_SECONDS) -> None:
        """A run goes on only while someone wants it: a closed tab stops renewing its lease."""
        self._leases[client] = time.monotonic() + seconds

    def release(self, client: str) -> None:
        self._leases.pop(client, None)

    def is_wanted_by(self, client: str) -> bool:
        return client in self._leases

    @property
    def wanted(self) -> bool:
        return max(self._leases.copy().values(), default=0) > time.monotonic()

    def stop(self) -> None:
        """End it now, and keep the batches so far."""
        self.stop_asked = True

    def wait(self, seconds: float | None = None) -> bool:
        return self._done.wait(seconds)

    def result(self) -> TracedRun:
        self.wait()
        if self.error:
            raise self.error.with_traceback(None)
        return self.trace_so_far()

    def answer(self, task: Task[AnswerT]) -> AnswerT:
        """Wait for the answer to the task that this run was started with."""
        assert type(task) is type(self.work.task)
        self.result()
        return cast(AnswerT, self._answer)

    @property
    def progress(self) -> Progress:
        now, done = time.monotonic(), self._batches
        progress = Progress(self.phase, done, now - self._began, rebuild_reason=self.rebuild_reason)
        if self.output:
            progress.last_line = self.output.last_line
        total = self._expected_batches()
        if progress.phase is Phase.LOADING and total and total >= done:
            progress.total = total
            if done:
                progress.seconds_left = (now - self._loading_began) * (total / done - 1)
        return progress

    @property
    def server_bytes(self) -> float:
        """What this process will need for the batches: twice their size, as they are joined at the end.

        Once they are many, those still to come count too, so that a run that cannot fit is stopped early.
        """
        needed = 2.0 * self._bytes_held
        total = self._expected_batches()
        if total and total > self._batches and self._bytes_held > LARGE_BYTES:
            return needed * total / self._batches
        return needed

    def _expected_batches(self) -> int | None:
        """The batches of all epochs, if every loader has a length or a limit."""
        limit, per_epoch = self.settings.max_batches, 0
        for declared in self._declared.copy().values():
            if declared and limit:
                per_epoch += min(declared, limit)
            elif declared is None and not limit:
                return None
            else:
                per_epoch += declared or limit or 0
        return per_epoch * (self.settings.epochs or DEFAULT_EPOCHS)
