"""Processes that hold a built source, from which each run is forked in the same clean state."""

import threading
from collections import OrderedDict
from collections.abc import Hashable

from loaderlens.runner.handle import Handle
from loaderlens.runner.nursery import Nursery
from loaderlens.runner.protocol import Stamps
from loaderlens.runner.stamps import is_stale

MAX_HOSTS = 3


class Host:
    def __init__(self) -> None:
        # One run at a time, as jobs share the host's open files and shared memory.
        self.lock = threading.Lock()
        self.agent: Handle | None = None
        self.nursery: Nursery | None = None
        self.stamps: Stamps = {}
        self.users = 0

    def is_ready(self) -> bool:
        return self.agent is not None and self.agent.is_alive() and not is_stale(self.stamps)

    def settle(self, agent: Handle, stamps: Stamps, keep_spare: bool) -> None:
        self.agent, self.stamps, self.nursery = agent, stamps, Nursery(agent.fork, keep_spare)

    def close(self) -> None:
        agent, nursery, self.agent, self.nursery = self.agent, self.nursery, None, None
        if nursery:
            nursery.close()
        if agent:
            agent.end()


class Hosts:
    def __init__(self) -> None:
        self._hosts: OrderedDict[Hashable, Host] = OrderedDict()
        self._lock = threading.Lock()

    def borrow(self, key: Hashable) -> Host:
        with self._lock:
            host = self._hosts.setdefault(key, Host())
            host.users += 1
            self._hosts.move_to_end(key)
            idle = [other for other, one in self._hosts.items() if not one.users]
            evicted = [self._hosts.pop(other) for other in idle[: max(len(self._hosts) - MAX_HOSTS, 0)]]
        for old in evicted:
            old.close()
        return host

    def give_back(self, host: Host) -> None:
        with self._lock:
            host.users -= 1

    def close(self) -> None:
        with self._lock:
            hosts, self._hosts = list(self._hosts.values()), OrderedDict()
        for host in hosts:
            host.close()
