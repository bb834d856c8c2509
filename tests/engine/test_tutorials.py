"""Results that published tutorials print."""

import pytest

from support.commands import ids_of


@pytest.mark.parametrize("workers", [0, 2])
def test_nine_samples_in_fours_end_on_a_batch_of_one(epochs, workers):
    first = epochs("demo:toy", batch_size=4, num_workers=workers)[0]
    assert ids_of(first) == [[0, 1, 2, 3], [4, 5, 6, 7], [8]]
    assert [batch["worker"] for batch in first["batches"]] == ([0, 1, 0] if workers else [None] * 3)


def test_drop_last_drops_the_last_sample_unshuffled(epochs):
    assert epochs("demo:toy", batch_size=4, drop_last=True)[0]["missing_ids"] == [8]


def test_drop_last_drops_sample_three_with_generator_seed_eleven(epochs):
    first = epochs("demo:toy", batch_size=4, drop_last=True, shuffle=True, seed=11)[0]
    assert ids_of(first) == [[6, 4, 5, 0], [2, 1, 7, 8]]
    assert [batch["labels"] for batch in first["batches"]] == [[0, 0, 1, 0], [0, 1, 1, 0]]
    assert (first["delivered"], first["unique"], first["missing_ids"], first["padding_share"]) == (
        8,
        8,
        [3],
        None,
    )


@pytest.mark.parametrize(("persistent", "start"), [(False, [0, 3, 4, 2]), (True, [7, 6, 0, 2])])
@pytest.mark.parametrize("order_only", [False, True])
def test_persistent_workers_change_the_second_epoch(epochs, persistent, start, order_only):
    given = {
        "shuffle": True,
        "seed": 11,
        "num_workers": 2,
        "persistent_workers": persistent,
        "order_only": order_only,
    }
    assert ids_of(epochs("demo:toy", **given)[1])[0] == start


@pytest.mark.parametrize(("drop_last", "shapes"), [(False, [[32, 4]] * 3 + [[4, 4]]), (True, [[32, 4]] * 3)])
def test_a_hundred_rows_in_batches_of_32(epochs, user_file, drop_last, shapes):
    file = user_file("rows = TensorDataset(torch.randn(100, 4), torch.zeros(100))")
    batches = epochs(file, batch_size=32, drop_last=drop_last)[0]["batches"]
    assert [batch["fields"]["0"]["shape"] for batch in batches] == shapes


def test_images_gain_a_batch_axis(epochs):
    batches = epochs("demo:images", size=64, batch_size=16)[0]["batches"]
    assert [batch["fields"]["0"] for batch in batches] == [{"shape": [16, 1, 28, 28], "dtype": "float32"}] * 4


def test_an_unshuffled_pass_at_import_changes_the_shuffled_order(epochs, user_file):
    file = user_file("""
        torch.manual_seed(0)
        data = TensorDataset(torch.arange(10))
        for _ in DataLoader(data, batch_size=5):
            pass
        loader = DataLoader(data, batch_size=5, shuffle=True)
    """)
    assert ids_of(epochs(file)[0]) == [[3, 5, 0, 6, 1], [2, 4, 9, 7, 8]]


def test_two_sequences_pad_to_the_longer(run, epochs, user_file):
    source = f"{user_file('data = [torch.tensor([4, 8, 2]), torch.tensor([5])]')}:data"
    (batch,) = epochs(source, collate="pad")[0]["batches"]
    assert (batch["lengths"], batch["padded_to"], batch["masks"]["data"]["value"]) == ([3, 1], 3, 0)
    kept = run(source, collate="pad").loaders[0].epochs[0].batches.contents[0]
    assert kept["data"]["array"].tolist() == [[4, 8, 2], [5, 0, 0]]
