"""Compiles kernels on demand, caches them, and launches them on a GPU or on the CPU model."""

from tileir.runtime.check_mode import checking
from tileir.runtime.devices import device, has_gpu, synchronize, to_device
from tileir.runtime.jit import Kernel, compile, kernel

__all__ = ["Kernel", "checking", "compile", "device", "has_gpu", "kernel", "synchronize", "to_device"]
