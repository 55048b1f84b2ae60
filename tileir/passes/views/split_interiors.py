from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func, scf

from tileir.algebra.expr import Atom, Axis, Division, Expr, Extremum, at_least, less, product
from tileir.analysis import bounds
from tileir.analysis.indices import Indices
from tileir.dialect.builders import clone_with
from tileir.dialect.folded_ops import LoadOp
from tileir.dialect.structure import before, ops_of
from tileir.dialect.tile_ops import DotOp
from tileir.dialect.types import shape_of
from tileir.dialect.wgmma_ops import MmaOp
from tileir.passes.base import Pass
from tileir.passes.index_builder import Builder

_LEAST_ROW = 32


@dataclass(frozen=True)
class SplitInteriors(Pass, name="tile-split-interiors"):
    """Give a load whose columns are clamped, wrapped or reflected a plain twin, for the tiles that meet no boundary."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        if ops_of(kernel, (DotOp, MmaOp)):  # a branch would keep an operand from the producer
            return
        indices = Indices(kernel)
        split = [load for load in ops_of(kernel, LoadOp) if indices.is_argument(load.array) and _split(load, indices)]
        for load in split:
            load.erase()


class _Interior:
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
            rising, other = (a, b) if _rising_axis(a) else (b, a)
            self.tests.append(at_least(rising, other) if atom.largest else at_least(other, rising))
            return rising
        if b.axes or b.constant is not None:  # a constant divisor comes from a reshape, and most tiles lie past it
            return None
        self.tests += [at_least(a, 0), less(a, b)]
        return a


def _rising_axis(expr: Expr) -> Axis | None:
    return next((axis for axis in expr.axes if expr.slope(axis) == 1), None)


def _split(load: LoadOp, indices: Indices) -> bool:
    unit_axis, shape = indices.facts(load.array).unit_axis, shape_of(load.result_type)
    if unit_axis < 0:
        return False
    column = _Interior(indices[load.coords[unit_axis]])
    along, build = _rising_axis(column.expr), Builder(indices, len(shape))
    if not column.tests or along is None or along.extent < _LEAST_ROW:
        return False
    is_interior = bounds.holds_everywhere(product(column.tests))
    mask = Expr.of(1) if load.mask is None else column.applied_to(indices[load.mask])
    if is_interior is None or is_interior == 0 or not all(map(build.can_build, (is_interior, column.expr, mask))):
        return False
    with before(load):
        coords = list(load.coords)
        (coords[unit_axis],) = build.tiles([column.expr], shape)
        plain_mask = build.mask(mask, shape)
        choice = scf.IfOp(build.condition(is_interior), [load.result_type], has_else=True)
        with ir.InsertionPoint(choice.then_block):
            plain = clone_with(load, list(load.operands), [load.result_type])
            scf.YieldOp([plain.result])
        plain.replace(coords=coords, mask=plain_mask)
        with ir.InsertionPoint(choice.else_block):
            scf.YieldOp([clone_with(load, list(load.operands), [load.result_type]).result])
    load.result.replace_all_uses_with(choice.result)
    return True
