"""Every use of torch's private DataLoader names.

An iterator hands its `_collate_fn` to its fetchers, in whatever process they run. Putting a Tap there
marks that iterator, and only that one, as recorded; unpickling the Tap in a spawned worker installs the
hooks there too. A marked fetcher returns each batch in an Envelope, which the iterator opens.
"""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol, TypeVar

import torch
import torch.distributed as dist
from torch._utils import ExceptionWrapper
from torch.utils.data import DataLoader, dataloader, get_worker_info
from torch.utils.data._utils import fetch, pin_memory

from loaderlens.errors import LoaderLensError
from loaderlens.recorder import stalls
from loaderlens.recorder.failures import PACKAGE, LoadingFailed
from loaderlens.recorder.fetch import leading_size
from loaderlens.recorder.keys import keys_of_fetch
from loaderlens.recorder.options import RecorderOptions
from loaderlens.recorder.steady import SteadyObserver
from loaderlens.traces.batches import UNKNOWN, BatchRecord, Flag, Layout
from loaderlens.traces.messages import Failure


class PassListener(Protocol):
    """Hears of one pass, in the process that iterates the loader."""

    options: RecorderOptions

    def asked(self) -> None:
        """The loop wants its next batch."""

    def delivered(self, record: BatchRecord) -> None: ...
    def exhausted(self) -> None: ...
    def raised(self, error: BaseException) -> None: ...
    def broke(self, error: LoaderLensError, keys_only: BatchRecord) -> None:
        """The recorder itself could not describe a batch."""


OnPass = Callable[[DataLoader[Any], Any], PassListener | None]

Function = TypeVar("Function", bound=Callable[..., Any])

UNSEEN = "<frozen importlib._bootstrap, standing for loaderlens.recorder.hooks>"
TORCHS_OWN = ("torch.", "torchdata.")

_NEXT = dataloader._BaseDataLoaderIter, "__next__"
_NEXT_DATA = dataloader._SingleProcessDataLoaderIter, "_next_data"
_PROCESS_DATA = dataloader._MultiProcessingDataLoaderIter, "_process_data"
_thread = threading.local()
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

    def __init__(
        self, batch: Any, report: BatchRecord | Failure | tuple[LoaderLensError, BatchRecord]
    ) -> None:
        self.batch, self.report = batch, report

    def __reduce__(self) -> tuple[Any, ...]:
        return Envelope, (self.batch, self.report)

    def pin_memory(self) -> "Envelope":
        return Envelope(pin_memory.pin_memory(self.batch), self.report)


def _unseen(function: Function) -> Function:
    """Python's warnings pass over the importer's frames, so torch's still name the line that they did."""
    function.__code__ = function.__code__.replace(co_filename=UNSEEN)
    return function


def _drop_own_frames(error: BaseException) -> None:
    entries, entry = [], error.__traceback__
    while entry:
        if not entry.tb_frame.f_code.co_filename.startswith((UNSEEN, PACKAGE)):
            entries.append(entry)
        entry = entry.tb_next
    for outer, inner in zip(entries, [*entries[1:], None]):
        outer.tb_next = inner
    error.__traceback__ = entries[0] if entries else None


def _recorder_fault(error: Exception) -> LoaderLensError:
    if isinstance(error, LoaderLensError):
        return error
    return LoaderLensError(
        f"LoaderLens could not describe a batch: {error!r}", "".join(traceback.format_exception(error))
    )


class _Blind:
    """Stands in for an Observer that could not be made or could not follow a fetch."""

    def __init__(self, collate_fn: Callable[[Any], Any], error: Exception) -> None:
        self.collate_fn, self.error = collate_fn, error

    def __call__(self, data: Any) -> Any:
        return self.collate_fn(data)


def _fetcher_init(self: Any, dataset: Any, auto_collation: bool, collate_fn: Any, drop_last: bool) -> None:
    if isinstance(collate_fn, Tap):
        try:
            collate_fn = SteadyObserver(collate_fn.collate_fn, collate_fn.options, dataset, auto_collation)
        except Exception as error:
            collate_fn = _Blind(collate_fn.collate_fn, error)
    _originals[fetch._BaseDatasetFetcher, "__init__"](self, dataset, auto_collation, collate_fn, drop_last)


def _undescribed(fetcher: Any, index: Any, batch: Any, error: Exception) -> Envelope:
    """The keys are still known, or for a stream about how many samples there were."""
    keys: list[Any] = [UNKNOWN]
    with suppress(Exception):
        if isinstance(fetcher, fetch._MapDatasetFetcher):
            keys = keys_of_fetch(index, fetcher.auto_collation, fetcher.dataset)[0]
        else:
            keys *= leading_size(batch) or len(index)
    worker = get_worker_info()
    flags = int(Flag.ROWS_UNMATCHED)
    record = BatchRecord(worker.id if worker else UNKNOWN, keys, None, None, Layout(), {}, flags, {}, None)
    return Envelope(batch, (_recorder_fault(error), record))


def _watched(original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    @_unseen
    def fetch_batch(self: Any, index: Any) -> Any:
        observer = self.collate_fn
        if type(observer) is not SteadyObserver:
            batch = original(self, index)
            return _undescribed(self, index, batch, observer.error) if isinstance(observer, _Blind) else batch
        if type(index) is not list and self.auto_collation and hasattr(index, "__next__"):
            index = list(index)  # reading the keys would use them up
        try:
            observer.fetching(self, index)
        except Exception as error:
            self.collate_fn = _Blind(observer.collate_fn, error)
            return fetch_batch(self, index)
        driven = observer.options.driven
        try:
            if driven:
                with stalls.interruptible:
                    batch = original(self, index)
            else:
                batch = original(self, index)
        except (StopIteration, KeyboardInterrupt):
            raise
        except BaseException as error:
            if driven:
                return Envelope(None, observer.failure(error))
            with suppress(Exception):
                _thread.failure = observer.failure(error)
            _drop_own_frames(error)
            raise
        try:
            record = observer.record(batch)
        except Exception as error:
            return _undescribed(self, index, batch, error)
        if fetch_listener:
            record.notes.update(fetch_listener())
        # Moving tensors between processes is most of the cost of a loader.
        return Envelope(batch if observer.options.keep_batch else None, record)

    return fetch_batch


def take_failure() -> Failure | None:
    """What was known, in whichever process it happened, of the error that a loader has just raised."""
    failure: Failure | None = vars(_thread).pop("failure", None)
    return failure


def _wrapper_init(self: Any, *args: Any, **kwargs: Any) -> None:
    _originals[ExceptionWrapper, "__init__"](self, *args, **kwargs)
    if failure := take_failure():
        self._lens_failure = failure


def _wrapper_reraise(self: Any) -> None:
    _thread.failure = getattr(self, "_lens_failure", None)
    _originals[ExceptionWrapper, "reraise"](self)


def opens_envelopes(iterator: Any) -> bool:
    """False for an iterator that takes batches from the fetchers by code of its own, and would meet Envelopes."""
    own = [vars(kind) for kind in type(iterator).__mro__ if not kind.__module__.startswith(TORCHS_OWN)]
    return all(
        name in getattr(getattr(methods[name], "__code__", None), "co_names", ())
        for methods in own
        for name in ("_next_data", "_process_data")
        if name in methods
    )


@_unseen
def _iterator_init(self: Any, loader: DataLoader[Any]) -> None:
    _originals[dataloader._BaseDataLoaderIter, "__init__"](self, loader)
    self._lens_listener = _on_pass(loader, self) if _on_pass else None
    if self._lens_listener:
        self._collate_fn = Tap(self._collate_fn, self._lens_listener.options)


def _iterator_reset(self: Any, loader: DataLoader[Any], first_iter: bool = False) -> None:
    _originals[dataloader._BaseDataLoaderIter, "_reset"](self, loader, first_iter)
    if not first_iter and isinstance(self._collate_fn, Tap):  # persistent workers begin another pass
        self._lens_listener = _on_pass(loader, self) if _on_pass else None


def _opened(iterator: Any, envelope: Any) -> Any:
    if type(envelope) is not Envelope:
        return envelope
    report, listener = envelope.report, iterator._lens_listener
    if isinstance(report, Failure):
        raise LoadingFailed(report)
    if listener:
        listener.delivered(report) if isinstance(report, BatchRecord) else listener.broke(*report)
    return envelope.batch


# Envelopes are opened as early as can be, since a subclass may go on to work on the batch.
@_unseen
def _next_data(self: Any) -> Any:
    return _opened(self, _originals[_NEXT_DATA](self))


@_unseen
def _process_data(self: Any, data: Any, *args: Any) -> Any:
    return _opened(self, _originals[_PROCESS_DATA](self, data, *args))


@_unseen
def _iterator_next(self: Any) -> Any:
    listener: PassListener | None = getattr(self, "_lens_listener", None)
    if listener:
        listener.asked()
    try:
        batch = _originals[_NEXT](self)
        return _opened(self, batch) if type(batch) is Envelope else batch
    except BaseException as error:
        if listener:
            listener.exhausted() if isinstance(error, StopIteration) else listener.raised(error)
            if not listener.options.driven:
                _drop_own_frames(error)
        raise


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
            _NEXT: _iterator_next,
            _NEXT_DATA: _next_data,
            _PROCESS_DATA: _process_data,
            (ExceptionWrapper, "__init__"): _wrapper_init,
            (ExceptionWrapper, "reraise"): _wrapper_reraise,
        }
        _originals.update({(owner, name): vars(owner)[name] for owner, name in patches})
    except (AttributeError, KeyError) as error:
        raise LoaderLensError(
            f"The DataLoader of torch {torch.__version__} is not built as LoaderLens expects ({error}). "
            "Upgrade LoaderLens, or use a torch version that docs/compatibility.md lists."
        ) from None
    for (owner, name), patch in patches.items():
        setattr(owner, name, patch)


def on_process_group(joined: Callable[[int, int], None]) -> None:
    """Calls `joined(rank, world_size)` whenever this process joins a default process group."""
    if not dist.is_available():
        return
    original = dist.distributed_c10d._update_default_pg

    def update(pg: Any) -> None:
        original(pg)
        if pg is not None:
            joined(pg.rank(), pg.size())

    dist.distributed_c10d._update_default_pg = update


def shared_store() -> Any:
    """The key-value store of the default process group, which reaches every node; None without a group."""
    return (
        dist.distributed_c10d._get_default_store() if dist.is_available() and dist.is_initialized() else None
    )


def uninstall() -> None:
    global _on_pass
    _on_pass = None
    while _originals:
        (owner, name), original = _originals.popitem()
        setattr(owner, name, original)


@contextmanager
def borrowed(loaders: list[DataLoader[Any]]) -> Iterator[None]:
    """For a run in a user's own process: leaves torch, a recording under way and persistent workers as they are."""
    on_pass, installed = _on_pass, bool(_originals)
    iterators = [(loader, loader._iterator) for loader in loaders if hasattr(loader, "_iterator")]
    for loader, _ in iterators:
        loader._iterator = None  # workers that are already running have no Tap
    try:
        yield
    finally:
        for loader, iterator in iterators:
            loader._iterator = iterator
        install(on_pass) if installed else uninstall()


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
