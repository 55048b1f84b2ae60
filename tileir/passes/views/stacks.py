"""What the values in a stack of views stand for, in the kernel or in an inlined call of a view's function."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func

from tileir import dialect as tile
from tileir.algebra.expr import Expr, maximum
from tileir.dialect.access_ops import AtomicOp, InBoundsOp, MaskedViewOp, ReadMaskedOp, ReadOp, SharedOp, WriteOp
from tileir.dialect.builders import aligned, clone_with, common_shape, lifted
from tileir.dialect.declaration import error
from tileir.dialect.pipe_ops import StageOp
from tileir.dialect.structure import is_elementwise
from tileir.dialect.tile_ops import AssumeOp, BlockIdOp, GridSizeOp
from tileir.dialect.types import Shape, ViewType, element_of, is_tile, shape_of
from tileir.dialect.view_ops import (
    CaptureOp,
    ChooseOp,
    DecodedOp,
    DimOp,
    LayerOp,
    ViewOp,
)
from tileir.dtypes import PACKED_BITS
from tileir.passes.index_builder import Builder
from tileir.passes.views.layers import LAYERS, Exprs, Layer

TRUE = Expr.of(1)
ACCESSES = (ReadOp, ReadMaskedOp, WriteOp, AtomicOp, InBoundsOp)
Fold = Callable[["Frame", ir.OpView, Exprs], ir.Value | None]
"""Builds one of the `ACCESSES`, at the given coordinates."""
_MAX_CALL_DEPTH = 32


@dataclass(frozen=True)
class View:
    """A view value, with the meaning that its operands have where it is used."""

    value: ir.Value
    frame: Frame

    @property
    def op(self) -> ViewOp | None:
        """The op that made it, unless it is an argument or a shared buffer."""
        op = self.value.owner
        if isinstance(op, ViewOp):
            return op
        if isinstance(op, (SharedOp, StageOp)) or self.frame.builder.indices.is_argument(self.value):
            return None
        raise error(
            op.owner if isinstance(op, ir.Block) else op, "control flow cannot carry or choose a view. Use tile.choose."
        )

    @property
    def root(self) -> View:
        return self.frame.view(self.op.source).root if isinstance(self.op, LayerOp) else self


@dataclass
class Frame:
    """The kernel's own ops, or one call of a view's function. A call's scalars stand for tiles, or for views."""

    builder: Builder
    shape: Shape
    """Of the access that all this is for."""
    name_access: Callable[[ir.OpView], str]
    active: Expr = TRUE
    bound: dict[ir.Value, ir.Value | View] = dataclasses.field(default_factory=dict)
    depth: int = 0
    mask: Expr = TRUE
    """The user's part of `active`. Even reads that are safe by their own tests keep to it."""

    def masked(self, mask: ir.Value) -> Frame:
        (test,) = self.exprs([mask])
        return dataclasses.replace(self, active=self.active * test, mask=self.mask * test)

    def value(self, value: ir.Value) -> ir.Value:
        return self.bound.get(value, value)

    def view(self, value: ir.Value) -> View:
        found = self.bound.get(value)
        return found if isinstance(found, View) else View(value, self)

    def exprs(self, values: Sequence[ir.Value]) -> list[Expr]:
        return [self.builder.expr(self.value(value)) for value in values]

    def shape_of(self, view: View) -> list[Expr]:
        op, frame, declared = view.op, view.frame, ViewType.of(view.value)
        if op is None:
            return [self.builder.indices.extent(view.value, axis) for axis in range(declared.rank)]
        if isinstance(op, ChooseOp):
            pairs = zip(*(self.shape_of(frame.view(choice)) for choice in (op.first, op.second)))
            shape = [a if a == b else self._select(frame.value(op.condition), a, b) for a, b in pairs]
        elif "shape" in op.fields:
            shape = [maximum(extent, 0) for extent in frame.exprs(op.shape)]
        elif type(op) in LAYERS:
            shape = list(self.layer(view)[0] or ())
        else:
            shape = self.shape_of(frame.view(op.source))
            if isinstance(op, DecodedOp):
                shape[op.axis] = shape[op.axis] * op.under.dtype.bits // PACKED_BITS[op.format]
        return [extent if static is None else Expr.of(static) for extent, static in zip(shape, declared.shape)]

    def _select(self, condition: ir.Value, a: Expr, b: Expr) -> Expr:
        return self.builder.expr(arith.select(*aligned(condition, self.builder.integer(a), self.builder.integer(b))))

    def layer(self, view: View) -> Layer:
        op, frame = view.op, view.frame
        assert isinstance(op, LayerOp)
        below = self.shape_of(frame.view(op.source))
        return LAYERS[type(op)](op, lambda name: frame.exprs(getattr(op, name)), below)

    def inline(
        self, function: func.FuncOp, arguments: Sequence[ir.Value | View], active: Expr, fold: Fold | None = None
    ) -> list[ir.Value]:
        """Apply a function of scalars to tiles. It may access views only if there is a `fold`."""
        if self.depth >= _MAX_CALL_DEPTH:
            raise error(function, f"functions of views are nested more than {_MAX_CALL_DEPTH} deep")
        bound = dict(zip(function.arguments, arguments))
        frame = Frame(self.builder, self.shape, self.name_access, active, bound, self.depth + 1, self.mask)
        for op in function.entry_block:
            if isinstance(op, func.ReturnOp):
                return [frame.value(value) for value in op.operands]
            with op.location:
                frame.bound.update(zip(op.results, frame._lift(op, fold)))
        raise error(function, "a function that works on elements cannot branch")

    def _lift(self, op: ir.OpView, fold: Fold | None) -> list[ir.Value]:
        if isinstance(op, (ViewOp, CaptureOp, MaskedViewOp)):
            return []
        if any(is_tile(value.type) for value in (*op.operands, *op.results)):
            raise error(op, "a function that works on elements cannot make tiles of its own")
        if isinstance(op, DimOp):
            return [self.builder.integer(self.shape_of(self.view(op.view))[op.axis])]
        if fold and isinstance(op, ACCESSES):
            result = fold(self, op, self.exprs(op.pos))
            return [] if result is None else [as_scalar_if_single(result)]
        operands = [self.value(value) for value in op.operands]
        if isinstance(op, AssumeOp) and common_shape(operands):
            return operands
        if is_elementwise(op):
            return lifted(op, operands)
        if isinstance(op, (arith.ConstantOp, BlockIdOp, GridSizeOp, AssumeOp)):
            return list(clone_with(op, operands, op.results.types).results)
        raise error(op, f"a function that works on elements cannot use {op.operation.name}. Choose with ti.where.")


def as_scalar_if_single(value: ir.Value) -> ir.Value:
    single = is_tile(value.type) and math.prod(shape_of(value.type)) == 1
    return tile.extract(element_of(value.type), value) if single else value
