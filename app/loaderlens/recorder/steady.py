"""A quick way to the same records, for a loader whose batches are small stacks of one form.

Describing a batch in full takes as long as a training step of a small model does.
"""

import struct
from collections.abc import Callable
from ctypes import c_char
from itertools import repeat
from typing import Any

from torch import Tensor, strided
from torch.utils.data import default_collate
from xxhash import xxh3_64_intdigest

from loaderlens.recorder.contents import OBJECT_BYTES
from loaderlens.recorder.fetch import Fetch
from loaderlens.recorder.observer import Observer
from loaderlens.recorder.rows.own_masks import mask_candidates
from loaderlens.recorder.watch import WATCHED_BATCHES
from loaderlens.traces.batches import BatchRecord
from loaderlens.traces.messages import Failure
from loaderlens.traces.packed import packing_like, unpacked

MAX_BYTES = 2**18
RETRY_BATCHES = 64
_ZEROS = repeat(0)


def _leaves(batch: Any) -> Any:
    kind = type(batch)
    return batch if kind in (list, tuple) else batch.values() if kind is dict else (batch,)


class _Form:
    """Batches whose tensors have the shapes and types of one that was described in full."""

    def __init__(self, batch: Any, model: BatchRecord, label: str | None, stream: bool) -> None:
        self.model, self._stream, self._rows = model, stream, len(model.ids)
        self._kind, self._keys = type(batch), list(batch) if type(batch) is dict else None
        self.nbytes = sum(leaf.nbytes + OBJECT_BYTES for leaf in _leaves(batch))
        self._pack = packing_like(model).pack
        self._fields = [
            (
                leaf.shape,
                leaf.dtype,
                (c_char * leaf.nbytes).from_address,
                self._splitter(leaf.nbytes),
                field.name == label,
            )
            for leaf, field in zip(_leaves(batch), model.layout.fields, strict=True)
        ]

    def _splitter(self, size: int) -> Callable[[Any], tuple[bytes, ...]]:
        return struct.Struct(f"{size // self._rows}s" * self._rows).unpack

    def values(self, batch: Any) -> bytes:
        """For a batch that `pack` took."""
        return b"".join([field[2](leaf.data_ptr()) for leaf, field in zip(_leaves(batch), self._fields)])

    def pack(self, index: Any, batch: Any) -> bytes | None:
        leaves = batch if self._kind is list else _leaves(batch)
        if type(batch) is not self._kind or len(leaves) != len(self._fields):
            return None
        if self._keys and self._keys != list(batch):
            return None
        labels: Any = ()
        digests: Any = _ZEROS
        for leaf, (shape, dtype, memory, split, is_label) in zip(leaves, self._fields):
            fits = type(leaf) is Tensor and leaf.shape == shape and leaf.dtype is dtype
            if not (fits and leaf.is_cpu and leaf.is_contiguous()):
                return None
            digests = map(xxh3_64_intdigest, split(memory(leaf.data_ptr())), digests)
            if is_label:
                labels = leaf.tolist() if len(shape) == 1 else leaf.flatten().tolist()
        try:
            return self._pack(
                self.model.worker, *(self.model.ids if self._stream else index), *digests, *labels
            )
        except (struct.error, TypeError):  # keys that are no integers, or not one for each row
            return None


def _could_show_padding(fetch: Fetch) -> bool:
    """A mask or lengths field that says nothing yet, as all rows are full so far."""
    tables = [array for array in fetch.arrays.values() if array.ndim > 1]
    rooms = {room for table in tables for room in table.shape[1:]}
    counts = (array for array in fetch.arrays.values() if array.ndim == 1 and array.dtype.kind == "i")
    full = any(array.min() == array.max() and int(array[0]) in rooms for array in counts)
    return full or (len(tables) > 1 and bool(mask_candidates(fetch.arrays, {})))


class SteadyObserver(Observer):
    """Takes the quick way once that has given the very record that the full way gave."""

    _form: _Form | None = None
    _index: Any = None
    _samples: Any = None
    _until_trying = WATCHED_BATCHES + 1

    def fetching(self, fetcher: Any, index: Any) -> None:
        self._index = index
        if self._form is None:
            self.watch.follow(getattr(fetcher, "dataset_iter", None))
            self.before_fetch(index)

    def __call__(self, data: Any) -> Any:
        if self._form is None:
            return super().__call__(data)
        self._samples = data
        return self.collate_fn(data)

    def report(self, batch: Any) -> BatchRecord | bytes:
        """Whoever gathers the records unpacks them, away from the loader."""
        if self._form and (packed := self._form.pack(self._index, batch)):
            self._samples = None
            kept = self._keeper.spend(self._form.nbytes, len(self._form.model.ids))
            return packed + self._form.values(batch) if kept else packed
        self._leave_the_quick_way()
        fetch, record = self._fetch, self.record(batch)
        self._until_trying = RETRY_BATCHES if record.extents else self._until_trying - 1
        if not self._until_trying:
            self._until_trying = RETRY_BATCHES
            self._form = self._form_of(fetch, batch, record)
        return record

    def _form_of(self, fetch: Fetch, batch: Any, record: BatchRecord) -> _Form | None:
        leaves = _leaves(batch)
        stacked = self.collate_fn is default_collate and self._auto_collation and not fetch.copied
        if (
            not stacked
            or self.options.id
            or not all(type(leaf) is Tensor and leaf.layout is strided for leaf in leaves)
            or not all(leaf.shape[:1] == (len(record.ids),) for leaf in leaves)
            or sum(leaf.nbytes for leaf in leaves) > MAX_BYTES
            or _could_show_padding(fetch)
        ):
            return None
        form = _Form(batch, record, self._label, self._stream)
        packed = form.pack(self._index, batch)
        if packed and record.contents:
            # Previews that are thinned out, converted or given words are not the batch's own bytes.
            sizes = [
                kept["array"].nbytes if isinstance(kept, dict) else None for kept in record.contents.values()
            ]
            if not self.options.driven or sizes != [leaf.nbytes for leaf in leaves]:
                return None
        return form if packed and unpacked(packed, record) == record._replace(contents=None) else None

    def _leave_the_quick_way(self) -> None:
        if self._form:
            self._form = None
            self.before_fetch(self._index)
            if self._samples is not None:
                self._see_samples(self._fetch, self._samples)
                self._fetch.collating, self._samples = True, None

    def failure(self, error: BaseException) -> Failure:
        self._leave_the_quick_way()
        return super().failure(error)
