"""Proves that no two trips of the user's loop over tiles have an element in common, as blocks of a grid have none."""

from __future__ import annotations

from collections.abc import Iterable

from mlir import ir
from mlir.dialects import scf

from tileir.algebra.expr import Atom, Division, Expr, Var
from tileir.analysis.indices import Indices
from tileir.analysis.trips import is_fixed, values_made_in
from tileir.dialect.folded_ops import MemoryOp
from tileir.dialect.structure import LOOPS, ancestors, has_signed_index


def has_a_tile_for_each_trip(op: MemoryOp, indices: Indices) -> bool:
    """Whether one loop is around the access, and moves it by whole tiles to a new place in each trip."""
    loops = [outer for outer in ancestors(op) if isinstance(outer, LOOPS)]
    if len(loops) != 1 or not isinstance(loop := loops[0], scf.ForOp) or not has_signed_index(loop):
        return False
    trip, changing = indices[loop.induction_variable], values_made_in(loop)
    least_step, facts = indices[loop.operands[2]].wrapped_bounds[0], indices.facts(op.array)
    places = {}
    for axis, coord in enumerate(indices[value] for value in op.coords):
        lanes = coord.part(lambda term: term.axes)
        move = (coord - lanes).part(lambda term: not is_fixed(term, changing))
        extent = lanes.bounds[1] - lanes.bounds[0] + 1
        is_by_tiles = move.divisor >= extent or (move == trip and least_step >= extent)
        if move != 0 or not is_fixed(lanes, changing):
            places[axis] = move if is_by_tiles and is_fixed(lanes, changing) else Expr.of(0)
    # The rows of other arrays may overlap. In a matrix that shows within one tile, unless tiles move along the rows.
    are_distinct = len(facts.merges) == len(op.coords) - 1 or (len(op.coords) == 2 and facts.unit_axis not in places)
    return are_distinct and op.array not in changing and _tell(list(places.values()), trip, changing)


def _tell(places: list[Expr], trip: Expr, changing: set[ir.Value]) -> bool:
    """Whether `trip` can be worked out from them, as it can from `trip // n` and `trip % n`."""
    known: set[Atom] = set()

    def is_known(expr: Expr) -> bool:
        others = (atom for atom in expr.atoms() if atom not in known and not is_fixed(atom.expr, changing))
        return all(not isinstance(atom, Var) and all(map(is_known, atom.args)) for atom in others)

    while not is_known(trip):
        dividends = [atom.args[0] for atom in known if _has_its_quotient(atom, known) and is_known(atom.args[1])]
        unknown = (place.part(lambda term: not is_known(term)) for place in (*places, *dividends))
        if not (found := set(_lone_atoms(unknown))):
            return False
        known |= found
    return True


def _has_its_quotient(atom: Atom, known: set[Atom]) -> bool:
    if not (isinstance(atom, Division) and atom.remainder and atom.args[1].wrapped_bounds[0] > 0):
        return False
    return any(isinstance(other, Division) and not other.remainder and other.args == atom.args for other in known)


def _lone_atoms(exprs: Iterable[Expr]) -> Iterable[Atom]:
    """Of those that are a multiple of one atom, and do not wrap."""
    for expr in exprs:
        if expr.exact and len(expr.terms) == 1 and len(monomial := next(iter(expr.terms))) == 1:
            yield monomial[0]
