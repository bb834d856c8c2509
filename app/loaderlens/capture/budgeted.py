"""The observer of a script's own loop, which describes as many batches in full as the time budget allows.

Each of the others gets a brief record: its IDs, labels, timings and count of tokens with loss, a stream's hashes,
and any cells that are not finite.
"""

from time import perf_counter
from typing import Any

import numpy as np
from torch.utils.data import default_collate, default_convert

from loaderlens.capture import glance
from loaderlens.capture.aliases import Collate, Fetcher
from loaderlens.capture.budget import ALLOWANCE, BUDGET, Expense
from loaderlens.capture.collate_output import Collated
from loaderlens.capture.fast_path import INTEGERS, FastPathObserver
from loaderlens.capture.fetch import NO_ROWS, Fetch
from loaderlens.capture.fields import describe_field
from loaderlens.capture.habits import FIRST_PASSES, WATCHED_BATCHES
from loaderlens.capture.observer import Current, Observer
from loaderlens.capture.options import RecorderOptions
from loaderlens.capture.packer import Packer
from loaderlens.capture.quick_digests import quick_digests
from loaderlens.capture.row_values import RowValues
from loaderlens.capture.rows.matcher import Match
from loaderlens.model.any_record import AnyRecord
from loaderlens.model.batches import UNKNOWN, BatchRecord, Flag
from loaderlens.model.layout import Layout
from loaderlens.model.notes import NO_NOTES, BatchNotes, FileStamps
from loaderlens.model.packed import packed_briefly
from loaderlens.model.timings import SAMPLE_SECONDS
from loaderlens.model.values import LOSS_TOKENS, NON_FINITE, SIZED_BY_SAMPLE, SIZES, SUMMARY

# How the fetch under way is recorded:
PACKED, IN_FULL, BRIEFLY, AT_A_GLANCE = range(4)

BRIEF = int(Flag.BRIEF)
BRIEF_UNMATCHED = int(Flag.BRIEF | Flag.ROWS_UNMATCHED)
COLLECTING_A_PASS = 0.002  # seconds that the collector needs for the statistics of a pass, however tiny
NO_LAYOUT = Layout()
NONE = type(None)


class BudgetedObserver(FastPathObserver):
    def __init__(
        self, collate_fn: Collate, options: RecorderOptions, dataset: object, auto_collation: bool
    ) -> None:
        assert options.habits is not None
        self._habits = options.habits
        is_watched = self._habits.is_worth_watching
        self._habits.batches = 0
        self._owed = WATCHED_BATCHES if is_watched else 0
        self._idle_since: float | None = None
        self._stacks = collate_fn is default_collate and auto_collation
        self._keeps_order = self._stacks or not auto_collation
        if is_watched:
            with Expense():
                super().__init__(collate_fn, options, dataset, auto_collation)
        else:
            super().__init__(collate_fn, options, dataset, auto_collation, is_watched=False)
            self._batches_until_attempt = 1
        self._packers: dict[int, Packer] = {}
        if not is_watched and self._stacks and BUDGET.allows():
            self._packers = self._habits.packers
            BUDGET.spend(COLLECTING_A_PASS, COLLECTING_A_PASS)
        if self._worker != UNKNOWN:  # new workers for each pass would each bring a new allowance
            BUDGET.allowance = min(BUDGET.allowance, ALLOWANCE * FIRST_PASSES / self._habits.passes)

    def fetching(self, fetcher: Fetcher, index: object) -> object:
        now, habits = self._thread.now, self._habits
        habits.batches += 1
        if self._packers and type(index) is list:
            self._packer = self._packers.get(len(index))
        if self._packer is not None and self._packer.only_copies:
            now.effort = PACKED
            return FastPathObserver.fetching(self, fetcher, index)
        if self._idle_since is not None:
            BUDGET.was_idle(perf_counter() - self._idle_since)
        if self._owed or BUDGET.allows() or habits.is_plain is None:
            now.effort = IN_FULL
            with Expense():
                return super().fetching(fetcher, index)
        if habits.is_plain and self._row_finder is None and self._is_usual(index):
            now.effort, now.on_fast_path, now.index = AT_A_GLANCE, True, index
            return now.clock.start(index, self._times_samples)
        now.effort, now.on_fast_path = BRIEFLY, False
        return self.begin_fetch(index)

    def _is_usual(self, index: object) -> bool:
        if self._auto_collation:
            return type(index) is list and (self._stream or INTEGERS.issuperset(map(type, index)))
        return type(index) is int

    def __call__(self, data: Any) -> object:
        now = self._thread.now
        if not now.on_fast_path:
            return Observer.__call__(self, data)
        clock = now.clock
        clock.loaded = clock.collating = perf_counter()
        now.samples = data
        if now.effort == AT_A_GLANCE:
            if not self._glance_at_samples(now):
                self._leave_fast_path()
                now.effort = BRIEFLY
            clock.collating = perf_counter()
        batch = self.collate_fn(data)
        clock.collated = perf_counter()
        return batch

    def _before_collate(self, data: object) -> None:
        if self._now.effort != IN_FULL:
            return super()._before_collate(data)
        with Expense():
            return super()._before_collate(data)

    def _glance_at_samples(self, now: Current) -> bool:
        """Reads what a collate may take out of the samples, or change. False if they are not as usual."""
        data = now.samples
        samples = [data]
        if self._auto_collation:
            if type(data) is not list or len(data) != len(now.index) or NONE in map(type, data):
                return False
            samples = now.samples = list(data)  # which a collate may sort in place
        now.labels = None
        try:
            if self._habits.label and not self._stacks:
                now.labels = glance.labels_of(samples, self._habits.label)
            if self._stream:
                now.digests = quick_digests(samples)
        except Exception:  # the slower way reports it
            return False
        return True

    def report(self, batch: object, files_read: FileStamps | None = None) -> AnyRecord:
        now = self._thread.now
        record: AnyRecord
        if now.effort == PACKED:
            record = FastPathObserver.report(self, batch, files_read)
            if self._packer is None:  # the shapes have changed
                self._packers = {}
            return record
        if now.effort == AT_A_GLANCE:
            record = self._glanced_record(now, batch)
        elif now.effort == BRIEFLY:
            record = self._brief_record(batch)
        else:
            self._owed = max(self._owed - 1, 0)
            with Expense():
                record = super().report(batch, files_read)
            if self._stacks and self._packer and self._packer.only_copies:
                self._habits.packers[self._packer.rows] = self._packer
        if self._worker != UNKNOWN:
            self._idle_since = perf_counter()
        return record

    def _only_stacks(self, fetch: Fetch) -> bool:
        """With `batch_size=None`, torch hands on a sample or a ready batch as it is."""
        is_handed_on = self.collate_fn is default_convert and not self._auto_collation
        return is_handed_on or super()._only_stacks(fetch)

    def _fetched(self, batch: object, notes: BatchNotes) -> tuple[Fetch, RowValues, bool]:
        fetch, fetched, in_known_order = super()._fetched(batch, notes)
        glance.learn_leaf_types(self._habits, fetch, batch)
        return fetch, fetched, in_known_order

    def _collated(self, fetch: Fetch, fetched: RowValues, notes: BatchNotes) -> Collated:
        """Also learns what the brief records go by."""
        collated = super()._collated(fetch, fetched, notes)
        habits, order = self._habits, collated.match.order
        habits.label = self._value_reader.label_field
        habits.is_plain = habits.is_plain is not False and self._is_plain(fetch)
        habits.reorders = habits.reorders or (order is not None and order != sorted(order))
        glance.learn_row_axes(habits, fetch, len(collated.rows.ids))
        habits.hides_losses |= self._follower.hides_losses
        return collated

    def _measured(self, fetch: Fetch, collated: Collated, notes: BatchNotes) -> BatchRecord:
        record = super()._measured(fetch, collated, notes)
        glance.learn_loss_leaves(self._habits, fetch, record)
        return record

    def _is_plain(self, fetch: Fetch) -> bool:
        if fetch.samples is None or self.options.group:
            return False
        if self._stream:  # its hashes must be those of the samples, and not of a stack's rows
            return self._auto_collation and fetch.copied and not self.options.id
        return len(fetch.samples) == len(fetch.keys or ()) and fetch.several == self._auto_collation

    def _glanced_record(self, now: Current, batch: object) -> AnyRecord:
        habits = self._habits
        ids, labels = now.index, now.labels
        if self._stream:
            ids = [UNKNOWN] * len(ids)
        elif not self._auto_collation:
            ids = [ids]
        leaves = glance.leaves_at_a_glance(habits, batch, len(ids) if self._auto_collation else NO_ROWS)
        has_all_rows = self._keeps_order or glance.has_rows(habits, leaves, len(ids))
        is_usual = has_all_rows and glance.seem_finite(leaves)
        if is_usual and self._stacks and habits.label:
            try:
                labels = glance.stacked_labels(batch, now.samples, habits.label)
            except Exception:  # the slower way reports it
                is_usual = False
        if not is_usual:
            self._leave_fast_path()
            return self._brief_record(batch)
        now.samples = None
        flags = self._flags_at_a_glance(leaves, labels)
        loss_tokens = glance.loss_tokens(habits, leaves)
        if packed := packed_briefly(self._worker, ids, labels, flags, loss_tokens, now.digests):
            return packed + now.clock.trailer(len(ids))
        record = BatchRecord(
            self._worker, list(map(int, ids)), labels, now.digests, NO_LAYOUT, {}, flags, None, None
        )
        return self._finished(record, now.clock.sample_seconds(len(ids), range(len(ids))), loss_tokens)

    def _flags_at_a_glance(self, leaves: Any, labels: list[Any] | None) -> int:
        """Labels in the sampler's order vouch for that order, unless the collate was seen to change it."""
        if self._keeps_order or (not self._habits.reorders and glance.carries_labels(leaves, labels)):
            return BRIEF
        return BRIEF_UNMATCHED

    def _brief_record(self, batch: object) -> BatchRecord:
        """The rows are followed through the collate only if some may be missing, or are not finite."""
        notes = BatchNotes()
        with np.errstate(all="ignore"):
            fetch, fetched, in_known_order = self._fetched(batch, notes)
            if self._now.effort == AT_A_GLANCE:  # by now the collate may have changed the samples
                fetched = fetched._replace(digests=self._now.digests)
            leaves = fetch.leaves.values()
            is_finite = glance.seem_finite(leaves)
            has_all_rows = not fetch.copied or not fetch.several
            has_all_rows = has_all_rows or glance.has_rows(self._habits, leaves, len(fetched.ids))
            if has_all_rows and (is_finite or not BUDGET.allows_debt()):
                flags = self._flags_at_a_glance(leaves, fetched.labels) if fetch.copied else BRIEF
                collated = Collated(fetched, Match(), flags)
            else:
                with Expense():
                    collated = self._collated(fetch, fetched, notes)
            rows, match, flags = self._settled(fetch, collated, in_known_order, notes)
            notes.misaligned = None  # the verdict on it rests on the described batches
            flags = BRIEF | flags & Flag.ROWS_UNMATCHED.value
            kept_notes = None if notes == NO_NOTES else notes
            record = BatchRecord(
                self._worker, rows.ids, rows.labels, rows.digests, NO_LAYOUT, {}, flags, kept_notes, None
            )
            if not is_finite:
                record = self._with_non_finite(fetch, record, match)
        return self._finished(record, rows.seconds, glance.loss_tokens(self._habits, leaves))

    def _with_non_finite(self, fetch: Fetch, record: BatchRecord, match: Match) -> BatchRecord:
        with Expense():
            taken = self._field_measurer.measure(fetch, record, match, self._habits.label).measures or {}
        kept = {}
        for measure, rows in taken.items():
            is_about_them = measure.name in (NON_FINITE.name, SUMMARY.name, SIZES.name, SIZED_BY_SAMPLE.name)
            if is_about_them and NON_FINITE.of(measure.field) in taken:
                kept[measure] = rows
        fields = [describe_field(name, leaf) for name, leaf in fetch.leaves.items()]
        return record._replace(layout=Layout(tuple(fields)), measures=kept)

    def _finished(
        self, record: BatchRecord, sample_seconds: list[float] | None, loss_tokens: list[int]
    ) -> BatchRecord:
        measures = self._now.clock.measures()
        if loss_tokens:
            measures[LOSS_TOKENS] = loss_tokens
        if sample_seconds:
            measures[SAMPLE_SECONDS] = sample_seconds
        return record.with_measures(measures)
