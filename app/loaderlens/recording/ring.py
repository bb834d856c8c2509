"""A stream of bytes from one process of the script to the collector, through shared memory.

Writing costs no system call, and what was written can still be read after the writer is killed.
"""

import mmap
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from struct import Struct

SIZE = 2**20
WRITTEN, READ = 0, 16  # where the two running totals stand, on cache lines of their own
START = 256
END = START + SIZE
MEMORY_FOLDER = "/dev/shm"

FRAME = Struct("<Iii")
"""Before each message: its length, and for a packed batch its loader and pass. Any other is a pickle."""
PICKLED = -1


class _Ring:
    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, END)
        self._totals = memoryview(self._memory)[:START].cast("Q")

    @property
    def written(self) -> int:
        return self._totals[WRITTEN]


class RingWriter(_Ring):
    def __init__(self) -> None:
        descriptor, self.path = tempfile.mkstemp(
            prefix="loaderlens-", dir=MEMORY_FOLDER if os.access(MEMORY_FOLDER, os.W_OK) else None
        )
        with os.fdopen(descriptor, "wb") as file:
            file.write(bytes(END))  # a full disk must fail here, and not as a bus error later
            file.flush()
            super().__init__(descriptor)

    def put(self, data: bytes) -> bool:
        """All of it, or nothing if there is no room yet."""
        totals, size = self._totals, len(data)
        written = totals[WRITTEN]
        if written + size - totals[READ] > SIZE:
            return False
        start = START + written % SIZE
        if (over := start + size - END) <= 0:
            self._memory[start : start + size] = data
        else:
            self._memory[start:], self._memory[START : START + over] = data[:-over], data[-over:]
        totals[WRITTEN] = written + size
        return True


class RingReader(_Ring):
    def __init__(self, path: str) -> None:
        with Path(path).open("r+b") as file:
            super().__init__(file.fileno())
        with suppress(OSError):
            Path(path).unlink()
        self._partial = bytearray()

    def take(self, written: int) -> list[tuple[int, int, bytes]]:
        """The whole messages up to that total, each with its loader and pass."""
        read, data = self._totals[READ], self._partial
        start = START + read % SIZE
        end = start + written - read
        data += self._memory[start:end]
        data += self._memory[START : max(end - SIZE, START)]
        self._totals[READ] = written
        messages, at = [], 0
        while len(data) >= at + FRAME.size:
            length, loader, number = FRAME.unpack_from(data, at)
            if (end := at + FRAME.size + length) > len(data):
                break
            messages.append((loader, number, bytes(data[at + FRAME.size : end])))
            at = end
        del data[:at]
        return messages
