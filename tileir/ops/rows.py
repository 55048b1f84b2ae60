"""Ops that summarise each row of the last axis, and then rescale its elements: softmax and the norms."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import tileir as ti
from tileir import targets
from tileir.frameworks.operands import Call, Operand, Shape
from tileir.ops.copy import apart
from tileir.ops.row_kernels import MAX_SPLITS, RowOp, kept_rows, long_rows, summarise_parts, whole_rows
from tileir.ops.tiling import cdiv, covering, working_type

_WIDTHS = (16, 64, 128, 256, 512, 768, 1024, 1536, 2048, 3072, 4096, 5120, 6144, 8192, 12288, 16384, 24576, 32768)
_LEAST_TILE_ELEMENTS = 2048
_ELEMENTS_PER_WARP = 1024
_LONG_TILE, _TRANSPOSED_TILE = (1, 8192), (64, 64)
_BLOCKS_PER_SM = 4
_LONGEST_IN_REGISTERS = 16384  # of many rows. A longer one leaves its block alone on an SM, to load and store by turns
_RESERVED_BYTES = 2048


_KEPT = kept_rows.options(warps=8), (1, 8192)
_KEPT_WIDELY = kept_rows.options(warps=16), (1, 12288)
"""For rows that are unaligned, or that leave room for only two blocks on an SM."""


class Plan(NamedTuple):
    kernel: ti.Kernel
    tile: Shape
    blocks: int
    splits: int
    """The blocks that share a row, or 0 if rows stay in registers."""


@functools.lru_cache(maxsize=1024)
def choose_plan(rows: int, length: int, dtype: ti.DType, is_transposed: bool, sm_count: int) -> Plan:
    widest = _WIDTHS[-1] * 4 // working_type(dtype).itemsize
    if length <= (_TRANSPOSED_TILE[1] if is_transposed else widest):
        width = covering(length, _WIDTHS)
        height = 1 << (cdiv(_LEAST_TILE_ELEMENTS, width) - 1).bit_length()
        warps = 1 << (max(height * width // _ELEMENTS_PER_WARP, 4).bit_length() - 1)
        return Plan(whole_rows.options(warps=warps), (height, width), cdiv(rows, height), 0)
    tile = _TRANSPOSED_TILE if is_transposed else _LONG_TILE
    blocks = cdiv(rows, tile[0])
    splits = min(_BLOCKS_PER_SM * sm_count // blocks, cdiv(length, tile[1]), MAX_SPLITS)
    return Plan(long_rows, tile, blocks, max(splits, 1))


def apply(op: RowOp, x: Any, weight: Any, bias: Any, eps: float | None, out: Any) -> Any:
    call = Call(op.name)
    source = call.input("x", x)
    if not source.shape:
        raise call.refusal("`x` needs at least one axis, and its shape is ()")
    if out is None and not source.dtype.is_float:
        raise call.refusal(f"the result cannot be {source.dtype}, as `x` is. Pass an `out` of floats.")
    vectors = _vector(call, "weight", weight, source), _vector(call, "bias", bias, source)
    result = call.output(out, source.shape, source.dtype)
    source = apart(call, source, result, in_place=True)
    weight, bias = (None if vector is None else apart(call, vector, result).value for vector in vectors)
    if not all(source.shape):
        return call.result()

    rows, length = math.prod(source.shape[:-1]), source.shape[-1]
    is_transposed = source.unit_axis == -2 and source.shape[-2] >= _TRANSPOSED_TILE[0] // 4
    is_plain = source.array is not None and source.dtype.is_float and source.dtype.itemsize > 1 and not is_transposed
    if is_plain and rows >= call.sm_count and (width := _kept_width(length, source.dtype, call.target)):
        flat = _as_vectors(source, result)
        read, written = flat or (source, result)
        arguments = read.value, weight, bias, written.value, eps, length if flat else None
        is_one_of_two = 3 * width * source.dtype.itemsize > call.target.shared_bytes
        keeping, step = _KEPT_WIDELY if is_one_of_two or not source.suits_tma(-1) else _KEPT
        call.on_stream(keeping)[rows](*arguments, name=op.name, tile=step, width=width)
        return call.result()

    kernel, tile, blocks, splits = choose_plan(rows, length, source.dtype, is_transposed, call.sm_count)
    constants = {"name": op.name, "tile": tile, "has_holes": source.array is None}
    if not splits:
        call.on_stream(kernel)[blocks](source.value, weight, bias, result.value, eps, **constants)
        return call.result()
    parts = None
    if splits > 1:
        parts = call.scratch((len(op.nothing), rows, splits), working_type(source.dtype)).value
        call.on_stream(summarise_parts)[blocks, splits](source.value, parts, **constants)
    call.on_stream(kernel)[blocks, splits](source.value, weight, bias, result.value, eps, parts, **constants)
    return call.result()


def _as_vectors(x: Operand, out: Operand) -> tuple[Operand, Operand] | None:
    """Both as vectors, if their rows start off 16 bytes, and in step with each other."""
    length, size, itemsize = x.shape[-1], math.prod(x.shape), x.dtype.itemsize
    if out.array is None or itemsize != out.dtype.itemsize or length * itemsize % targets.VECTOR_BYTES == 0:
        return None
    flat = x.reshaped((size,)), out.reshaped((size,))
    return flat if all(vector.suits_tma(-1) for vector in flat) else None


def _kept_width(length: int, dtype: ti.DType, chip: targets.Target) -> int | None:
    """The elements of shared memory for a row and the vector before it, such that the most blocks share an SM."""
    if length * working_type(dtype).itemsize <= _LONGEST_IN_REGISTERS * 4:
        return None
    for blocks in range(_BLOCKS_PER_SM, 1, -1):  # one block alone is slower than reading the row twice
        width = (chip.shared_bytes // blocks - _RESERVED_BYTES) // dtype.itemsize // 256 * 256
        if length + targets.VECTOR_BYTES // dtype.itemsize <= width:
            return width
    return None


def _vector(call: Call, name: str, value: Any, x: Operand) -> Operand | None:
    if value is None:
        return None
    vector = call.input(name, value)
    if vector.shape != x.shape[-1:]:
        raise call.refusal(f"`x` of shape {x.shape} needs `{name}` of shape {x.shape[-1:]}, got {vector.shape}")
    return vector
