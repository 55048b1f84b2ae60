"""Computes a dense constant from each element's coordinates, since a thread learns its own only when it runs."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

from mlir import ir
from mlir.dialects import arith

from tileir import dialect as tile
from tileir.dialect.builders import broadcast, index
from tileir.dialect.declaration import error
from tileir.dialect.types import dtype_of, element_of, index_type, shape_of, tile_type

MAX_LISTED_ELEMENTS = 1024
"""Each costs a select in every thread. Axes along which the constant repeats do not count."""


def computed_constant(op: arith.ConstantOp) -> ir.Value:
    import numpy as np  # here, since few kernels need it and it doubles the start-up of tileir-opt

    if not isinstance(op.value, ir.DenseElementsAttr):
        raise error(op, "a constant tile must be written as dense<...>")
    shape, element = shape_of(op.result.type), element_of(op.result.type)
    is_float = dtype_of(element).is_float
    values = np.array(_float_literals(op.value) if is_float else op.value).reshape(shape)
    for axis in range(len(shape)):
        if (values == values.take([0], axis)).all():
            values = values.take([0], axis)
    positions = tile_type(values.shape, index_type())
    coords = [tile.iota(positions, axis) for axis in range(len(shape))]
    if values.dtype.kind == "i" and (counted := _progression(values.astype(np.int64), coords)) is not None:
        narrowed = counted if element == index_type() else arith.trunci(tile_type(values.shape, element), counted)
        return broadcast(narrowed, shape)
    if values.size > MAX_LISTED_ELEMENTS:
        limit = f"a constant tile may list {MAX_LISTED_ELEMENTS} elements, and this one has {values.size}"
        raise error(op, f"{limit}. Pass it as an argument.")

    def repeated(value: Any) -> ir.Value:
        attribute = ir.Attribute.parse(f"{value} : {element}") if is_float else ir.IntegerAttr.get(element, int(value))
        kind = tile_type(values.shape, element)
        return arith.constant(kind, ir.DenseElementsAttr.get_splat(kind, attribute))

    return broadcast(_selected(values, (0,) * len(shape), coords, repeated), shape)


def _float_literals(attribute: ir.DenseElementsAttr) -> list[str]:
    """The bindings cannot read bf16 or fp8 elements. MLIR prints a few as exact literals, and many as their bytes."""
    text = str(attribute).removeprefix("dense<").partition(">")[0]
    if not text.startswith('"0x'):
        return re.findall(r"[^][, ]+", text)
    data = bytes.fromhex(text[3:-1])
    size = len(data) // math.prod(attribute.type.shape)
    return [hex(int.from_bytes(data[start : start + size], "little")) for start in range(0, len(data), size)]


def _progression(values: Any, coords: list[ir.Value]) -> ir.Value | None:
    """Integers that step evenly along each axis, in the form in which the analyses see contiguous positions."""
    import numpy as np

    steps = [np.diff(values, axis=axis) for axis in range(values.ndim)]
    if any((step != step.flat[0]).any() for step in steps if step.size):
        return None
    total = broadcast(index(int(values.flat[0])), values.shape)
    for coord, step in zip(coords, steps):
        if step.size:
            total = arith.addi(total, arith.muli(coord, broadcast(index(int(step.flat[0])), values.shape)))
    return total


def _selected(values: Any, start: tuple[int, ...], coords: list[ir.Value], leaf: Callable[[Any], ir.Value]) -> ir.Value:
    """A search by halves among `values`, which are the part of the constant from the corner `start`."""
    if (values == values.flat[0]).all():
        return leaf(values.flat[0])
    axis = next(axis for axis, extent in enumerate(values.shape) if extent > 1)
    half, extent = values.shape[axis] // 2, values.shape[axis]
    middle = (*start[:axis], start[axis] + half, *start[axis + 1 :])
    low = _selected(values.take(range(half), axis), start, coords, leaf)
    high = _selected(values.take(range(half, extent), axis), middle, coords, leaf)
    limit = broadcast(index(middle[axis]), shape_of(coords[axis].type))
    return arith.select(arith.cmpi(arith.CmpIPredicate.slt, coords[axis], limit), low, high)
