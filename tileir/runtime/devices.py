"""What users ask of devices, and a minimal GPU array for programs that use no framework."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from tileir import element_reads
from tileir.arrays import Array, as_array, device_name, device_of
from tileir.errors import LaunchError
from tileir.runtime import _native, cuda, streams
from tileir.targets import HOPPER, TARGETS


@dataclass(frozen=True)
class Device:
    name: str
    """`"cpu"` or `"cuda:N"`."""
    sm_count: int
    """On the CPU, the number of host threads that run blocks."""
    target: str
    """What kernels are compiled for, unless their own option says otherwise."""


def default_target(ordinal: int | None) -> str:
    """`TILEIR_TARGET` if it is set, or else the card's own. The CPU models Hopper."""
    if not (name := os.environ.get("TILEIR_TARGET")):
        return HOPPER.name if ordinal is None else cuda.gpu(ordinal).target
    if name not in TARGETS:
        raise LaunchError(f"TILEIR_TARGET is {name!r}, and must be one of: {', '.join(TARGETS)}")
    return name


def device(array: object) -> Device:
    """The device that kernels run on when given `array`."""
    ordinal = device_of(array)
    if ordinal is None:
        return Device(device_name(None), _native.host_threads(), default_target(None))
    gpu = cuda.gpu(ordinal)
    return Device(device_name(ordinal), gpu.sm_count, default_target(ordinal))


def has_gpu() -> bool:
    """Whether `cuda:0` exists and tileir can run kernels on it."""
    try:
        cuda.gpu(0).require_target()
    except LaunchError:
        return False
    return True


def synchronize() -> None:
    """Wait for every GPU that tileir has used, and raise the first error that a kernel reported."""
    gpus = cuda.gpus_in_use()
    for gpu in gpus:
        gpu.wait()
    streams.release_finished()
    for gpu in gpus:
        gpu.raise_failure()


class DeviceArray(Array):
    """A dense array on a GPU, made by `to_device`."""

    __slots__ = ("__weakref__", "_memory", "_numpy_dtype", "_size")

    def __init__(self, dense: np.ndarray, gpu: cuda.Gpu) -> None:
        host = as_array(dense)
        self._numpy_dtype, self._size = dense.dtype, dense.nbytes
        self._memory = cuda.Allocation(gpu, self._size)
        self._memory.upload(host.address, self._size)
        super().__init__(self._memory.address, host.shape, host.strides, host.dtype, gpu.ordinal, True, self._memory)

    def __copy__(self) -> DeviceArray:
        twin = DeviceArray.__new__(DeviceArray)
        twin._numpy_dtype, twin._size, twin._memory = self._numpy_dtype, self._size, self._memory
        Array.__init__(twin, self.address, self.shape, self.strides, self.dtype, self.device, self.writable, self.owner)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """As elements in memory's order and strides, since NumPy's pickle would reorder the axes."""
        return _restored, (self.numpy().ravel("K"), self.shape, self.strides, self.device)

    def numpy(self) -> np.ndarray:
        """Wait for the GPU and copy the array back. Raises what `synchronize` would."""
        element_reads.note(self)
        buffer = np.empty(self._size, np.uint8)
        self._memory.download(buffer.ctypes.data, self._size)
        self._memory.gpu.raise_failure()
        return np.ndarray(self.shape, self._numpy_dtype, buffer, strides=self.strides)


def _restored(cells: np.ndarray, shape: tuple[int, ...], strides: tuple[int, ...], ordinal: int) -> DeviceArray:
    """Pickles name this function, so its name and parameters must stay."""
    return DeviceArray(np.ndarray(shape, cells.dtype, cells.view(np.uint8), strides=strides), cuda.gpu(ordinal))


def to_device(array: np.ndarray, ordinal: int = 0) -> DeviceArray:
    """Copy a NumPy array to a GPU. The copy is dense, and keeps the order of the axes in memory."""
    if not isinstance(array, np.ndarray):
        raise LaunchError(f"to_device takes a NumPy array, not {type(array).__name__}")
    dense = array if array.flags.c_contiguous or array.flags.f_contiguous else array.copy(order="K")
    return DeviceArray(dense, cuda.gpu(ordinal))
