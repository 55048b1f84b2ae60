"""Loads that start a known number of elements past an aligned vector, as the taps of a stencil do.

Each is cut, in registers, from the aligned vectors around it. Loads that overlap then share those vectors.
"""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith

from tileir.algebra.expr import Axis, Expr, product
from tileir.analysis.bounds import tests_of, within
from tileir.analysis.indices import at
from tileir.analysis.tensor_maps import covered
from tileir.analysis.vectors import known_skew
from tileir.dialect.folded_ops import LoadOp
from tileir.dialect.structure import users
from tileir.dialect.thread_ops import LoadIfOp
from tileir.lowering.access import Access, inside_or_edge
from tileir.lowering.scalars import Int, constant, packed_type, unpack
from tileir.lowering.thread import Registers
from tileir.targets import VECTOR_BYTES


def _width(access: Access) -> int:
    return min(VECTOR_BYTES // access.dtype.itemsize, access.layout.contiguous(access.axis))


def is_skewed(access: Access) -> bool:
    """An aligned load counts too if a skewed one reads the same array, so that the two share vectors."""
    op, indices = access.op, access.thread.indices
    if _width(access) == 1 or known_skew(op, indices) is None:
        return False
    return any(isinstance(other, LoadOp) and known_skew(other, indices) for other in users(op.array))


def load_skewed(access: Access) -> None:
    thread, op, layout, width = access.thread, access.op, access.layout, _width(access)
    assert isinstance(op, LoadOp)
    coords = [thread.indices[coord] for coord in op.coords]
    extents = [thread.indices.extent(op.array, axis) for axis in range(len(coords))]
    axis, kind = Axis(access.axis, layout.shape[access.axis]), packed_type(access.stored_type, width)
    skew = (known_skew(op, thread.indices) or 0) % width
    thread.launch.record(op, "vector", None if op.mask is None else "vector")
    # Rows end on whole vectors, so a vector's first element speaks for it.
    is_wanted = within(coords, extents) * product(test for test in tests_of(access.mask) if axis not in test.variables)

    def aligned_vector(start: list[Expr], exists: Expr) -> list[ir.Value]:
        accepted = exists * at(is_wanted, start)

        def load() -> Int:
            condition, address = thread.code.condition(accepted), access.addresses.at(start)
            return Int(LoadIfOp(kind, condition, address, constant(kind, 0), op.cache).result)

        key = op.array, at(access.addresses.offset, start), accepted, width, op.cache
        return unpack(thread.code.cached(key, load).value, access.stored_type)

    registers = Registers()
    for run in access.vectors(width=width):
        elements = []
        for distance in (-skew, width - skew)[: 1 + bool(skew)]:
            start = [coord + distance * (i == access.axis) for i, coord in enumerate(run.coords)]
            elements += aligned_vector(start, run.accepted)
        registers.update(zip(run.offsets, map(access.from_stored, elements[skew:])))

    def refilled(masked: bool) -> list[ir.Value]:
        kept = [registers[offset] for offset in layout.offsets]
        if not masked:
            return kept
        zeros = dict.fromkeys(layout.offsets, constant(kept[0].type, 0))
        fills = zeros if op.fill is None else thread.registers(op.fill, layout)
        return [arith.select(*row) for row in zip(thread.registers(op.mask, layout).values(), kept, fills.values())]

    if op.fill is None and covered(access.mask, within(coords, extents)) == 1:
        thread.values[op.result] = dict(zip(layout.offsets, refilled(masked=False)))
    else:
        inside_or_edge(thread, op, refilled)
