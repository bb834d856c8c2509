"""Tracing with all checks, against the plain loop over the same loader. Whole processes, two epochs."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import workloads
from harness import LOADERLENS, Ratio, in_turns, process

THROUGH_PYTHON = (
    "import runpy, sys, loaderlens; loaderlens.trace(runpy.run_path(sys.argv[1])['loader']).findings"
)


def measure() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cases = [
            ("500 tensor rows", workloads.rows(folder, 500, 0), [], None),
            ("200,000 tensor rows", workloads.rows(folder, 200_000, 0), [], None),
            ("200,000 tensor rows, 2 workers", workloads.rows(folder, 200_000, 2), [], 0.5),
            ("2,000 decoded 224-pixel photos", workloads.photos(folder, 2000), [], 1.15),
            ("200,000 padded token sequences", workloads.tokens(folder, 200_000), [], 2.0),
            ("order only, 1,281,167 toy samples", workloads.toy(folder, 1_281_167), ["--order-only"], 0.4),
        ]
        for work, file, flags, goal in cases:
            plain = process(sys.executable, file)
            yield Ratio(
                f"CLI `check`: {work}",
                *in_turns(process(*LOADERLENS, "check", file, *flags), plain),
                "plain loop",
                goal,
            )
        for work, file, _, _ in (cases[0], cases[2], cases[4]):
            traced = process(sys.executable, "-c", THROUGH_PYTHON, file)
            yield Ratio(
                f"Python `trace`: {work}", *in_turns(traced, process(sys.executable, file)), "plain loop"
            )
