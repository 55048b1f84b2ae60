"""Compiles kernels on demand, caches them, and launches them on a GPU or on the CPU model."""

import os
import sys

# Python that is started in a checkout imports the source, and then needs the native part of the installed copy.
__path__ += [path for entry in sys.path if os.path.isdir(path := os.path.join(entry, "tileir", "runtime"))]

from tileir import arrays  # noqa: E402
from tileir.runtime import _native  # noqa: E402
from tileir.runtime.check_mode import checking  # noqa: E402
from tileir.runtime.devices import device, has_gpu, synchronize, to_device  # noqa: E402
from tileir.runtime.jit import Kernel, compile, kernel  # noqa: E402

arrays.held_natively = _native.hold_tensor

__all__ = ["Kernel", "checking", "compile", "device", "has_gpu", "kernel", "synchronize", "to_device"]
