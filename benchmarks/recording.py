"""What `loaderlens record` costs a script whose steps are as short as they come."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import LOADERLENS, Ratio, middle_pair

ROWS, EPOCHS, REPEATS = 20_000, 4, 9
SHORT_EPOCHS = 10  # of the run whose memory is held against one ten times as long
SCRIPT = f"""
import json, sys, time
import psutil, torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset, TensorDataset, random_split

torch.manual_seed(0)
torch.set_num_threads(1)
epochs, variant = int(sys.argv[1]), sys.argv[2]
features, labels = torch.randn({ROWS}, 32), torch.randint(10, ({ROWS},))
data, first, options = TensorDataset(features, labels), nn.Linear(32, 128), dict()

class Rows(Dataset):
    def __len__(self):
        return {ROWS}

    def __getitem__(self, i):
        return features[i], int(labels[i])

def pad(samples):
    return pad_sequence([x for x, _ in samples], batch_first=True), torch.tensor([y for _, y in samples])

if variant == "split":
    data, _ = random_split(Rows(), [0.9, 0.1])
elif variant == "workers":
    options = dict(num_workers=1)
elif variant == "padded":
    data = [(torch.randint(1, 1000, (8 + i * 7 % 57,)), i % 10) for i in range({ROWS})]
    first, options = nn.EmbeddingBag(1000, 128), dict(collate_fn=pad)
loader = DataLoader(data, 32, shuffle=True, **options)
model = nn.Sequential(first, nn.ReLU(), nn.Linear(128, 10))
optimizer = (torch.optim.Adam if variant == "Adam" else torch.optim.SGD)(model.parameters(), lr=0.001)
began = time.perf_counter()
for _ in range(epochs):
    for x, y in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
seconds, own = time.perf_counter() - began, psutil.Process()
memory = dict(script=own.memory_info().rss, parent=own.parent().memory_info().rss)
print(json.dumps(dict(step=1000 * seconds / (epochs * len(loader)), **memory)))
"""
VARIANTS = {
    "SGD": ("A step with SGD", 1.15),
    "Adam": ("A step with Adam", 1.15),
    "split": ("A step on a Dataset class behind `random_split`", 1.15),
    "workers": ("A step with a worker", 1.15),
    "padded": ("A step on padded tokens", None),
}


def measure() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        script, file = Path(folder, "train.py"), Path(folder, "run.lens")
        script.write_text(SCRIPT)

        def train(epochs: int, recorded: bool, variant: str = "SGD") -> dict[str, float]:
            record = [*LOADERLENS, "record", "-o", str(file), "--force", "--"] if recorded else []
            command = [*record, sys.executable, str(script), str(epochs), variant]
            return dict(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))

        for variant, (work, goal) in VARIANTS.items():
            pair = middle_pair(
                (train(EPOCHS, True, variant)["step"], train(EPOCHS, False, variant)["step"])
                for _ in range(REPEATS)
            )
            yield Ratio(work, *pair, "The plain script", goal, "ms")

        short, long = train(SHORT_EPOCHS, True), train(10 * SHORT_EPOCHS, True)
        for process, name in (("script", "recorded script"), ("parent", "`record` command")):
            work = f"Memory of the {name} after {10 * SHORT_EPOCHS} epochs"
            yield Ratio(work, long[process] / 1e6, short[process] / 1e6, f"After {SHORT_EPOCHS}", 1.05, "MB")
        per_sample = file.stat().st_size / (10 * SHORT_EPOCHS * ROWS)
        yield Ratio("The .lens file, per delivered sample", per_sample, 32, "The limit", 1, "bytes")
