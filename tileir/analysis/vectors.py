"""How an access's elements lie in memory, and so how wide its instructions can be."""

from __future__ import annotations

import math

from mlir import ir

from tileir import dtypes, targets
from tileir.algebra.expr import Axis, Expr, axes_of
from tileir.analysis.indices import Indices, lanes_of
from tileir.dialect import functions
from tileir.dialect.folded_ops import AtomicRmwOp, LoadOp, MemoryOp
from tileir.dialect.types import ViewType, dtype_of, shape_of

WORTH_TRANSPOSING = range(2 * 1024, 64 * 1024 + 1)
"""Bytes. A smaller tile costs less than the barriers; a larger one may not fit."""
FEW_RUNS = 4
"""In a thread. So many are tested one by one, with no branch for the tiles that lie inside."""


def offset_of(op: MemoryOp, indices: Indices) -> Expr:
    return indices.offset(op.array, [indices[coord] for coord in op.coords])


def base_alignment(array: ir.Value, indices: Indices) -> int:
    return indices.facts(array).align if indices.is_argument(array) else targets.VECTOR_BYTES


def closest_axis(op: MemoryOp, indices: Indices) -> int:
    """The tile's axis along which neighbours are nearest in memory, as far as the facts tell."""
    layout = ViewType.of(op.array).layout
    unit_axis = layout.inner if layout else indices.facts(op.array).unit_axis
    offset = offset_of(op, indices)
    candidates = indices[op.coords[unit_axis]].axes if op.coords else []

    def distance(axis: Axis) -> tuple[float, int]:
        slope = offset.slope(axis)
        return abs(slope.constant) if slope is not None and slope.constant else float("inf"), -axis.axis

    return min(candidates or offset.axes, key=distance).axis if offset.axes else len(shape_of(op.lane_type)) - 1


def vector_width(op: MemoryOp, indices: Indices, axis: int) -> tuple[int, str]:
    """The most elements along `axis` that are adjacent and aligned, and why not 16 bytes' worth."""
    itemsize, extent = ViewType.of(op.array).dtype.itemsize, shape_of(op.lane_type)[axis]
    offset, alignment = offset_of(op, indices), base_alignment(op.array, indices)
    width, reason = targets.VECTOR_BYTES // itemsize, ""
    if extent % 2 == 0 and _is_uniform(offset, Axis(axis, extent), 2):  # neighbours share a word, and its load
        return 1, ""
    while width > 1:
        runs, lane = lanes_of(Axis(axis, extent), width)
        first = offset.substitute(runs) - lane.expr * itemsize
        if extent % width:
            reason = f"the tile's extent {extent} is not a multiple of {width}; round it up, and use a checked access"
        elif any(d.remainder and d.args[1] == 2**32 and lane in d.expr.variables for d in first.divisions()):
            reason = "the position is computed in i32, which may wrap inside a run; convert its parts to i64 first"
        elif lane in first.variables:
            reason = f"runs of {width} elements are not known to be adjacent; lay the tile along the array's rows"
        elif alignment % (width * itemsize):
            reason = f"the array's base and strides are multiples of only {alignment} bytes; align or pad it"
        elif first.divisor % (width * itemsize):
            reason = f"the position is not known to be a multiple of {width}; ti.assume can say so"
        else:
            break
        width //= 2
    return width, "" if width == extent else reason


def known_skew(op: MemoryOp, indices: Indices) -> int | None:
    """How many elements past an aligned vector a load's runs start, if that is a constant.

    The vectors around a run must be safe to read: nothing writes them, and each lies wholly in a row or outside it.
    """
    if not isinstance(op, LoadOp) or not indices.is_constant_memory(op.array):
        return None
    facts, shape = indices.facts(op.array), shape_of(op.lane_type)
    axis, width = Axis(op.axis % len(shape), shape[op.axis]), targets.VECTOR_BYTES // dtype_of(op.lane_type).itemsize
    if facts.align < targets.VECTOR_BYTES or not facts.whole_vectors or facts.unit_axis < 0 or axis.extent % width:
        return None
    coords = [indices[coord] for coord in op.coords]
    if [coord.slope(axis) for coord in coords] != [int(i == facts.unit_axis) for i in range(len(coords))]:
        return None
    if any(division.positive for coord in coords for division in coord.divisions()):  # known only under the mask
        return None
    if op.mask is not None and any(v.args and axis in v.expr.variables for v in indices[op.mask].variables):
        return None
    start = coords[facts.unit_axis] - axis.expr
    return None if (start - start.offset).divisor % width else start.offset % width


def atomic_width(op: AtomicRmwOp, indices: Indices) -> tuple[int, str]:
    """The most elements that the chip's `atom` and `red` take at once, or 0, and why not 16 bytes' worth."""
    dtype, chip = ViewType.of(op.array).dtype, functions.target_of(indices.kernel)
    if op.kind != "add" or not dtype.is_float or dtype.bits > 32:
        is_native = op.kind not in ("cas", "exchange") and dtype.bits >= 32 and (dtype.is_integer or op.kind == "add")
        return int(is_native), "only sums of f32, f16 and bf16 have vector atomics"
    if not chip.has_vector_atomics:
        return {dtypes.f16: 2, dtypes.f32: 1}.get(dtype, 0), f"{chip.name} has no vector atomics"
    if not indices.is_argument(op.array):
        return 4 // dtype.itemsize, "shared memory has no vector atomics"
    return targets.VECTOR_BYTES // dtype.itemsize, ""


def _is_uniform(expr: Expr, axis: Axis, width: int) -> bool:
    """Whether `expr` is the same throughout each aligned run of `width` along `axis`."""
    runs, lane = lanes_of(axis, width)
    return width == 1 or lane not in expr.substitute(runs).variables


def uniform_run(expr: Expr, axis: Axis, most: int) -> int:
    """The widest such run, from the power of two `most` down."""
    while not _is_uniform(expr, axis, most):
        most //= 2
    return most


def is_adjacent(op: MemoryOp, indices: Indices) -> bool:
    """Whether neighbours along the access's axis are neighbours in memory."""
    shape, itemsize = shape_of(op.lane_type), dtype_of(op.lane_type).itemsize
    return op.vector > 1 or offset_of(op, indices).slope(Axis(op.axis % len(shape), shape[op.axis])) == itemsize


def is_worth_transposing(op: MemoryOp, indices: Indices) -> bool:
    """Whether an access that a layout scatters gains from a trip through shared memory, to lanes that lie along it."""
    shape, itemsize = shape_of(op.lane_type), dtype_of(op.lane_type).itemsize
    return is_adjacent(op, indices) and math.prod(shape) * itemsize in WORTH_TRANSPOSING


def whole_buffer_under(value: ir.Value, indices: Indices) -> ir.Value | None:
    """The shared buffer that `value` is a plain read of, all of it."""
    op = value.owner
    if not isinstance(op, LoadOp) or op.mask is not None or indices.is_argument(op.array):
        return None
    shape = shape_of(value.type)
    whole = ViewType.of(op.array).shape == shape and tuple(indices[coord] for coord in op.coords) == axes_of(shape)
    return op.array if whole else None
