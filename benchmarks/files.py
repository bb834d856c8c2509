"""Data files: the wait for the first batches, and how reading grows with the data."""

import io
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from PIL import Image

from harness import Ratio, cold_import_torch, running_app

GROWTH = 4
NOISE = 1.25  # what the goal allows over growth in step with the data
READ_IN_A_FRESH_PROCESS = """
import json, sys, time, tracemalloc
from loaderlens import read_dataset
def cpu_seconds():
    began = time.process_time()
    read_dataset(sys.argv[1])
    return time.process_time() - began
least = min(cpu_seconds() for _ in range(3))
tracemalloc.start()
read_dataset(sys.argv[1])
print(json.dumps([least, tracemalloc.get_traced_memory()[1] / 1e6]))
"""


def write_numbers(path: Path, rows: int) -> None:
    draw = random.Random(0)
    with path.open("w") as file:
        file.write("id,a,b,c,d,e,f,g,h,label\n")
        for row in range(rows):
            numbers = ",".join(f"{draw.gauss(0, 1):.4f}" for _ in range(8))
            file.write(f"{row},{numbers},{draw.choice(['cat', 'dog', 'fox'])}\n")


def write_texts(path: Path, rows: int) -> None:
    draw, words = random.Random(0), [f"w{number}" for number in range(20_000)]
    with path.open("w") as file:
        file.write("text,label\n")
        for row in range(rows):
            file.write(f"{' '.join(draw.choices(words, k=draw.randint(3, 20)))},{row % 3}\n")


def write_images(path: Path, images: int) -> None:
    photo = io.BytesIO()
    Image.effect_noise((160, 120), 20).convert("RGB").save(photo, "JPEG")
    for number in range(images):
        (folder := path / f"class{number % 10}").mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.jpg").write_bytes(photo.getvalue())


WORKLOADS: list[tuple[str, str, Callable[[Path, int], None], int]] = [
    ("CSV of 1,000,000 rows, 10 columns", "numbers.csv", write_numbers, 1_000_000),
    ("CSV of 1,000,000 texts", "texts.csv", write_texts, 1_000_000),
    ("Folder of 20,000 images", "images", write_images, 20_000),
]


def first_batches(path: Path) -> float:
    """From typing the path in an app that has not seen it, to a page with tiles on it, as the browser asks."""
    with running_app() as app:
        began = time.perf_counter()
        url = app.client.post("/open", json={"path": str(path)}).json()["url"]
        while "data-sample=" not in app.client.get(url, headers={"X-Tab": "bench 1"}).raise_for_status().text:
            pass
        return time.perf_counter() - began


def reading_cost(path: Path) -> list[float]:
    """CPU seconds, and the peak of allocated memory in MB."""
    command = [sys.executable, "-c", READ_IN_A_FRESH_PROCESS, str(path)]
    return list(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))


def measure() -> Iterator[Ratio]:
    for title, name, write, size in WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            whole, part = Path(folder, name), Path(folder, f"part-{name}")
            write(whole, size)
            write(part, size // GROWTH)
            wait = statistics.median(first_batches(whole) for _ in range(3))
            yield Ratio(f"{title}: first batches", wait, cold_import_torch(), "cold `import torch`", 2)
            costs = zip(("time to read", "memory"), ("s", "MB"), reading_cost(whole), reading_cost(part))
            for what, unit, cost, part_cost in costs:
                yield Ratio(f"{title}: {what}", cost, part_cost, f"1/{GROWTH} of it", GROWTH * NOISE, unit)
