"""Runs configured loaders under the recorder, as a correct training loop would."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, IterableDataset

from loaderlens.errors import LoaderLensError
from loaderlens.loaders.configure import Configured
from loaderlens.loaders.order_only import OrderOnly
from loaderlens.loaders.recorder_options import recorder_options
from loaderlens.loaders.script import loader_code, write_script
from loaderlens.loaders.standalone.reach import samplers_and_datasets, set_epoch
from loaderlens.recorder import hooks
from loaderlens.recorder.describe import declared_batches, describe_loader, sampler_chain, through_subsets
from loaderlens.recorder.held import GENERATORS, held_objects
from loaderlens.recorder.options import RecorderOptions
from loaderlens.recorder.session import PassRecorder, Send
from loaderlens.settings import STREAM_BATCH_LIMIT, Settings
from loaderlens.traces.messages import LoaderInfo


def batch_limit(loader: DataLoader[Any], settings: Settings) -> int | None:
    """Where an epoch is stopped. Streams, and samplers without a length, may never end."""
    declared = declared_batches(loader)
    if settings.max_batches or (declared is not None and not isinstance(loader.dataset, IterableDataset)):
        return settings.max_batches
    # Room for a stream that every worker reads in full, and for each worker's own short batch.
    return max(STREAM_BATCH_LIMIT, ((declared or 0) + 1) * max(loader.num_workers, 1) * 2)


def run_facts(configured: Configured) -> dict[str, Any]:
    """What the pages show of a run, apart from its batches."""
    limits = [batch_limit(loader, configured.settings) or 0 for loader in configured.loaders.values()]
    return {
        **configured.recipe.built.facts,
        "settings": configured.settings.given(),
        "bare": configured.bare,
        "script": write_script(configured, max(limits) or None),
        "loader_code": loader_code(configured),
    }


def drive(configured: Configured, send: Send) -> bool:
    """Returns False if a loader failed."""
    settings = configured.settings
    options = recorder_options(configured)
    infos = {name: _describe(loader, name, settings) for name, loader in configured.loaders.items()}
    for info in infos.values():
        send(info)
    first_members = {name: info.members for name, info in infos.items()}
    order_only = OrderOnly() if settings.order_only else None
    for epoch in range(settings.epochs or 0):
        for name, loader in configured.loaders.items():
            recorder = PassRecorder(loader, infos[name], epoch, _for_loader(options, loader), send)
            try:
                if settings.set_epoch is not False:
                    set_epoch(loader, epoch)
                if epoch == 0 or not loader.persistent_workers:  # which keep the Subset that they began with
                    infos[name] = _with_present_members(loader, infos[name])
                if infos[name].members is not first_members[name]:
                    recorder.use_members(infos[name])
                (order_only.run_pass if order_only else run_pass)(
                    loader, recorder, batch_limit(loader, settings)
                )
            except (LoaderLensError, KeyboardInterrupt):
                raise
            except BaseException as error:
                recorder.fail(error)
                return False
    return True


def _with_present_members(loader: DataLoader[Any], info: LoaderInfo) -> LoaderInfo:
    """A Subset's `set_epoch` may shuffle its indices."""
    members = None if info.members is None else through_subsets(loader.dataset)[1]
    same = members is None or info.members is None or np.array_equal(members, info.members)
    return info if same else replace(info, members=members)


def _for_loader(options: RecorderOptions, loader: DataLoader[Any]) -> RecorderOptions:
    """A subclass may go on to use the batch, so it must get it."""
    return replace(options, keep_batch=type(loader) is not DataLoader)


@contextmanager
def _recording(loader: DataLoader[Any], recorder: PassRecorder) -> Iterator[None]:
    hooks.install(lambda begun, _: recorder if begun is loader else None)
    try:
        yield
    finally:
        hooks.install(None)


def run_pass(loader: DataLoader[Any], recorder: PassRecorder, limit: int | None) -> None:
    with _recording(loader, recorder):
        for _ in loader:
            if recorder.count == limit:
                break
    # A pass that stops at its last batch has ended too.
    whole = (
        limit is None
        or recorder.count < limit
        or (recorder.count == recorder.declared and not recorder.info.stream)
    )
    recorder.end("complete") if whole else recorder.end("cut short", limit=limit)


def _describe(loader: DataLoader[Any], name: str, settings: Settings) -> LoaderInfo:
    info = describe_loader(loader, name)
    reached = samplers_and_datasets(loader)
    info.facts["has_set_epoch"] = [type(item).__name__ for item in reached if hasattr(item, "set_epoch")]
    if settings.seed is not None:
        held = list(held_objects(loader.dataset))
        unreached = [path for path, value in held if isinstance(value, GENERATORS)]
        owners = [
            *held,
            *((type(s).__name__, s) for s in sampler_chain(loader) if not hasattr(s, "num_replicas")),
        ]
        unreached += [
            f"{path}.seed"
            for path, value in owners
            if isinstance(getattr(value, "__dict__", {}).get("seed"), int)
        ]
        info.facts["unreached_by_seed"] = unreached
    return info
