"""Pages and memory at ImageNet's size, and at ten times that."""

from collections.abc import Iterator

import psutil

from harness import App, Ratio, median_seconds, running_app, seconds

IMAGENET = 1_281_167
QUERY = "source=demo:toy&batch_size=256&shuffle=true&drop_last=true&size="


def _grown_by(app: App, url: str) -> tuple[float, int]:
    """The seconds that a first answer takes, and the bytes that the server keeps for it."""
    server = psutil.Process(app.pid)
    before = server.memory_info().rss
    return seconds(lambda: app.client.get(url).raise_for_status()), server.memory_info().rss - before


def measure() -> Iterator[Ratio]:
    with running_app() as app:
        _, kept = _grown_by(app, f"/?{QUERY}{IMAGENET}")
        yield Ratio(
            "Server memory per delivered sample, 1,281,167 samples",
            kept / (2 * IMAGENET),
            64,
            "the limit",
            1,
            "bytes",
        )
        largest = 0
        for page in ("", "compare", "padding", "coverage", "checks"):
            large, small = (f"/{page}?{QUERY}{size}" for size in (IMAGENET, 2000))
            largest = max(largest, len(app.client.get(large).content), len(app.client.get(small).content))
            times = [median_seconds(lambda url=url: app.client.get(url), 9) for url in (large, small)]
            yield Ratio(f"Page {page or 'batches'}, 1,281,167 samples", *times, "2,000 samples", 3)
        yield Ratio("Largest of those pages", largest / 1000, 400, "the limit", 1, "kB")
    growth = []
    for size in (10 * IMAGENET, IMAGENET):
        with running_app() as app:
            growth.append(_grown_by(app, f"/coverage?{QUERY}{size}&order_only=true"))
    yield Ratio(
        "First Coverage page, order only, 12,811,670 samples",
        growth[0][0],
        growth[1][0],
        "a tenth of them",
        10,
    )
    yield Ratio("Server memory for it", growth[0][1] / 1e6, growth[1][1] / 1e6, "a tenth of them", 10, "MB")
