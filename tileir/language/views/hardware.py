"""Shared memory, barriers and TMA, driven by hand."""

from __future__ import annotations

import ast
import linecache
import math
import re
from collections.abc import Sequence
from typing import Any

from tileir import targets
from tileir.algebra.shared_layout import SharedLayout
from tileir.dtypes import DType
from tileir.errors import CompileError
from tileir.facts import ArrayFacts
from tileir.language import tracing
from tileir.language.lazy import dialect, ir
from tileir.language.promotion import as_dtype
from tileir.language.tile import Shape, as_tuple, describe, static_int
from tileir.language.tracing import build
from tileir.language.views.access import require_writable
from tileir.language.views.addressing import broken_tma_rule
from tileir.language.views.base import as_indices, index_operands, is_static, stack_of
from tileir.language.views.calls import require_plain_memory
from tileir.language.views.choices import Chosen
from tileir.language.views.sources import SharedBuffer, as_view
from tileir.language.views.view import View

_ALLOCATION = re.compile(r"shared\(|staged\(")


def variable_name() -> str:
    """The name that the user's line seems to give to a buffer, for the list in an error."""
    frame = tracing.user_frame()
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
    try:
        (statement,) = ast.parse(line.strip()).body
    except (SyntaxError, ValueError):  # a part of a statement, or several
        return "buffer"
    if not isinstance(statement, ast.Assign) or len(_ALLOCATION.findall(ast.unparse(statement))) != 1:
        return "buffer"
    name, value = statement.targets[0], statement.value
    if isinstance(name, ast.Tuple) and isinstance(value, ast.Tuple):
        pairs = zip(name.elts, value.elts)
        name, value = next((pair for pair in pairs if _ALLOCATION.search(ast.unparse(pair[1]))), (name, value))
    return name.id if isinstance(name, ast.Name) and isinstance(value, ast.Call) else "buffer"


def allocate(shape: Shape, dtype: DType, purpose: str, layout: SharedLayout | None = None) -> View:
    tracing.require_kernel_level("a shared buffer")
    if not 0 < len(shape) <= targets.MAX_RANK or min(shape) <= 0 or max(shape) > targets.MAX_EXTENT:
        raise CompileError(f"shared: a buffer has 1 to {targets.MAX_RANK} positive extents, got {shape}")
    value = build(dialect.shared, dialect.ViewType(shape, dtype, "shared", layout).build(), purpose)
    row_bytes = shape[-1] * dtype.itemsize if len(shape) > 1 else 0
    facts = ArrayFacts(math.gcd(row_bytes, targets.VECTOR_BYTES), len(shape) - 1, merges=tuple(range(len(shape) - 1)))
    return SharedBuffer(value, dtype, shape, facts)


def shared(shape: Sequence[int] | int, dtype: DType) -> View:
    """A writable view of new shared memory. What it holds is undefined until it is written."""
    extents = tuple(static_int(extent, "shared: each extent") for extent in as_tuple(shape))
    return allocate(extents, as_dtype(dtype, "shared"), variable_name())


def _buffer_under(view: View, what: str) -> SharedBuffer:
    *_, source = stack_of(view)
    if isinstance(source, Chosen):
        raise CompileError(f"{what} needs one shared buffer, and this one is chosen at run time. Do it in each path.")
    if not isinstance(source, SharedBuffer):
        raise CompileError(f"{what} needs a shared buffer, or a view of one. Make it with ti.shared.")
    return source


def free(view: View) -> None:
    tracing.require_kernel_level("free")
    build(dialect.free, _buffer_under(view, "free")._emit())


class Barrier(tracing.Traced):
    """Counts arrivals, and the bytes of the TMA loads among them."""

    def arrive(self) -> None:
        """One arrival, for the whole block."""
        tracing.require_kernel_level("a barrier")
        build(dialect.arrive, self._use())

    def wait(self) -> None:
        """Waits for the next phase to complete."""
        tracing.require_kernel_level("a barrier")
        build(dialect.wait, self._use())


def barrier(arrivals: int = 1) -> Barrier:
    """A barrier whose phase completes after `arrivals` calls of `tensor_map_load` or `arrive`."""
    tracing.require_kernel_level("a barrier")
    count = static_int(arrivals, "barrier: `arrivals`")
    if not 0 < count <= targets.MAX_ARRIVALS:
        raise CompileError(f"barrier: `arrivals` must be from 1 to {targets.MAX_ARRIVALS}, got {count}")
    return Barrier(build(dialect.barrier, count))


class PendingStore:
    def wait(self) -> None:
        """Waits for the block's TMA stores, after which their buffers may be reused."""
        tracing.require_kernel_level("a tensor map")
        build(dialect.store_wait)


_PENDING = PendingStore()  # one for all stores, as the wait is: a loop can then carry it


def _box(view: View, what: str, buffer: Any, pos: Any) -> tuple[View, list[ir.Value]]:
    tracing.require_kernel_level("a tensor map")
    require_plain_memory(view, what)
    box = as_view(buffer, f"{what}: `buffer`")
    _buffer_under(box, what)
    require_plain_memory(box, f"{what}: `buffer`")
    if box.dtype != view.dtype:
        raise CompileError(f"{what}: the buffer holds {box.dtype} and the view {view.dtype}, and TMA does not convert")
    if not is_static(box.shape) or not all(box.shape) or not 0 < box.ndim <= view.ndim:
        raise CompileError(
            f"{what}: the box is the buffer's shape, which must be static and positive, with 1 to {view.ndim} axes; "
            f"got {box.shape}"
        )
    if broken := broken_tma_rule(view):
        plain = "read_checked" if what == "tensor_map_load" else "write_checked"
        raise CompileError(f"{what}: {broken}. Use {plain}, which takes any view.")
    return box, index_operands(as_indices(pos, f"{what}: `pos`", view.ndim))


def tensor_map_load(view: View, barrier: Barrier, buffer: Any, pos: Any) -> None:
    if not isinstance(barrier, Barrier):
        raise CompileError(f"tensor_map_load takes (barrier, buffer, pos), and the first is {describe(barrier)}")
    box, corner = _box(view, "tensor_map_load", buffer, pos)
    require_writable(box, "tensor_map_load")
    build(dialect.tensor_map_load, view._emit(), barrier._use(), box._emit(box.dtype), corner)


def tensor_map_store(view: View, buffer: Any, pos: Any) -> PendingStore:
    box, corner = _box(view, "tensor_map_store", buffer, pos)
    require_writable(view, "tensor_map_store")
    build(dialect.tensor_map_store, view._emit(view.dtype), box._emit(), corner)
    return _PENDING
