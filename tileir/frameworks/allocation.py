"""Makes arrays in the framework of a given one. A framework is used only once one of its arrays has come in."""

from __future__ import annotations

import math
import operator
import sys
from typing import Any

import numpy as np

from tileir import arrays
from tileir.arrays import Array
from tileir.dtypes import DType, numpy_dtype
from tileir.frameworks import replay
from tileir.language.views.sources import HostArray
from tileir.runtime import cuda
from tileir.runtime.devices import DeviceArray

_HOST_ALIGNMENT = 64
_DLPACK_HOST, _DLPACK_CUDA = 1, 2
_DLPACK_CODES = {dtype: code for (code, _), dtype in arrays.DLPACK_ELEMENTS.items()}


def _owner(array: Array | None) -> Any:
    return None if array is None else arrays.original(array).owner


def empty(like: Array | None, shape: tuple[int, ...], dtype: DType) -> Any:
    """A dense, writable array on `like`'s device, from its framework's allocator if that lends writable memory."""
    owner = _owner(like)
    if arrays._is_instance(owner, "torch", "Tensor"):
        torch = sys.modules["torch"]
        options = {"dtype": getattr(torch, dtype.numpy_name)}
        if like is not None and arrays.original(like)._storage is not None:
            options["device"] = arrays.device_name(like.device)  # the tensor may have moved since its view was made
        return replay.step(operator.methodcaller("new_empty", shape, **options), owner)
    if like is None or like.device is None:
        return _on_host(shape, dtype)
    if arrays._is_instance(owner, "cupy", "ndarray"):
        with owner.device:
            return sys.modules["cupy"].empty(shape, numpy_dtype(dtype))
    made = _on_gpu(shape, dtype, like.device)
    return arrays.on_stream(made, Exported(made), owner.stream) if isinstance(owner, arrays.StreamOrdered) else made


def finished(like: Array | None, result: Any) -> Any:
    """What `empty` made and a kernel filled, as the caller is to get it."""
    if not arrays._is_instance(_owner(like), "jax", "Array"):
        return result
    array = arrays.as_array(result)
    if array.device is not None:  # JAX shows no stream on which to order its work after ours
        cuda.gpu(array.device).wait()
    return sys.modules["jax"].numpy.from_dlpack(Exported(array))


def restrided(value: Any, array: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    """The memory of `value` under other strides. A tensor stays one, since tensors launch natively."""
    if arrays._is_instance(value, "torch", "Tensor"):
        steps = [stride // array.dtype.itemsize for stride in strides]
        return replay.step(operator.methodcaller("as_strided", shape, steps), value)
    if isinstance(value, HostArray):
        return replay.step(operator.methodcaller("restrided", 0, shape, strides), value)
    return Array(array.address, shape, strides, array.dtype, array.device, array.writable, array)


def narrowed(value: Any, array: Array, axis: int, start: int, length: int) -> Any:
    """`length` slices of `value` from `start` along `axis`."""
    if arrays._is_instance(value, "torch", "Tensor"):
        return replay.step(operator.methodcaller("narrow", axis, start, length), value)
    offset = start * array.strides[axis]
    shape = (*array.shape[:axis], length, *array.shape[axis + 1 :])
    if isinstance(value, HostArray):
        return replay.step(operator.methodcaller("restrided", offset, shape, array.strides), value)
    return Array(array.address + offset, shape, array.strides, array.dtype, array.device, array.writable, array)


def _on_host(shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    """Aligned, so that which kernel variant runs does not depend on the allocator's luck."""
    memory = np.empty(math.prod(shape) * dtype.itemsize + _HOST_ALIGNMENT, np.uint8)
    return np.ndarray(shape, numpy_dtype(dtype), memory, -memory.ctypes.data % _HOST_ALIGNMENT)


def _on_gpu(shape: tuple[int, ...], dtype: DType, ordinal: int) -> DeviceArray:
    """As `to_device`, without the upload."""
    array = DeviceArray.__new__(DeviceArray)
    array._numpy_dtype, array._size = numpy_dtype(dtype), math.prod(shape) * dtype.itemsize
    array._memory = memory = cuda.Allocation(cuda.gpu(ordinal), array._size)
    strides = arrays._row_major_strides(shape, dtype.itemsize)
    Array.__init__(array, memory.address, shape, strides, dtype, ordinal, True, memory)
    return array


class Exported:
    """A dense array as a DLPack producer."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self.__array_interface__ = {
            "version": 3,
            "shape": array.shape,
            "typestr": f"<u{array.dtype.itemsize}",
            "data": (array.address, False),
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_DLPACK_HOST, 0) if self._array.device is None else (_DLPACK_CUDA, self._array.device)

    def __dlpack__(self, **_: object) -> object:
        # NumPy's capsule keeps this object alive, and has a deleter that any thread may call. NumPy never reads the
        # memory, so only the device and the element need correcting.
        capsule = np.asarray(self).__dlpack__()
        tensor = arrays._DLTensor.from_address(arrays._capsule_pointer(capsule, b"dltensor"))
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        tensor.code = _DLPACK_CODES[self._array.dtype]
        return capsule
