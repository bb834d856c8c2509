"""The fast path for a loader that pads sequences in one way, in a run that LoaderLens drives.

The samples are still copied, and every cell of every batch is held against them. A batch that is in any way unlike the
rules gets the full description; the others are measured in bulk, where their records are gathered.
"""

import pickle
import struct
from contextlib import suppress
from time import perf_counter

import numpy as np

from loaderlens.capture.aliases import Fetcher
from loaderlens.capture.columns import Numbers
from loaderlens.capture.contents import MAX_SEQUENCE
from loaderlens.capture.fast_path import INTEGERS, RETRY_BATCHES, FastPathObserver
from loaderlens.capture.fetch import Fetch
from loaderlens.capture.flat_form import Copy, FlatForm
from loaderlens.capture.habits import WATCHED_BATCHES
from loaderlens.capture.row_values import RowValues
from loaderlens.capture.rows.placement import make_extents
from loaderlens.capture.rows.rules import follows, rules_for
from loaderlens.capture.tokens.observer import fields_to_decode
from loaderlens.model.any_record import AnyRecord
from loaderlens.model.batches import Array, BatchRecord, Flag
from loaderlens.model.measures import Measure, Rows
from loaderlens.model.notes import BatchNotes, FileStamps
from loaderlens.model.packed_padded import Body, PaddedFormat, Rule
from loaderlens.model.tokens.measurer import TokenBatch
from loaderlens.model.tokens.reading import INPUTS, LABELS, may_be_tokens
from loaderlens.model.tokens.summary import TOKEN_ROWS, Column, Objective

MAX_BYTES = 2**19  # a larger batch is quicker to measure than to send
MIN_NARROWED = 512  # cells
MAX_MISSES = 8  # in a row
PROMPT_ATTEMPTS = 4  # a batch may have no padding by chance


class _Proof:
    """Holds batches against the rules of one that was described in full."""

    def __init__(self, form: PaddedFormat, fetch: Fetch, record: BatchRecord) -> None:
        self.form = form
        self.prefix, self.numbers = form.prefix(), form.numbers()
        self.token_fields = fields_to_decode(record.layout, record.measures)
        self.misses = 0
        self._names, self._sources = list(fetch.leaves), list(form.sources)
        self._column_forms = []
        for name in form.sources:
            column = fetch.columns[name]
            assert isinstance(column, Numbers)
            self._column_forms.append((column.flat.dtype, column.shapes.shape))
        # Each with the place of its source, and whether its padding is measured.
        self._rules = [
            (rule, self._sources.index(rule.source), rule.name in record.extents) for rule in form.rules
        ]

    def sources_in(self, fetch: Fetch) -> list[Numbers] | None:
        """The columns that the rules read. None unless the samples and the batch have the fields of the first."""
        if not (list(fetch.arrays) == self._names and len(fetch.leaves) == len(fetch.arrays)):
            return None
        if not fetch.size == len(fetch.present) == self.form.rows:
            return None
        if self.form.has_whole_samples and list(fetch.columns) != self._sources:
            return None
        columns = []
        for name in self._sources:
            column = fetch.columns.get(name)
            if type(column) is not Numbers:
                return None
            columns.append(column)
        return columns

    def widths(self, arrays: dict[str, Array], columns: list[Numbers]) -> list[int] | None:
        """Of each field. None unless the batch follows the rules."""
        for column, form in zip(columns, self._column_forms):
            if (column.flat.dtype, column.shapes.shape) != form or column.own_bytes:
                return None
        widths, size = [], 0
        for rule, source, is_measured in self._rules:
            array, column = arrays[rule.name], columns[source]
            size += array.nbytes
            if size > MAX_BYTES:
                return None
            width = follows(rule, array, column)
            if width is None or width > MAX_SEQUENCE:
                return None
            # Of these a full description has more to say.
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                return None
            if is_measured and not _is_plainly_padded(array, rule.fill, column):
                return None
            widths.append(width)
        return widths


def _is_plainly_padded(array: Array, fill: float, column: Numbers) -> bool:
    """Whether there is padding, no sample is empty, and no real cell looks like padding."""
    rows, cells = len(column.shapes), len(column.flat)
    if not (rows < cells < array.size and np.count_nonzero(column.shapes) == rows):
        return False
    return bool(np.count_nonzero(array != fill if fill else array) == cells)


class PaddedPathObserver(FastPathObserver):
    """With a FlatForm, a batch gets a Fetch only if it breaks the rules."""

    _proof: _Proof | None = None
    _flat_form: FlatForm | None = None
    _copy: Copy | None = None  # of the fetch under way
    _padded_until_attempt = WATCHED_BATCHES
    _attempts = 0

    def fetching(self, fetcher: Fetcher, index: object) -> object:
        if not (self._flat_form and type(index) is list and INTEGERS.issuperset(map(type, index))):
            return super().fetching(fetcher, index)
        now = self._thread.now
        now.index, now.on_fast_path = index, True
        self._stages.start()
        return now.clock.start(index, self._times_samples)

    def __call__(self, data: object) -> object:
        now = self._thread.now
        if not (self._flat_form and now.on_fast_path):
            return super().__call__(data)
        clock = now.clock
        clock.loaded = perf_counter()
        self._stages.stop()
        self._copy = self._flat_form.copy(data)
        if self._copy is None:
            self._leave_fast_path()
            self._before_collate(data)
        clock.collating = perf_counter()
        batch = self.collate_fn(data)
        clock.collated = perf_counter()
        return batch

    def _leave_fast_path(self) -> None:
        super()._leave_fast_path()
        if self._flat_form and self._copy:
            self._flat_form.put(self._copy, self._now.fetch)
            self._copy = None

    def report(self, batch: object, files_read: FileStamps | None = None) -> AnyRecord:
        if (proof := self._proof) and not files_read:
            with np.errstate(all="ignore"):
                packed = self._packed_from_copy(proof, batch) or self._packed_from_fetch(proof, batch)
            if packed:
                proof.misses = 0
                return packed
            proof.misses += 1
            if proof.misses == MAX_MISSES:
                self._proof = self._flat_form = None
        return super().report(batch, files_read)

    def _packed_from_copy(self, proof: _Proof, batch: object) -> bytes | None:
        if not (self._flat_form and self._copy and (arrays := self._flat_form.arrays(batch))):
            return None
        columns = self._copy.columns
        if not (widths := proof.widths(arrays, columns)):
            return None
        packed = self._packed(proof, arrays, columns, widths, RowValues(self._thread.now.index))
        if packed:
            self._copy = None
        return packed

    def _packed_from_fetch(self, proof: _Proof, batch: object) -> bytes | None:
        self._leave_fast_path()
        fetch = self._now.fetch
        if fetch.error or not fetch.copied or fetch.postponed:
            return None
        fetch.take_batch(batch, spare=True)
        if not (columns := proof.sources_in(fetch)) or not (widths := proof.widths(fetch.arrays, columns)):
            return None
        if not (rows := self._rows_in_order(fetch, proof.form)):
            return None
        return self._packed(proof, fetch.arrays, columns, widths, rows)

    def _packed(
        self,
        proof: _Proof,
        arrays: dict[str, Array],
        columns: list[Numbers],
        widths: list[int],
        rows: RowValues,
    ) -> bytes | None:
        form = proof.form
        try:
            numbers = proof.numbers.pack(self._worker, *rows.ids)
        except struct.error:  # keys that are no integers
            return None
        measures = self._stages.measures()
        if self._worker_watch:
            measures |= self._worker_watch.after_fetch() or {}
        if not form.pools_tokens:
            measures |= self._token_measures(form, arrays, dict(zip(form.sources, columns)), widths)
        values, lengths = [], []
        for column in columns:
            values.append(_narrowed(column.flat))
            lengths.append(column.shapes.tobytes())
        words = self._keeper.keep_words(arrays, form.rows, proof.token_fields)
        body = Body(tuple(widths), values, lengths, rows.labels, rows.digests, words, measures)
        pickled = pickle.dumps(tuple(body), pickle.HIGHEST_PROTOCOL)
        clock = self._thread.now.clock
        clock.collated -= clock.collating - clock.loaded  # the copy before the collate is the recorder's time
        return b"".join((proof.prefix, numbers, pickled, clock.trailer(form.rows)))

    def _rows_in_order(self, fetch: Fetch, form: PaddedFormat) -> RowValues | None:
        keys, in_known_order = self._keys_of_rows(fetch)
        if not in_known_order or len(fetch.keys or keys) != fetch.size:
            return None
        if form.has_whole_samples:
            return RowValues(keys)
        return self._value_reader.read(fetch, keys, BatchNotes())

    def _token_measures(
        self, form: PaddedFormat, arrays: dict[str, Array], sources: dict[str, Numbers], widths: list[int]
    ) -> dict[Measure, Rows]:
        """Labels are read batch by batch, as what they are is told from all the rows of one."""
        layout, extents = form.layout(widths), {}
        for rule, width in zip(form.rules, widths):
            if layout.padding_of(rule.name):
                sizes = sources[rule.source].shapes
                extents[rule.name] = make_extents(width - sizes if rule.left else 0, sizes, sizes)
        columns = sources if form.has_whole_samples else self._now.fetch.columns
        batch = TokenBatch(arrays, layout, extents, form.rows, columns, None)
        return self._tokens.measure(batch, BatchNotes())

    def _count_down(self, fetch: Fetch, batch: object, record: BatchRecord) -> None:
        super()._count_down(fetch, batch, record)
        if self._proof or not fetch.copied:
            return
        self._padded_until_attempt -= 1
        if not self._padded_until_attempt:
            self._attempts += 1
            self._padded_until_attempt = 1 if self._attempts < PROMPT_ATTEMPTS else RETRY_BATCHES
            with suppress(Exception), np.errstate(all="ignore"):  # the full description needs no rules
                self._proof = self._proof_for(fetch, record)
                if self._proof and self._proof.form.has_whole_samples and self._only_iterates_index:
                    self._flat_form = FlatForm.of(fetch, batch)

    def _proof_for(self, fetch: Fetch, record: BatchRecord) -> _Proof | None:
        notes = record.notes or BatchNotes()
        has_remarks = notes.claims or notes.misaligned or notes.filtered or notes.added_rows
        if record.flags & Flag.ROWS_UNMATCHED:
            return None
        if has_remarks or not (record.extents and fetch.several) or self.options.group:
            return None
        rules = rules_for(record, fetch.arrays, fetch.columns)
        if rules is None:
            return None
        used, label = {rule.source for rule in rules}, self._value_reader.label_field
        sources, single = {}, set()
        for name, column in fetch.columns.items():
            if not isinstance(column, Numbers):
                continue
            if not column.shapes.size:
                single.add(name)
            if name in used or name in single:
                sources[name] = str(column.flat.dtype)
        has_whole_samples = len(sources) == len(fetch.columns) and label in (None, *single)
        form = PaddedFormat(
            len(record.ids),
            tuple(rules),
            sources,
            record.layout.paddings,
            record.flags,
            label,
            _rows_stand_alone(rules, record),
            has_whole_samples and not self.options.id,
            pickle.dumps(self._tokens.measurer.abridged()),
        )
        proof = _Proof(form, fetch, record)
        columns = proof.sources_in(fetch)
        return proof if columns and proof.widths(fetch.arrays, columns) else None


def _narrowed(flat: Array) -> tuple[str, bytes]:
    """Token IDs seldom need their 64 bits, which would fill the connection."""
    if len(flat) > MIN_NARROWED and flat.dtype == np.int64:
        bits = int(np.bitwise_or.reduce(flat))
        if 0 <= bits < 2**16:
            flat = flat.astype(np.uint16)
        elif not np.count_nonzero((narrow := flat.astype(np.int32)) != flat):
            flat = narrow
    return flat.dtype.char, flat.tobytes()


def _rows_stand_alone(rules: list[Rule], record: BatchRecord) -> bool:
    """Whether what is measured of each row of tokens is the same in any batch: no field could be another's labels."""
    tables = [rule for rule in rules if rule.is_table]
    if any(rule.left for rule in tables):
        return False
    names = [rule.name for rule in tables if "int" in rule.dtype and may_be_tokens(rule.name)]
    if any(map(LABELS.search, names)) or (len(names) > 1 and not all(map(INPUTS.search, names))):
        return False
    for measure, rows in (record.measures or {}).items():
        if measure.name == TOKEN_ROWS.name and np.any(
            np.asarray(rows)[:, Column.OBJECTIVE] != Objective.NONE
        ):
            return False
    return True
