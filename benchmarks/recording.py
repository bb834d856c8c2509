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
optimizer = getattr(torch.optim, sys.argv[2])(model.parameters(), lr=0.001)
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

        def train(epochs: int, recorded: bool, optimizer: str = "SGD") -> dict[str, float]:
            record = [*LOADERLENS, "record", "-o", str(file), "--force", "--"] if recorded else []
            command = [*record, sys.executable, str(script), str(epochs), optimizer]
            return dict(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))

        for optimizer in ("SGD", "Adam"):
            turns = [
                [train(EPOCHS, recorded, optimizer) for recorded in (True, False)] for _ in range(REPEATS)
            ]
            loops = (statistics.median(run["seconds"] for run in runs) for runs in zip(*turns))
            recorded, plain = (1000 * seconds / (EPOCHS * ROWS / 32) for seconds in loops)
            work = f"Training step of a small MLP with {optimizer}, under `record`"
            yield Ratio(work, recorded, plain, "The plain script", 1.15, "ms")

        short, long = train(EPOCHS, True), train(10 * EPOCHS, True)
        for process, name in (("script", "recorded script"), ("parent", "`record` command")):
            work = f"Memory of the {name} after {10 * EPOCHS} epochs"
            yield Ratio(work, long[process] / 1e6, short[process] / 1e6, f"After {EPOCHS}", 1.05, "MB")
        per_sample = file.stat().st_size / (10 * EPOCHS * ROWS)
        yield Ratio("The .lens file, per delivered sample", per_sample, 32, "The limit", 1, "bytes")
