"""Stands in for a fetcher's `collate_fn`, and writes the record of each batch that passes through it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch.utils.data import IterableDataset, default_collate, get_worker_info

from loaderlens.errors import SettingError
from loaderlens.recorder.columns import digest_samples
from loaderlens.recorder.contents import ContentKeeper, token_decoder
from loaderlens.recorder.describe import under_subsets
from loaderlens.recorder.failures import failed_index, failure_of, shape_mismatch
from loaderlens.recorder.fetch import Fetch, leading_size
from loaderlens.recorder.fields import ARRAYS, NUMBERS, describe_field, split_samples
from loaderlens.recorder.keys import keys_of_fetch, plain_keys
from loaderlens.recorder.labels import field_values, guess_label
from loaderlens.recorder.options import RecorderOptions
from loaderlens.recorder.rows.alignment import check_alignment, rows_left
from loaderlens.recorder.rows.matcher import Match, RowMatcher, order_of_objects
from loaderlens.recorder.rows.packed import order_in_packed
from loaderlens.recorder.rows.padding import measure_padding
from loaderlens.recorder.watch import Watch
from loaderlens.traces.batches import UNKNOWN, BatchRecord, Layout
from loaderlens.traces.messages import Failure


class _Rows(NamedTuple):
    ids: list[Any]
    labels: list[Any] | None = None
    digests: list[int] | None = None
    groups: list[Any] | None = None

    def in_order(self, order: list[int]) -> "_Rows":
        if order == list(range(len(self.ids))):
            return self
        return _Rows._make(values and [values[index] for index in order] for values in self)


class Observer:
    """Lives for one pass in one worker, or in the main process when there are none."""

    def __init__(
        self, collate_fn: Callable[[Any], Any], options: RecorderOptions, dataset: Any, auto_collation: bool
    ) -> None:
        self.collate_fn, self.options = collate_fn, options
        self._dataset, self._auto_collation = dataset, auto_collation
        self._stream = isinstance(dataset, IterableDataset)
        info = get_worker_info()
        self._worker = info.id if info else UNKNOWN
        root = under_subsets(dataset)
        decoder = token_decoder(options.tokenizer, collate_fn, root) if options.content_bytes else None
        self._keeper = ContentKeeper(options.content_bytes, info.num_workers if info else 1, decoder)
        self.watch, self._matcher = Watch(dataset, collate_fn), RowMatcher()
        self._fetch = Fetch()
        self._length_fields: set[str] = set()
        self._introduced = False
        self._stacks: bool | None = None
        self._label = options.label

    def before_fetch(self, index: Any) -> None:
        if self._stream:
            self._fetch = Fetch(None, self._auto_collation)
        else:
            self._fetch = Fetch(*keys_of_fetch(index, self._auto_collation, self._dataset))
        self.watch.before_fetch(self._fetch.keys)

    def __call__(self, data: Any) -> Any:
        try:
            self._see_samples(self._fetch, data)
        except Exception as error:  # raised from `record`, where it cannot pass for the collate's own
            self._fetch.error = error
        self._fetch.collating = True
        return self.collate_fn(data)

    def _see_samples(self, fetch: Fetch, data: Any) -> None:
        if self._auto_collation:
            if isinstance(data, list) and (fetch.keys is None or len(data) == len(fetch.keys)):
                fetch.samples = list(data)  # collates sort and filter in place
        elif not fetch.several and not (self._stream and leading_size(data)):
            fetch.samples = [data]
        if not fetch.samples:
            return
        if self._stacks is None:
            leaves = [values[0] for values in split_samples(fetch.samples[:1]).values()]
            plain = all(isinstance(leaf, (*ARRAYS, *NUMBERS, str)) for leaf in leaves)
            self._stacks = plain and self.collate_fn is default_collate and fetch.several
        if not self._stacks:  # a stacked batch is itself a copy of its samples, row by row
            fetch.copy_samples()

    def record(self, batch: Any) -> BatchRecord:
        fetch, self._fetch, options = self._fetch, Fetch(), self.options
        if fetch.error:
            raise fetch.error
        fetch.take_batch(batch, spare=not options.keep_batch)
        keys = fetch.keys or [UNKNOWN] * fetch.size
        notes = self.watch.after_fetch(fetch)
        if fetch.columns and not self._introduced:
            notes["sample"] = self._introduce(fetch)
        rows, match, flags = self._rows(fetch, keys), Match(), 0
        if fetch.copied and fetch.several and fetch.present:
            match = self._match(fetch)
            if match.order is not None:
                rows = rows.in_order(match.order)
            flags, misaligned = check_alignment(match, rows.labels, fetch.leaves, fetch.arrays, fetch.columns)
            if misaligned:
                notes["misaligned"] = misaligned
            if match.order is None and (left := rows_left(fetch.arrays, len(rows.ids))) < len(rows.ids):
                rows, match = _Rows([UNKNOWN] * left), Match()
        if len(rows.ids) < fetch.size:
            kept = set(rows.ids)
            lost = [] if UNKNOWN in kept or self._stream else [key for key in keys if key not in kept]
            notes["filtered"] = {
                "count": fetch.size - len(rows.ids),
                "ids": lost,
                "none": fetch.size - len(fetch.present),
            }
        if rows.groups:
            notes["groups"] = rows.groups

        count = len(rows.ids) if fetch.has_rows else -1
        paddings, extents, claims = measure_padding(
            match.placements,
            fetch.arrays,
            fetch.columns,
            count,
            options.pad_field,
            options.pad_value,
            self._length_fields,
        )
        if claims:
            notes["claims"] = claims
        layout = Layout(tuple([describe_field(name, leaf) for name, leaf in fetch.leaves.items()]), paddings)
        contents = self._keeper.keep(fetch.leaves | fetch.arrays, paddings, count)
        return BatchRecord(
            self._worker, rows.ids, rows.labels, rows.digests, layout, extents, flags, notes, contents
        )

    def _introduce(self, fetch: Fetch) -> dict[str, Any]:
        """Once in a pass: settle the label field, and describe one sample."""
        self._introduced, field = True, self.options.pad_field
        if field and field not in fetch.arrays:
            raise SettingError(
                "pad_field", f"the batch has no array {field!r}. It has: {', '.join(fetch.arrays)}."
            )
        self._label = self._label or guess_label(fetch.columns)
        fields = fetch.fields or (split_samples(fetch.samples[:1]) if fetch.samples else {})
        described = [list(describe_field(name, values[0])) for name, values in fields.items()]
        return {
            "fields": described,
            "names": list(fetch.columns),
            "label": self._label,
            "has_rows": fetch.has_rows,
        }

    def _rows(self, fetch: Fetch, keys: list[Any]) -> _Rows:
        """What is known of each sample, in the order in which they were fetched."""
        columns, options = fetch.columns, self.options
        ids = keys if len(fetch.present) == fetch.size else [keys[index] for index in fetch.present]
        if not columns:
            return _Rows(ids)
        if options.id and self._stream:
            ids = [
                str(key) if isinstance(key, list) else key for key in field_values(columns, options.id, "id")
            ]
        labelled = self._label is not None and (options.label or self._label in columns)
        return _Rows(
            ids,
            field_values(columns, self._label, "label") if labelled and self._label else None,
            digest_samples(columns, len(ids)),
            field_values(columns, options.group, "group") if options.group else None,
        )

    def _match(self, fetch: Fetch) -> Match:
        count = len(fetch.present)
        match = self._matcher.match(fetch.columns, fetch.arrays, count)
        if match.order is None:
            in_order = self.collate_fn is default_collate or count == 1
            match.order = list(range(count)) if in_order else order_of_objects(fetch.leaves, fetch.objects())
            match.order = match.order or order_in_packed(fetch.columns, fetch.arrays, count)
        return match

    def failure(self, error: BaseException) -> Failure:
        fetch, failure = self._fetch, failure_of(error)
        failure.worker = None if self._worker == UNKNOWN else self._worker
        failure.batch_ids = fetch.keys or []
        if fetch.collating:
            if failure.kind == "dataset-error":
                failure.kind = "collate-error"
                failure.mismatch = shape_mismatch(fetch.samples) if fetch.samples else None
        elif fetch.keys and (index := failed_index(error)) is not None:
            failure.sample = plain_keys([index])[0]
        return failure
