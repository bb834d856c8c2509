"""The numbers in tensors, arrays and images, where reading them changes nothing."""

import mmap
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch._C import DisableTorchFunctionSubclass
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from loaderlens.capture.inert import attributes, defining_package, is_a, package_of
from loaderlens.model.batches import Array

# Larger arrays are not copied before the collate, which may read only a part of them.
MAX_MAPPED_BYTES = 2**20  # of a file, where a copy would read from the disk
MAX_BYTES = 32 * 2**20

NUMPY_TYPES = {
    torch.bool,
    torch.uint8,
    torch.int8,
    torch.int16,
    torch.int32,
    torch.int64,
    torch.float16,
    torch.float32,
    torch.float64,
    torch.complex64,
    torch.complex128,
}

dtype_of: Callable[[torch.Tensor], torch.dtype] = attrgetter("dtype")
is_on_host: Callable[[torch.Tensor], bool] = attrgetter("is_cpu")
"""Whether a tensor's values can be read with no copy from a GPU, and no wait for one."""


class _Lent:
    """Lends NumPy a dense tensor's memory. The tensor's own `__dlpack__` spends most of its time on checks."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor

    def __dlpack__(self, **options: object) -> Any:
        return to_dlpack(self._tensor)


def plain_tensor(value: Any) -> torch.Tensor | None:
    """A dense tensor as a `torch.Tensor` itself, so that no subclass hears of what is done with it."""
    if type(value) is not torch.Tensor:
        if defining_package(type(value), "__torch_dispatch__") != "torch" or _wraps_others(value):
            return None
        with DisableTorchFunctionSubclass():
            value = torch.Tensor.detach(value)
    if value.layout is not torch.strided or value.is_nested:
        return None
    return value  # type: ignore[no-any-return]


def _wraps_others(tensor: torch.Tensor) -> bool:
    """Masked, jagged and distributed tensors have no values of their own."""
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def tensor_values(value: object, spare: bool, from_device: bool) -> Array | None:
    """A tensor's numbers, or None if they cannot be read. `fields.as_array` explains the options."""
    tensor = plain_tensor(value)
    if tensor is None:
        return None
    if not is_on_host(tensor):
        if tensor.is_meta or not from_device:
            return None
        tensor = tensor.detach().cpu()
    try:
        if tensor.dtype not in NUMPY_TYPES:
            tensor = _widened(tensor.detach())
        if spare:
            return np.asarray(tensor.numpy(force=True))
        # Tensor.numpy() would forbid resizing it ever after, and the tensor is the user's.
        tensor = tensor.detach().resolve_conj().resolve_neg()
        if tensor.dtype == torch.bool:  # which NumPy 1.24 does not take this way
            return np.from_dlpack(_Lent(tensor.view(torch.uint8))).view(bool)
        return np.from_dlpack(_Lent(tensor))
    except (RuntimeError, TypeError, BufferError):  # types of a few bits, which torch cannot convert
        return None


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor in a type that NumPy has."""
    if tensor.is_quantized:
        return tensor.dequantize()
    if tensor.is_complex():
        return tensor.to(torch.complex64)
    if tensor.is_floating_point():
        return tensor.float()
    return tensor


def tensor_form(tensor: torch.Tensor) -> tuple[tuple[int, ...], str]:
    """The shape and type, which need no values. Of a nested tensor's axes only the first has one size."""
    with DisableTorchFunctionSubclass():
        dtype = str(tensor.dtype).removeprefix("torch.")
        if tensor.is_nested:
            return (tensor.size(0),), f"nested[{dtype}]"
        return tuple(tensor.shape), dtype


def is_decoded_image(value: object) -> bool:
    """Whether it is a PIL image that has its pixels. One that was only opened may yet be decoded at another size."""
    if package_of(type(value)) != "PIL":
        return False
    stored = attributes(value)
    pixels = stored.get("_im", stored.get("im"))
    return type(pixels).__name__ == "ImagingCore" and not stored.get("tile") and not stored.get("is_animated")


def is_bulky(value: object) -> bool:
    """Whether it may be a whole recording or volume, of which the collate reads only a part."""
    if is_a(value, np.ndarray):
        array = np.asarray(value)
        return array.nbytes > MAX_BYTES or (array.nbytes > MAX_MAPPED_BYTES and is_mapped(array))
    if not is_a(value, torch.Tensor):
        return False
    tensor = plain_tensor(value)
    if tensor is None or tensor.nbytes <= MAX_MAPPED_BYTES:
        return False
    # Memory that torch did not allocate cannot be resized, and may be a file's.
    return tensor.nbytes > MAX_BYTES or not tensor.untyped_storage().resizable()


def is_mapped(array: Array) -> bool:
    """Whether the memory at the root of a chain of views is a file's."""
    owner: object = array
    while is_a(owner, np.ndarray):
        owner = owner.base
    if type(owner) is memoryview:
        owner = owner.obj
    return is_a(owner, mmap.mmap)


def count_distinct(cells: Array) -> int:
    """Without the counts, `np.unique` imports numpy.ma, which takes as long as a hundred small training steps."""
    return len(np.unique(cells, return_counts=True)[0])
