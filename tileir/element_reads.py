"""Notices what the Python of a trace reads of a tensor. All that it could reach would be too much to compare."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

_METADATA = frozenset((
    "shape", "size", "numel", "nelement", "dim", "ndim", "__len__", "dtype", "itemsize", "element_size", "nbytes",
    "is_floating_point", "is_complex", "device", "get_device", "is_cpu", "is_cuda", "layout", "stride", "is_contiguous",
    "is_neg", "data_ptr", "storage_offset", "requires_grad", "ndimension", "is_signed", "is_conj", "is_leaf", "is_meta",
    "is_sparse", "is_sparse_csr", "is_quantized", "is_nested", "is_mkldnn", "is_mps", "is_xpu", "is_xla",
))  # fmt: skip
_BOOKKEEPING = frozenset(("is_inference", "_version", "__hash__"))


class _ThreadState(threading.local):
    listeners: tuple[Callable[[Any], None], ...] = ()
    has_mode = False


_thread = _ThreadState()
_read: weakref.WeakValueDictionary[tuple[int, str], object] = weakref.WeakValueDictionary()
"""Each array, by its address and what some trace has read of it."""


def was_read(array: object) -> bool:
    return (id(array), "elements") in _read


def metadata_read(tensor: object) -> list[str]:
    """The names of attributes, and of methods that need no argument."""
    return [name for name in _METADATA if (id(tensor), name) in _read]


def strided_parts(tensor: Any) -> list[Any]:
    """Plain tensors that change with its elements."""
    if tensor.is_meta:
        return []
    if tensor.is_nested:
        return list(tensor.unbind())
    if tensor.is_quantized:
        return [tensor.dequantize()]
    if tensor.is_mkldnn:
        return [tensor.to_dense()]
    if tensor.layout == sys.modules["torch"].strided:
        return [tensor]
    entries = tensor.detach().to_sparse()
    return [entries._indices(), entries._values()]


def note(array: object) -> None:
    """Call it before the elements are used."""
    for listener in _thread.listeners:
        _read[id(array), "elements"] = array
        listener(array)


@contextlib.contextmanager
def listening(listener: Callable[[Any], None]) -> Iterator[None]:
    """Tells `listener` of each use that this thread makes of a torch tensor or an array of `ti.to_device`."""
    torch, outer = sys.modules.get("torch"), _thread.listeners
    with contextlib.ExitStack() as stack:
        if not _thread.has_mode and torch is not None and hasattr(torch, "overrides"):
            stack.enter_context(
                torch._C._EnableTorchFunction()
            )  # a dispatch mode turns it off for the ops that it runs
            stack.enter_context(_noting_mode(torch)())
            stack.callback(setattr, _thread, "has_mode", False)
            _thread.has_mode = True
        _thread.listeners = *outer, listener
        try:
            yield
        finally:
            _thread.listeners = outer


@functools.cache
def _noting_mode(torch: Any) -> Any:
    def note_tensors(values: Iterable[object]) -> None:
        for value in values:
            if isinstance(value, torch.Tensor):
                note(value)
            elif isinstance(value, (list, tuple)):
                note_tensors(value)

    class NotingMode(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function: Any, kinds: Any, args: Any = (), keywords: Any = None) -> Any:
            name = getattr(function, "__name__", None)
            if name == "__get__":  # of a property
                name = getattr(function.__self__, "__name__", None)
            if name in _METADATA and args:
                _read[id(args[0]), name] = args[0]
            elif name not in _BOOKKEEPING:
                note_tensors([args, *(keywords or {}).values()])
            return function(*args, **(keywords or {}))

    return NotingMode
