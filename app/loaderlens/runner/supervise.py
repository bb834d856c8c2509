"""Gives agents a command and follows them until they are done, fail, stall, or are no longer wanted."""

import re
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from typing import Any

import psutil

from loaderlens.errors import LoaderLensError, SourceError
from loaderlens.runner.handle import Handle
from loaderlens.runner.processes import describe_exit, memory_of, tree
from loaderlens.runner.protocol import Done
from loaderlens.runner.run import Run
from loaderlens.settings import DEFAULT_TIMEOUT
from loaderlens.traces.messages import Failure, FailureKind

POLL_SECONDS = 0.02
# Waking this thread for every batch would slow the loader that sends them. A longer run bears a longer pause.
GATHER_SECONDS, GATHER_SHARE, MAX_GATHER_SECONDS = 0.0005, 0.01, 0.005
MEMORY_CHECK_SECONDS = 0.2
GRACE_SECONDS = 1.0  # for a stalled process to say where it is
DEFAULT_MEMORY_SHARE = 0.75


class Ended(Exception):
    """The run is over early. Its error or failure says why."""

    def __init__(self, cause: LoaderLensError | Failure | None, rank: int = 0) -> None:
        self.cause, self.rank = cause, rank


def _failure(kind: FailureKind, message: str, traceback: str = "") -> Failure:
    return Failure(kind, message, traceback)


def supervise(
    run: Run, agents: Sequence[Handle], commands: Sequence[Any], wanted: Callable[[], bool]
) -> list[Done]:
    """`agents[rank]` gets `commands[rank]`. Raises Ended unless all of them finish it."""
    timeout = run.settings.timeout or DEFAULT_TIMEOUT
    silent = (
        f"There was no progress for {timeout:g} s, so the run was stopped. If it is only slow, raise timeout."
    )
    for rank, (agent, command) in enumerate(zip(agents, commands)):
        try:
            agent.connection.send(command)
        except OSError:
            raise _crash(agent, rank) from None
    busy: dict[Any, int] = {agent.connection: rank for rank, agent in enumerate(agents)}
    finished = []
    began = heard = memory_checked = time.monotonic()
    asked_where = False
    while busy:
        ready = wait(list(busy), POLL_SECONDS)
        for connection in ready:
            rank = busy[connection]
            try:
                messages = agents[rank].receive()
            except (EOFError, OSError):
                raise _crash(agents[rank], rank) from None
            for message in messages:
                if isinstance(message, Failure) and message.kind == "timeout":
                    message.message = silent
                if isinstance(message, (LoaderLensError, Failure)):
                    raise Ended(message, rank)
                if isinstance(message, Done):
                    run.stamps.update(message.stamps)
                    finished.append(message)
                    del busy[connection]
                else:
                    run.add(rank, message)
            heard, asked_where = time.monotonic(), False
        if ready and busy:
            time.sleep(min(max((heard - began) * GATHER_SHARE, GATHER_SECONDS), MAX_GATHER_SECONDS))
        now = time.monotonic()
        if run.stop_asked:
            raise Ended(_failure("stopped", "The run was stopped."))
        if not wanted():
            raise Ended(None)
        if now > heard + timeout + GRACE_SECONDS:
            raise Ended(_failure("timeout", silent), min(busy.values()))
        if now > heard + timeout and not asked_where:
            asked_where = True
            for rank in busy.values():
                agents[rank].ask_where()
        if now > memory_checked + MEMORY_CHECK_SECONDS:
            _check_memory(run, agents)
            memory_checked = time.monotonic()
    return finished


def _crash(agent: Handle, rank: int) -> Ended:
    cause = describe_exit(agent.end())
    stack = agent.fault.partition("Extension modules")[0]
    users_frames = re.sub(r'  File ".*[/\\](loaderlens|multiprocessing)[/\\].*\n', "", stack)
    return Ended(_failure("crash", f"The process that ran the loader {cause}.", users_frames.strip()), rank)


def _check_memory(run: Run, agents: Sequence[Handle]) -> None:
    given = run.settings.memory_limit
    limit = given * 1e9 if given else psutil.virtual_memory().total * DEFAULT_MEMORY_SHARE
    if not given and psutil.virtual_memory().used < limit:
        return  # far cheaper than listing processes
    processes = [process for agent in agents for process in tree(agent.pid)]
    if memory_of(processes, shared_once=False) > limit and memory_of(processes, shared_once=True) > limit:
        message = f"The run used more than {limit / 1e9:.3g} GB of memory and was stopped. To allow more, raise memory_limit."
        raise Ended(_failure("memory", message))


def conclude(run: Run, ended: Ended) -> None:
    """Put the cause on the run: as a failure if there are batches to keep beside it, else as an error."""
    cause, several = ended.cause, (run.settings.ranks or 1) > 1
    if cause is None:
        run.given_up = True
        run.error = LoaderLensError("The run was given up, since nothing was waiting for it.")
    elif isinstance(cause, Failure) and run.has_loaders:
        run.add(ended.rank, cause)
    elif isinstance(cause, Failure):
        place = f"Loading {run.source.title}" + (f" on rank {ended.rank}" if several else "")
        run.error = SourceError(f"{place} did not finish. {cause.message}", cause.traceback)
    else:
        if several and isinstance(cause, SourceError):
            cause.message = f"On rank {ended.rank}: {cause.message}"
        run.error = cause
