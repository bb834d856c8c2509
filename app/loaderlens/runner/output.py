"""Passes what user code prints on to standard error, at a bounded rate, and keeps standard input from it."""

import io
import os
import sys
import threading
import time
from contextlib import suppress

WINDOW_SECONDS = 10
BYTES_PER_WINDOW = 100_000
CUT = b"\n[LoaderLens: the source prints a great deal, so some of its output is left out]\n"


def relay_output() -> None:
    terminal = os.dup(2)
    reading, writing = os.pipe()
    os.dup2(writing, 1)
    os.dup2(writing, 2)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # a job is killed when it is done, buffers and all
    threading.Thread(target=_relay, args=(reading, terminal), daemon=True).start()


def _relay(reading: int, terminal: int) -> None:
    window, left = 0.0, 0
    while data := os.read(reading, 65_536):
        if time.monotonic() > window:
            window, left = time.monotonic() + WINDOW_SECONDS, BYTES_PER_WINDOW
        if left > 0:
            left -= len(data)
            with suppress(OSError):
                os.write(terminal, data if left > 0 else data + CUT)
