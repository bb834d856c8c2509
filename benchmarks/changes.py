"""A change to settings not seen before, against running the equivalent script again."""

import html
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import workloads
from harness import (
    App,
    Ratio,
    browser_on,
    cold_import_torch,
    middle_pair,
    process,
    running_app,
    seconds,
    unseen_seeds,
    until_painted,
)

ROUNDS, CHANGES = 3, 5
WAYS = ("HTTP, JSON", "HTTP, page", "Browser, until painted")
PAUSE_SECONDS = 0.15  # a hand needs at least this long between two changes


def _median_change(change: Callable[[int], float]) -> float:
    return statistics.median(time.sleep(PAUSE_SECONDS) or change(next(unseen_seeds)) for _ in range(CHANGES))


def _over_http(app: App, url: str) -> float:
    app.client.get(url).raise_for_status()
    return _median_change(
        lambda seed: seconds(lambda: app.client.get(f"{url}&seed={seed}").raise_for_status())
    )


def _script(app: App, query: str, folder: Path) -> Callable[[], object]:
    script = re.search(r'<pre id="script"[^>]*>(.*?)</pre>', app.client.get(f"/code?{query}").text, re.DOTALL)
    assert script is not None
    (folder / "script.py").write_text(html.unescape(script[1]))
    return process(sys.executable, folder / "script.py")


def _launch() -> float:
    began = time.perf_counter()
    with running_app():
        return time.perf_counter() - began


def measure() -> Iterator[Ratio]:
    yield Ratio(
        "Launch to first picture",
        statistics.median(_launch() for _ in range(5)),
        cold_import_torch(),
        "cold `import torch`",
        1.5,
    )
    with tempfile.TemporaryDirectory() as name:
        own = workloads.rows(Path(name), 500, 0)
        with running_app(own) as app, browser_on(app) as page:
            for work, query, goals in (
                ("500-sample demo", "source=demo:classes&size=500", (1 / 50, 1 / 50, 1 / 40)),
                ("500-sample demo, 2 workers", "source=demo:classes&size=500&num_workers=2", (1 / 12,) * 3),
                ("500 padded sentences", "source=demo:sentences&size=500", (1 / 40, 1 / 40, None)),
                ("a user's file, 500 rows", f"source={own.name}", (None,) * 3),
            ):
                script = _script(app, query, Path(name))
                page.goto(f"{app.client.base_url}/?{query}")
                rounds = [
                    (
                        seconds(script),
                        _over_http(app, f"/api/trace?{query}"),
                        _over_http(app, f"/?{query}"),
                        _median_change(lambda seed: until_painted(page, seed=seed)),
                    )
                    for _ in range(ROUNDS)
                ]
                for place, (way, goal) in enumerate(zip(WAYS, goals), 1):
                    pair = middle_pair((times[place], times[0]) for times in rounds)
                    yield Ratio(f"{way}: {work}", *pair, "its script", goal)
            ranks = _over_http(app, "/api/trace?source=demo:classes&size=500&ranks=8")
            yield Ratio(
                "HTTP, JSON: 8 ranks on a demo", ranks, cold_import_torch(), "cold `import torch`", 1.0
            )
