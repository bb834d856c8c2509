"""Carries one run out: gets agents with the source built, has them work, and clears up."""

import uuid
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from loaderlens.errors import LoaderLensError
from loaderlens.runner.handle import AgentLost, Handle
from loaderlens.runner.hosts import Host
from loaderlens.runner.nursery import Nursery
from loaderlens.runner.protocol import Build, Group, Work
from loaderlens.runner.run import Run
from loaderlens.runner.stamps import is_stale, stamp
from loaderlens.runner.supervise import POLL_SECONDS, Ended, conclude, supervise
from loaderlens.sources.options import build_options
from loaderlens.traces.messages import Failure
from loaderlens.traces.reference import REFERENCE_SEEDS, reference_limits

if TYPE_CHECKING:
    from loaderlens.runner.pool import Pool

CLEAR_UP_DELAY = 0.05  # lets the answer go out and be painted before killing and forking take the processor


class Execution:
    def __init__(self, pool: "Pool", run: Run) -> None:
        self._pool, self._run = pool, run
        self._host: Host | None = None
        self._held = ExitStack()  # let go before the answer is out
        self._afterwards = ExitStack()  # can wait until after it

    def __call__(self) -> None:
        run = self._run
        try:
            self._wait_for(self._pool.slots.acquire)
            self._held.callback(self._pool.slots.release)
            self._work(run.work, run.settings.ranks)
            if run.work.task == "trace":
                self._references()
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
            with self._afterwards:
                self._held.close()
                run.finish()
                self._pool.trim()
                self._pool.closed.wait(CLEAR_UP_DELAY)

    def _wait_for(self, acquire: Callable[..., bool]) -> None:
        while not acquire(timeout=POLL_SECONDS):
            self._run.phase = "Waiting for another run"
            if self._run.stop_asked or not self._run.wanted:
                raise Ended(Failure("stopped", "The run was stopped.") if self._run.stop_asked else None)

    def _take(self, nursery: Nursery, count: int = 1) -> list[Handle]:
        agents = []
        for _ in range(count):
            agents.append(nursery.take())
            self._afterwards.callback(agents[-1].end)
        self._afterwards.callback(nursery.refill)
        for agent in agents:
            agent.wait_ready()
        return agents

    def _work(self, work: Work, ranks: int | None) -> None:
        run, pool = self._run, self._pool
        # A process group does not survive a fork, and a demo builds in less time than a fork takes.
        if ranks or run.source.kind == "demo" or not pool.forks:
            agents = self._take(pool.nursery, ranks or 1)
            store = Path(pool.scratch, uuid.uuid4().hex)
            self._afterwards.callback(store.unlink, missing_ok=True)
            groups = [Group(rank, ranks, str(store)) for rank in range(ranks)] if ranks else [None]
            run.phase = "Building the dataset"
            supervise(
                run, agents, [Build(run.source, work.settings, group) for group in groups], self._wanted
            )
        else:
            agents = [self._from_host()]
        run.phase = "Making the loader" if work is run.work else "Reading the stream once, as a reference"
        supervise(run, agents, [work] * len(agents), self._wanted)

    def _wanted(self) -> bool:
        return self._run.wanted

    def _from_host(self) -> Handle:
        run, hosts = self._run, self._pool.hosts
        if self._host is None:
            self._host = hosts.borrow((run.source, *build_options(run.source, run.settings).items()))
            self._held.callback(hosts.give_back, self._host)
            # A sampler alone reads none of the host's files, so it can go beside the run that it looks ahead of.
            if not (run.settings.order_only and self._host.is_ready()):
                self._wait_for(self._host.lock.acquire)
                self._held.callback(self._host.lock.release)
        host = self._host
        if not host.is_ready():
            host.close()
            agent = self._pool.nursery.take()
            self._afterwards.callback(self._pool.nursery.refill)
            try:
                agent.wait_ready()
                run.phase = "Building the dataset"
                file = {str(run.source.path): stamp(str(run.source.path))}
                # A newer change of setting needs this same build, so it goes on while one is waiting.
                (done,) = supervise(
                    run,
                    [agent],
                    [Build(run.source, run.settings)],
                    lambda: run.wanted or (host.users > 1 and not is_stale(file)),
                )
            except BaseException:
                agent.end()
                raise
            if not done.forkable:
                self._afterwards.callback(agent.end)
                return agent
            host.settle(agent, done.stamps, self._pool.warm)
        run.stamps.update(host.stamps)
        assert host.nursery is not None
        return self._take(host.nursery)[0]

    def _references(self) -> None:
        run = self._run
        limits = reference_limits(run.trace_so_far()) if run.has_streams else {}
        alone = 1 if run.settings.ranks else None
        for seed in REFERENCE_SEEDS if limits else ():
            try:
                arguments = {"global_seed": seed, "limits": limits}
                self._work(Work("reference", run.settings.replace(ranks=alone), arguments), alone)
            except Ended as ended:
                if ended.cause is None:
                    raise
                self._afterwards.close()
                return  # the run itself is whole; it only has no reference
