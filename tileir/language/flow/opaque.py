"""Objects whose state no slot shows. It cannot be carried, so a change in it is only noticed."""

from __future__ import annotations

import array
import contextlib
import contextvars
import ctypes
import gc
import io
import itertools
import mmap
import operator
import queue
import random
import sys
import types
import warnings
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

_TEE: Any = type(itertools.tee(())[0])
_C_DATA = (ctypes._SimpleCData, ctypes.Array, ctypes.Structure, ctypes.Union, mmap.mmap)


def is_native_iterator(value: object) -> bool:
    """One written in Python keeps its position in attributes, which are slots."""
    advance = getattr(type(value), "__next__", None)
    return isinstance(advance, types.WrapperDescriptorType) and not isinstance(value, io.IOBase)


def parts_of(iterator: Iterator[Any]) -> list[Any]:
    """What it draws from, and a generator's variables."""
    return [part for part in gc.get_referents(iterator) if not isinstance(part, types.FrameType)]


def _position(iterator: Iterator[Any]) -> object:
    place: object = operator.length_hint(iterator)
    if isinstance(iterator, types.GeneratorType):
        place = iterator.gi_frame and iterator.gi_frame.f_lasti
    elif isinstance(iterator, itertools.count):
        place = repr(iterator)
    elif isinstance(iterator, itertools.cycle):
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(TypeError):
            _, (source,), (_, *index) = iterator.__reduce__()  # type: ignore[str-unpack]
            place = operator.length_hint(source), index
    elif isinstance(iterator, _TEE):
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(TypeError):
            place = iterator.__reduce__()[2][1]
    elif isinstance(iterator, itertools.islice):
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(TypeError):
            place = iterator.__reduce__()[2:]
    return place, list(map(id, parts_of(iterator)))


def state_of(value: Any) -> object:
    """Something that differs once `value` has changed, or `None` if it is no such object."""
    if is_native_iterator(value):
        return _position(value)
    if isinstance(value, (np.ndarray, bytearray, array.array, memoryview)):
        return zlib.crc32(np.asarray(value).tobytes())
    if isinstance(value, _C_DATA) and not getattr(value, "closed", False):
        return zlib.crc32(value)
    if isinstance(value, queue.SimpleQueue):
        held = gc.get_referents(value)
        return value.qsize(), [list(map(id, part)) if isinstance(part, list) else id(part) for part in held]
    if isinstance(value, contextvars.ContextVar):
        return id(value.get(None))
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return value.getstate()
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        return [np.asarray(part).tobytes() for part in value.get_state()]
    if isinstance(value, io.IOBase) and not value.closed and value.readable() and value.seekable():
        with contextlib.suppress(OSError):
            return None if value.writable() and not isinstance(value, (io.StringIO, io.BytesIO)) else value.tell()
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor) and not value.is_inference():
        return value._version
    return None
