"""Reads a loader's make-up from its attributes, without iterating it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import (
    BatchSampler,
    ConcatDataset,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    Subset,
    SubsetRandomSampler,
    WeightedRandomSampler,
    default_collate,
    default_convert,
)

from loaderlens.recorder.evidence import gather_evidence
from loaderlens.recorder.held import fingerprint
from loaderlens.traces.batches import Array
from loaderlens.traces.messages import LoaderInfo, Part

INDEX_LISTS = (list, tuple, range, np.ndarray, torch.Tensor)
STOCK_SAMPLERS = (
    "torch.",
    "torchdata.",
    "accelerate.",
    "lightning.",
    "lightning_fabric.",
    "pytorch_lightning.",
)
RANDOM_SAMPLERS = (RandomSampler, SubsetRandomSampler, WeightedRandomSampler)
Measure = Callable[[Any], int | None]


def declared_length(sized: Any) -> int | None:
    try:
        return len(sized)
    except Exception:  # `__len__` is optional, and libraries refuse it with all kinds of errors
        return None


def declared_batches(loader: DataLoader[Any], measure: Measure = declared_length) -> int | None:
    """`len(loader)`. On a stream, torch's own would arm a warning that the user's run did not have."""
    if not isinstance(loader.dataset, IterableDataset):
        return measure(loader)
    size = measure(loader.dataset)
    if size is None or loader.batch_size is None:
        return size
    return size // loader.batch_size if loader.drop_last else -(-size // loader.batch_size)


def _integers(indices: Any) -> Array | None:
    array = np.asarray(indices.cpu() if isinstance(indices, torch.Tensor) else indices)
    return (
        array.astype(np.int64) if array.ndim == 1 and (array.dtype.kind in "iu" or not array.size) else None
    )


def under_subsets(dataset: Any) -> Any:
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    return dataset


def through_subsets(dataset: Any, indices: Array | None = None) -> tuple[Any, Array | None]:
    """The dataset under any Subsets, and the index in it of each position (or of each of `indices`)."""
    while isinstance(dataset, Subset) and (own := _integers(dataset.indices)) is not None:
        dataset = dataset.dataset
        if len(own) and own.min() < 0:
            own = own % len(dataset)
        indices = own if indices is None else own[indices]
    return dataset, indices


def _parts(
    dataset: Any, measure: Measure, token: Callable[[Any], int], indices: Array | None = None
) -> list[Part]:
    """One Part for each root. Under a ConcatDataset they stand in the order of their IDs."""
    root, indices = through_subsets(dataset, indices)
    if not isinstance(root, ConcatDataset):
        size = measure(root)
        return [Part(token(root), type(root).__name__, size, fingerprint(root, size), indices)]
    parts = []
    for child, first, end in zip(root.datasets, [0, *root.cumulative_sizes], root.cumulative_sizes):
        own = None if indices is None else np.unique(indices[(indices >= first) & (indices < end)]) - first
        parts += _parts(child, measure, token, own)
    return parts


def _is_named(sampler: Any, name: str) -> bool:
    """Whether it is of this class of another library, which need not be installed."""
    return type(sampler).__name__ == name and type(sampler).__module__.startswith(STOCK_SAMPLERS)


def skipped_batches(loader: DataLoader[Any]) -> int:
    """Those that accelerate's `skip_first_batches` leaves out."""
    return sum(one.skip_batches for one in sampler_chain(loader) if _is_named(one, "SkipBatchSampler"))


def sampler_chain(loader: DataLoader[Any]) -> Iterator[Any]:
    """The samplers that decide the order, outermost first."""
    sampler: Any = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    for _ in range(8):
        yield sampler
        held = getattr(sampler, "__dict__", {})
        if _is_named(sampler, "DistributedSamplerWrapper"):  # Lightning's, around the user's own sampler
            held = {"sampler": getattr(held.get("dataset"), "_sampler", None)}
        sampler = next((held[key] for key in ("batch_sampler", "sampler") if held.get(key) is not None), None)
        if sampler is None:
            return


def describe_sampler(loader: DataLoader[Any], measure: Measure = declared_length) -> dict[str, Any]:
    """What the samplers declare. A key is absent where they do not say.

    `classes`, `custom` (not all are torch's or a framework's own), `shuffled`, `replacement`, `length`, `weights`, `reachable`,
    `batch_size`, `drop_last`, and a DistributedSampler's `num_replicas` and `sampler_drop_last`.
    accelerate evens ranks to a multiple of `fill_multiple`, and `trims_repeats` when it gathers for metrics.
    """
    if isinstance(loader.dataset, IterableDataset):
        return {
            "classes": [],
            "custom": False,
            "batch_size": loader.batch_size,
            "drop_last": loader.drop_last,
            **(_evening(loader.dataset) if _is_named(loader.dataset, "IterableDatasetShard") else {}),
        }
    chain = [one for one in sampler_chain(loader) if not _is_named(one, "SkipBatchSampler")]
    inner = chain[-1]
    facts: dict[str, Any] = {
        "classes": [type(sampler).__name__ for sampler in chain],
        "custom": not all(
            type(s).__module__.startswith(STOCK_SAMPLERS) or isinstance(s, INDEX_LISTS) for s in chain
        ),
        "length": measure(next((one for one in chain if isinstance(one, DistributedSampler)), inner)),
    }
    for sampler in chain:
        if isinstance(sampler, BatchSampler):
            facts.update(
                batch_size=getattr(sampler, "batch_size", None), drop_last=getattr(sampler, "drop_last", None)
            )
        elif isinstance(sampler, DistributedSampler):
            facts.update(num_replicas=sampler.num_replicas, sampler_drop_last=sampler.drop_last)
    for shard in (one for one in chain if _is_named(one, "BatchSamplerShard")):
        facts.update(_evening(shard), num_replicas=shard.num_processes, sampler_drop_last=shard.drop_last)
        if shard.split_batches:
            facts["batch_size"] = shard.batch_size // shard.num_processes
    if isinstance(inner, DistributedSampler):
        facts["shuffled"] = bool(inner.shuffle)
    elif isinstance(inner, RANDOM_SAMPLERS) or _is_named(inner, "RandomSampler"):
        facts.update(shuffled=True, replacement=bool(getattr(inner, "replacement", False)))
    elif isinstance(inner, (SequentialSampler, range)) and not facts["custom"]:
        facts["shuffled"] = False
    if isinstance(inner, WeightedRandomSampler):
        facts.update(weights=len(inner.weights), reachable=int(torch.count_nonzero(inner.weights)))
    return facts


def _evening(shard: Any) -> dict[str, Any]:
    rounds = 1 if shard.split_batches else shard.num_processes
    return {"fill_multiple": (shard.batch_size or 1) * rounds, "trims_repeats": True}


def _declared_indices(loader: DataLoader[Any]) -> Array | None:
    *_, inner = sampler_chain(loader)
    indices = inner.indices if isinstance(inner, SubsetRandomSampler) else inner
    if isinstance(indices, list) and indices and isinstance(indices[0], list):
        indices = [index for batch in indices for index in batch]
    return _integers(indices) if isinstance(indices, INDEX_LISTS) else None


def effective_settings(loader: DataLoader[Any], sampler: dict[str, Any]) -> dict[str, Any]:
    collate, context = loader.collate_fn, loader.multiprocessing_context
    stock = collate in (default_collate, default_convert)
    return {
        "batch_size": sampler.get("batch_size"),
        "shuffle": sampler.get("shuffled"),
        "drop_last": sampler.get("drop_last"),
        "num_workers": loader.num_workers,
        "persistent_workers": loader.persistent_workers,
        "prefetch_factor": loader.prefetch_factor,
        "pin_memory": loader.pin_memory,
        "in_order": getattr(loader, "in_order", True),
        "start_method": context.get_start_method() if context else None,
        "sampler_drop_last": sampler.get("sampler_drop_last"),
        "collate": "default" if stock else getattr(collate, "__name__", type(collate).__name__),
    }


def describe_loader(loader: DataLoader[Any], name: str) -> LoaderInfo:
    return with_evidence(loader, outline_loader(loader, name, declared_length, id))


def with_evidence(loader: DataLoader[Any], info: LoaderInfo) -> LoaderInfo:
    info.facts["evidence"] = gather_evidence(loader, list(sampler_chain(loader)), info.dataset_size)
    return info


def outline_loader(
    loader: DataLoader[Any], name: str, measure: Measure, token: Callable[[Any], int]
) -> LoaderInfo:
    """The part that is quick to read. `measure` is used on samplers and streams, whose `__len__` may do real work."""
    stream = isinstance(loader.dataset, IterableDataset)
    root, members = through_subsets(loader.dataset)
    measure_data = measure if stream else declared_length
    size = measure_data(loader.dataset)
    eligible = None if stream else _declared_indices(loader)
    if eligible is not None and len(eligible) and (eligible.min() < 0 or eligible.max() >= (size or 0)):
        eligible = None  # keys, not positions
    if eligible is not None and members is not None:
        eligible = members[eligible]
    sampler = describe_sampler(loader, measure)
    named = root.dataset if _is_named(root, "IterableDatasetShard") else root
    return LoaderInfo(
        name=name,
        stream=stream,
        dataset_class=type(named).__name__,
        dataset_size=size,
        members=members,
        eligible=eligible,
        parts=_parts(root, measure_data, token, members),
        settings=effective_settings(loader, sampler),
        sampler=sampler,
    )
