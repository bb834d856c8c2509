"""Runs the user's command as if the shell had: same terminal, same signals, same exit status."""

import signal
import subprocess
import sys
from collections import deque
from contextlib import suppress
from typing import Any

import psutil

from loaderlens.errors import LoaderLensError
from loaderlens.runner.processes import kill_all, tree

RELAYED = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
WITNESS_SECONDS = 0.1
TERMINATE_SECONDS = 5.0


def _witness() -> "subprocess.Popen[bytes]":
    """A process in our group that any signal ends. It reads a pipe, so it cannot outlive us."""
    return subprocess.Popen(
        ["/bin/sh", "-c", "ulimit -c 0; exec cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    )


class Command:
    """Ctrl-C signals the whole process group, and passing that on would interrupt the script twice.

    So a signal is passed on only if a witness in the group did not get it too.
    """

    def __init__(self, words: list[str], environment: dict[str, str]) -> None:
        self._signals: deque[int] = deque()
        numbers = [getattr(signal, name) for name in RELAYED if hasattr(signal, name)]
        self._handlers: dict[int, Any] = {
            number: signal.signal(number, lambda number, _: self._signals.append(number))
            for number in numbers
            if signal.getsignal(number) != signal.SIG_IGN  # as under nohup, which the script inherits
        }
        self._witness = None if sys.platform == "win32" else _witness()
        try:
            self._process = subprocess.Popen(words, env=environment, close_fds=False)
        except OSError as error:
            self.close()
            hint = f" Did you mean: python {words[0]}" * words[0].endswith(".py")
            raise LoaderLensError(f"{words[0]!r} cannot be run: {error.strerror}.{hint}") from None

    def poll(self) -> int | None:
        while self._signals and self._witness:
            number = self._signals.popleft()
            try:
                self._witness.wait(WITNESS_SECONDS)
            except subprocess.TimeoutExpired:
                self._process.send_signal(number)
            else:
                self._signals.clear()
                self._witness.communicate()
                self._witness = _witness()
        return self._process.poll()

    def end(self) -> None:
        """Ends whatever is left of it."""
        processes = tree(self._process.pid)
        for process in processes:
            with suppress(psutil.Error):
                process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(TERMINATE_SECONDS)
        kill_all(processes)

    def close(self) -> None:
        if self._witness:
            self._witness.communicate()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
