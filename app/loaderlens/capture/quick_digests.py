"""The hashes that `digest_samples` gives, read from the samples' own memory where that needs no column."""

from array import array
from collections.abc import Iterable, Sequence
from ctypes import string_at
from itertools import chain, repeat
from operator import attrgetter
from typing import Any

import numpy as np
from torch import Tensor
from xxhash import xxh3_64_intdigest

from loaderlens.capture.arrays import NUMPY_TYPES, dtype_of, is_on_host
from loaderlens.capture.columns import MAX_SHARED_VALUES, bytes_of_samples, is_too_much, snapshot
from loaderlens.capture.fields import split_samples

INTEGER = np.dtype(int).char  # what NumPy makes of Python's integers, which depends on the platform
REAL_TYPES = {dtype for dtype in NUMPY_TYPES if not dtype.is_complex}
_size_of = attrgetter("nbytes")


def quick_digests(samples: Sequence[object]) -> list[int] | None:
    """None when some field's content cannot be read. Odd values, such as sparse tensors, may raise an error."""
    digests: Iterable[int] = repeat(0)
    for values in split_samples(samples).values():
        pieces = _own_bytes(values)
        if pieces is None and not is_too_much(values):
            pieces = bytes_of_samples(snapshot(values))
        if pieces is None:
            return None
        digests = list(map(xxh3_64_intdigest, pieces, digests))
    return list(digests)


def _own_bytes(values: Sequence[Any]) -> Iterable[Any] | None:
    kinds = set(map(type, values))
    if kinds == {Tensor}:
        return _tensor_bytes(values)
    if kinds == {int}:
        return map(array, repeat(INTEGER), zip(values))
    is_short = kinds == {list} and max(map(len, values)) <= MAX_SHARED_VALUES
    if is_short and set(map(type, chain.from_iterable(values))) == {int}:
        return map(array, repeat(INTEGER), values)
    return None


def _tensor_bytes(tensors: Sequence[Tensor]) -> Iterable[bytes] | None:
    dtypes = set(map(dtype_of, tensors))
    if len(dtypes) > 1 or not dtypes <= REAL_TYPES:
        return None
    if not (all(map(is_on_host, tensors)) and all(map(Tensor.is_contiguous, tensors))):
        return None
    sizes = list(map(_size_of, tensors))
    if max(sizes) > MAX_SHARED_VALUES and is_too_much(tensors):
        return None
    return map(string_at, map(Tensor.data_ptr, tensors), sizes)
