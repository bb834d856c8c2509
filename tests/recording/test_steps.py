"""Steps and losses of plain loops, against the script's own log."""

import math
import subprocess
import sys

import numpy as np
import pytest

from loaderlens import load
from loaderlens.lensfile.writing import save
from loaderlens.model.steps import NOT_TRAINED
from loaderlens.views.document import trace_document
from support.recording import record, torchrun
from support.steps import LOGGING, labels_by_step, logged, logged_labels, logged_losses, losses_by_step

LOOPS = """
import queue, threading
from torch.utils.checkpoint import checkpoint
torch.manual_seed(0)
model, critic = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Tanh(), torch.nn.Linear(8, 30)), torch.nn.Linear(3, 1)
optimizer, second = torch.optim.SGD(model.parameters(), lr=0.01), torch.optim.SGD(critic.parameters(), lr=0.01)
step, total, labels = 0, 0.0, []

def forward(x, y):
    labels.extend(y.tolist())
    return torch.nn.functional.cross_entropy(model(x), y)

def backward(loss):
    global total
    loss.backward()
    total += loss.item()

def finish(name, take_step=optimizer.step):
    global step, total, labels
    take_step()
    optimizer.zero_grad()
    step += 1
    log(name, step, total, labels)
    total, labels = 0.0, []

def train(name, x, y):
    backward(forward(x, y))
    finish(name)

loader = DataLoader(rows(22), batch_size=4, shuffle=True)  # plain
other = DataLoader(rows(8), batch_size=4)  # scored
next(iter(loader))
for _ in range(2):
    for x, y in loader:
        train("plain", x, y)
        if step % 4 == 0:
            scores = [model(x) for x, _ in other]

loader = DataLoader(rows(28), batch_size=4, shuffle=True, num_workers=1)  # accumulation
for _ in range(2):
    for number, (x, y) in enumerate(loader, 1):
        backward(forward(x, y) / 3)
        if number % 3 == 0 or number == len(loader):
            finish("accumulation")

loader = DataLoader(rows(24), batch_size=2)  # skipping
for _ in range(2):
    for number, (x, y) in enumerate(loader):
        if number in (0, 4, 5, 11):
            continue
        loss = forward(x, y)
        if number == 8:
            labels.clear()
            continue
        backward(loss)
        finish("skipping")

for x, y in DataLoader(rows(20), batch_size=4):  # gan
    backward(critic(x).mean())
    second.step()
    train("gan", x, y)

class OwnScaler(torch.amp.GradScaler):
    def scale(self, loss):
        if self._scale is None:
            self._lazy_init_scale_growth_tracker(loss.device)
        return loss * self._scale

for kind, fused in ((torch.amp.GradScaler, False), (OwnScaler, True)):
    scaler, scaled = kind("cpu"), torch.optim.Adam(model.parameters(), fused=fused)
    for number, (x, y) in enumerate(DataLoader(rows(20), batch_size=4)):  # scaler
        loss = forward(x * (float("nan") if number == 2 else 1), y)
        scaler.scale(loss).backward()
        total = loss.item()
        finish("scaler", lambda: (scaler.step(scaled), scaler.update()))

def prefetched(batches):
    batches = iter(batches)
    held = next(batches)
    for batch in batches:
        yield held
        held = batch
    yield held

loader = DataLoader(rows(20), batch_size=4, shuffle=True)  # prefetcher
for limit in (None, 3):
    for x, y in itertools.islice(prefetched(loader), limit):
        train("prefetcher", x, y)

for x, y in itertools.islice(prefetched(DataLoader(rows(20), batch_size=4)), 3):  # doubt
    train("doubt", x, y)

batches = iter(DataLoader(rows(24), batch_size=4))  # early
x, y = next(batches)
for _ in range(4):
    loss = forward(x, y)
    x, y = next(batches)
    backward(loss / 2)
    finish("early")

batches = iter(DataLoader(rows(28), batch_size=2))  # groups
while group := list(itertools.islice(batches, 3)):
    for x, y in group:
        backward(forward(x, y))
    finish("groups")

loss = 0
for number, (x, y) in enumerate(DataLoader(rows(24), batch_size=2), 1):  # summed
    loss = loss + forward(x, y)
    if number % 3 == 0:
        backward(loss)
        finish("summed")
        loss = 0

left, right = DataLoader(rows(12), batch_size=4), DataLoader(rows(6), batch_size=2)  # zipped
for first, then in zip(left, right):
    backward(forward(*first) + forward(*then))
    finish("zipped")

loader = DataLoader(rows(20), batch_size=4, shuffle=True)  # fresh
for _ in range(step):
    train("fresh", *next(iter(loader)))
    train("fresh", *next(iter(loader)))

line = queue.Queue(3)
loader = DataLoader(rows(24), batch_size=4)  # thread
threading.Thread(target=lambda: [line.put(batch) for batch in itertools.chain(loader, [None])]).start()
for x, y in iter(line.get, None):
    train("thread", x, y)

for x, y in DataLoader(rows(12), batch_size=4):  # checkpointed
    x.requires_grad_()
    torch.autograd.grad(model(x).sum(), x)
    backward(checkpoint(lambda x: model(x).square(), x, use_reentrant=True).mean())
    labels.extend(y.tolist())
    finish("checkpointed")
"""
FOLLOWED = (
    "plain accumulation skipping gan scaler prefetcher early groups summed zipped fresh thread checkpointed"
)


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    return record(tmp_path_factory.mktemp("steps"), LOGGING + LOOPS)


@pytest.mark.parametrize("name", FOLLOWED.split())
def test_each_batch_has_the_step_that_the_script_logged(loops, name):
    assert labels_by_step(loops.trace, loops.made_at(name)) == logged_labels(logged(loops, name))


@pytest.mark.parametrize("name", [*FOLLOWED.split(), "doubt"])
def test_each_step_has_the_loss_that_the_script_logged(loops, name):
    expected, losses = logged_losses(logged(loops, name)), losses_by_step(loops.trace)
    assert {step: losses[step] for step in expected} == pytest.approx(expected, rel=1e-6, nan_ok=True)


@pytest.mark.parametrize("name", ["scored", "doubt"])
def test_an_evaluation_and_a_prefetcher_that_cannot_be_proved_have_no_steps(loops, name):
    assert loops.made_at(name)
    assert not labels_by_step(loops.trace, loops.made_at(name))


def test_a_skipped_batch_is_delivered_and_not_trained_on(loops):
    (loader,) = loops.made_at("skipping")
    for epoch in loader.epochs:
        assert len(epoch.batches) == 12
        assert np.flatnonzero(epoch.steps == NOT_TRAINED).tolist() == [0, 4, 5, 8, 11]


def test_the_steps_that_a_scaler_skipped_are_known(loops):
    spoilt = [step for step, loss in logged_losses(logged(loops, "scaler")).items() if math.isnan(loss)]
    steps = loops.trace.steps
    assert len(spoilt) == 2
    assert steps.numbers[steps.scaler_skipped].tolist() == spoilt


def test_a_fused_optimizer_skips_for_gradients_that_overflow_under_a_finite_loss(tmp_path):
    code = """
    weight = torch.ones(3, requires_grad=True)
    scaler, optimizer = torch.amp.GradScaler("cpu"), torch.optim.Adam([weight], fused=True)
    for step, (x, _) in enumerate(DataLoader(rows(24), 4), 1):
        before = weight.detach().clone()
        optimizer.zero_grad()
        scaler.scale((x @ weight).sum()).backward()
        if step in (2, 6):
            weight.grad[0] = float("inf")
        scaler.step(optimizer)
        scaler.update()
        print(torch.equal(weight, before))
    """
    run = record(tmp_path, code)
    skipped = [line == "True" for line in run.done.stdout.splitlines()]
    assert sum(skipped) == 2
    assert run.trace.steps.scaler_skipped.tolist() == skipped


def test_the_loss_tells_its_classes(loops):
    (loader,) = loops.made_at("plain")
    assert (loader.model.classes, loader.model.ignore_index) == (30, -100)
    assert loader.model.outputs is None  # the two models differ


def test_a_saved_recording_keeps_its_steps(loops, tmp_path):
    save(loops.trace, tmp_path / "saved.lens", previews=False)
    (loader,) = loops.made_at("plain")
    assert labels_by_step(load(tmp_path / "saved.lens"), [loader]) == labels_by_step(loops.trace, [loader])


# As much of DeepSpeed's engine as the recorder relies on.
DEEPSPEED_ENGINE = """
class DeepSpeedEngine:
    def __init__(self, optimizer):
        self.optimizer = optimizer
        self.initialize_optimizer_states()
    def initialize_optimizer_states(self):
        self.optimizer.step()
    def scale(self, loss):
        return loss * 1024
    def backward(self, loss):
        gas_scaled_loss = loss / 2
        loss = gas_scaled_loss * 1024
        loss.backward()
    def _take_model_step(self, overflow):
        self.optimizer.overflow = overflow
        if not overflow:
            self.optimizer.step()
"""
DEEPSPEED_LOOP = """
from deepspeed.runtime.engine import DeepSpeedEngine
model = torch.nn.Linear(3, 20)
engine = DeepSpeedEngine(torch.optim.SGD(model.parameters(), lr=1e-6))
for step, (x, y) in enumerate(DataLoader(rows(20), batch_size=4), 1):
    loss = torch.nn.functional.cross_entropy(model(x), y)
    if step % 2:
        engine.backward(loss)
    else:
        engine.scale(loss / 2).backward()
    engine._take_model_step(overflow=step == 3)
    log("deepspeed", step, loss.item() / 2, y.tolist())
"""


@pytest.mark.slow
def test_deepspeeds_loss_scale_is_left_out_and_its_skipped_steps_count(tmp_path):
    (tmp_path / "deepspeed/runtime").mkdir(parents=True)
    (tmp_path / "deepspeed/__init__.py").touch()
    (tmp_path / "deepspeed/runtime/engine.py").write_text(DEEPSPEED_ENGINE)
    run = record(tmp_path, LOGGING + DEEPSPEED_LOOP)
    assert losses_by_step(run.trace) == pytest.approx(logged_losses(logged(run, "deepspeed")))
    assert run.trace.steps.numbers[run.trace.steps.scaler_skipped].tolist() == [3]


RESUMED = """
model = torch.nn.Linear(3, 20)
optimizer = torch.optim.{kind}(model.parameters(), lr=0.01)
state = optimizer.state_dict()
if {counts}:
    for place, weight in enumerate(model.parameters()):
        state["state"][place] = dict(step=torch.tensor(40.0), exp_avg=weight * 0, exp_avg_sq=weight * 0)
optimizer.load_state_dict(state)
for x, y in DataLoader(rows(12), batch_size=4):
    torch.nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "numbers"), [("Adam", [41, 42, 43]), ("SGD", [None] * 3)])
def test_a_resumed_loop_counts_on_from_its_optimizer_or_is_unknown(tmp_path, kind, numbers):
    document = trace_document(record(tmp_path, RESUMED.format(kind=kind, counts=kind == "Adam")).trace)
    assert [step["step"] for step in document["steps"]] == numbers
    assert [batch["step"] for batch in document["loaders"][0]["epochs"][0]["batches"]] == numbers


@pytest.mark.slow
def test_the_loss_is_averaged_over_ranks(tmp_path):
    code = """
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 24))
optimizer, data = torch.optim.SGD(model.parameters(), lr=0.1), rows(24)
for step, (x, y) in enumerate(DataLoader(data, 4, sampler=DistributedSampler(data)), 1):
    loss = torch.nn.functional.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
    log("ranks", step, loss.item(), y.tolist())
dist.destroy_process_group()
"""
    run = record(tmp_path, LOGGING + code, launcher=torchrun(2))
    log = logged(run, "ranks")
    assert labels_by_step(run.trace, run.trace.loaders) == logged_labels(log)
    assert losses_by_step(run.trace) == pytest.approx(logged_losses(log))


@pytest.mark.slow
def test_compiled_code_has_the_graphs_that_it_has_unrecorded(tmp_path):
    code = """
from torch._dynamo.utils import counters
graphs = []
def backend(graph, inputs):
    graphs.append(len(graph.graph.nodes))
    return graph.forward

model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 40))
optimizer, scaler = torch.optim.SGD(model.parameters(), lr=0.1), torch.amp.GradScaler("cpu")
whole = torch.compile(lambda x: model[1:](model[:1](x)), backend=backend, fullgraph=True)

@torch.compile(backend=backend)
def train(x, y):
    loss = torch.nn.functional.cross_entropy(model(x), y)
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    return loss.detach()

for step, (x, y) in enumerate(DataLoader(rows(40), batch_size=4), 1):
    log("compiled", step, train(x, y).item(), y.tolist())
    whole(x)
print("GRAPHS", graphs)
"""
    run = record(tmp_path, LOGGING + code)
    plain = subprocess.run([sys.executable, run.script], capture_output=True, text=True, check=True)
    assert run.done.stdout.partition("GRAPHS")[2] == plain.stdout.partition("GRAPHS")[2] != ""
    log = logged(run, "compiled")
    assert labels_by_step(run.trace, run.trace.loaders) == logged_labels(log)
    assert losses_by_step(run.trace) == pytest.approx(logged_losses(log))
