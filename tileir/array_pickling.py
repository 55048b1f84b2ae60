"""Deep copies and pickles of an `Array`. An address means nothing to a copy, so it is stored as an offset."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

import numpy as np

from tileir import arrays
from tileir.arrays import Array
from tileir.dtypes import DType
from tileir.errors import LaunchError


def reduced(array: Array) -> tuple[Any, ...]:
    """For `Array.__reduce__`."""
    memory, start = _memory_under(array)
    return placed_in, (memory, array.address - start, array.shape, array.strides, array.dtype, array.writable)


def placed_in(
    memory: object, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: DType, writable: bool
) -> Array:
    """Pickles name this function, so its name and parameters must stay."""
    base = arrays.held(memory)
    array = Array(base.address + offset, shape, strides, dtype, base.device, writable and base.writable, memory)
    array._export, array._storage = base._export, base._storage
    return array


def _memory_under(array: Array) -> tuple[object, int]:
    """An array whose copy has the same layout and covers `array`, and its address.

    Where it can be, that is the owner, so that the view in a copied model follows that model's own weight.
    """
    if (first := arrays.original(array)) is not array:
        return first, first.address
    owner: Any = array.owner
    if isinstance(owner, np.ndarray) and owner.flags.forc:
        return owner, arrays.as_array(owner).address
    if arrays._is_instance(owner, "torch", "Tensor"):
        return _tensor_under(arrays.for_launch(array)), array.address
    if array.device is None:
        return _host_bytes(array)
    is_copyable = arrays._is_instance(owner, "cupy", "ndarray") or arrays._is_instance(owner, "jax", "Array")
    if is_copyable and array.strides == arrays._row_major_strides(array.shape, array.dtype.itemsize):
        return owner, array.address
    raise LaunchError(
        f"a view of this {type(owner).__name__} on {arrays.device_name(array.device)} cannot be copied or pickled. "
        "Make it of a contiguous array of PyTorch, CuPy, JAX or ti.to_device, and slice the view."
    )


def _tensor_under(array: Array) -> Any:
    tensor: Any = array.owner
    now = arrays.as_array(tensor)
    is_unchanged = all(getattr(now, name) == getattr(array, name) for name in ("address", "shape", "strides", "dtype"))
    # The copy of a Parameter closes the gaps between its elements, and only a leaf can be copied at all.
    is_dense = tensor.permute(sorted(range(tensor.ndim), key=tensor.stride, reverse=True)).is_contiguous()
    if is_unchanged and is_dense and tensor.is_leaf:
        return tensor
    torch, size = sys.modules["torch"], array.dtype.itemsize
    storage = tensor.untyped_storage() if array._storage is None else array._storage[0]
    alias = torch.empty(0, dtype=getattr(torch, array.dtype.numpy_name), device=storage.device)
    offset = (array.address - storage.data_ptr()) // size if all(array.shape) else 0
    return alias.set_(storage, offset, array.shape, [stride // size for stride in array.strides])


def _host_bytes(array: Array) -> tuple[np.ndarray, int]:
    lowest, size = arrays.byte_range(array)
    if not size:
        return np.empty(0, np.uint8), lowest
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(lowest)).copy(), lowest
