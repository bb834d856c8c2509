"""What `loaderlens record` costs a script whose steps are as short as they come."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import LOADERLENS, Ratio

ROWS, EPOCHS, REPEATS = 20_000, 4, 7
SCRIPT = f"""
import json, sys, time
import psutil, torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.set_num_threads(1)
loader = DataLoader(TensorDataset(torch.randn({ROWS}, 32), torch.randint(10, ({ROWS},))), 32, shuffle=True)
model = nn.Sequential(nn.Linear(32, 128), nn.ReLU(), nn.Linear(128, 10))
optimizer = torch.optim.Adam(model.parameters())
began = time.perf_counter()
for _ in range(int(sys.argv[1])):
    for x, y in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
seconds, own = time.perf_counter() - began, psutil.Process()
print(json.dumps(dict(seconds=seconds, script=own.memory_info().rss, parent=own.parent().memory_info().rss)))
"""


def measure() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        script, file = Path(folder, "train.py"), Path(folder, "run.lens")
        script.write_text(SCRIPT)

        def train(epochs: int, recorded: bool) -> dict[str, float]:
            record = [*LOADERLENS, "record", "-o", str(file), "--force", "--"] if recorded else []
            command = [*record, sys.executable, str(script), str(epochs)]
            return dict(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))

        turns = [(train(EPOCHS, True), train(EPOCHS, False)) for _ in range(REPEATS)]
        recorded, plain = (statistics.median(run["seconds"] for run in runs) for runs in zip(*turns))
        steps = EPOCHS * ROWS / 32
        work = "Training step of a small MLP under `record`"
        yield Ratio(work, 1000 * recorded / steps, 1000 * plain / steps, "The plain script", 1.15, "ms")

        short, long = turns[0][0], train(10 * EPOCHS, True)
        for process, name in (("script", "recorded script"), ("parent", "`record` command")):
            work = f"Memory of the {name} after {10 * EPOCHS} epochs"
            yield Ratio(work, long[process] / 1e6, short[process] / 1e6, f"After {EPOCHS}", 1.05, "MB")
        per_sample = file.stat().st_size / (10 * EPOCHS * ROWS)
        yield Ratio("The .lens file, per delivered sample", per_sample, 32, "The limit", 1, "bytes")
