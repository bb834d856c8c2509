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
from loaderlens.recording.ring import FRAME, PICKLED, SIZE, RingWriter

PIECE_BYTES = SIZE // 4
WAIT_SECONDS = 0.001
ENDED = "it has ended"  # the collector says nothing, so a connection that can be read is closed


def _script() -> str:
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    return str(spec.name.removesuffix(".__main__") if spec else Path((sys.argv or [""])[0]).name)


class Link:
    def __init__(self, invitation: Invitation) -> None:
        self._invitation = invitation
        self._connection: Connection | None = None
        self._ring: RingWriter | None = None
        self._begun: tuple[bytes, int] | None = None  # a message, and the ring's total at its start
        self._lock = threading.RLock()
        self._faulted = self.lost = False
        self.later: deque[Event] = deque()
        """Events that go out before the next one. A finalizer may run in the middle of a send, so it adds here."""

    def introduce(self) -> None:
        """As each pass begins. A script that has joined no process group goes by the launcher's variables."""
        rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
        launched = rank.isdecimal() and size.isdecimal() and int(rank) < int(size)
        if self._connection is None:
            self.joined(*((int(rank), int(size)) if launched else (0, 1)))
        elif not self.lost and self._connection.poll():
            self._lose(ENDED)

    def joined(self, rank: int, world_size: int) -> None:
        self.send(Process(_script(), rank, world_size, os.environ.get("TORCHELASTIC_RUN_ID")))

    def send(self, message: Any) -> None:
        self.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL), PICKLED, PICKLED)

    def send_bytes(self, data: bytes, loader: int, number: int) -> None:
        with self._lock:
            while self.later:
                event = pickle.dumps(self.later.popleft())
                self._write(FRAME.pack(len(event), PICKLED, PICKLED) + event)
            data = FRAME.pack(len(data), loader, number) + data
            if self._begun or not (self._ring and self._ring.put(data)):
                self._write(data)

    def _write(self, data: bytes) -> None:
        """Connects if need be, and first ends a message that was interrupted, as by Ctrl-C."""
        try:
            if not self.lost:
                connection, ring = self._connected()
                self._finish(connection, ring)
                self._begun = data, ring.written
                self._finish(connection, ring)
        except (OSError, EOFError) as error:
            self._lose(error)

    def _finish(self, connection: Connection, ring: RingWriter) -> None:
        data, start = self._begun or (b"", ring.written)
        while piece := data[(done := ring.written - start) : done + PIECE_BYTES]:
            if not ring.put(piece) and connection.poll(WAIT_SECONDS):
                raise EOFError(ENDED)
        self._begun = None

    def _connected(self) -> tuple[Connection, RingWriter]:
        if self._connection is None or self._ring is None:
            self._connection = Client(self._invitation.address, authkey=self._invitation.key.encode())
            self._ring = RingWriter()
            self._connection.send_bytes(os.fsencode(self._ring.path))
        return self._connection, self._ring

    def _lose(self, cause: object) -> None:
        self.close()
        print(f"loaderlens: the recorder is out of reach ({cause}). The script goes on.", file=sys.stderr)

    def fault(self, message: str) -> None:
        if not self._faulted:
            self._faulted = True
            self.introduce()
            self.send(Fault(message))

    def close(self) -> None:
        self.lost, self._ring = True, None
        if self._connection:
            self._connection.close()
