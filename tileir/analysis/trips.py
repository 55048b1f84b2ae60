"""Memory that the trips of a loop share out among themselves."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import scf

from tileir.algebra.expr import Expr
from tileir.analysis.indices import Indices, Parameter
from tileir.dialect.folded_ops import LoadOp, MemoryOp, StoreOp
from tileir.dialect.structure import has_signed_index, ops_of
from tileir.dialect.verifier import walk


def groups_shared_out(loop: scf.ForOp, indices: Indices) -> set[int]:
    """The alias groups in which no two trips' ordinary accesses touch the same element."""
    accesses: dict[int, list[MemoryOp]] = {}
    for op in ops_of(loop, MemoryOp) if has_signed_index(loop) else ():
        if indices.is_argument(op.array):
            accesses.setdefault(indices.facts(op.array).alias_group, []).append(op)
    return {group for group, ops in accesses.items() if _move_along_a_row(ops, loop, indices)}


def values_made_in(loop: scf.ForOp) -> set[ir.Value]:
    blocks = [block for op in (loop, *walk(loop)) for region in op.regions for block in region.blocks]
    return {
        value for block in blocks for values in (block.arguments, *(op.results for op in block)) for value in values
    }


def is_fixed(expr: Expr, changing: set[ir.Value]) -> bool:
    """Whether none of these values has a part in it. The extents of a list's array change with that array."""
    sources = (variable.source for variable in expr.variables)
    return changing.isdisjoint(source.array if isinstance(source, Parameter) else source for source in sources)


def _move_along_a_row(ops: list[MemoryOp], loop: scf.ForOp, indices: Indices) -> bool:
    """Together, by their own length or more. Several rows would not do, as an array's rows may overlap."""
    plain = [op for op in ops if isinstance(op, (LoadOp, StoreOp)) and op.array == ops[0].array]
    if len(plain) < len(ops) or not any(isinstance(op, StoreOp) for op in plain):
        return False
    coords, *others = ([indices[coord] for coord in op.coords] for op in plain)
    along, index = indices.facts(plain[0].array).unit_axis, indices[loop.induction_variable]
    if along < 0 or any(other != coords for other in others) or len(lanes := coords[along].axes) != 1:
        return False
    # Tiles of different lengths that start together have equal coordinates.
    length = max(axis.extent for place in (coords, *others) for axis in place[along].axes)
    (variable,) = index.variables
    if (slope := coords[along].slope(variable)) is None:
        return False
    coords[along] -= slope * index + lanes[0].expr
    changing = values_made_in(loop)
    stays = all(is_fixed(part, changing) and not part.axes and not part.reads_a_tile for part in (*coords, slope))
    first, end, step = (indices[loop.operands[i]] for i in range(3))
    # No trip may wrap round to an earlier one's place. Tracing counts `range(a, b, slope)` up to `cdiv(b - a, slope)`.
    quotients = [d.expr for d in end.divisions() if d.args[1] == slope and not (d.remainder or d.positive)]
    never_wraps = (slope * index).exact or (first == 0 and any((end - q).within(0, 1) for q in quotients))
    low, high = slope.wrapped_bounds
    is_apart = max(low, -high, 0) * max(step.wrapped_bounds[0], 0) >= length
    return stays and plain[0].array not in changing and never_wraps and is_apart
