"""Stands in for a fetcher's `collate_fn`, and writes the record of each batch that passes through it."""

import threading
from contextlib import suppress
from time import perf_counter
from typing import Any

import numpy as np
from torch.utils.data import IterableDataset, Subset, get_worker_info

from loaderlens.capture.aliases import Collate
from loaderlens.capture.attribute_reads import ReadListener
from loaderlens.capture.collate_input import SampleReader
from loaderlens.capture.collate_output import Collated, CollateFollower
from loaderlens.capture.contents import ContentKeeper
from loaderlens.capture.failures import failed_index, failure_of, shape_mismatch
from loaderlens.capture.fetch import NO_ROWS, Fetch, worker_number
from loaderlens.capture.fetch_clock import FetchClock
from loaderlens.capture.field_values import FieldMeasurer
from loaderlens.capture.fields import describe_field
from loaderlens.capture.getitems import RowFinder, getitems_owner
from loaderlens.capture.inert import attributes, defining_package, is_a
from loaderlens.capture.keys import keys_of_slice, noting, plain_keys, read_keys
from loaderlens.capture.lazy import lazy_property
from loaderlens.capture.options import RecorderOptions
from loaderlens.capture.row_values import RowValues, ValueReader, filtered_note
from loaderlens.capture.rows.measure import measure_padding
from loaderlens.capture.stage_clock import StageClock
from loaderlens.capture.subsets import under_subsets
from loaderlens.capture.targets.watch import TargetWatch
from loaderlens.capture.tokens.observer import TokenObserver, fields_to_decode
from loaderlens.capture.vocabulary import TokenDecoder
from loaderlens.capture.watch import NoWatch, Watch
from loaderlens.capture.windows import WindowFinder
from loaderlens.capture.worker_state import WorkerWatch
from loaderlens.model.batches import UNKNOWN, BatchRecord, Flag
from loaderlens.model.layout import Layout
from loaderlens.model.messages import Failure
from loaderlens.model.notes import NO_NOTES, BatchNotes
from loaderlens.model.timings import SAMPLE_SECONDS
from loaderlens.model.tokens.measurer import TokenBatch


class Current:
    """The fetch under way."""

    def __init__(self) -> None:
        self.fetch = Fetch()
        self.clock = FetchClock()
        self.index: Any = None
        self.samples: Any = None  # as the collate got them, on the fast path
        self.on_fast_path = False
        # See capture.budgeted:
        self.effort = 0
        self.labels: list[Any] | None = None
        self.digests: list[int] | None = None


class _ByThread(threading.local):
    """Threads may share one iterator. This is slow to read, so code that runs for every batch does it once."""

    def __init__(self) -> None:
        self.now = Current()


class Observer:
    """Lives for one pass in one worker, or in the main process when there are none.

    For each batch it hears `begin_fetch`, is called as the collate, and then gives a `record` or a `failure`.
    """

    def __init__(
        self,
        collate_fn: Collate,
        options: RecorderOptions,
        dataset: object,
        auto_collation: bool,
        is_watched: bool = True,
    ) -> None:
        self.collate_fn = collate_fn
        self.options = options
        self._auto_collation = auto_collation
        self._stream = is_a(dataset, IterableDataset)
        self._worker = worker_number()
        self._dataset = dataset
        self._sample_reader = SampleReader(collate_fn, auto_collation, self._stream)
        self._value_reader = ValueReader(options, self._stream)
        self._follower = CollateFollower(collate_fn)
        self._field_measurer = FieldMeasurer(defers=not options.keep_batch or options.habits is not None)
        self._targets = TargetWatch(options.driven)
        self._windows = WindowFinder()
        self.watch = Watch(dataset, collate_fn) if is_watched else NoWatch()
        self._reads = ReadListener(dataset)
        self._thread = _ByThread()
        self._length_fields: set[str] = set()
        self._row_finder: RowFinder | None = None
        self._only_iterates_index = False  # so it can be given another iterable
        if auto_collation and not self._stream:
            if (owner := getitems_owner(dataset)) is not None:
                self._row_finder = RowFinder(dataset, owner, options.driven)
            elif not defining_package(type(under_subsets(dataset)), "__getitems__"):
                self._only_iterates_index = True
        self._times_samples = self._only_iterates_index and not _is_nested_subset(dataset)
        if self._stream:
            self._times_samples = auto_collation
        self._worker_watch: WorkerWatch | None = None
        if self._worker != UNKNOWN:
            self._worker_watch = WorkerWatch(dataset, options.driven)

    @property
    def _now(self) -> Current:
        return self._thread.now

    # These search the dataset, which a pass without a described batch is spared.
    @lazy_property
    def _tokens(self) -> TokenObserver:
        return TokenObserver(self.options, [self.collate_fn, self._dataset])

    @lazy_property
    def _keeper(self) -> ContentKeeper:
        return _content_keeper(self.options, self._tokens.decoder)

    @lazy_property
    def _stages(self) -> StageClock:
        return StageClock(self._dataset)

    def begin_fetch(self, index: Any) -> object:
        """`before_fetch`, with the clocks started."""
        clock = self._now.clock
        clock.entered = perf_counter()
        index = self.before_fetch(index)
        self._stages.start()
        return clock.start(index, self._times_samples)

    def before_fetch(self, index: Any) -> object:
        """Gives the index to fetch with: the same one, or one that notes its keys as torch takes them."""
        driven = self.options.driven
        self._now.index = index
        keys, several = None, self._auto_collation
        if not self._stream:
            keys, several = read_keys(index, self._auto_collation, driven)
        self._now.fetch = Fetch(keys, several, driven)
        if self._stream:
            self.watch.before_fetch()
        else:
            self.watch.before_fetch(keys or [])
            if driven:
                self._reads.start()
        if self._row_finder:
            self._row_finder.fetch_begins()
        if keys is None and self._only_iterates_index:
            self._now.fetch.keys = []
            return noting(index, self._now.fetch.keys, driven)
        return index

    def stop_listening(self) -> None:
        """The dataset has done its part of the fetch, or given up."""
        self._stages.stop()
        self._reads.stop()
        if self._row_finder:
            self._row_finder.fetch_ends()

    def __call__(self, data: object) -> object:
        clock = self._now.clock
        clock.loaded = perf_counter()
        self._before_collate(data)
        clock.collating = perf_counter()
        batch = self.collate_fn(data)
        clock.collated = perf_counter()
        return batch

    def _before_collate(self, data: object) -> None:
        self.stop_listening()
        try:
            with np.errstate(all="ignore"):
                self._sample_reader.read(self._now.fetch, self._now.index, data)
        except Exception as error:  # raised from `record`, where it cannot pass for the collate's own
            self._now.fetch.error = error
        self.watch.before_collate()
        self._now.fetch.collating = True

    def record(self, batch: object) -> BatchRecord:
        """Ends the fetch under way, which gave this batch."""
        with np.errstate(all="ignore"):  # the script may have asked NumPy to raise on a NaN
            record = self._record(batch)
        return record.with_measures(self._stages.measures() | self._now.clock.measures())

    def _record(self, batch: object) -> BatchRecord:
        notes = BatchNotes()
        fetch, fetched, in_known_order = self._fetched(batch, notes)
        collated = self._settled(fetch, self._collated(fetch, fetched, notes), in_known_order, notes)
        record = self._measured(fetch, collated, notes)
        record = self._field_measurer.measure(fetch, record, collated.match, self._value_reader.label_field)
        record = self._with_comparisons(fetch, record)
        if collated.rows.seconds:
            return record.with_measures({SAMPLE_SECONDS: collated.rows.seconds})
        return record

    def _fetched(self, batch: object, notes: BatchNotes) -> tuple[Fetch, RowValues, bool]:
        """The fetch that has ended, its rows as the dataset gave them, and whether their order is known."""
        fetch = self._now.fetch
        self._now.fetch = Fetch()
        if fetch.error:
            raise fetch.error
        fetch.take_batch(batch, spare=not self.options.keep_batch)
        keys, in_known_order = self._keys_of_rows(fetch)
        notes.attributes_read = self._reads.take()
        if in_known_order:
            self.watch.after_fetch(fetch, keys, notes)
        else:
            self.watch.after_fetch(fetch, None, notes)
        fetched = self._value_reader.read(fetch, keys, notes)
        fetched = fetched._replace(seconds=self._now.clock.sample_seconds(fetch.size, fetch.present))
        return fetch, fetched, in_known_order

    def _collated(self, fetch: Fetch, fetched: RowValues, notes: BatchNotes) -> Collated:
        return self._follower.follow(fetch, fetched, notes)

    def _settled(self, fetch: Fetch, collated: Collated, in_known_order: bool, notes: BatchNotes) -> Collated:
        """Notes which samples the batch lacks, and the groups of the others."""
        rows, match, flags = collated
        if not in_known_order:
            flags |= int(Flag.ROWS_UNMATCHED)
        notes.filtered = filtered_note(fetch, rows.ids, notes.added_rows)
        notes.groups = rows.groups or []
        return Collated(rows, match, flags)

    def _with_comparisons(self, fetch: Fetch, record: BatchRecord) -> BatchRecord:
        """Adds how targets fit their pictures, and the anchors of windows. Neither's absence is read as a pass."""
        if not fetch.has_rows:
            return record
        count = len(record.ids)
        with suppress(Exception):
            record = record.with_measures(self._targets.measure(fetch, count))
        with suppress(Exception):
            is_padded = any(padding.value is not None for padding in record.layout.paddings)
            record = record.with_measures(self._windows.measure(fetch.arrays, count, is_padded))
        return record

    def _measured(self, fetch: Fetch, collated: Collated, notes: BatchNotes) -> BatchRecord:
        """The record of these rows, with the batch's layout, padding and contents."""
        rows, match, flags = collated
        count = NO_ROWS
        if fetch.has_rows:
            count = len(rows.ids)
        paddings, extents, notes.claims = measure_padding(
            match.placements,
            fetch.arrays,
            fetch.columns,
            count,
            self.options.pad_field,
            self.options.pad_value,
            self._length_fields,
        )
        fields = [describe_field(name, leaf) for name, leaf in fetch.leaves.items()]
        layout = Layout(tuple(fields), paddings)
        own_columns = fetch.columns if fetch.copied else {}
        token_measures = self._tokens.measure(
            TokenBatch(fetch.arrays, layout, extents, len(rows.ids), own_columns, match.order), notes
        )
        contents = self._keeper.keep(
            fetch.leaves | fetch.arrays, paddings, count, fields_to_decode(layout, token_measures)
        )
        return BatchRecord(
            self._worker,
            rows.ids,
            rows.labels,
            rows.digests,
            layout,
            extents,
            flags,
            None if notes == NO_NOTES else notes,
            contents,
        ).with_measures(token_measures)

    def _keys_of_rows(self, fetch: Fetch) -> tuple[list[Any], bool]:
        """The key behind each row that the dataset gave, and whether their order is known."""
        if type(self._now.index) is slice:
            return keys_of_slice(self._now.index, fetch.size), True
        unknown = [UNKNOWN] * fetch.size
        if not fetch.keys:
            return unknown, True
        if self._row_finder and (found := self._row_finder.keys_of_rows(fetch, fetch.keys)):
            return found, True
        if len(fetch.keys) != fetch.size:
            return unknown, True
        return fetch.keys, self._row_finder is None

    def failure(self, error: BaseException) -> Failure:
        """What is known of an error that ended the fetch under way."""
        self.stop_listening()
        fetch = self._now.fetch
        failure = failure_of(error)
        if self._worker != UNKNOWN:
            failure.worker = self._worker
        if self._worker_watch and (shared := self._worker_watch.shared_file()):
            failure.shared_file = shared.holder
        failure.batch_ids = fetch.keys or []
        if fetch.collating:
            if failure.kind == "dataset-error":
                failure.kind = "collate-error"
                if fetch.samples:
                    failure.mismatch = shape_mismatch(fetch.samples)
        elif fetch.keys and (index := failed_index(error)) is not None:
            failure.sample = plain_keys([index], self.options.driven)[0]
        return failure


def _is_nested_subset(dataset: object) -> bool:
    """The outer one takes all the keys before the first sample is loaded."""
    return is_a(dataset, Subset) and is_a(attributes(dataset).get("dataset"), Subset)


def _content_keeper(options: RecorderOptions, decoder: TokenDecoder | None) -> ContentKeeper:
    """A keeper with this process's share of the budget."""
    workers = 1
    if worker := get_worker_info():
        workers = worker.num_workers
    return ContentKeeper(options.content_bytes // workers, options.content_samples // workers, decoder)
