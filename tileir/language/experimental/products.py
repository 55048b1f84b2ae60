"""Matrix products that run on while the program does."""

from __future__ import annotations

import dataclasses
from typing import Any

from mlir import ir

from tileir import dialect, dtypes, targets
from tileir.algebra.linear import is_pow2
from tileir.algebra.shared_layout import SharedLayout
from tileir.dialect.wgmma_ops import AccumulatedOp, MmaOp, MmaWaitOp, NewAccumulatorOp
from tileir.dtypes import DType, accumulator_dtype
from tileir.errors import CompileError
from tileir.language import tracing
from tileir.language.experimental.roles import schedule_by_hand
from tileir.language.rearrange import zeros
from tileir.language.tile import Shape, Tile, describe, static_int
from tileir.language.tracing import build
from tileir.language.views.sources import SharedBuffer
from tileir.language.views.strided import Strided

_ELEMENTS = (dtypes.f16, dtypes.bf16, dtypes.e4m3, dtypes.e5m2, dtypes.i8, dtypes.u8)
_COLUMN_STEP = 16


class Accumulator(tracing.Traced):
    """Registers that `dot_async` adds to in place."""

    def __init__(self, value: ir.Value, dtype: DType, shape: Shape) -> None:
        super().__init__(value)
        self.dtype, self.shape = dtype, shape

    def read(self) -> Tile:
        """The sums. `wait_for_dots` must have covered every product into them."""
        tracing.require_kernel_level("an accumulator")
        sums = build(AccumulatedOp, self._use(), dialect.tile_type(self.shape, self.dtype))
        return Tile(sums.result, self.dtype, self.shape)


def accumulator(start: Tile) -> Accumulator:
    """An accumulator that holds `start`, a matrix of f32 or i32."""
    return _accumulator(start, "accumulator")


def _accumulator(start: Any, what: str) -> Accumulator:
    schedule_by_hand("an accumulator")
    if not isinstance(start, Tile) or start.ndim != 2 or start.dtype not in (dtypes.f32, dtypes.i32):
        raise CompileError(f"{what}: the sums must start as a matrix of f32 or i32, not {describe(start)}")
    rows, columns = start.shape
    if rows < targets.WGMMA_M or not is_pow2(rows) or columns % _COLUMN_STEP:
        raise CompileError(
            f"{what}: the sums need a power of two of rows, {targets.WGMMA_M} or more, and a multiple of "
            f"{_COLUMN_STEP} columns; got {start.shape}. ti.dot takes any shape."
        )
    return Accumulator(build(NewAccumulatorOp, start._use()).result, start.dtype, start.shape)


def _in_shared_memory(view: Any, name: str, k_axis: int) -> tuple[ir.Value, int]:
    """The buffer under an operand, and which of its axes is summed."""
    while isinstance(view, Strided) and view.ndim == view.source.ndim == 2 and _only_permutes(view):
        view, k_axis = view.source, view.axes[k_axis]
    if not isinstance(view, SharedBuffer) or view.ndim != 2:
        raise CompileError(
            f"dot_async: `{name}` must be a whole matrix from a ring or from ti.shared, or its `.T`"
            f"{', or a tile' if name == 'a' else ''}; not {describe(view)}"
        )
    if view.dtype.itemsize != 2 and k_axis != 1:
        raise CompileError(
            f"dot_async: only 16-bit operands can be summed down a buffer's columns, and `{name}` holds {view.dtype}. "
            "Store it transposed, and pass its `.T`."
        )
    buffer = view._emit()
    kind = dialect.ViewType.of(buffer)
    if kind.layout is None:  # ti.shared leaves the layout to the passes, and tile.mma needs it now
        layout = SharedLayout.of(kind.static_shape, kind.dtype.itemsize)
        buffer.set_type(dataclasses.replace(kind, layout=layout).build())
    return buffer, k_axis


def _only_permutes(view: Strided) -> bool:
    return all(part is None for part in (*view.origin, *view.extents, *view.steps)) and set(view.axes) == {0, 1}


def dot_async(a: Any, b: Any, acc: Accumulator | Tile | None = None, *, tf32: bool = False) -> Accumulator:
    """Starts adding `a @ b` to `acc`, and gives `acc`. A tile or `None` first becomes a new accumulator.

    The operands are shared buffers or their `.T`, and `a` may be a tile of 16-bit floats. They must stay as they are
    until `wait_for_dots`. fp8 is summed as by `ti.dot` with `fast_accum`.
    """
    schedule_by_hand("dot_async")
    if isinstance(a, Tile) and (a.ndim != 2 or a.dtype not in (dtypes.f16, dtypes.bf16)):
        raise CompileError(f"dot_async: `a` in registers must be a matrix of f16 or bf16, not {describe(a)}")
    first, a_axis = (a._use(), 1) if isinstance(a, Tile) else _in_shared_memory(a, "a", 1)
    second, b_axis = _in_shared_memory(b, "b", 0)
    if a.dtype != b.dtype or not (a.dtype in _ELEMENTS or (tf32 and a.dtype == dtypes.f32)):
        raise CompileError(
            f"dot_async: the operands must both be one of {', '.join(map(str, _ELEMENTS))}, or f32 with `tf32=True`; "
            f"got {a.dtype} and {b.dtype}"
        )
    depth, step = a.shape[1], targets.WGMMA_K_BYTES // a.dtype.itemsize
    if depth != b.shape[0] or depth % step:
        raise CompileError(
            f"dot_async: cannot multiply {a.shape} by {b.shape}: the summed extents must be equal, and a multiple "
            f"of {step}"
        )
    shape, dtype, overwrite = (a.shape[0], b.shape[1]), accumulator_dtype(a.dtype), acc is None
    if not isinstance(acc, Accumulator):
        acc = _accumulator(zeros(shape, dtype) if acc is None else acc, "dot_async")
    if (acc.dtype, acc.shape) != (dtype, shape):
        raise CompileError(f"dot_async: the product is {dtype} of shape {shape}, and `acc` {acc.dtype} of {acc.shape}")
    build(MmaOp, acc._use(), first, second, (0, depth), (a_axis, b_axis), a.dtype.kind == "unsigned", overwrite)
    return acc


def wait_for_dots(pending: int = 0) -> None:
    """Waits for every `dot_async` but the latest `pending`."""
    schedule_by_hand("wait_for_dots")
    if not 0 <= static_int(pending, "wait_for_dots: `pending`") <= targets.MAX_STAGES:
        raise CompileError(f"wait_for_dots: `pending` must be from 0 to {targets.MAX_STAGES}, got {pending}")
    build(MmaWaitOp, int(pending))
