"""What `loaderlens record` costs a script: round the shortest steps, round batches of any shape, and in loading alone."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import psutil

from harness import LOADERLENS, Ratio, middle_pair

ROWS = 20_000
SHORT_EPOCHS = 10  # of the run whose memory is held against one ten times as long
# glibc tunes these by what was freed, so a recorded step could fault in fewer pages than a plain one, and hide the cost.
STEADY_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
SCRIPT = """
import gc, itertools, json, multiprocessing, sys, time
import psutil, torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import *

torch.manual_seed(0)
torch.set_num_threads(1)
rows, epochs = sys.argv[1:]
features, labels = torch.randn(int(rows), 32), torch.randint(10, (int(rows),))
table = TensorDataset(features, labels)
texts = [(torch.randint(1, 1000, (8 + i * 7 % 57,)), i % 10) for i in range(6400)]

class Rows(Dataset):
    def __len__(self):
        return len(labels)

    def __getitem__(self, i):
        return features[i], int(labels[i])

class Texts(IterableDataset):
    def __iter__(self):
        return iter(texts)

def records(fields, size):
    return [{f"f{k}": texts[(i * 41 + k) % len(texts)][0][:20] for k in range(fields)} for i in range(size)]

def pad(samples):
    return pad_sequence([x for x, _ in samples], batch_first=True), torch.tensor([y for _, y in samples])

def pad_fields(samples):
    return {name: pad_sequence([sample[name] for sample in samples], batch_first=True) for name in samples[0]}

def mix_up(samples):
    x, y = default_collate(samples)
    y = nn.functional.one_hot(y, 10).float()
    return 0.7 * x + 0.3 * x.roll(1, 0), 0.7 * y + 0.3 * y.roll(1, 0)

def chat(samples):
    x, _ = pad(sorted(samples, key=lambda sample: -len(sample[0])))
    targets = x.masked_fill(x == 0, -100)
    targets[:, :4] = -100
    return dict(input_ids=x, attention_mask=(x != 0).long(), labels=targets)

def detections():
    return [(torch.rand(3, 32 + i % 9, 40), dict(boxes=torch.rand(1 + i % 4, 4), labels=labels[: 1 + i % 4])) for i in range(800)]

LOADERS = {
    "SGD": lambda: DataLoader(table, 32, True),
    "Adam": lambda: DataLoader(table, 32, True),
    "split": lambda: DataLoader(random_split(Rows(), [0.9, 0.1])[0], 32, True),
    "workers": lambda: DataLoader(table, 32, True, num_workers=1),
    "padded": lambda: DataLoader(texts, 32, True, collate_fn=pad),
    "fields": lambda: DataLoader(records(40, 3200), 32, True, collate_fn=pad_fields),
    "MixUp": lambda: DataLoader(TensorDataset(torch.rand(3200, 3, 32, 32), labels[:3200]), 32, True, collate_fn=mix_up),
    "chat": lambda: DataLoader(texts, 16, True, collate_fn=chat),
    "stream": lambda: DataLoader(Texts(), 32, collate_fn=pad),
    "detections": lambda: DataLoader(detections(), 4, True, collate_fn=lambda samples: tuple(zip(*samples))),
    "wide": lambda: DataLoader(records(200, 3200), 32, True, collate_fn=pad_fields),
    "unbatched": lambda: DataLoader(table, None, True),
    "tiny": lambda: DataLoader(TensorDataset(features[:64], labels[:64]), 16, True),
}
LOADED_EPOCHS = {"wide": 1, "unbatched": 5, "tiny": 2000}

def forever(loader):
    while True:
        yield from loader

def trainer(case, width):
    model = nn.Sequential(nn.Linear(32, width), nn.ReLU(), nn.Linear(width, 10))
    optimizer = (torch.optim.Adam if case == "Adam" else torch.optim.SGD)(model.parameters(), lr=0.001)

    def step(x, y):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    return step

def run(case):
    loader = LOADERS[case]()
    if case in LOADED_EPOCHS:
        count, began = LOADED_EPOCHS[case] * len(loader), time.perf_counter()
        for _ in itertools.islice(forever(loader), count):
            pass
    elif case in ("SGD", "Adam", "split", "workers"):
        step = trainer(case, 128)
        count, began = int(epochs) * len(loader), time.perf_counter()
        for _ in range(int(epochs)):
            for x, y in loader:
                step(x, y)
    else:
        step, batches = trainer(case, 2048), forever(loader)
        warm = time.perf_counter() + 1  # a long run has spent the starting allowance
        while time.perf_counter() < warm:
            next(batches)
        count, began = 400, time.perf_counter()
        for _ in itertools.islice(batches, count):
            step(features[:256], labels[:256])
    step_ms, own = 1000 * (time.perf_counter() - began) / count, psutil.Process()
    memory = dict(script=own.memory_info().rss, parent=own.parent().parent().memory_info().rss)
    print(json.dumps(dict(step=step_ms, **memory)), flush=True)

torch.optim.SGD([features.clone().requires_grad_()], lr=1).step()  # which imports much
gc.freeze()  # or a collection in a forked process would copy every page
print("ready", flush=True)
while case := sys.stdin.readline().strip():  # each in a process of its own, without importing torch again
    process = multiprocessing.get_context("fork").Process(target=run, args=[case])
    process.start()
    process.join()
    assert process.exitcode == 0
"""
SMALL_STEPS = {
    "SGD": "A quarter-millisecond step with SGD",
    "Adam": "The same with Adam",
    "split": "The same on a Dataset class behind `random_split`",
    "workers": "The same with a worker",
}
SHAPES = {
    "padded": "A step of a few milliseconds, past the starting allowance: padded tokens",
    "fields": "The same: 40 padded fields",
    "MixUp": "The same: MixUp",
    "chat": "The same: sorted tokens with a loss mask",
    "stream": "The same: a stream of padded tokens",
    "detections": "The same: lists of pictures and boxes",
}
LOADING = {
    "wide": "Loading alone: 200 padded fields",
    "unbatched": "Loading alone: `batch_size=None`",
    "tiny": "Loading alone: 2,000 tiny epochs",
}
# Each with its goal and its number of pairs:
GROUPS = ((SMALL_STEPS, 1.20, 7), (SHAPES, 1.10, 5), (LOADING, 2.0, 5))
Figures = dict[str, float]


def _wait_until_idle(process: psutil.Process) -> None:
    """A collector that is still catching up would slow the next case."""
    while process.cpu_percent(0.05) > 50:
        pass


@contextmanager
def _script(command: list[str], epochs: int) -> Iterator[Callable[[str], Figures]]:
    """Gives a way to run one case after another, so that the two halves of a pair are a moment apart."""
    words, environment = [*command, str(ROWS), str(epochs)], os.environ | STEADY_HEAP
    with Popen(words, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True, env=environment) as process:

        def run(case: str) -> Figures:
            print(case, file=process.stdin, flush=True)
            assert process.stdout is not None
            figures: Figures = json.loads(process.stdout.readline())
            _wait_until_idle(psutil.Process(process.pid))
            return figures

        assert process.stdout is not None and process.stdout.readline() == "ready\n"
        yield run


def measure() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        script, file = Path(folder, "train.py"), Path(folder, "run.lens")
        script.write_text(SCRIPT)
        plain = [sys.executable, str(script)]
        recorded = [*LOADERLENS, "record", "-o", str(file), "--force", "--", *plain]

        for works, goal, repeats in GROUPS:
            with _script(recorded, 4) as run_recorded, _script(plain, 4) as run_plain:
                for case, work in works.items():
                    pairs = [(run_recorded(case)["step"], run_plain(case)["step"]) for _ in range(repeats)]
                    yield Ratio(work, *middle_pair(pairs), "The plain script", goal, "ms")

        with _script(recorded, SHORT_EPOCHS) as run_recorded:
            short = run_recorded("SGD")
        with _script(recorded, 10 * SHORT_EPOCHS) as run_recorded:
            long = run_recorded("SGD")
        for process, name in (("script", "recorded script"), ("parent", "`record` command")):
            work = f"Memory of the {name} after {10 * SHORT_EPOCHS} epochs"
            yield Ratio(work, long[process] / 1e6, short[process] / 1e6, f"After {SHORT_EPOCHS}", 1.05, "MB")
        per_sample = file.stat().st_size / (10 * SHORT_EPOCHS * ROWS)
        yield Ratio("The .lens file, per delivered sample", per_sample, 32, "The limit", 1, "bytes")
