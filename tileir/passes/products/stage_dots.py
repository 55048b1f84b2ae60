from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func, math, scf

from tileir import dialect as tile
from tileir import dtypes, targets
from tileir.algebra.expr import Expr, axes_of
from tileir.algebra.linear import ceil_log2, round_up
from tileir.algebra.register_layout import RegisterLayout
from tileir.algebra.shared_layout import SWIZZLES
from tileir.analysis.indices import Indices
from tileir.analysis.vectors import closest_axis, whole_buffer_under
from tileir.dialect import functions
from tileir.dialect.buffers import buffer_type
from tileir.dialect.builders import broadcast, index
from tileir.dialect.declaration import Effect
from tileir.dialect.folded_ops import FillOp, LoadOp
from tileir.dialect.structure import (
    CONTROL,
    after,
    ancestor_in,
    before,
    block_of,
    effect_of,
    erase_dead_ops,
    in_loop,
    is_zero,
    ops_of,
    scalar_under,
    users,
    zero,
)
from tileir.dialect.tile_ops import DotOp, PermuteOp, ReduceOp
from tileir.dialect.types import Shape, ViewType, dtype_of, element_of, is_tile, shape_of, tile_type
from tileir.dialect.warp_ops import WarpMmaOp
from tileir.dialect.wgmma_ops import AccumulatedOp, MmaOp, MmaWaitOp, NewAccumulatorOp
from tileir.passes.base import Pass
from tileir.passes.memory.accesses import load_shared
from tileir.passes.products.dots import carried_accumulator, has_room, is_made_here, k_parts
from tileir.passes.products.prefetch import loads_behind, prefetch

_WGMMA_ELEMENTS = (dtypes.f16, dtypes.bf16, dtypes.e4m3, dtypes.e5m2, dtypes.i8)
_FP8_PROMOTION = 128
_WIDEST_PANEL = SWIZZLES[0] // 2  # of the 16-bit elements that tensor cores can transpose


@dataclass(frozen=True)
class StageDots(Pass, name="tile-stage-dots"):
    """Put each dot's operands in shared memory, and multiply by wgmma, by mma.sync or by a loop of FMAs."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        warps = functions.schedule_of(kernel).warps
        for dot in ops_of(kernel, DotOp):
            _absorb_addition(dot)
        erase_dead_ops(kernel)
        indices = Indices(kernel)
        dots = ops_of(kernel, DotOp)
        chained = len(dots) > 1 and any(map(is_made_here, dots))
        is_roomy = has_room(kernel, warps, indices)
        for dot in dots:
            dtype = dtype_of(dot.a.type)
            on_tensor_cores = dtype in _WGMMA_ELEMENTS or (dtype == dtypes.f32 and dot.tf32)
            on_tensor_cores = on_tensor_cores and not _outgrows_when_padded(dot, functions.target_of(kernel))
            if on_tensor_cores and not functions.target_of(kernel).has_wgmma:
                _by_warp_mma(dot, indices, warps, chained, is_roomy)
            elif on_tensor_cores and is_roomy and (parts := k_parts(dot, warps)) > 1:
                _by_wgmma_in_parts(dot, indices, parts)
            elif on_tensor_cores and warps >= targets.WARPGROUP_WARPS:
                _by_wgmma(dot, indices, warps, is_roomy)
            else:
                _by_fma(dot, indices)
        erase_dead_ops(kernel)


def _outgrows_when_padded(dot: DotOp, chip: targets.Target) -> bool:
    """A long, thin dot may fit as it is, and not at the least shape that tensor cores take."""
    (rows, depth), columns, itemsize = shape_of(dot.a.type), shape_of(dot.b.type)[1], dtype_of(dot.a.type).itemsize
    m, n, k = max(rows, targets.WGMMA_M), max(columns, 16), max(depth, targets.WGMMA_K_BYTES // itemsize)
    too_large = (m + n) * k * itemsize > chip.shared_bytes // 2 or m * n > targets.REGISTERS_PER_SM // 2
    return too_large and m * n * k >= 4 * rows * columns * depth and min(rows, columns, depth) < 16


def _absorb_addition(dot: DotOp) -> None:
    """`acc + dot(a, b)` is `dot(a, b, acc)`, up to the order of rounding."""
    (addition, *others) = users(dot.result) or [None]
    if others or not isinstance(addition, (arith.AddFOp, arith.AddIOp)) or not is_zero(dot.acc):
        return
    (other,) = (value for value in addition.operands if value != dot.result)
    if addition.operation.block == dot.operation.block and (
        block_of(other) != dot.operation.block
        or isinstance(other.owner, ir.Block)
        or other.owner.is_before_in_block(dot)
    ):
        dot.acc = other
        addition.result.replace_all_uses_with(dot.result)


@dataclass(frozen=True)
class _Operand:
    buffer: ir.Value
    k_axis: int


def _stage(
    dot: DotOp, value: ir.Value, k_axis: int, indices: Indices, padded: tuple[int, int] | None, as_f16: bool = False
) -> _Operand:
    """A buffer that holds an operand. `padded` gives the extents that tensor cores read: across K, and along it."""
    while isinstance(value.owner, PermuteOp):
        value, k_axis = value.owner.value, value.owner.axes[k_axis]
    if as_f16:
        with before(ancestor_in(block_of(value), dot)), dot.location:
            value = tile.convert(tile_type(shape_of(value.type), dtypes.f16), value)
    shape, dtype = shape_of(value.type), dtype_of(value.type)
    transposable = padded is None or (dtype.itemsize == 2 and padded[0] % 8 == 0)
    room = shape if padded is None else padded if k_axis else padded[::-1]
    if (buffer := whole_buffer_under(value, indices)) is not None and _is_unchanged_until(value.owner, dot):
        view = ViewType.of(buffer)
        assert view.layout
        inner = view.layout.inner
        suits = view.layout.swizzle and room[inner] == shape[inner] and room[k_axis] == shape[k_axis]
        if not isinstance(buffer.owner, tile.SharedOp):  # a ring's stage cannot grow
            suits = suits and room == shape
        if padded is None or (suits and (transposable or inner == k_axis)):
            layout = dataclasses.replace(view.layout, padded=tuple(map(max, room, view.layout.padded)))
            buffer.set_type(dataclasses.replace(view, layout=layout).build())
            return _Operand(buffer, k_axis)
    inner = _source_axis(value, indices) if transposable else k_axis
    if padded is not None and inner != k_axis and room[inner] > _WIDEST_PANEL:  # narrower panels are much slower
        room = tuple(round_up(extent, _WIDEST_PANEL) if axis == inner else extent for axis, extent in enumerate(room))
    anchor = ancestor_in(block_of(value), dot) if not is_zero(value) else dot  # outside the loops that do not change it
    with before(anchor), dot.location:
        buffer = tile.shared(buffer_type(shape, element_of(value.type), inner, room), "operand of dot")
        FillOp(buffer, value, zero_axis=k_axis if room[k_axis] != shape[k_axis] else None)
    with after(anchor):
        tile.free(buffer)
    return _Operand(buffer, k_axis)


def _in_registers(dot: DotOp, indices: Indices, is_roomy: bool) -> _Operand:
    for load in filter(in_loop, loads_behind(dot.a) or []):
        prefetch(load, indices, may_widen=is_roomy)
    return _Operand(dot.a, 1)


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


def _source_axis(value: ir.Value, indices: Indices) -> int:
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


def _by_fma(dot: DotOp, indices: Indices) -> None:
    a, b = _stage(dot, dot.a, 1, indices, None), _stage(dot, dot.b, 0, indices, None)
    shape, sums = shape_of(dot.result_type), element_of(dot.result_type)
    with before(dot):
        loop = scf.ForOp(index(0), index(shape_of(dot.a.type)[1]), index(1), [dot.acc])
        with ir.InsertionPoint(loop.body):
            factors = []
            for operand, axis in ((a, 0), (b, 1)):
                line = (shape[0], 1) if axis == 0 else (1, shape[1])
                coords: list[Expr] = [axes_of(line)[axis]] * 2
                coords[operand.k_axis] = indices[loop.induction_variable]
                value = load_shared(indices, operand.buffer, line, coords)
                if element_of(value.type) != sums:
                    value = tile.convert(tile_type(line, sums), value, from_unsigned=dot.unsigned)
                factors.append(broadcast(value, shape))
            (total,) = loop.inner_iter_args
            is_float = dtype_of(sums).is_float
            scf.YieldOp([math.fma(*factors, total) if is_float else arith.addi(arith.muli(*factors), total)])
    dot.result.replace_all_uses_with(loop.result)


def _by_wgmma(dot: DotOp, indices: Indices, warps: int, is_roomy: bool) -> None:
    (rows, columns), dtype = shape_of(dot.result_type), dtype_of(dot.a.type)
    shape = (max(rows, targets.WGMMA_M), max(columns, 8))
    layout = RegisterLayout.wgmma(shape, warps)
    depth = round_up(shape_of(dot.a.type)[1], targets.WGMMA_K_BYTES // dtype.itemsize)
    rows_read = round_up(layout.offsets[-1][0] + layout.thread_mask(0) + 1, targets.WGMMA_M)
    if dtype.itemsize == 2 and (rows, depth) == (shape[0], shape_of(dot.a.type)[1]) and is_made_here(dot):
        a = _in_registers(dot, indices, is_roomy)
    else:
        a = _stage(dot, dot.a, 1, indices, (rows_read, depth))
    b = _stage(dot, dot.b, 0, indices, (round_up(columns, 16), depth))

    def multiply(accumulator: ir.Value, start: int, end: int, overwrite: bool = False) -> None:
        MmaOp(accumulator, a.buffer, b.buffer, (start, end), (a.k_axis, b.k_axis), dot.unsigned, overwrite)
        MmaWaitOp()

    def begin(value: ir.Value) -> ir.Value:
        return NewAccumulatorOp(_padded(value, shape)).result

    def finish(accumulator: ir.Value) -> ir.Value:
        sums = AccumulatedOp(accumulator, tile_type(shape, element_of(dot.result_type))).result
        return sums if shape == (rows, columns) else tile.slice(dot.result_type, sums, (0, 0), (1, 1))

    loop = dot.parent.opview
    if dtype in (dtypes.e4m3, dtypes.e5m2) and not dot.fast_accum:
        with before(dot):
            total = dot.acc
            for start in range(0, depth, _FP8_PROMOTION):
                accumulator = begin(zero(dot.result_type))
                multiply(accumulator, start, min(start + _FP8_PROMOTION, depth), overwrite=True)
                total = arith.addf(total, finish(accumulator))
        dot.result.replace_all_uses_with(total)
    elif (number := carried_accumulator(dot)) is not None:
        with before(loop), dot.location:
            accumulator = begin(loop.initArgs[number])
        with before(dot):
            multiply(accumulator, 0, depth)
        with after(loop), dot.location:
            loop.results[number].replace_all_uses_with(finish(accumulator))
    else:
        with before(dot):
            multiply(accumulator := begin(dot.acc), 0, depth, overwrite=is_zero(dot.acc))
            dot.result.replace_all_uses_with(finish(accumulator))


def _by_wgmma_in_parts(dot: DotOp, indices: Indices, parts: int) -> None:
    """The parts of the first operand are stacked, so each has its own rows of the accumulator."""
    (rows, depth), columns, element = shape_of(dot.a.type), shape_of(dot.b.type)[1], element_of(dot.a.type)
    loop, number, total = dot.parent.opview, carried_accumulator(dot), element_of(dot.result_type)
    a, b = _in_registers(dot, indices, is_roomy=True), _stage(dot, dot.b, 0, indices, (round_up(columns, 16), depth))
    share, width = depth // parts, max(columns, 8)
    kind = tile_type((parts * rows, width), total)
    with before(loop), dot.location:
        accumulator = NewAccumulatorOp(zero(kind)).result
    with before(dot):
        cut = tile.reshape(tile_type((rows, parts, share), element), a.buffer)
        cut = tile.permute(tile_type((parts, rows, share), element), cut, (1, 0, 2))
        stacked = tile.reshape(tile_type((parts * rows, share), element), cut)
        MmaOp(accumulator, stacked, b.buffer, (0, share), (1, b.k_axis), parts=parts)
        MmaWaitOp()
    with after(loop), dot.location:
        sums = tile.reshape(tile_type((parts, rows, width), total), AccumulatedOp(accumulator, kind).result)
        sums = ReduceOp([tile_type((1, rows, width), total)], [sums], 0, "add").result
        sums = tile.reshape(tile_type((rows, width), total), sums)
        sums = sums if width == columns else tile.slice(dot.result_type, sums, (0, 0), (1, 1))
        first = loop.initArgs[number]
        loop.results[number].replace_all_uses_with(sums if is_zero(first) else arith.addf(first, sums))


def _by_warp_mma(dot: DotOp, indices: Indices, warps: int, chained: bool, is_roomy: bool) -> None:
    """With `chained`, a dot's result feeds another's first operand, so each warp should keep whole rows."""
    (rows, columns), dtype, k = shape_of(dot.result_type), dtype_of(dot.a.type), shape_of(dot.a.type)[1]
    shape, as_f16 = (max(rows, targets.MMA_M), max(columns, targets.MMA_N)), dtype in (dtypes.e4m3, dtypes.e5m2)
    depth = round_up(k, targets.MMA_K_BYTES // (2 if as_f16 else dtype.itemsize))
    in_registers = dtype.itemsize == 2 and (rows, depth) == (shape[0], k) and is_made_here(dot)
    a = _in_registers(dot, indices, is_roomy) if in_registers else _stage(dot, dot.a, 1, indices, (rows, depth), as_f16)
    b = _stage(dot, dot.b, 0, indices, (columns, depth), as_f16)

    def cost(column_warps: int) -> tuple[int, int]:
        """A warp's blocks of accumulators, then the blocks of operands that it loads or makes for them."""
        down, across = -(-rows // (16 * warps // column_warps)), -(-columns // (16 * column_warps))
        return down * across, down if chained or in_registers else down + across

    column_warps = min((1 << bit for bit in range(ceil_log2(warps) + 1)), key=cost)
    with before(dot):
        sums = _padded(dot.acc, shape)
        sums = WarpMmaOp(sums.type, sums, a.buffer, b.buffer, (a.k_axis, b.k_axis), column_warps, dot.unsigned).result
        whole = shape == (rows, columns)
        dot.result.replace_all_uses_with(sums if whole else tile.slice(dot.result_type, sums, (0, 0), (1, 1)))


def _padded(value: ir.Value, shape: Shape) -> ir.Value:
    element = element_of(value.type)
    if is_zero(value):
        return broadcast(zero(element), shape)
    if not is_tile((scalar := scalar_under(value)).type):
        return broadcast(scalar, shape)
    for axis, extent in enumerate(shape):
        have = shape_of(value.type)
        if have[axis] < extent:
            rest, grown = ((*have[:axis], n, *have[axis + 1 :]) for n in (extent - have[axis], extent))
            value = tile.concatenate(tile_type(grown, element), value, broadcast(zero(element), rest), axis)
    return value
