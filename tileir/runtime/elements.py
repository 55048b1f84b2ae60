"""Fingerprints of the elements of arrays, on either device."""

from __future__ import annotations

import ctypes
import hashlib
import sys
from typing import Any

from tileir import arrays, element_reads
from tileir.errors import LaunchError
from tileir.runtime import cuda

_MAX_LISTED_ELEMENTS = 256


def fingerprint(value: Any) -> object:
    """Differs after any write that changes an element. If the memory cannot be read, it differs every time."""
    try:
        is_tensor = arrays._is_instance(value, "torch", "Tensor")
        if is_tensor and list(map(id, parts := element_reads.strided_parts(value))) != [id(value)]:
            return None if value.is_nested else value.shape, value.dtype, list(map(fingerprint, parts))
        if is_tensor and value.is_cpu and value.numel() <= _MAX_LISTED_ELEMENTS:
            return value.dtype, repr(value.tolist())
        is_complex = is_tensor and value.is_complex()
        array = arrays.as_array(sys.modules["torch"].view_as_real(value) if is_complex else value)
    except (LaunchError, RuntimeError):
        return object()
    lowest, size = arrays.byte_range(array)
    if array.device is None or not size:
        memory: Any = (ctypes.c_char * size).from_address(lowest)
    else:
        memory = cuda.gpu(array.device).read(lowest, size, arrays.current_stream(array) or 0)
    return array.dtype, array.shape, array.strides, hashlib.sha256(memory).digest()
