"""Pages and memory at ImageNet's size, and at ten times that."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

from harness import LOADERLENS, App, Ratio, median_seconds, process, running_app, seconds

IMAGENET, SMALL = 1_281_167, 2000
TOY = "source=demo:toy&batch_size=256&shuffle=true&drop_last=true"
PADDED = "source=demo:sentences&batch_size=64"
PAGES = ("/?", "/compare?vs_epoch=1&", "/padding?", "/coverage?", "/checks?")
SAMPLER_ALONE = """
import sys, time, torch
from torch.utils.data import BatchSampler, RandomSampler
torch.set_num_threads(1)
began = time.perf_counter()
for _ in range(2):
    for _ in BatchSampler(RandomSampler(range(int(sys.argv[1]))), 256, True):
        pass
print(time.perf_counter() - began)
"""


def _memory(app: App) -> int:
    return psutil.Process(app.pid).memory_info().rss


def _answer_seconds(app: App, url: str) -> float:
    return seconds(lambda: app.client.get(url).raise_for_status())


def _pages(name: str, query: str) -> Iterator[Ratio]:
    with running_app() as app:
        urls = {size: [f"{page}{query}&size={size}" for page in PAGES] for size in (IMAGENET, SMALL)}
        for url in urls[SMALL]:
            app.client.get(url)
        before = _memory(app)
        largest = max(len(app.client.get(url).content) for url in urls[IMAGENET])
        kept = (_memory(app) - before) / (2 * IMAGENET)
        yield Ratio(f"{name}: server memory per delivered sample", kept, 64, "the limit", 1, "bytes")
        yield Ratio(f"{name}: largest page", largest / 1000, 400, "the limit", 1, "kB")
        times = [
            [median_seconds(lambda url=url: app.client.get(url), 9) for url in pair]
            for pair in zip(*urls.values())
        ]
        slowest = max(times, key=lambda pair: pair[0] / pair[1])
        yield Ratio(f"{name}: the page that slows most", *slowest, "2,000 samples", 3)


def _saved(size: int, folder: str) -> tuple[float, float, float]:
    """The seconds to run the sampler under the tracer; then, from the saved file, for every page's first showing."""
    file = Path(folder, f"{size}.lens")
    flags = ("--size", size, "--batch-size", 256, "--shuffle", "--drop-last", "--order-only")
    process(*LOADERLENS, "trace", "demo:toy", *flags, "-o", file)()
    with running_app(file, warm=False) as app:
        shown = sum(_answer_seconds(app, page) for page in PAGES)
        memory = _memory(app) / 1e6
    with running_app() as app:
        return _answer_seconds(app, f"/?{TOY}&size={size}&order_only=true"), shown, memory


def measure() -> Iterator[Ratio]:
    yield from _pages("Toy rows", TOY)
    yield from _pages("Padded sentences", PADDED)
    with tempfile.TemporaryDirectory() as folder:
        run, shown, memory = zip(*(_saved(size, folder) for size in (10 * IMAGENET, IMAGENET)))
    alone = [
        float(subprocess.check_output([sys.executable, "-c", SAMPLER_ALONE, str(size)]))
        for size in (10 * IMAGENET, IMAGENET)
    ]
    yield Ratio("Ten times that: the first showing of all five pages", *shown, "a tenth", 10)
    yield Ratio("Ten times that: server memory", *memory, "a tenth", 10, "MB")
    yield Ratio("Ten times that: the order-only run and its first page", *run, "a tenth")
    yield Ratio("Ten times that: torch's sampler alone", *alone, "a tenth")
