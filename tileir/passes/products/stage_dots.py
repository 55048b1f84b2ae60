from __future__ import annotations

from dataclasses import dataclass
from math import prod

from mlir import ir
from mlir.dialects import arith, func, math, scf

from tileir import dialect as tile
from tileir import dtypes, targets
from tileir.algebra.expr import Expr, axes_of
from tileir.algebra.linear import ceil_log2, is_pow2, round_up
from tileir.algebra.register_layout import RegisterLayout
from tileir.analysis.indices import Indices
from tileir.dialect import functions
from tileir.dialect.arithmetic_ops import ExpOp
from tileir.dialect.buffers import layout_of_buffer
from tileir.dialect.builders import aligned, broadcast, index
from tileir.dialect.folded_ops import LoadOp
from tileir.dialect.remarks import give_up
from tileir.dialect.structure import after, before, erase_dead_ops, in_loop, is_zero, ops_of, zero
from tileir.dialect.tile_ops import ApproximateOp, DotOp, ReduceOp, SliceOp
from tileir.dialect.types import dtype_of, element_of, shape_of, tile_type
from tileir.dialect.warp_ops import WarpMmaOp
from tileir.dialect.wgmma_ops import AccumulatedOp, MmaOp, MmaWaitOp, NewAccumulatorOp
from tileir.passes.base import Pass
from tileir.passes.memory.accesses import load_shared
from tileir.passes.memory.epilogue import is_in_wgmma_layout
from tileir.passes.products.accumulators import (
    Start,
    accumulator_shape,
    multiply_in_accumulators,
    new_accumulator,
    padded,
    read_accumulator,
    unpadded,
)
from tileir.passes.products.dots import (
    FP8,
    absorb_addition,
    carried_accumulator,
    has_room,
    is_made_beside,
    k_parts,
    runs_across_k,
    takes_tensor_cores,
    takes_wgmma,
)
from tileir.passes.products.operands import (
    Operand,
    OperandBuffers,
    interleaved,
    serve_threads_from_buffers,
    source_axis,
    untransposed,
)
from tileir.passes.products.prefetch import loads_behind, prefetch

_FP8_PROMOTION = 128
_FMA_VECTOR = 4
_TF32_BITS = -1 << 13
_INTERLEAVING_REGISTERS = 160
_ALWAYS_COMPUTED = (ApproximateOp, ExpOp, arith.MulFOp, arith.DivFOp, arith.MaximumFOp, math.ExpOp, math.FmaOp)


@dataclass(frozen=True)
class StageDots(Pass, name="tile-stage-dots"):
    """Put each dot's operands in shared memory, and multiply by wgmma, by mma.sync or by a loop of FMAs."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        if not (dots := ops_of(kernel, DotOp)):
            return
        for dot in dots:
            absorb_addition(dot)
        erase_dead_ops(kernel)
        _Stager(kernel).run()
        erase_dead_ops(kernel)
        serve_threads_from_buffers(Indices(kernel))


def _around_columns(operand: ir.Value) -> tuple[ir.Value, int]:
    """The tile that `operand` is one half of the columns of, and where it starts. Both halves share one buffer."""
    if isinstance(op := operand.owner, SliceOp) and op.steps == (1, 1):
        whole, (depth, columns) = op.shapes
        if whole == (depth, 2 * columns) and is_pow2(columns) and columns >= 16 and op.starts[1] % columns == 0:
            return op.value, op.starts[1]
    return operand, 0


def _registers(value: ir.Value, warps: int) -> int:
    return len(RegisterLayout.wgmma(accumulator_shape(value.type), warps).offsets)


def _in_own_registers(value: ir.Value) -> ir.Value:
    """ptxas serialises wgmma if a tf32 operand lies in an accumulator. Clearing its unused bits makes a copy."""
    if isinstance(value.owner, _ALWAYS_COMPUTED):
        return value
    bits = arith.bitcast(tile_type(shape_of(value.type), dtypes.i32), value)
    return arith.bitcast(value.type, arith.andi(*aligned(bits, arith.constant(element_of(bits.type), _TF32_BITS))))


class _Stager:
    def __init__(self, kernel: func.FuncOp) -> None:
        self.kernel, self.warps, self.indices = kernel, functions.schedule_of(kernel).warps, Indices(kernel)
        self.dots, self.buffers = ops_of(kernel, DotOp), OperandBuffers(self.indices)
        self.is_roomy = has_room(kernel, self.warps, self.indices)
        self.waits_at_once = functions.hand_schedule_of(kernel) is not None
        """A hand schedule counts the groups that may run on, and so must not find others among them."""
        self.chained = len(self.dots) > 1 and any(is_made_beside(dot.a, dot) for dot in self.dots)
        """One dot's result feeds another's first operand, so each warp should keep whole rows."""
        self.starts: dict[DotOp, Start] = {}

    def run(self) -> None:
        for dot in self.dots:
            if not takes_tensor_cores(dot, self.kernel):
                self.by_fma(dot)
            elif not takes_wgmma(dot, self.kernel, self.warps):
                self.by_warp_mma(dot)
            elif self.is_roomy and (parts := k_parts(dot, self.warps)) > 1:
                self.by_wgmma_in_parts(dot, parts)
            else:
                self.by_wgmma(dot)
        multiply_in_accumulators(self.kernel, self.starts)

    def in_registers(self, dot: DotOp) -> Operand:
        may_copy = self.is_roomy and functions.target_of(self.kernel).has_tma
        for load in filter(in_loop, loads_behind(dot.a) or []):
            prefetch(load, self.indices, may_widen=self.is_roomy, may_copy=may_copy)
        return Operand(dot.a, 1)

    def by_fma(self, dot: DotOp) -> None:
        """A trip takes whole vectors of K, so that LLVM can join the loads of an operand that lies along it."""
        operands = self.buffers.stage(dot, dot.a, 1, None), self.buffers.stage(dot, dot.b, 0, None)
        depth, vector = shape_of(dot.a.type)[1], min(targets.VECTOR_BYTES // dtype_of(dot.a.type).itemsize, _FMA_VECTOR)
        # Two vectors hide each other's loads. But if both operands lie along K, the registers hold only one of each.
        are_along_k = all(layout_of_buffer(operand.buffer).inner == operand.k_axis for operand in operands)
        step = next(step for step in (vector if are_along_k else 2 * vector, vector, 1) if depth % step == 0)
        with before(dot):
            loop = scf.ForOp(index(0), index(depth), index(step), [dot.acc])
            with ir.InsertionPoint(loop.body):
                (total,), is_float = loop.inner_iter_args, dtype_of(dot.result_type).is_float
                for k in (self.indices[loop.induction_variable] + i for i in range(step)):
                    a, b = (self.line(dot, operand, axis, k) for axis, operand in enumerate(operands))
                    total = math.fma(a, b, total) if is_float else arith.addi(arith.muli(a, b), total)
                scf.YieldOp([total])
        dot.result.replace_all_uses_with(loop.result)

    def line(self, dot: DotOp, operand: Operand, axis: int, k: Expr) -> ir.Value:
        """The operand's elements at `k`, which run along `axis` of the result, repeated along the other."""
        shape, element = shape_of(dot.result_type), element_of(dot.result_type)
        line = (shape[0], 1) if axis == 0 else (1, shape[1])
        coords: list[Expr] = [axes_of(line)[axis]] * 2
        coords[operand.k_axis] = k
        value = load_shared(self.indices, operand.buffer, line, coords)
        if element_of(value.type) != element:
            value = tile.convert(tile_type(line, element), value, from_unsigned=dot.unsigned)
        return broadcast(value, shape)

    def by_wgmma(self, dot: DotOp) -> None:
        (rows, k), dtype = shape_of(dot.a.type), dtype_of(dot.a.type)
        layout = RegisterLayout.wgmma(accumulator_shape(dot.result_type), self.warps)
        depth = round_up(k, targets.WGMMA_K_BYTES // dtype.itemsize)
        rows_read = round_up(layout.offsets[-1][0] + layout.thread_mask(0) + 1, targets.WGMMA_M)
        # wgmma transposes only 16-bit elements. Threads can read others from a buffer either way round.
        is_turned = dtype == dtypes.f32 and in_loop(dot) and runs_across_k(dot.a, 1, self.indices)
        source, k_axis = untransposed(dot.a, 1)
        changes_warps = k_axis == 0 and is_in_wgmma_layout(source)  # so it passes through shared memory anyway
        is_made = dtype.itemsize == 2 and is_made_beside(dot.a, dot) and not changes_warps
        interleaves = dtype == dtypes.f32 and self.can_interleave(dot, layout)
        if in_registers := (is_made or is_turned or interleaves) and rows >= targets.WGMMA_M and k == depth:
            a = self.in_registers(dot)
        else:
            a = self.buffers.stage(dot, dot.a, 1, (rows_read, depth))
        whole, first_column = _around_columns(dot.b) if dtype in FP8 else (dot.b, 0)
        if in_registers and interleaves:
            with before(dot):
                dot.a = interleaved(_in_own_registers(dot.a), 1)
            b = self.buffers.stage_interleaved(dot, (self.padded_columns(whole), depth))
        else:
            b = self.buffers.stage(dot, whole, 0, (self.padded_columns(whole), depth))

        def start(accumulator: ir.Value, overwrite: bool, span: tuple[int, int] = (0, depth)) -> None:
            first = dot.a if in_registers else a.buffer
            MmaOp(accumulator, first, b.buffer, span, (a.k_axis, b.k_axis), dot.unsigned, overwrite, 1, first_column)
            if self.waits_at_once:
                MmaWaitOp()

        if dtype not in FP8 or dot.fast_accum:
            self.starts[dot] = start
            return
        with before(dot):
            total = dot.acc
            for first in range(0, depth, _FP8_PROMOTION):
                start(
                    accumulator := new_accumulator(dot.result_type), True, (first, min(first + _FP8_PROMOTION, depth))
                )
                part = read_accumulator(accumulator, dot.result_type)
                total = part if is_zero(total) else arith.addf(total, part)
        dot.result.replace_all_uses_with(total)

    def can_interleave(self, dot: DotOp, layout: RegisterLayout) -> bool:
        """Whether the first operand lies as a dot left it, and threads write the second's buffer anyway."""
        is_copied = isinstance(untransposed(dot.b, 0)[0].owner, LoadOp) and not runs_across_k(dot.b, 0, self.indices)
        has_whole_rows = all(bit is None or bit[0] == 0 for bit in layout.warps)
        # The operand is held twice while it is copied, beside the sums and the second operand on its way.
        held = sum(_registers(value, self.warps) for value in (dot.a, dot.a, dot.acc))
        fits = held + prod(shape_of(dot.b.type)) // (self.warps * targets.WARP) <= _INTERLEAVING_REGISTERS
        return has_whole_rows and fits and is_made_beside(dot.a, dot) and is_in_wgmma_layout(dot.a) and not is_copied

    def padded_columns(self, operand: ir.Value) -> int:
        """Those that wgmma reads. A buffer that may run along them takes 16, its narrowest swizzled row."""
        (source, k_axis), columns = untransposed(operand, 0), shape_of(operand.type)[1]
        is_along_k = isinstance(source.owner, LoadOp) and source_axis(source, self.indices) == k_axis
        step = targets.wgmma_column_step(dtype_of(operand.type).is_integer)
        return round_up(columns, step if is_along_k and columns > 16 else 16)

    def by_wgmma_in_parts(self, dot: DotOp, parts: int) -> None:
        """The parts of the first operand are stacked, so each has its own rows of the accumulator."""
        (rows, depth), columns, element = shape_of(dot.a.type), shape_of(dot.b.type)[1], element_of(dot.a.type)
        loop, number, total = dot.parent.opview, carried_accumulator(dot), element_of(dot.result_type)
        a, b = self.in_registers(dot), self.buffers.stage(dot, dot.b, 0, (round_up(columns, 16), depth))
        share, width = depth // parts, max(columns, targets.MMA_N)
        kind = tile_type((parts * rows, width), total)
        with before(loop), dot.location:
            accumulator = NewAccumulatorOp(zero(kind)).result
        with before(dot):
            cut = tile.reshape(tile_type((rows, parts, share), element), a.buffer)
            cut = tile.permute(tile_type((parts, rows, share), element), cut, (1, 0, 2))
            stacked = tile.reshape(tile_type((parts * rows, share), element), cut)
            MmaOp(accumulator, stacked, b.buffer, (0, share), (1, b.k_axis), parts=parts)
            if self.waits_at_once:
                MmaWaitOp()
        with after(loop), dot.location:
            sums = tile.reshape(tile_type((parts, rows, width), total), AccumulatedOp(accumulator, kind).result)
            sums = ReduceOp([tile_type((1, rows, width), total)], [sums], 0, "add").result
            sums = unpadded(tile.reshape(tile_type((rows, width), total), sums), dot.result_type)
            first = loop.initArgs[number]
            loop.results[number].replace_all_uses_with(sums if is_zero(first) else arith.addf(first, sums))

    def multiplies_fp8(self, dot: DotOp) -> bool:
        """By mma.sync, with no widening. A chip may keep few bits of such a sum, and cannot transpose bytes."""
        if not functions.target_of(self.kernel).has_fp8_mma_sync:
            return False
        if runs_across_k(dot.a, 1, self.indices) or runs_across_k(dot.b, 0, self.indices):
            give_up(dot, "dot: threads widen fp8 to f16, as an operand is not stored along K; store it so")
        elif not dot.fast_accum and not (is_zero(dot.acc) and shape_of(dot.a.type)[1] <= _FP8_PROMOTION):
            give_up(dot, "dot: threads widen fp8 to f16, to keep a long sum's bits; pass fast_accum=True")
        else:
            return True
        return False

    def by_warp_mma(self, dot: DotOp) -> None:
        (rows, k), columns, dtype = shape_of(dot.a.type), shape_of(dot.b.type)[1], dtype_of(dot.a.type)
        as_f16 = dtype in FP8 and not self.multiplies_fp8(dot)
        depth = round_up(k, targets.MMA_K_BYTES // (2 if as_f16 else dtype.itemsize))
        in_registers = dtype.itemsize == 2 and k == depth and is_made_beside(dot.a, dot)
        a = self.in_registers(dot) if in_registers else self.buffers.stage(dot, dot.a, 1, (rows, depth), as_f16)
        b = self.buffers.stage(dot, dot.b, 0, (columns, depth), as_f16)

        def cost(column_warps: int) -> tuple[int, int]:
            """A warp's blocks of the accumulator, then the blocks of operands that it loads or makes for them."""
            down, across = -(-rows // (16 * self.warps // column_warps)), -(-columns // (16 * column_warps))
            return down * across, down if self.chained or in_registers else down + across

        column_warps = min((1 << bit for bit in range(ceil_log2(self.warps) + 1)), key=cost)
        with before(dot):
            acc = padded(dot.acc, (rows, max(columns, targets.MMA_N)))
            made = WarpMmaOp(acc.type, acc, a.buffer, b.buffer, (a.k_axis, b.k_axis), column_warps, dot.unsigned)
            dot.result.replace_all_uses_with(unpadded(made.result, dot.result_type))
