from __future__ import annotations

import functools
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func, math

from tileir import dialect as tile
from tileir import dtypes
from tileir.algebra.expr import Axis, Expr, axes_of
from tileir.algebra.linear import ceil_pow2
from tileir.analysis.bounds import as_limit, tests_of
from tileir.analysis.indices import Indices, at
from tileir.analysis.vectors import uniform_run
from tileir.dialect import functions
from tileir.dialect.builders import aligned, broadcast, clone_with
from tileir.dialect.folded_ops import SCALED_FP8, LoadOp, RefillOp
from tileir.dialect.remarks import give_up, remark
from tileir.dialect.structure import after, before, erase_dead_ops, is_zero, ops_of, zero
from tileir.dialect.tile_ops import BroadcastOp, ConvertOp, DotOp
from tileir.dialect.types import ViewType, dtype_of, element_of, is_tile, shape_of, tile_type
from tileir.passes.base import Pass
from tileir.passes.index_builder import Builder
from tileir.passes.products.dots import absorb_addition, runs_across_k
from tileir.passes.products.operands import transposed, untransposed
from tileir.passes.products.prefetch import loads_behind


@dataclass(frozen=True)
class FactorScales(Pass, name="tile-factor-scales"):
    """Multiply two decoded fp8 views as fp8, and scale the product, where the scales do not vary along the dot's K."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        if not functions.target_of(kernel).has_wgmma:
            return
        sides = [(dot, _ScaledCodes.of(dot.a, 1), _ScaledCodes.of(dot.b, 0)) for dot in ops_of(kernel, DotOp)]
        if not (scaled := [(dot, a, b) for dot, a, b in sides if a and b]):
            return
        indices = Indices(kernel)
        for dot, a, b in scaled:
            if obstacle := _obstacle(dot, a, b, indices):
                give_up(dot, f"dot: threads decode both fp8 operands, as {obstacle}")
            else:
                _factor(dot, a, b, indices)
        erase_dead_ops(kernel)


@dataclass(frozen=True)
class _ScaledCodes:
    """An operand that is a load of fp8 codes times `scales`, with zeros where the load is refused."""

    load: LoadOp
    format: ir.Type
    scales: list[ir.Value]
    k_axis: int
    """Of the load, which the dot may take transposed."""

    @staticmethod
    def of(operand: ir.Value, k_axis: int) -> _ScaledCodes | None:
        value, k_axis = untransposed(operand, k_axis)
        mask, scales = None, []
        if isinstance(refill := value.owner, RefillOp) and is_zero(refill.fill):
            value, mask = refill.value, refill.mask
        if isinstance(value.owner, ir.Block) or SCALED_FP8 not in value.owner.attributes:
            return None
        while not isinstance(op := value.owner, arith.BitcastOp):
            if isinstance(op, arith.MulFOp):
                scales.append(op.rhs.owner.value if isinstance(op.rhs.owner, BroadcastOp) else op.rhs)
            elif not isinstance(op, ConvertOp):
                return None
            value = op.operands[0]
        codes = op.in_
        while isinstance(codes.owner, ConvertOp) and dtype_of(codes.owner.value.type) in (dtypes.i8, dtypes.i32):
            codes = codes.owner.value
        load = codes.owner
        is_plain = isinstance(load, LoadOp) and dtype_of(codes.type) == dtypes.i8 and load.fill is None
        if not is_plain or (load.mask is None) != (mask is None) or load.mask != mask:
            return None
        return _ScaledCodes(load, element_of(value.type), scales, k_axis)

    def mask(self, indices: Indices) -> Expr:
        return Expr.of(1) if self.load.mask is None else indices[self.load.mask]


def _obstacle(dot: DotOp, a: _ScaledCodes, b: _ScaledCodes, indices: Indices) -> str | None:
    """The cause, and after a semicolon the cure."""
    if (dtype := dtype_of(dot.a.type)) not in (dtypes.f16, dtypes.bf16, dtypes.f32):
        return f"their values are {dtype}; decode to f16 or bf16"
    if dtype == dtypes.f32 and not dot.tf32:
        return "fp8 sums have fewer bits than f32; decode to a 16-bit `dtype`, or pass tf32=True"
    if a.format != b.format:
        return "their formats differ; give both one format"
    for side in (a, b):
        if any(is_tile(scale.type) and shape_of(scale.type)[side.k_axis] > 1 for scale in side.scales):
            return "a scale may change within the tile's K; step through K by a constant that divides the block"
        if ViewType.of(side.load.array).access == "shared":  # wgmma would read the buffer itself, as integers
            return "its words are in shared memory; read them from the array"
        if runs_across_k(side.load.result, side.k_axis, indices):
            return "one is not stored along K; store it so"
        if not _accepts_a_corner(side.mask(indices), indices):
            return "a tile may start outside its view; read from positions that cannot be negative"
    return None


def _accepts_a_corner(mask: Expr, indices: Indices) -> bool:
    """Whether no lane passes unless all those before it do, on each axis."""
    for test in tests_of(mask):
        limit = as_limit(test)
        slopes = [limit and limit[0].slope(axis) for axis in test.axes]
        if not all(slope is not None and (slope.constant or 0) > 0 for slope in slopes):
            return False
    return Builder(indices, 2).can_build(mask)


def _factor(dot: DotOp, a: _ScaledCodes, b: _ScaledCodes, indices: Indices) -> None:
    absorb_addition(dot)
    first, second = _as_fp8(a, 1), _as_fp8(b, 0)
    with before(dot):
        scales = [_oriented(_scale(side, indices), side, k_axis) for side, k_axis in ((a, 1), (b, 0)) if side.scales]
        sums = tile.dot(dot.result_type, first, second, zero(dot.result_type), fast_accum=dot.fast_accum)
        total = math.fma(sums, broadcast(_product_of(scales), shape_of(sums.type)), dot.acc)
    remark(dot, f"on the {dtype_of(a.format)} codes, scaled afterwards")
    dot.result.replace_all_uses_with(total)


def _as_fp8(side: _ScaledCodes, k_axis: int) -> ir.Value:
    with after(side.load):
        kind = tile_type(shape_of(side.load.result_type), side.format)
        return _oriented(clone_with(side.load, list(side.load.operands), [kind]).result, side, k_axis)


def _oriented(value: ir.Value, side: _ScaledCodes, k_axis: int) -> ir.Value:
    return value if side.k_axis == k_axis else transposed(value)


def _product_of(values: list[ir.Value]) -> ir.Value:
    return functools.reduce(lambda left, right: arith.mulf(*aligned(left, right)), values)


def _scale(side: _ScaledCodes, indices: Indices) -> ir.Value:
    """It is 0 for a block that has no code in bounds, since the scale that lies there may be a NaN."""
    scale, shape, across = _product_of(side.scales), shape_of(side.load.result_type), 1 - side.k_axis
    block, axis = ceil_pow2(shape[across]), Axis(across, shape[across])
    for load in loads_behind(scale) or []:
        block = functools.reduce(lambda most, coord: uniform_run(indices[coord], axis, most), load.coords, block)
    corner = [Expr.of(0)] * 2
    corner[across] = axes_of(shape)[across] // block * block
    has_codes = at(side.mask(indices), corner)
    if has_codes == 1:
        return scale
    return arith.select(*aligned(Builder(indices, 2).condition(has_codes), scale, zero(element_of(scale.type))))
