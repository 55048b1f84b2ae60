"""Builds tile IR from index expressions, each value at the smallest shape that it needs."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith

from tileir import dialect as tile
from tileir.algebra.expr import Atom, Axis, Division, Expr, Extremum, Less, Var, axes_of
from tileir.analysis.indices import Indices, Parameter
from tileir.dialect.builders import aligned, broadcast, index
from tileir.dialect.types import Shape, bool_type, element_of, index_type, is_tile, shape_of, tile_type


class Builder:
    """Makes tiles of `rank` axes, and scalars, at the current insertion point. Use one builder for one place."""

    def __init__(self, indices: Indices, rank: int = 0) -> None:
        self.indices, self.rank = indices, rank
        self._made: dict[Atom, ir.Value] = {}

    def can_build(self, expr: Expr) -> bool:
        """Tiles that are variables can be used only as they stand, not rearranged."""
        tiles = [variable for variable in expr.variables if variable.args]
        return all(len(v.args) == self.rank and v.args == axes_of(shape_of(v.source.type)) for v in tiles)  # type: ignore[attr-defined]

    def expr(self, value: ir.Value) -> Expr:
        """`value` as an expression that this builder can build."""
        raised = self.indices[value]
        return raised if self.can_build(raised) else self.indices.opaque(value)

    def shape(self, *exprs: Expr) -> Shape:
        extents = {axis.axis: axis.extent for expr in exprs for axis in expr.axes}
        return tuple(extents.get(axis, 1) for axis in range(self.rank))

    def tiles(self, exprs: Sequence[Expr], shape: Shape) -> list[ir.Value]:
        return [broadcast(self.integer(expr), shape) for expr in exprs]

    def mask(self, expr: Expr, shape: Shape) -> ir.Value | None:
        return None if expr == 1 else broadcast(self.condition(expr), shape)

    def integer(self, expr: Expr) -> ir.Value:
        terms = []
        for monomial, coefficient in expr.terms.items():
            factors = [self._factor(atom) for atom in monomial]
            factors += [index(coefficient)] * (coefficient != 1 or not monomial)
            terms.append(self._fold(arith.muli, factors))
        return self._fold(arith.addi, terms or [index(0)])

    def condition(self, expr: Expr) -> ir.Value:
        if expr.constant is not None:
            return arith.constant(bool_type(), expr.constant)
        ((monomial, coefficient), *others) = expr.terms.items()
        if others or coefficient != 1:
            return arith.cmpi(arith.CmpIPredicate.ne, *aligned(self.integer(expr), index(0)))
        return self._fold(arith.andi, [self._atom(atom) for atom in monomial])

    def either(self, a: Expr, b: Expr) -> Expr:
        if a.constant is not None or b.constant is not None:
            return Expr.of(1) if 1 in (a.constant, b.constant) else a + b
        return self.indices.opaque(arith.ori(*aligned(self.condition(a), self.condition(b))))

    def negation(self, a: Expr) -> Expr:
        if a.constant is not None:
            return 1 - a
        return self.indices.opaque(arith.xori(*aligned(self.condition(a), self.condition(Expr.of(1)))))

    @staticmethod
    def _fold(build: type, values: list[ir.Value]) -> ir.Value:
        values.sort(key=lambda value: math.prod(shape_of(value.type)) * is_tile(value.type))
        return functools.reduce(lambda a, b: build(*aligned(a, b)), values)

    def _factor(self, atom: Atom) -> ir.Value:
        value = self._atom(atom)
        wide = tile_type(shape_of(value.type), index_type())
        return value if element_of(value.type) == index_type() else arith.extui(wide, value)

    def _atom(self, atom: Atom) -> ir.Value:
        if atom not in self._made:
            self._made[atom] = self._build(atom)
        return self._made[atom]

    def _build(self, atom: Atom) -> ir.Value:
        if isinstance(atom, Axis):
            return tile.iota(tile_type(self.shape(atom.expr), index_type()), atom.axis)
        if isinstance(atom, Var):
            source = atom.source
            if isinstance(source, Parameter) and source.kind == "length":
                return tile.length(source.array)
            if isinstance(source, Parameter):
                return tile.grid_size(source.axis) if source.kind == "grid" else tile.dim(source.array, source.axis)
            assert isinstance(source, ir.Value)
            single = atom.args and not atom.expr.axes
            return tile.extract(element_of(source.type), source) if single else source
        a, b = atom.args
        if isinstance(atom, Less) and b == 0 and a.exact:
            uniform = a.part(lambda term: not term.axes)
            if uniform != a and uniform.within(-(2**62), 2**62) and (a - uniform).exact:
                a, b = a - uniform, -uniform
        left, right = aligned(self.integer(a), self.integer(b))
        if isinstance(atom, Division):
            build = tile.floor_mod if atom.remainder else tile.floor_div
            return build(left.type, left, right, positive=atom.positive)
        if isinstance(atom, Extremum):
            return (arith.maxsi if atom.largest else arith.minsi)(left, right)
        return arith.cmpi(arith.CmpIPredicate.slt, left, right)
