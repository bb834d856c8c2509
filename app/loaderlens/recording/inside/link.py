"""One process's connection to the collector."""

import os
import pickle
import sys
import threading
from collections import deque
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any

from loaderlens.recording.events import Event, Fault, Process
from loaderlens.recording.invitation import Invitation


def _script() -> str:
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    return str(spec.name.removesuffix(".__main__") if spec else Path((sys.argv or [""])[0]).name)


class Link:
    """Each message leaves at once, so that a process that is killed has lost none."""

    def __init__(self, invitation: Invitation) -> None:
        self._invitation = invitation
        self._connection: Connection | None = None
        self._lock = threading.RLock()
        self._faulted = False
        self.lost = False
        self.later: deque[Event] = deque()
        """Events that go out before the next one. A finalizer may run in the middle of a send, so it adds here."""

    def introduce(self) -> None:
        """By the launcher's variables, for a script that has joined no process group so far."""
        rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
        launched = rank.isdecimal() and size.isdecimal() and int(rank) < int(size)
        if self._connection is None:
            self.joined(*((int(rank), int(size)) if launched else (0, 1)))

    def joined(self, rank: int, world_size: int) -> None:
        self.send(Process(_script(), rank, world_size, os.environ.get("TORCHELASTIC_RUN_ID")))

    def send(self, message: Any) -> None:
        if self.lost:
            return
        with self._lock:
            try:
                if self._connection is None:
                    self._connection = Client(self._invitation.address, authkey=self._invitation.key.encode())
                while self.later:
                    self._connection.send_bytes(pickle.dumps(self.later.popleft()))
                self._connection.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
            except (OSError, EOFError):
                self.close()
                print("loaderlens: the recorder is gone. The script goes on unrecorded.", file=sys.stderr)

    def fault(self, message: str) -> None:
        if not self._faulted:
            self._faulted = True
            self.introduce()
            self.send(Fault(message))

    def close(self) -> None:
        self.lost = True
        if self._connection:
            self._connection.close()
