"""Lightning rebuilds loaders, checks sanity, stops by count and starts its own ranks."""

import os

import pytest

from loaderlens.analysis.coverage import coverage
from support.recording import free_port, record, recorded_labels, statuses

pytestmark = pytest.mark.ecosystem

SCRIPT = """
import lightning

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 1)

    def training_step(self, batch):
        x, y = batch.values() if isinstance(batch, dict) else batch
        got("stream" if isinstance(batch, dict) else "train", y)
        return self.layer(x).square().mean()

    def validation_step(self, batch):
        got("val", batch[1])

    def train_dataloader(self):
        if "stream" in sys.argv:
            return DataLoader(Counting(18), 4)  # stream
        return DataLoader(rows(28), 4, shuffle=True)  # train

    def val_dataloader(self):
        return DataLoader(rows(24), 4)  # val

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)

if __name__ == "__main__":
    lightning.seed_everything(0)
    lightning.Trainer(
        accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False,
        enable_model_summary=False, reload_dataloaders_every_n_epochs=1, **json.loads(sys.argv[1]),
    ).fit(Model())
"""


def fit(folder, options, *flags, more=()):
    env = {**os.environ, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    return record(folder, SCRIPT, *flags, arguments=[options, *more], env=env)


@pytest.mark.parametrize(("strategy", "devices"), [("auto", 1), ("ddp", 2), ("ddp_spawn", 2)])
def test_fit(tmp_path, strategy, devices):
    run = fit(tmp_path, f'{{"max_epochs": 2, "strategy": "{strategy}", "devices": {devices}}}')
    train, val = run.loader("train"), run.loader("val")
    assert (train.role, val.role, len(train.ranks)) == ("train", "eval", devices)
    assert [coverage(train, epoch).missing for epoch in train.epochs] == [0, 0]
    assert statuses(val) == ["abandoned", "complete", "complete"]
    assert not run.alarms()


def test_a_stream_is_read_one_batch_ahead(tmp_path):
    run = fit(tmp_path, '{"max_steps": 7}', more=["stream"])
    assert statuses(run.loader("stream")) == ["complete", "abandoned"]


@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_stop_after_ends_every_rank_and_the_launcher(tmp_path, strategy):
    run = fit(tmp_path, f'{{"max_epochs": -1, "strategy": "{strategy}", "devices": 2}}', "--stop-after", 5)
    assert [len(batches) for batches in recorded_labels(run.loader("train")).values()] == [3, 3]
    assert "Traceback" not in run.done.stderr
