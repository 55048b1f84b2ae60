"""Finds boxes of an array in a tile that is not one: the inside of a window with a boundary, and pages."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith

from tileir.algebra.expr import Atom, Axis, Division, Expr, Extremum, Var, at_least, less, product
from tileir.analysis import bounds
from tileir.analysis.indices import Indices, at, is_index, source_coords
from tileir.dialect.folded_ops import LoadOp
from tileir.dialect.structure import is_elementwise
from tileir.dialect.tile_ops import RearrangeOp
from tileir.dialect.types import is_tile

_DEEPEST_LOOKUP = 24  # ops behind a coordinate


class Interior:
    """An expression as it is away from the boundaries, and the tests that say where that is."""

    def __init__(self, expr: Expr) -> None:
        self.tests: list[Expr] = []
        self._replaced: dict[Atom, Expr] = {}
        self.expr = expr.rewritten(self._note)

    def applied_to(self, other: Expr) -> Expr:
        """`other`, as it is where the tests hold."""

        def rewrite(atom: Atom) -> Expr | None:
            if atom in self._replaced or not atom.args:
                return self._replaced.get(atom)
            return atom.rebuilt(tuple(map(self.applied_to, atom.args)))

        return other.rewritten(rewrite)

    def _note(self, atom: Atom) -> Expr | None:
        if (plain := self._plain(atom)) is not None:
            self._replaced[atom] = plain
        return plain

    def _plain(self, atom: Atom) -> Expr | None:
        wraps = isinstance(atom, Division) and atom.remainder and not atom.positive
        if not atom.expr.axes or not (wraps or isinstance(atom, Extremum)):
            return None
        a, b = (arg.rewritten(self._note) for arg in atom.args)
        if isinstance(atom, Extremum):
            rising, other = (a, b) if rising_axis(a) else (b, a)
            self.tests.append(at_least(rising, other) if atom.largest else at_least(other, rising))
            return rising
        if b.axes or b.constant is not None:  # a constant divisor comes from a reshape, and most tiles lie past it
            return None
        self.tests += [at_least(a, 0), less(a, b)]
        return a


def rising_axis(expr: Expr) -> Axis | None:
    return next((axis for axis in expr.axes if expr.slope(axis) == 1), None)


def in_interior(coords: Sequence[Expr], mask: Expr) -> tuple[list[Expr], Expr, Expr]:
    """An access's coordinates and mask in a tile that meets no boundary, and the scalar condition for that."""
    interiors = [Interior(coord) for coord in coords]
    condition = bounds.holds_everywhere(product(test for interior in interiors for test in interior.tests))
    if condition is None:
        return list(coords), mask, Expr.of(1)
    for interior in interiors:
        mask = interior.applied_to(mask)
    return [interior.expr for interior in interiors], mask, condition


class Lookups:
    """Shows that tiles which coordinates are made of, such as a page table's entries, are uniform over a part."""

    def __init__(self, indices: Indices) -> None:
        self._indices = indices
        self.tests: list[Expr] = []
        """What that rests on: bounds tests of the tables, which must hold throughout the part."""

    def resolved(self, expr: Expr, depth: int = 0) -> Expr:
        """With each variable that is uniform replaced by its first element."""

        def rewrite(atom: Atom) -> Expr | None:
            if not atom.args or not atom.expr.axes:
                return None
            args = tuple(arg.rewritten(rewrite) for arg in atom.args)
            if isinstance(atom, Var) and self._is_uniform(atom.source, args, depth):
                args = tuple(arg.substitute(dict.fromkeys(arg.axes, Expr.of(0))) for arg in args)
            return atom.rebuilt(args)

        return expr.rewritten(rewrite)

    def _is_uniform(self, value: ir.Value, coords: Sequence[Expr], depth: int) -> bool:
        """Also whether one element can be made again alone."""
        if not is_tile(value.type):
            return True
        op = value.owner
        if depth > _DEEPEST_LOOKUP:
            return False
        if is_index(value.type) and not self._indices.is_opaque(value):
            return not self.resolved(at(self._indices[value], coords), depth + 1).axes
        if isinstance(op, RearrangeOp):
            return self._is_uniform(op.value, source_coords(op, coords), depth + 1)
        if isinstance(op, LoadOp):
            return self._is_one_entry(op, coords, depth + 1)
        if isinstance(op, arith.ConstantOp):
            return op.value.is_splat
        is_plain = not isinstance(op, ir.Block) and is_elementwise(op)
        return is_plain and all(self._is_uniform(operand, coords, depth + 1) for operand in op.operands)

    def _is_one_entry(self, op: LoadOp, coords: Sequence[Expr], depth: int) -> bool:
        parts = [*op.coords, *([] if op.fill is None else [op.fill])]
        if not self._indices.is_constant_memory(op.array) or not all(self._is_uniform(x, coords, depth) for x in parts):
            return False
        mask = Expr.of(1) if op.mask is None else self.resolved(at(self._indices[op.mask], coords), depth)
        varying = [test for test in bounds.tests_of(mask) if test.axes]
        if any(test.reads_a_tile for test in varying):
            return False
        self.tests += varying
        return True
