"""Hears the script's processes, and appends what they say to the file as the run goes."""

import io
import itertools
import os
import pickle
import secrets
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, Listener
from typing import IO, Any

from loaderlens.errors import LoaderLensError
from loaderlens.recorder.options import PREVIEW_BUDGET
from loaderlens.recording.events import Began, Ended, Fault, Heard, Stopping
from loaderlens.recording.invitation import Invitation
from loaderlens.recording.pocket import OthersPocket
from loaderlens.traces.batches import Batches, BatchRecord
from loaderlens.traces.file.codec import encode
from loaderlens.traces.file.frames import FrameWriter
from loaderlens.traces.messages import Delivered, Failure, PassEnded
from loaderlens.traces.packed import unpacked, worker_of

WRITE_SECONDS = 0.5, 30.0  # at first, and at most: a long run in small records would be slow to open
MAX_WAITING_SAMPLES = 2**15
DRAIN_SECONDS = 0.1  # on one connection, before the others get their turn
PassKey = tuple[int, str, int]


class Collector:
    """It holds only the batches since its last write."""

    def __init__(self, file: IO[bytes], settings: dict[str, Any], say: Callable[[str], None]) -> None:
        key = secrets.token_hex(16)
        try:
            self._listener = Listener(backlog=128, authkey=key.encode())
        except OSError as error:
            raise LoaderLensError(
                f"No socket can be made in the temporary folder ({error}). Set TMPDIR to a short, writable path."
            ) from None
        self.invitation = Invitation(str(self._listener.address), key, settings)
        self.stopping: dict[int, Stopping] = {}
        self.connections: dict[int, Connection] = {}
        self._say, self._previews = say, bool(settings.get("previews"))
        self._frames: FrameWriter | None = FrameWriter(file)
        self._frames.write(encode(Began(settings), False))
        self._waiting: dict[PassKey, list[BatchRecord]] = defaultdict(list)
        self._pockets: dict[int, OthersPocket] = {}
        self._models: dict[PassKey, dict[int, BatchRecord]] = defaultdict(dict)
        self._previewed: Counter[str] = Counter()
        self._samples = 0
        self._began = self._written_at = time.monotonic()
        self._said: set[type] = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        for number in itertools.count():
            try:
                self.connections[number] = self._listener.accept()
            except (AuthenticationError, EOFError, ConnectionError):
                continue
            except OSError:  # closed, as the run is over
                return

    def drain(self) -> bool:
        """Takes in what has arrived. True if there was anything."""
        heard = False
        for process, connection in self.connections.copy().items():
            deadline = time.monotonic() + DRAIN_SECONDS
            try:
                while time.monotonic() < deadline and connection.poll():
                    heard = True
                    self._contained(self._receive, process, connection.recv_bytes())
            except (EOFError, OSError):
                self._part_with(process)
        now, (least, most) = time.monotonic(), WRITE_SECONDS
        pause = min(max((now - self._began) / 100, least), most)
        if self._samples > MAX_WAITING_SAMPLES or now > self._written_at + pause:
            self._write_waiting()
        return heard

    def _contained(self, step: Callable[..., None], process: int, *arguments: Any) -> None:
        try:
            step(process, *arguments)
        except Exception as error:
            self._event(process, Fault(f"Part of the run could not be recorded: {error!r}"))

    def _receive(self, process: int, data: bytes) -> None:
        if pocket := self._pockets.get(process):
            pocket.received += 1
            self._hear_all(process, data)
        else:
            self._pockets[process] = OthersPocket(os.fsdecode(data))

    def _part_with(self, process: int) -> None:
        self.connections.pop(process).close()
        if pocket := self._pockets.pop(process, None):
            self._contained(self._hear_all, process, pocket.unsent())

    def _hear_all(self, process: int, data: bytes) -> None:
        stream = io.BytesIO(data)
        while (start := stream.tell()) < len(data):
            message = pickle.load(stream)  # from a process that knew the key
            self._hear(process, message, stream.tell() - start)

    def _hear(self, process: int, message: Any, size: int) -> None:
        if type(message) is not tuple:
            self._event(process, message)
            return
        loader, number, parts = message
        models = self._models[process, loader, number]
        if isinstance(parts, bytes):
            record = unpacked(parts, models[worker_of(parts)])
        else:
            record = BatchRecord(*parts)
            self._previewed[loader] += size if record.contents else 0
            if self._previewed[loader] > PREVIEW_BUDGET:
                record = record._replace(contents=None)
            models[record.worker] = record
        self._waiting[process, loader, number].append(record)
        self._samples += len(record.ids)

    def _event(self, process: int, event: Any) -> None:
        if isinstance(event, (Fault, Failure)):  # only the first of each, however many ranks meet it
            if type(event) in self._said:
                return
            self._said.add(type(event))
        if isinstance(event, Fault):
            self._say(f"{event.message} The script goes on.")
        elif isinstance(event, Stopping):
            self.stopping[process] = event
        elif isinstance(event, PassEnded):
            self._models.pop((process, event.loader, event.number), None)
        self._write_waiting()
        self._write(Heard(process, event))

    def _write_waiting(self) -> None:
        waiting, self._waiting = self._waiting, defaultdict(list)
        self._samples, self._written_at = 0, time.monotonic()
        for key, records in waiting.items():
            self._contained(self._write_batches, *key, records)

    def _write_batches(self, process: int, loader: str, number: int, records: list[BatchRecord]) -> None:
        self._write(Heard(process, Delivered(loader, number, Batches.of_records(records, 0))))

    def _write(self, record: Heard | Ended) -> None:
        try:
            if self._frames:
                self._frames.write(encode(record, self._previews))
        except OSError as error:
            self._frames = None
            self._say(
                f"The recording ends here: {error.strerror}. What it holds will open. The script goes on."
            )

    def finish(self, status: int) -> None:
        """A process that outlives the command is not waited for."""
        deadline = time.monotonic() + 10 * DRAIN_SECONDS
        while self.drain() and time.monotonic() < deadline:
            pass
        for process in self.connections.copy():
            self._part_with(process)
        self._write_waiting()
        self._write(Ended(status))

    def close(self) -> None:
        self._listener.close()
        for connection in self.connections.copy().values():
            connection.close()
