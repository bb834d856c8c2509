"""Runs the benchmarks, or those named, and prints a Markdown table of ratios."""

import importlib
import sys
from pathlib import Path

from harness import Ratio

SUPPORT = {"run", "harness", "workloads"}


def row(ratio: Ratio) -> str:
    share = ratio.value / ratio.baseline

    def times(number: float) -> str:
        return f"{1 / number:.0f}x faster" if number < 0.15 and ratio.unit == "s" else f"{number:.2f}x"

    goal = "" if ratio.most is None else f"{times(ratio.most)}{'' if share <= ratio.most else ' **missed**'}"
    measured = f"{ratio.value:.3g} {ratio.unit} against {ratio.baseline:.3g} {ratio.unit}"
    return f"| {ratio.work} | {ratio.against} | {times(share)} | {goal} | {measured} |"


def main() -> None:
    everything = sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - SUPPORT)
    print("| Work | Baseline | Ratio | Goal | Measured |\n|---|---|---|---|---|", flush=True)
    for name in sys.argv[1:] or everything:
        for ratio in importlib.import_module(name).measure():
            print(row(ratio), flush=True)


if __name__ == "__main__":
    main()
