"""Every use of torch's private DataLoader names.

An iterator hands its `_collate_fn` to its fetchers, in whatever process they run. Putting a Tap there
marks that iterator, and only that one, as recorded; unpickling the Tap in a spawned worker installs the
hooks there too. A marked fetcher returns each batch in an Envelope, which `__next__` opens.
"""

import traceback
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any, Protocol

import torch
from torch.utils.data import DataLoader, dataloader
from torch.utils.data._utils import fetch, pin_memory

from loaderlens.errors import LoaderLensError
from loaderlens.recorder import stalls
from loaderlens.recorder.failures import LoadingFailed
from loaderlens.recorder.observer import Observer
from loaderlens.recorder.options import RecorderOptions
from loaderlens.traces.batches import BatchRecord
from loaderlens.traces.messages import Failure


class PassListener(Protocol):
    """Hears of one pass, in the process that iterates the loader."""

    options: RecorderOptions

    def delivered(self, record: BatchRecord) -> None: ...
    def exhausted(self) -> None: ...
    def raised(self, error: BaseException) -> None: ...
    def broke(self, error: LoaderLensError) -> None:
        """The recorder itself could not describe a batch."""


OnPass = Callable[[DataLoader[Any], Any], PassListener | None]

_originals: dict[tuple[type, str], Any] = {}
_on_pass: OnPass | None = None
fetch_listener: Callable[[], dict[str, Any]] | None = None
"""Adds notes to each record, in the process that fetched the batch."""


class Tap:
    def __init__(self, collate_fn: Callable[[Any], Any], options: RecorderOptions) -> None:
        self.collate_fn, self.options = collate_fn, options

    def __call__(self, data: Any) -> Any:
        return self.collate_fn(data)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        install(_on_pass)
        if self.options.driven:
            stalls.listen()


class Envelope:
    __slots__ = ("batch", "report")

    def __init__(self, batch: Any, report: BatchRecord | Failure | LoaderLensError) -> None:
        self.batch, self.report = batch, report

    def __reduce__(self) -> tuple[Any, ...]:
        return Envelope, (self.batch, self.report)

    def pin_memory(self) -> "Envelope":
        return Envelope(pin_memory.pin_memory(self.batch), self.report)


def _recorder_fault(error: Exception) -> LoaderLensError:
    if isinstance(error, LoaderLensError):
        return error
    return LoaderLensError(
        f"LoaderLens could not describe a batch: {error!r}", "".join(traceback.format_exception(error))
    )


def _fetcher_init(self: Any, dataset: Any, auto_collation: bool, collate_fn: Any, drop_last: bool) -> None:
    if isinstance(collate_fn, Tap):
        collate_fn = Observer(collate_fn.collate_fn, collate_fn.options, dataset, auto_collation)
    _originals[fetch._BaseDatasetFetcher, "__init__"](self, dataset, auto_collation, collate_fn, drop_last)


def _watched(original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def fetch_batch(self: Any, index: Any) -> Any:
        observer = self.collate_fn
        if not isinstance(observer, Observer):
            return original(self, index)
        observer.before_fetch(index)
        try:
            with stalls.interruptible if observer.options.driven else nullcontext():
                batch = original(self, index)
        except BaseException as error:
            if isinstance(error, (StopIteration, KeyboardInterrupt)) or not observer.options.driven:
                raise
            return Envelope(None, observer.failure(error))
        try:
            record = observer.record(batch)
        except Exception as error:
            return Envelope(batch, _recorder_fault(error))
        if fetch_listener:
            record.notes.update(fetch_listener())
        # Moving tensors between processes is most of the cost of a loader.
        return Envelope(batch if observer.options.keep_batch else None, record)

    return fetch_batch


def _iterator_init(self: Any, loader: DataLoader[Any]) -> None:
    _originals[dataloader._BaseDataLoaderIter, "__init__"](self, loader)
    self._lens_listener = _on_pass(loader, self) if _on_pass else None
    if self._lens_listener:
        self._collate_fn = Tap(self._collate_fn, self._lens_listener.options)


def _iterator_reset(self: Any, loader: DataLoader[Any], first_iter: bool = False) -> None:
    _originals[dataloader._BaseDataLoaderIter, "_reset"](self, loader, first_iter)
    if not first_iter and isinstance(self._collate_fn, Tap):  # persistent workers begin another pass
        self._lens_listener = _on_pass(loader, self) if _on_pass else None


def _iterator_next(self: Any) -> Any:
    listener: PassListener | None = getattr(self, "_lens_listener", None)
    try:
        envelope = _originals[dataloader._BaseDataLoaderIter, "__next__"](self)
    except BaseException as error:
        if listener:
            listener.exhausted() if isinstance(error, StopIteration) else listener.raised(error)
        raise
    if not isinstance(envelope, Envelope):
        return envelope
    if isinstance(envelope.report, Failure):
        raise LoadingFailed(envelope.report)
    if listener:
        if isinstance(envelope.report, LoaderLensError):
            listener.broke(envelope.report)
        else:
            listener.delivered(envelope.report)
    return envelope.batch


def install(on_pass: OnPass | None) -> None:
    """From now on, ask `on_pass` whether to record each pass that begins in this process."""
    global _on_pass
    _on_pass = on_pass
    if _originals:
        return
    try:
        patches: dict[tuple[type, str], Any] = {
            (fetch._BaseDatasetFetcher, "__init__"): _fetcher_init,
            (fetch._MapDatasetFetcher, "fetch"): _watched(fetch._MapDatasetFetcher.fetch),
            (fetch._IterableDatasetFetcher, "fetch"): _watched(fetch._IterableDatasetFetcher.fetch),
            (dataloader._BaseDataLoaderIter, "__init__"): _iterator_init,
            (dataloader._BaseDataLoaderIter, "_reset"): _iterator_reset,
            (dataloader._BaseDataLoaderIter, "__next__"): _iterator_next,
        }
        _originals.update({(owner, name): vars(owner)[name] for owner, name in patches})
    except (AttributeError, KeyError) as error:
        raise LoaderLensError(
            f"The DataLoader of torch {torch.__version__} is not built as LoaderLens expects ({error}). "
            "Upgrade LoaderLens, or use a torch version that docs/compatibility.md lists."
        ) from None
    for (owner, name), patch in patches.items():
        setattr(owner, name, patch)


def uninstall() -> None:
    global _on_pass
    _on_pass = None
    while _originals:
        (owner, name), original = _originals.popitem()
        setattr(owner, name, original)


class IndexPasses:
    """A loader's real index batches, epoch after epoch, with no fetcher and no worker.

    The base iterator makes every draw that decides the order: the loader's base seed comes before
    the sampler's, and persistent workers skip it from the second epoch on.
    """

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader = loader
        self._iterator: Any = None

    def next_epoch(self) -> Iterator[Any]:
        loader = self._loader
        if self._iterator is not None and loader.persistent_workers:
            self._iterator._reset(loader)
        else:
            self._iterator = dataloader._BaseDataLoaderIter(loader)
            if loader.num_workers:
                self._iterator._reset(loader, first_iter=True)
        indices: Iterator[Any] = self._iterator._sampler_iter
        return indices
