"""Builds the scalars that a tensor-map copy needs of tiles: one entry of a page table for each page."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith, scf

from tileir import dialect as tile
from tileir.algebra.expr import Atom, Expr, Var
from tileir.analysis import bounds
from tileir.analysis.indices import Indices, Parameter, at, is_index, source_coords
from tileir.dialect.builders import clone_with
from tileir.dialect.folded_ops import LoadOp
from tileir.dialect.structure import block_of
from tileir.dialect.tile_ops import RearrangeOp
from tileir.dialect.types import element_of, is_tile, tile_type
from tileir.passes.index_builder import Builder


class Elements:
    """Makes single elements of tiles again, at the current insertion point. It takes what `Lookups` accepts."""

    def __init__(self, indices: Indices) -> None:
        self._indices, self._build = indices, Builder(indices)
        self._made: dict[tuple[ir.Value, tuple[Expr, ...]], ir.Value] = {}

    def scalar(self, expr: Expr) -> Expr:
        """`expr`, with a new scalar for each element of a tile in it."""

        def rewrite(atom: Atom) -> Expr | None:
            if not atom.expr.reads_a_tile:
                return None
            args = tuple(map(self.scalar, atom.args))
            return self._indices[self._element(atom.source, args)] if isinstance(atom, Var) else atom.rebuilt(args)

        return expr.rewritten(rewrite)

    def _element(self, value: ir.Value, coords: Sequence[Expr]) -> ir.Value:
        if not is_tile(value.type):
            return value
        if (key := (value, tuple(coords))) not in self._made:
            self._made[key] = self._make(value, coords)
        return self._made[key]

    def _make(self, value: ir.Value, coords: Sequence[Expr]) -> ir.Value:
        op, element = value.owner, element_of(value.type)
        if is_index(value.type) and not self._indices.is_opaque(value):
            expr = self.scalar(at(self._indices[value], coords))
            return self._build.condition(expr) if element.width == 1 else self._build.integer(expr)
        if isinstance(op, RearrangeOp):
            return self._element(op.value, source_coords(op, coords))
        if isinstance(op, arith.ConstantOp):
            return arith.constant(element, op.value.get_splat_value())
        if isinstance(op, LoadOp):
            return self._entry(op, coords)
        operands = [self._element(operand, coords) for operand in op.operands]
        return clone_with(op, operands, [element_of(kind) for kind in op.results.types]).results[value.result_number]

    def _entry(self, op: LoadOp, coords: Sequence[Expr]) -> ir.Value:
        """It is loaded outside the loops that do not change it. Its own bounds tests make that safe."""
        indices, element = self._indices, element_of(op.result_type)
        place = [self.scalar(at(indices[coord], coords)) for coord in op.coords]
        mask = bounds.within(place, [indices.extent(op.array, axis) for axis in range(len(place))])
        if op.mask is not None:
            mask *= self.scalar(at(indices[op.mask], coords))
        needed = [op.array, *(variable.source for expr in (*place, mask) for variable in expr.variables)]
        needed += [source.array for source in needed if isinstance(source, Parameter)]
        fill = None if op.fill is None else self._element(op.fill, coords)
        constant = fill.owner if fill is not None and isinstance(fill.owner, arith.ConstantOp) else None
        values = [value for value in (*needed, None if constant else fill) if isinstance(value, ir.Value)]
        with _outside_loops(values), op.location:
            build = Builder(indices, 1)
            fill = clone_with(constant, [], [element]).result if constant else fill
            kind, accepted = tile_type((1,), element), build.mask(mask, (1,))
            load = LoadOp(kind, op.array, build.tiles(place, (1,)), fill, mask=accepted, path="scalar", **op.trace)
            return tile.extract(element, load.result)


def _outside_loops(values: Sequence[ir.Value]) -> ir.InsertionPoint:
    """The current point, or the one before as many loops around it as define none of `values`."""
    point, blocks = ir.InsertionPoint.current, {block_of(value) for value in values}
    while isinstance(loop := point.block.owner, scf.ForOp) and point.block not in blocks:
        point = ir.InsertionPoint(loop)
    return point
