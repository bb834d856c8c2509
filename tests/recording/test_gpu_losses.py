"""Losses on a GPU are read without waiting for it. CPU tensors and a slow event stand in for one."""

import pytest
import torch

from loaderlens.record.inside import losses
from loaderlens.record.inside.model_watch import ModelWatch


class Event:
    finished = False
    waits = 0

    def query(self):
        return self.finished

    def synchronize(self):
        self.waits += 1


@pytest.fixture
def events(monkeypatch):
    made = []

    def record_event(device):
        made.append(Event())
        return made[-1]

    monkeypatch.setattr(losses, "is_on_cpu", lambda tensor: False)
    monkeypatch.setattr(losses, "GPU_TYPES", ("cpu",))
    monkeypatch.setattr(losses, "COPY_SECONDS", 3600)
    monkeypatch.setattr(losses, "event_after_queued_work", record_event)
    monkeypatch.setattr(torch.Tensor, "item", lambda tensor: pytest.fail("this waits for the GPU"))
    return made


def test_losses_arrive_in_order_once_their_copy_is_done(events):
    queue, loss = losses.Losses(), torch.tensor(6.0)
    queue.add((loss,), scale=None)
    loss.zero_()
    queue.add((torch.ones(3),), scale=None)
    queue.add((torch.tensor(8.0),), scale=torch.tensor(4.0))
    assert queue.take(wait=False) == []
    queue.add((torch.tensor(1.0),), scale=None)
    events[0].finished = True
    assert queue.take(wait=False) == [6, None, 2]
    assert [event.waits for event in events] == [0]
    assert queue.take(wait=True) == [1]


def test_a_loss_on_a_device_that_cannot_be_asked_is_unknown():
    queue = losses.Losses()
    queue.add((torch.ones((), device="meta"),), scale=None)
    assert queue.take(wait=False) == [None]


def test_a_failed_gpu_leaves_the_classes_of_the_first_loss_known(monkeypatch):
    def fail(tensor):
        raise RuntimeError("CUDA error: device-side assert triggered")

    model, ids = torch.nn.Embedding(50, 50), torch.randint(50, (8, 12))
    loss = torch.nn.functional.cross_entropy(model(ids).flatten(0, 1), ids.flatten())
    watch, told = ModelWatch(), []
    watch.pass_began("loader", with_gradients=True, tell=told.append)
    monkeypatch.setattr(torch.Tensor, "cpu", fail)
    watch.backward([loss])
    assert told[-1].classes == 50
