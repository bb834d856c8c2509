"""Records one command into one file."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from loaderlens.recording.collector import Collector
from loaderlens.recording.command import Command
from loaderlens.recording.ring import SIZE
from loaderlens.traces.file.writing import draft_of, writing_to

POLL_SECONDS = 0.02
CLEAN_UP_SECONDS = 120.0  # for the processes that reached --stop-after
LINGER_SECONDS = 3.0  # then for the rest, such as a launcher


def record_command(
    words: list[str], target: Path, force: bool, settings: dict[str, Any], say: Callable[[str], None]
) -> int:
    """Returns the command's status, negative for a signal; 0 if --stop-after ended it."""
    path = draft_of(target) if force else target
    with ExitStack() as stack:
        with writing_to(target):
            file = path.open("xb")
            stack.callback(_close, file)
            try:
                collector = stack.enter_context(closing(Collector(file, settings, say)))
                command = stack.enter_context(closing(Command(words, collector.invitation.environment())))
            except BaseException:
                path.unlink()
                raise
            path.replace(target)  # an earlier recording is lost only once the command has started
        status = _follow(command, collector)
        collector.finish(status)
        return 0 if collector.stopping else status


def _close(file: Any) -> None:
    with suppress(OSError):  # a full disk was reported when it was met
        file.close()


def _follow(command: Command, collector: Collector) -> int:
    deadline = math.inf
    while (status := command.poll()) is None:
        began = time.monotonic()
        busy = collector.drain() > SIZE // 2
        if collector.stopping:
            leaving = any(
                one.exits and number in collector.connections for number, one in collector.stopping.items()
            )
            deadline = min(deadline, began + (CLEAN_UP_SECONDS if leaving else LINGER_SECONDS))
            if began > deadline:
                command.end()
        time.sleep(0 if busy else max(began + POLL_SECONDS - time.monotonic(), 0))
    return status
