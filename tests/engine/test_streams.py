import pytest

from loaderlens.settings import STREAM_BATCH_LIMIT
from support.commands import ids_of

RANDOM = """
    class Fresh(IterableDataset):
        def __iter__(self):
            worker = get_worker_info()
            for _ in range(10_000 // (worker.num_workers if worker and {sharded} else 1)):
                yield torch.randn(3)
"""


def stream(body):
    return f"class Stream(IterableDataset):\n    def __iter__(self):\n        worker = get_worker_info()\n        {body}"


@pytest.mark.parametrize(("sharded", "delivered", "batches"), [(True, 10_000, 316), (False, 40_000, 1252)])
def test_a_random_stream_is_counted_with_no_claim_of_loss(
    run, epochs, user_file, sharded, delivered, batches
):
    file, given = user_file(RANDOM.format(sharded=sharded)), {"batch_size": 32, "num_workers": 4, "epochs": 1}
    (epoch,), loader = epochs(file, **given), run(file, **given).loaders[0]
    assert (loader.identity, loader.dataset_size) == ("unknown", 10_000)
    assert (epoch["delivered"], epoch["batch_count"]) == (delivered, batches)
    assert (epoch["unique"], epoch["missing"], epoch["batches"][0]["ids"]) == (None, None, [None] * 32)


@pytest.mark.parametrize(
    ("shard", "delivered", "missing"), [(True, 4, [1, 2, 4, 5, 7, 8]), (False, 24, [8, 9])]
)
def test_drop_last_applies_in_each_worker(epochs, shard, delivered, missing):
    first = epochs("demo:stream", size=10, batch_size=4, num_workers=3, drop_last=True, shard=shard)[0]
    assert (first["delivered"], first["missing_ids"]) == (delivered, missing)


def test_equal_rows_are_repeats_only_beyond_the_reference(epochs, user_file):
    file = user_file(stream("yield from (torch.tensor([i % 2]) for i in range(6))"))
    alone, doubled = (epochs(file, num_workers=workers)[0] for workers in (0, 2))
    assert (alone["unique"], alone["repeated_ids"]) == (6, [])
    assert (doubled["delivered"], doubled["unique"], doubled["repeated_ids"]) == (12, 6, [0, 1, 2, 3, 4, 5])


def test_a_named_field_identifies_augmented_samples(run, epochs, user_file):
    file = user_file(stream("yield from ({'key': f'k{i}', 'x': torch.randn(2)} for i in range(5))"))
    assert run(file).loaders[0].identity == "unknown"
    first = epochs(file, id="key", batch_size=2, drop_last=True)[0]
    assert (ids_of(first), first["missing_ids"]) == ([["k0", "k1"], ["k2", "k3"]], ["k4"])


def test_ready_batches_from_a_stream_are_taken_row_by_row(epochs, user_file):
    file = user_file(
        stream("yield from torch.arange(20.0).view(10, 2).split(4)")
        + "\nloader = DataLoader(Stream(), batch_size=None)"
    )
    assert ids_of(epochs(file)[0]) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_an_endless_stream_stops_and_is_partial(epochs, user_file):
    (epoch,) = epochs(
        user_file("import itertools\n" + stream("yield from itertools.count()")), batch_size=1, epochs=1
    )
    assert (epoch["batch_count"], epoch["complete"], epoch["missing"]) == (STREAM_BATCH_LIMIT, False, None)


def test_max_batches_leaves_what_is_missing_unknown(epochs):
    cut, whole = (epochs("demo:toy", max_batches=most)[0] for most in (2, 3))
    assert (cut["complete"], cut["batch_count"], cut["missing"]) == (False, 2, None)
    assert (whole["complete"], whole["missing"]) == (True, 0)


def test_a_stream_that_works_only_in_workers_still_shows_its_batches(epochs, user_file):
    first = epochs(user_file(stream("yield from range(worker.id, 6, worker.num_workers)")), num_workers=2)[0]
    assert (first["delivered"], first["unique"], first["missing"]) == (6, 6, None)
