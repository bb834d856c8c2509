"""One process's connection to the collector."""

import os
import pickle
import sys
import threading
from collections import deque
from multiprocessing.connection import Client, Connection
from pathlib import Path
from time import monotonic
from typing import Any

from loaderlens.recording.events import Event, Fault, Process
from loaderlens.recording.invitation import Invitation
from loaderlens.recording.pocket import Pocket

SEND_SECONDS = 0.02


def _script() -> str:
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    return str(spec.name.removesuffix(".__main__") if spec else Path((sys.argv or [""])[0]).name)


class Link:
    def __init__(self, invitation: Invitation) -> None:
        self._invitation = invitation
        self._connection: Connection | None = None
        self._pocket: Pocket | None = None
        self._due = 0.0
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

    def send(self, message: Any, at_once: bool = True) -> None:
        if self.lost:
            return
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        with self._lock:
            while self.later:
                data, at_once = pickle.dumps(self.later.pop()) + data, True
            if at_once or monotonic() > self._due or not (self._pocket and self._pocket.put(data)):
                self._send_now(data)

    def _send_now(self, data: bytes) -> None:
        try:
            if self._connection is None or self._pocket is None:
                self._connection = Client(self._invitation.address, authkey=self._invitation.key.encode())
                self._pocket = Pocket()
                self._connection.send_bytes(os.fsencode(self._pocket.path))
            try:
                self._connection.send_bytes(self._pocket.content + data)
            finally:
                self._pocket.empty()
            self._due = monotonic() + SEND_SECONDS
        except (OSError, EOFError) as error:
            self.close()
            print(f"loaderlens: the recorder is out of reach ({error}). The script goes on.", file=sys.stderr)

    def fault(self, message: str) -> None:
        if not self._faulted:
            self._faulted = True
            self.introduce()
            self.send(Fault(message))

    def close(self) -> None:
        self.lost = True
        if self._connection:
            self._connection.close()
