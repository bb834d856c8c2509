"""Carries one run out: gets agents with the source built, has them work, and clears up."""

import uuid
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from loaderlens.assemble.reference_limits import reference_tasks
from loaderlens.errors import LoaderLensError
from loaderlens.model.progress import Phase
from loaderlens.model.tasks import ReadReferences
from loaderlens.pool.file_dependencies import is_stale, stamp
from loaderlens.pool.handle import AgentLost, Handle
from loaderlens.pool.hosts import Host, begin_build, host_key
from loaderlens.pool.protocol import Build, Group, Work, WorkKind
from loaderlens.pool.run import Run
from loaderlens.pool.shared import SharedProcesses
from loaderlens.pool.spare_process import SpareProcess
from loaderlens.pool.supervise import (
    POLL_SECONDS,
    Ended,
    ForkFailed,
    conclude,
    end_unless_wanted,
    supervise,
    tell,
)
from loaderlens.settings import Settings

CLEAR_UP_DELAY = 0.05  # lets the answer go out and be painted before killing and forking take the processor


class Execution:
    """One run's thread. `on_finish` is called once its answer is out."""

    def __init__(self, shared: SharedProcesses, run: Run, on_finish: Callable[[], None]) -> None:
        self._shared, self._run, self._on_finish = shared, run, on_finish
        self._host: Host | None = None
        self._has_host_lock = False
        self._failed_forks: dict[WorkKind, str] = {}
        self._held = ExitStack()  # let go before the answer is out
        self._afterwards = ExitStack()  # can wait until after it
        self._at_last = ExitStack()  # needs the host given back

    def carry_out(self) -> None:
        """Do the run's work, and finish it whatever happens."""
        run = self._run
        try:
            self._wait_for(self._shared.slots.acquire)
            self._held.callback(self._shared.slots.release)
            while not self._attempt():
                run.begin_again()
        except Ended as ended:
            conclude(run, ended)
            self._afterwards.close()  # so that nothing goes on running
        except AgentLost:
            run.error = LoaderLensError(
                "A process of LoaderLens was killed, or could not import torch. Run again."
            )
        except Exception as error:
            run.error = LoaderLensError(f"LoaderLens failed: {error!r}")
            raise
        finally:
            with self._at_last, self._afterwards:
                self._held.close()
                run.finish()
                self._shared.closed.wait(CLEAR_UP_DELAY)
                self._on_finish()

    def _attempt(self) -> bool:
        """Do all of the run's work. Returns False if a fork failed, in which case the next attempt does without it."""
        try:
            self._work(self._run.work)
            if self._run.is_trace and self._run.has_streams:
                self._read_references()
        except ForkFailed:
            return False
        return True

    def _wait_for(self, acquire: Callable[..., bool]) -> None:
        while not acquire(timeout=POLL_SECONDS):
            self._run.phase = Phase.WAITING
            end_unless_wanted(self._run, self._wanted)

    def _take(self, spare: SpareProcess, count: int = 1) -> list[Handle]:
        """Agents that are ready, and are ended after the run."""
        agents = []
        for _ in range(count):
            agents.append(spare.take())
            self._afterwards.callback(agents[-1].end)
        # A sampler alone takes less time than a warm-up does.
        self._afterwards.enter_context(spare.refilling(warm=not self._run.settings.order_only))
        for agent in agents:
            agent.wait_ready()
        return agents

    def _work(self, work: Work) -> None:
        """Have agents with the source built do the work, by the quickest way that is right."""
        # A process group does not survive a fork, and a demo builds in less time than a fork takes.
        if work.settings.ranks or self._run.source.kind == "demo" or not self._shared.forks:
            self._follow(self._build_ranks(work.settings), work)
            return
        host = self._borrow_host(work)
        if not host.is_ready():
            self._build_host(host)
        if reason := host.rebuild_reason(work.kind) or self._failed_forks.get(work.kind):
            self._work_unforked(host, work, reason)
        else:
            self._work_forked(host, work)

    def _follow(self, agents: list[Handle], work: Work, lost_threads: bool = False) -> None:
        run = self._run
        if isinstance(work.task, ReadReferences):
            run.phase = Phase.READING_REFERENCE
        else:
            run.phase = Phase.MAKING_LOADER
        tell(agents, [work] * len(agents))
        supervise(run, agents, self._wanted, lost_threads)

    def _wanted(self) -> bool:
        return self._run.wanted

    def _build_ranks(self, settings: Settings) -> list[Handle]:
        """Fresh agents that have built the source: one for each rank, or one without a process group."""
        run, ranks = self._run, settings.ranks
        agents = self._take(self._shared.fresh_agents, ranks or 1)
        builds = [Build(run.source, settings)]
        if ranks:
            store = Path(self._shared.scratch, uuid.uuid4().hex)
            self._afterwards.callback(store.unlink, missing_ok=True)
            builds = [Build(run.source, settings, Group(rank, ranks, str(store))) for rank in range(ranks)]
        run.phase = Phase.BUILDING
        tell(agents, builds)
        supervise(run, agents, self._wanted)
        return agents

    def _borrow_host(self, work: Work) -> Host:
        """The source's host, once no other run that reads its files is using it."""
        run, hosts = self._run, self._shared.hosts
        if self._host is None:
            self._host = hosts.borrow(host_key(run.source, run.settings))
            self._held.callback(hosts.give_back, self._host)
        host = self._host
        # A sampler alone reads none of the host's files, so it can go beside the run that it looks ahead of.
        goes_beside = run.settings.order_only and host.is_ready() and not host.rebuild_reason(work.kind)
        if not (goes_beside or self._has_host_lock):
            self._wait_for(host.lock.acquire)
            self._held.callback(host.lock.release)
            self._has_host_lock = True
        return host

    def _build_host(self, host: Host) -> None:
        run = self._run
        host.close()
        agent = self._shared.fresh_agents.take()
        self._afterwards.callback(self._shared.fresh_agents.refill)
        source_file = {str(run.source.path): stamp(str(run.source.path))}

        def is_needed() -> bool:
            """A newer change of setting needs this same build, so it goes on while one is waiting."""
            return run.wanted or (host.users > 1 and not is_stale(source_file))

        try:
            agent.wait_ready()
            run.phase = Phase.BUILDING
            tell([agent], [Build(run.source, run.settings, as_host=True)])
            (built,) = supervise(run, [agent], is_needed)
        except BaseException:
            agent.end()
            raise
        host.settle(agent, built, self._shared.warm)

    def _work_forked(self, host: Host, work: Work) -> None:
        self._run.stamps.update(host.stamps)
        assert host.jobs is not None
        (job,) = self._take(host.jobs)
        try:
            self._follow([job], work, host.risk.loses_threads)
        except ForkFailed as failure:
            self._failed_forks[work.kind] = str(failure)
            job.end()
            raise

    def _work_unforked(self, host: Host, work: Work, reason: str) -> None:
        """Work in the very process that built the source, which then ends."""
        run, shared = self._run, self._shared
        run.rebuild_reason = reason
        run.stamps.update(host.stamps)
        build = Build(run.source, run.settings)
        if shared.warm:
            self._at_last.callback(shared.fresh_agents.refill)
            self._at_last.callback(host.build_ahead, shared.fresh_agents, build)
        run.phase = Phase.REBUILDING
        agent = self._own_build(host, build)
        try:
            self._follow([agent], work)
        finally:
            agent.end()  # now, as the next build may need its memory, its ports or its locks
        host.failed_forks[work.kind] = reason

    def _own_build(self, host: Host, build: Build) -> Handle:
        """An agent that has built the source and done nothing else."""
        if not self._run.wanted:
            raise Ended(None)
        spare = host.take_spare() or begin_build(self._shared.fresh_agents, build)
        try:
            if not spare.has_answered:
                supervise(self._run, [spare.agent], self._wanted)
        except BaseException as error:
            if isinstance(error, Ended) and error.cause is None and host.users > 1:
                host.put_spare(spare)  # a newer change of setting is waiting for this same build
            else:
                spare.agent.end()
            raise
        return spare.agent

    def _read_references(self) -> None:
        run = self._run
        settings = run.settings
        if settings.ranks:
            settings = settings.replace(ranks=1)
        try:
            for task in reference_tasks(run.trace_so_far()):
                self._work(Work(task, settings))
        except Ended as ended:
            if ended.cause is None:
                raise
            self._afterwards.close()  # the run itself is whole; it only has no reference
