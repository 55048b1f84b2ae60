"""The shared buffers that hold dots' operands: one for each value, however many dots and threads read it."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from mlir import ir

from tileir import dialect as tile
from tileir import dtypes
from tileir.algebra.linear import round_up
from tileir.algebra.shared_layout import SWIZZLES
from tileir.analysis.indices import Indices
from tileir.analysis.lookahead import is_settled
from tileir.analysis.vectors import closest_axis, whole_buffer_under
from tileir.dialect.access_ops import FreeOp, SharedOp
from tileir.dialect.buffers import buffer_type
from tileir.dialect.builders import broadcast, clone_with
from tileir.dialect.declaration import Effect
from tileir.dialect.folded_ops import FillOp, LoadOp
from tileir.dialect.structure import (
    CONTROL,
    after,
    ancestor_in,
    before,
    block_of,
    effect_of,
    is_zero,
    ops_of,
    scalar_under,
    users,
    zero,
)
from tileir.dialect.tile_ops import DotOp, PermuteOp
from tileir.dialect.types import ViewType, dtype_of, element_of, is_tile, shape_of, tile_type
from tileir.passes.memory.accesses import load_shared

_WIDEST_PANEL = SWIZZLES[0] // 2  # of the 16-bit elements that tensor cores can transpose


@dataclass(frozen=True)
class Operand:
    buffer: ir.Value
    k_axis: int


def transposed_type(kind: ir.Type) -> ir.Type:
    return tile_type(shape_of(kind)[::-1], element_of(kind))


def transposed(value: ir.Value) -> ir.Value:
    kind = transposed_type(value.type)
    if isinstance(value.owner, PermuteOp) and value.owner.axes == (1, 0):
        return value.owner.value
    if not is_tile((scalar := scalar_under(value)).type):
        return broadcast(scalar, shape_of(kind))
    return zero(kind) if is_zero(value) else tile.permute(kind, value, (1, 0))


def untransposed(value: ir.Value, k_axis: int) -> tuple[ir.Value, int]:
    """The tile under any transposes, and its summed axis."""
    while isinstance(value.owner, PermuteOp):
        value, k_axis = value.owner.value, value.owner.axes[k_axis]
    return value, k_axis


def interleaved(value: ir.Value, k_axis: int) -> ir.Value:
    """With the even places of every eight along K before the odd ones.

    A lane holds neighbours of a dot's result, and takes elements four apart of a tf32 operand. So in this order the
    one serves as the other, and the product is the same if the second operand has it too.
    """
    shape, element = shape_of(value.type), element_of(value.type)
    head, tail = (*shape[:k_axis], shape[k_axis] // 8), shape[k_axis + 1 :]
    axes = (0, 2, 1, 3) if k_axis == 0 else (0, 1, 3, 2)
    pairs = tile.reshape(tile_type((*head, 4, 2, *tail), element), value)
    return tile.reshape(value.type, tile.permute(tile_type((*head, 2, 4, *tail), element), pairs, axes))


class OperandBuffers:
    """Give it the dots in program order."""

    def __init__(self, indices: Indices) -> None:
        self._indices = indices
        self._frees: dict[ir.Value, dict[tuple[ir.Type, int | None], FreeOp]] = {}
        """For each staged value, the end of its buffer of each form."""
        self._interleaved: dict[tuple[ir.Value, int], ir.Value] = {}

    def stage_interleaved(self, dot: DotOp, padded: tuple[int, int]) -> Operand:
        value, k_axis = key = untransposed(dot.b, 0)
        if key not in self._interleaved:
            with before(ancestor_in(block_of(value), dot)), dot.location:
                self._interleaved[key] = interleaved(value, k_axis)
        return self.stage(dot, self._interleaved[key], k_axis, padded)

    def stage(
        self, dot: DotOp, value: ir.Value, k_axis: int, padded: tuple[int, int] | None, as_f16: bool = False
    ) -> Operand:
        """`padded` gives the extents that tensor cores read: across K, and along it."""
        value, k_axis = untransposed(value, k_axis)
        if as_f16:
            with before(ancestor_in(block_of(value), dot)), dot.location:
                value = tile.convert(tile_type(shape_of(value.type), dtypes.f16), value)
        shape, dtype = shape_of(value.type), dtype_of(value.type)
        is_f64 = dtype == dtypes.f64  # which threads load one by one, from a buffer of any form
        transposable = padded is None or is_f64 or (dtype.itemsize == 2 and padded[0] % 8 == 0)
        room = shape if padded is None else padded if k_axis else padded[::-1]
        buffer = whole_buffer_under(value, self._indices)
        if buffer is not None and _is_unchanged_until(value.owner, dot):
            view = ViewType.of(buffer)
            assert view.layout
            inner = view.layout.inner
            suits = (view.layout.swizzle or is_f64) and room[inner] == shape[inner] and room[k_axis] == shape[k_axis]
            if not isinstance(buffer.owner, SharedOp):  # a pipe's stage cannot grow
                suits = suits and room == shape
            if padded is None or (suits and (transposable or inner == k_axis)):
                layout = dataclasses.replace(view.layout, padded=tuple(map(max, room, view.layout.padded)))
                buffer.set_type(dataclasses.replace(view, layout=layout).build())
                return Operand(buffer, k_axis)
        inner = source_axis(value, self._indices) if transposable else k_axis
        if (
            padded is not None and not is_f64 and inner != k_axis and room[inner] > _WIDEST_PANEL
        ):  # narrower panels are much slower
            room = tuple(round_up(n, _WIDEST_PANEL) if axis == inner else n for axis, n in enumerate(room))
        zero_axis = k_axis if room[k_axis] != shape[k_axis] else None
        kind = buffer_type(shape, element_of(value.type), inner, room)
        return Operand(self._buffer(dot, value, kind, zero_axis), k_axis)

    def _buffer(self, dot: DotOp, value: ir.Value, kind: ir.Type, zero_axis: int | None) -> ir.Value:
        anchor = dot if is_zero(value) else ancestor_in(block_of(value), dot)  # outside the loops that do not change it
        forms = {} if is_zero(value) else self._frees.setdefault(value, {})
        if (free := forms.get((kind, zero_axis))) is not None:
            free.move_after(anchor)
            return free.view
        if forms and isinstance(load := value.owner, LoadOp):  # a load goes to one buffer, so each form has its own
            with before(load):
                value = clone_with(load, list(load.operands), [value.type]).result
        with before(anchor), dot.location:
            buffer = tile.shared(kind, "operand of dot")
            FillOp(buffer, value, zero_axis=zero_axis)
        with after(anchor):
            forms[kind, zero_axis] = FreeOp(buffer)
        return buffer


def serve_threads_from_buffers(indices: Indices) -> None:
    """Where a loaded operand has other uses, they read its buffer, so that the load can go straight there."""
    for fill in ops_of(indices.kernel, FillOp):
        load, block = fill.value.owner, fill.operation.block
        if not isinstance(load, LoadOp) or fill.barrier is not None or load.operation.block != block:
            continue
        uses = [(use.owner, use.operand_number) for use in load.result.uses if use.owner != fill]
        if not uses or not is_settled(load, fill, indices):
            continue
        readers = {ancestor_in(block, user) for user, _ in uses}
        first = next(op for op in block if op in readers)
        free = next(user for user in users(fill.buffer) if isinstance(user, FreeOp))
        if first.is_before_in_block(fill):
            fill.buffer.owner.move_before(first)
            fill.move_before(first)
        with before(free if free.is_before_in_block(first) else first):
            copy = load_shared(indices, fill.buffer, shape_of(load.result_type))
        for user, number in uses:
            user.operands[number] = copy


def _is_unchanged_until(load: ir.OpView, dot: DotOp) -> bool:
    if load.operation.block != dot.operation.block:
        return False
    ops = list(dot.operation.block)
    between = ops[ops.index(load) : ops.index(dot)]
    return not any(
        isinstance(op, CONTROL)
        or (effect_of(op) == Effect.WRITE and not isinstance(op, FillOp))
        or (isinstance(op, FillOp) and op.barrier is not None)
        for op in between
    )


def source_axis(value: ir.Value, indices: Indices) -> int:
    """The axis that is contiguous where the tile comes from, so that filling the buffer transposes nothing."""
    pending, seen = [value], set()
    while pending:
        op = pending.pop(0).owner
        if isinstance(op, LoadOp):
            return closest_axis(op, indices)
        if not isinstance(op, ir.Block) and op not in seen:
            seen.add(op)
            pending += [operand for operand in op.operands if shape_of(operand.type) == shape_of(value.type)]
    return 1
