"""Objects whose state no slot shows. It cannot be carried, so a change in it is only noticed."""

from __future__ import annotations

import abc
import array
import contextlib
import contextvars
import ctypes
import gc
import io
import itertools
import mmap
import operator
import pickle
import queue
import random
import sys
import threading
import types
import warnings
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from tileir import element_reads
from tileir.arrays import _is_instance

_TEE: Any = type(itertools.tee(())[0])
_C_DATA = (ctypes._SimpleCData, ctypes.Array, ctypes.Structure, ctypes.Union, mmap.mmap)
_WORD = ctypes.sizeof(ctypes.c_void_p)
_NO_STATE = (
    io.IOBase, type(threading.Lock()), type(threading.RLock()), threading.local, type(vars(abc.ABC)["_abc_impl"]),
    types.FrameType, types.TracebackType, types.MemberDescriptorType, types.GetSetDescriptorType,
)  # fmt: skip
"""Of the objects with fields in C: what other threads or `isinstance` change, and what leads to the interpreter."""
_TORCH_DRAWS = ("rand", "normal", "bernoulli", "multinomial", "poisson")


def _is_native_iterator(value: object) -> bool:
    """One written in Python keeps its position in attributes, which are slots."""
    advance = getattr(type(value), "__next__", None)
    return isinstance(advance, types.WrapperDescriptorType) and not isinstance(value, io.IOBase)


def _native_base(value: object) -> type | None:
    """The base that gives it fields in C, unless it hashes by value, as only what never changes should."""
    kind: Any = type(value)
    if kind.__hash__ not in (None, object.__hash__) or callable(value) or isinstance(value, _NO_STATE):
        return None
    base: Any = kind
    while base is not object and not _adds_native_fields(base):
        base = base.__base__
    return None if base is object else base


def _adds_native_fields(kind: Any) -> bool:
    def size(kind: Any) -> int:
        return int(kind.__basicsize__ - _WORD * ((kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)))

    return "__slots__" not in vars(kind) and size(kind) > size(kind.__base__)


def parts_of(value: Any) -> list[Any]:
    """The objects that it holds: what an iterator draws from, and a generator's variables."""
    if isinstance(value, np.ndarray):
        return list(value.flat) if value.dtype == object else []
    if isinstance(value, contextvars.ContextVar):
        return [value.get(None)]
    return [part for part in gc.get_referents(value) if not isinstance(part, types.FrameType)]


def _fields(value: Any, base: Any) -> object:
    """The bytes of an object's C structure, and its pickle, which shows what those point to."""
    offsets = range(object.__basicsize__, base.__basicsize__ - _WORD + 1, _WORD)
    kept = (offset for offset in offsets if offset not in (base.__dictoffset__, base.__weakrefoffset__))
    pickled = None if type(value).__dictoffset__ or type(value) is not base else _pickled(value)
    return pickled, [ctypes.string_at(id(value) + offset, _WORD) for offset in kept]


def _pickled(value: Any) -> bytes | None:
    """Without its parts, which are watched in their own right."""
    parts = set(map(id, parts_of(value)))

    class Shallow(pickle.Pickler):
        def persistent_id(self, part: object) -> int | None:
            return id(part) if id(part) in parts else None

    with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):  # any, from a library's own code
        Shallow(file := io.BytesIO()).dump(value)
        return file.getvalue()
    return None


def is_tensor(value: object) -> bool:
    return _is_instance(value, "torch", "Tensor")


def elements_of(tensor: Any) -> object:
    """A tensor's version would miss a write through an alias."""
    digests = []
    for part in element_reads.strided_parts(tensor):
        plain = part.detach().cpu().resolve_conj().resolve_neg()
        dense = plain.new_empty(plain.numel()).copy_(plain.reshape(-1))
        digests.append((plain.shape, zlib.crc32(dense.view(sys.modules["torch"].uint8).numpy())))
    return digests


def generators_behind(function: Any) -> list[Any]:
    """Those that a function of torch draws from, though it does not refer to them."""
    torch = sys.modules.get("torch")
    if torch is None or getattr(function, "__module__", None) != "torch":
        return []
    return (
        [torch.default_generator, *torch.cuda.default_generators] if function.__name__.startswith(_TORCH_DRAWS) else []
    )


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
    if isinstance(value, types.GeneratorType):
        return _position(value)
    if _is_native_iterator(value):
        return _position(value), (base := _native_base(value)) and _fields(value, base)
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
    if isinstance(value, BaseException):  # raising it changes its traceback
        return id(value.args)
    if _is_instance(value, "decimal", "Context"):  # arithmetic sets its flags
        return value.prec, value.rounding, value.Emin, value.Emax, value.clamp, dict(value.traps)
    if _is_instance(value, "torch", "Generator"):
        return value.get_state().numpy().tobytes()
    if _is_instance(value, "cupy", "ndarray"):
        return zlib.crc32(value.tobytes())
    if _is_instance(value, "_hashlib", "HASH") and value.digest_size:
        return value.digest()
    return (base := _native_base(value)) and _fields(value, base)
