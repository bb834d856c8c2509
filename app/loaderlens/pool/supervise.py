"""Follows agents until they are done, fail, stall, or are no longer wanted."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any

import psutil

from loaderlens.errors import LoaderLensError, SourceError
from loaderlens.model.messages import Failure
from loaderlens.pool.handle import Handle
from loaderlens.pool.memory import system_memory
from loaderlens.pool.processes import cpu_seconds, describe_exit, memory_of, tree
from loaderlens.pool.protocol import Build, Done, NeedsAccelerator, Work
from loaderlens.pool.run import Run
from loaderlens.settings import DEFAULT_TIMEOUT

POLL_SECONDS = 0.02
# Waking this thread for every batch would slow the loader that sends them, so it pauses between its looks.
MIN_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 0.0003, 0.004
SHARE_OF_PAST, SHARE_OF_REST = 0.01, 0.3  # of the run's time
MEMORY_CHECK_SECONDS = 0.2
GRACE_SECONDS = 1.0  # for a stalled process to say where it is
DEFAULT_MEMORY_SHARE = 0.75
IDLE_SECONDS, IDLE_CPU_SECONDS = 0.5, 0.015
LOST_THREADS = "a library's threads do not survive a fork"


class Ended(Exception):
    """The run is over early. Its error or failure says why."""

    def __init__(self, cause: LoaderLensError | Failure | None, rank: int = 0) -> None:
        self.cause, self.rank = cause, rank


class ForkFailed(Exception):
    """A forked job may have failed only for being a fork. The argument says why, in words that follow "since"."""


def end_unless_wanted(run: Run, wanted: Callable[[], bool]) -> None:
    """Raise Ended if the run was asked to stop, or if nothing waits for it."""
    if run.stop_asked:
        raise Ended(Failure("stopped", "The run was stopped."))
    if not wanted():
        raise Ended(None)


def tell(agents: Sequence[Handle], commands: Sequence[Build | Work]) -> None:
    """Send `commands[rank]` to `agents[rank]`."""
    for rank, (agent, command) in enumerate(zip(agents, commands)):
        try:
            agent.connection.send(command)
        except OSError:
            raise _crash(agent, rank) from None


def supervise(
    run: Run, agents: Sequence[Handle], wanted: Callable[[], bool], lost_threads: bool = False
) -> list[Done]:
    """Follow agents that have been told a command. Raises Ended or ForkFailed unless all of them finish it.

    `lost_threads` marks a fork that lacks threads of its host, and so is not believed when it fails or stands still.
    """
    try:
        return _Supervisor(run, agents, wanted, lost_threads).follow()
    except Ended as ended:
        if lost_threads and _blames_the_source(ended.cause):
            raise ForkFailed(LOST_THREADS) from None
        raise


def _blames_the_source(cause: LoaderLensError | Failure | None) -> bool:
    if isinstance(cause, Failure):
        return cause.kind not in ("stopped", "memory")
    return isinstance(cause, SourceError)


@dataclass
class _CpuReading:
    taken: float
    seconds: float


class _Supervisor:
    def __init__(
        self, run: Run, agents: Sequence[Handle], wanted: Callable[[], bool], lost_threads: bool
    ) -> None:
        self._run, self._agents, self._wanted, self._lost_threads = run, agents, wanted, lost_threads
        self._timeout = run.settings.timeout or DEFAULT_TIMEOUT
        self._silence = (
            f"There was no progress for {self._timeout:g} s, so the run was stopped. "
            "If it is only slow, raise timeout."
        )
        self._busy: dict[Any, int] = {agent.connection: rank for rank, agent in enumerate(agents)}
        self._finished: list[Done] = []
        self._began = self._heard = self._memory_checked = time.monotonic()
        self._asked_where = False
        self._cpu: _CpuReading | None = None

    def follow(self) -> list[Done]:
        while True:
            ready = wait(list(self._busy), POLL_SECONDS)
            for connection in ready:
                self._receive(self._busy[connection])
            if not self._busy:
                return self._finished
            if ready:
                time.sleep(self._pause())
            self._check(time.monotonic())

    def _pause(self) -> float:
        """Short only where the answer may be near, and would wait for it."""
        so_far, left = self._heard - self._began, self._run.progress.seconds_left or 0
        pause = max(so_far * SHARE_OF_PAST, left * SHARE_OF_REST, MIN_PAUSE_SECONDS)
        return min(pause, MAX_PAUSE_SECONDS)

    def _receive(self, rank: int) -> None:
        agent = self._agents[rank]
        try:
            messages = agent.receive()
        except (EOFError, OSError):
            raise _crash(agent, rank) from None
        for message in messages:
            if isinstance(message, Failure) and message.kind == "timeout":
                message.message = self._silence
            if isinstance(message, (LoaderLensError, Failure)):
                raise Ended(message, rank)
            if isinstance(message, NeedsAccelerator):
                raise ForkFailed("it uses the GPU")
            if isinstance(message, Done):
                self._run.stamps.update(message.stamps)
                self._finished.append(message)
                del self._busy[agent.connection]
            else:
                self._run.add(rank, message)
        self._heard, self._asked_where, self._cpu = time.monotonic(), False, None

    def _check(self, now: float) -> None:
        end_unless_wanted(self._run, self._wanted)
        if now > self._heard + self._timeout + GRACE_SECONDS:
            raise Ended(Failure("timeout", self._silence), min(self._busy.values()))
        if now > self._heard + self._timeout and not self._asked_where:
            self._asked_where = True
            for rank in self._busy.values():
                self._agents[rank].ask_where()
        if self._lost_threads and self._stands_still(now):
            raise ForkFailed(LOST_THREADS)
        if now > self._memory_checked + MEMORY_CHECK_SECONDS:
            _check_memory(self._run, self._agents)
            self._memory_checked = time.monotonic()

    def _stands_still(self, now: float) -> bool:
        """Whether the agents are silent and use no processor time, as when they wait for a thread that is gone."""
        before, last_look = self._cpu, self._heard
        if before:
            last_look = before.taken
        if now < last_look + IDLE_SECONDS:
            return False
        self._cpu = _CpuReading(now, cpu_seconds(_processes(self._agents)))
        return before is not None and abs(self._cpu.seconds - before.seconds) < IDLE_CPU_SECONDS


def _processes(agents: Sequence[Handle]) -> list[psutil.Process]:
    processes = []
    for agent in agents:
        processes += tree(agent.pid)
    return processes


def _crash(agent: Handle, rank: int) -> Ended:
    cause = describe_exit(agent.end())
    stack = agent.fault.partition("Extension modules")[0]
    users_frames = re.sub(r'  File ".*[/\\](loaderlens|multiprocessing)[/\\].*\n', "", stack)
    return Ended(Failure("crash", f"The process that ran the loader {cause}.", users_frames.strip()), rank)


def _check_memory(run: Run, agents: Sequence[Handle]) -> None:
    server_bytes = run.server_bytes
    if run.settings.memory_limit:
        limit = run.settings.memory_limit * 1e9
    else:
        memory = system_memory()
        limit = memory.total * DEFAULT_MEMORY_SHARE
        if memory.used + server_bytes < limit:
            return  # far cheaper than listing processes
    if server_bytes > limit:
        message = (
            f"The run's batches would take about {server_bytes / 1e9:.3g} GB of memory, over the limit of {limit / 1e9:.3g} GB, "
            "so it was stopped. Lower epochs or max_batches, or raise memory_limit."
        )
        raise Ended(Failure("memory", message))
    processes, room = _processes(agents), limit - server_bytes
    if memory_of(processes, shared_once=False) > room and memory_of(processes, shared_once=True) > room:
        message = f"The run used more than {limit / 1e9:.3g} GB of memory and was stopped. To allow more, raise memory_limit."
        raise Ended(Failure("memory", message))


def conclude(run: Run, ended: Ended) -> None:
    """Put the cause on the run: as a failure if there are batches to keep beside it, else as an error."""
    cause, has_ranks = ended.cause, run.ranks > 1
    if cause is None:
        run.given_up = True
        run.error = LoaderLensError("The run was given up, since nothing was waiting for it.")
    elif isinstance(cause, Failure) and run.has_loaders:
        run.add(ended.rank, cause)
    elif isinstance(cause, Failure):
        place = f"Loading {run.source.title}"
        if has_ranks:
            place += f" on rank {ended.rank}"
        run.error = SourceError(f"{place} did not finish. {cause.message}", cause.traceback)
    else:
        if has_ranks and isinstance(cause, SourceError) and run.source.kind != "command":
            cause.message = f"On rank {ended.rank}: {cause.message}"
        run.error = cause
