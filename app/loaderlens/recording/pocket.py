"""Messages that wait to be sent, in memory that the collector can still read after their process is killed.

Sending each batch by itself would cost the script a system call every step.
"""

import mmap
import os
import tempfile
from contextlib import suppress
from pathlib import Path

SIZE = 2**17
HEAD = 8  # one number, stored at once: how often the pocket was emptied, and where its content ends
END_BITS = 32
MEMORY_FOLDER = "/dev/shm"


class Pocket:
    def __init__(self) -> None:
        descriptor, self.path = tempfile.mkstemp(
            prefix="loaderlens-", dir=MEMORY_FOLDER if os.access(MEMORY_FOLDER, os.W_OK) else None
        )
        with os.fdopen(descriptor, "wb") as file:
            file.write(bytes(SIZE))  # a full disk must fail here, and not as a bus error later
            file.flush()
            self._memory = mmap.mmap(descriptor, SIZE)
        self._head = memoryview(self._memory)[:HEAD].cast("Q")
        self._emptied, self._end = 0, HEAD

    def put(self, data: bytes) -> bool:
        """False if there is no room."""
        end = self._end + len(data)
        if end > SIZE:
            return False
        self._memory[self._end : end] = data
        self._end = end
        self._head[0] = self._emptied | end
        return True

    @property
    def content(self) -> bytes:
        return self._memory[HEAD : self._end]

    def empty(self) -> None:
        self._emptied, self._end = self._emptied + (1 << END_BITS), HEAD
        self._head[0] = self._emptied | HEAD


class OthersPocket:
    """The collector's view of one."""

    def __init__(self, path: str) -> None:
        with Path(path).open("rb") as file:
            self._memory = mmap.mmap(file.fileno(), SIZE, access=mmap.ACCESS_READ)
        with suppress(OSError):
            Path(path).unlink()
        self.received = 0

    def unsent(self) -> bytes:
        """Nothing if the process died between sending its content and emptying it."""
        memory = self._memory[:]
        emptied, end = divmod(memoryview(memory)[:HEAD].cast("Q")[0], 1 << END_BITS)
        return memory[HEAD:end] if emptied == self.received else b""
