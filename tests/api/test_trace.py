import itertools
import json
import random
import subprocess
import sys

import numpy as np
import psutil
import pytest
import torch
from torch.utils.data import (
    DataLoader,
    Dataset,
    DistributedSampler,
    IterableDataset,
    Sampler,
    TensorDataset,
    dataloader,
    get_worker_info,
)
from torch.utils.data._utils import fetch

import loaderlens
from loaderlens.capture import hooks


def numbers(size=9):
    return TensorDataset(torch.arange(size), torch.arange(size) % 2)


def seeded(seed=11):
    return torch.Generator().manual_seed(seed)


def ids(trace):
    return [[batch.ids for batch in epoch.batches] for epoch in trace.epochs]


def plain_epochs(loader, epochs=2):
    return [[batch[0].tolist() for batch in loader] for _ in range(epochs)]


def world():
    patched = (fetch._BaseDatasetFetcher, fetch._MapDatasetFetcher, dataloader._BaseDataLoaderIter)
    return (
        random.getstate(),
        repr(np.random.get_state()),
        torch.get_rng_state().tolist(),
        [dict(vars(owner)) for owner in patched],
        (torch.manual_seed, torch.get_num_threads(), sys.path.copy(), sys.argv.copy()),
    )


class Noisy(Dataset):
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __len__(self):
        return 9

    def __getitem__(self, index):
        return index, torch.rand(1) + random.random() + np.random.rand() + self.rng.random() + SHARED.random()


SHARED = random.Random(1)


class ShufflesItself(Sampler):
    def __init__(self):
        self.order, self.rng, self.passes = list(range(9)), random.Random(3), 0

    def __iter__(self):
        self.passes += 1
        self.rng.shuffle(self.order)
        return iter(self.order)


class ShufflesItsTensor(Sampler):
    def __init__(self):
        self.order = torch.arange(9)

    def __iter__(self):
        self.order[:] = self.order[torch.randperm(9)]
        return iter(self.order.tolist())


@pytest.mark.parametrize(
    "make",
    [
        lambda: DataLoader(numbers(), 4, sampler=ShufflesItsTensor()),
        lambda: DataLoader(numbers(), 4, shuffle=True),
        lambda: DataLoader(numbers(), 4, shuffle=True, generator=seeded()),
        lambda: DataLoader(numbers(), 4, shuffle=True, num_workers=2, persistent_workers=True),
        lambda: DataLoader(numbers(), 4, sampler=ShufflesItself()),
        lambda: DataLoader(Noisy(), 4, shuffle=True),
    ],
)
def test_the_trace_is_what_the_loader_goes_on_to_deliver(make):
    loader, before = make(), world()
    traced = ids(loaderlens.trace(loader))
    assert world() == before
    assert traced == plain_epochs(loader)


@pytest.mark.parametrize(
    "settings", [{}, {"seed": 5}, {"batch_size": 2}, {"order_only": True}, {"max_batches": 1}]
)
def test_no_setting_leaves_a_mark_on_the_loader(settings):
    sampler = DistributedSampler(data := Noisy(), 2, 0, seed=7)
    sampler.set_epoch(40)
    loader = DataLoader(data, 4, sampler=sampler, generator=seeded())

    def state():
        own = (loader.generator.get_state().tolist(), data.rng.bit_generator.state, SHARED.getstate())
        return world(), own, sampler.epoch, sampler.seed, dict(vars(loader))

    before = state()
    loaderlens.trace(loader, epochs=3, **settings)
    assert state() == before


def test_running_persistent_workers_go_on_and_none_is_added():
    traced, plain = (
        DataLoader(numbers(), 4, shuffle=True, generator=seeded(), num_workers=1, persistent_workers=True)
        for _ in range(2)
    )
    assert plain_epochs(traced, 1) == plain_epochs(plain, 1)
    children = set(psutil.Process().children())
    assert loaderlens.trace(traced).epochs[0].delivered == 9
    assert set(psutil.Process().children()) <= children
    assert plain_epochs(traced) == plain_epochs(plain)


def test_a_recording_under_way_goes_on():
    begun = []
    hooks.install(lambda loader, _: begun.append(loader))
    try:
        loaderlens.trace(numbers())
        list(loader := DataLoader(numbers()))
    finally:
        hooks.uninstall()
    assert begun == [loader]


@pytest.mark.parametrize("error", [ValueError("bad row"), KeyboardInterrupt()])
def test_an_error_leaves_everything_as_found_too(error):
    class Breaks(Noisy):
        def __getitem__(self, index):
            if index == 5:
                raise error
            return super().__getitem__(index)

    before = world()
    if isinstance(error, KeyboardInterrupt):
        with pytest.raises(KeyboardInterrupt):
            loaderlens.trace(Breaks())
    else:
        trace = loaderlens.trace(Breaks(), batch_size=4)
        assert ids(trace) == [[[0, 1, 2, 3]]] and trace.failure.sample == 5
        with pytest.raises(AssertionError, match="dataset-error"):
            trace.assert_clean()
    assert world() == before


def test_counts_and_batches_read_as_the_json_has_them(tmp_path):
    trace = loaderlens.trace(numbers(), batch_size=4, shuffle=True, drop_last=True, seed=11, epochs=1)
    (epoch,), expected = trace.epochs, plain_epochs(DataLoader(numbers(), 4, True, generator=seeded()))[0]
    assert [batch.ids for batch in trace.batches] == expected[:2]
    assert trace.batches[0].labels == [one % 2 for one in expected[0]]
    assert (epoch.delivered, epoch.unique, epoch.missing, epoch.missing_ids) == (8, 8, 1, expected[2])
    assert json.loads(json.dumps(trace.to_dict()))["loaders"][0]["epochs"][0]["missing_ids"] == expected[2]
    trace.save(tmp_path / "run.lens")
    assert loaderlens.load(tmp_path / "run.lens").batches == trace.batches
    assert loaderlens.trace(tmp_path / "run.lens").epochs == trace.epochs


def test_a_loader_is_named_after_its_variable_and_several_are_told_apart():
    val_loader = DataLoader(numbers(), shuffle=True)
    (loader,) = loaderlens.trace(val_loader).loaders
    assert (loader.name, loader.role) == ("val_loader", "eval")
    both = loaderlens.trace({"train": DataLoader(numbers(4)), "val": val_loader})
    assert both.epochs_of("train")[0].delivered == 4
    with pytest.raises(loaderlens.LoaderLensError, match="'train', 'val'"):
        _ = both.batches


def test_a_sampler_and_a_collate_may_be_objects():
    def pad(samples):
        return torch.nn.utils.rnn.pad_sequence(samples, batch_first=True, padding_value=-1)

    sampler = ShufflesItself()
    trace = loaderlens.trace(
        [torch.arange(n + 2) for n in range(9)], sampler=sampler, collate=pad, batch_size=9
    )
    assert trace.batches[0].ids == list(sampler) and sampler.passes == 1
    assert trace.batches[0].masks["data"]["value"] == -1


class Stream(IterableDataset):
    def __init__(self, sharded):
        self.sharded = sharded

    def __iter__(self):
        worker = get_worker_info() if self.sharded else None
        return itertools.islice(
            range(10), worker.id if worker else 0, None, worker.num_workers if worker else 1
        )


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("sharded", [True, False])
def test_a_stream_is_held_against_its_reference_passes(sharded):
    loader = DataLoader(Stream(sharded), 4, num_workers=3, drop_last=True)
    seen = torch.cat(list(loader)).tolist()
    epoch = loaderlens.trace(loader, epochs=1).epochs[0]
    assert (epoch.delivered, epoch.missing_ids) == (len(seen), sorted(set(range(10)) - set(seen)))


def test_a_stream_that_can_be_read_only_once_is_not_held_against_an_empty_pass():
    class Once(IterableDataset):
        def __init__(self):
            self.items = (n for n in range(10))

        def __iter__(self):
            return self.items

    trace = loaderlens.trace(Once())
    assert [(epoch.delivered, epoch.missing) for epoch in trace.epochs] == [(10, None), (0, None)]
    assert trace.loaders[0].dataset_size is None


def test_a_path_or_a_demo_gives_what_the_command_gives(run, tmp_path):
    (tmp_path / "a.csv").write_text("text,label\na b,x\nc,y\nd e f,x\n")
    for source in (tmp_path / "a.csv", "demo:sentences"):
        before = world()
        assert loaderlens.trace(source, shuffle=True).batches == run(source, shuffle=True).batches
        assert world() == before


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        (numbers(), {"ranks": 2}, "ranks: this needs a process of its own"),
        (numbers(), {"timeout": 2}, "timeout: this needs a process of its own"),
        (numbers(), {"size": 2}, "size: this is a setting of a demo"),
        (numbers(), {"batchsize": 2}, "Did you mean batch_size"),
        (Noisy, {}, "not the class Noisy"),
        (1.5, {}, "not a float"),
        ({"train": numbers()}, {}, "not a dict"),
    ],
)
def test_what_cannot_be_done_is_refused(source, settings, message):
    with pytest.raises(loaderlens.LoaderLensError, match=message):
        loaderlens.trace(source, **settings)


def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, loaderlens; print(sorted({'torch', 'numpy', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_a_pool_can_start_before_numpy_is_imported():
    code = "import sys, loaderlens.cli.app, loaderlens.web.server; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_seed_that_waits_for_cuda_to_start_is_left_as_it_was():
    torch.manual_seed(3)
    waiting = torch.cuda._lazy_seed_tracker.get_calls()
    loaderlens.trace(
        DataLoader(numbers(), 4, collate_fn=lambda rows: torch.cuda.manual_seed(4) or rows), seed=5
    )
    assert torch.cuda._lazy_seed_tracker.get_calls() == waiting
