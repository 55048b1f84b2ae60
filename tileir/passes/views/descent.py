"""Carries an access's coordinates down a stack of views, gathering each layer's bounds tests on the way."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from mlir import ir

from tileir.algebra.expr import Expr, maximum
from tileir.analysis import bounds
from tileir.analysis.indices import is_large
from tileir.dialect import functions
from tileir.dialect.view_ops import (
    CallBackedOp,
    ChooseOp,
    DecodedOp,
    Im2colOp,
    LayerOp,
    MapOp,
    MemberOp,
    OnWriteOp,
    RelayoutOp,
    ViewOp,
)
from tileir.dtypes import PACKED_BITS
from tileir.passes.index_builder import Builder
from tileir.passes.views import decoding
from tileir.passes.views.im2col import MatrixElements
from tileir.passes.views.layers import LAYERS, Exprs, Step
from tileir.passes.views.stacks import TRUE, Fold, Frame, View

T = TypeVar("T")


@dataclass(frozen=True)
class Lanes:
    """The elements of one access, on their way down the stack."""

    coords: Exprs
    active: Expr
    """Those that every layer so far sends on to memory."""
    tested: bool = True
    in_range: bool = False
    elements: MatrixElements | None = None
    """What they are in the layer just above, if that is an im2col."""


@dataclass(frozen=True)
class Descent:
    frame: Frame
    fold: Fold
    """For the accesses that the views' functions make."""

    @property
    def builder(self) -> Builder:
        return self.frame.builder

    def descend(
        self, view: View, lanes: Lanes, writing: bool, end: Callable[[View, Lanes], tuple[T, Expr]]
    ) -> tuple[T, Expr]:
        """Follow the layers that only move coordinates, and call `end` under them. Also gives what is in bounds."""
        op = view.op
        untested = lanes.in_range or not lanes.tested or _is_tested_below(op)
        own = TRUE if untested else bounds.within(lanes.coords, self.frame.shape_of(view))
        if (
            isinstance(member := view.value.owner, MemberOp) and not lanes.coords
        ):  # no extent of 0 says that it is absent
            own = bounds.within(view.frame.exprs([member.index]), [self.builder.indices.length(member.arrays)])
        lanes = Lanes(lanes.coords, lanes.active * own, lanes.tested, elements=lanes.elements if op is None else None)
        if isinstance(op, RelayoutOp):
            *coords, accepted = map(self.builder.expr, self.call(view, [], lanes))
            step = Step(coords, accepted)
        elif type(op) in LAYERS:
            step = self.frame.layer(view)[1](lanes.coords)
        else:
            result, valid = end(view, lanes)
            return result, own * valid
        assert isinstance(op, LayerOp)
        accepted = step.accepted if lanes.tested else TRUE
        active = lanes.active * accepted * (step.writable if writing else step.stored)
        coords = [self.builder.indices.opaque(self.builder.integer(c)) if is_large(c) else c for c in step.coords]
        below = Lanes(coords, active, lanes.tested, step.in_range, self._matrix_elements(view, lanes))
        result, valid = self.descend(view.frame.view(op.source), below, writing, end)
        if step.stored != 1:
            implied = valid * step.stored == step.stored
            valid = TRUE if implied else self.builder.either(self.builder.negation(step.stored), valid)
        return result, own * accepted * valid

    def both(self, view: View, lanes: Lanes, access: Callable[[View, Lanes], tuple[T, Expr]]) -> tuple[list[T], Expr]:
        """Make an access to each view of a `tile.choose`, in the lanes that choose it."""
        op, results, valid = view.op, [], Expr.of(0)
        assert isinstance(op, ChooseOp)
        (is_first,) = view.frame.exprs([op.condition])
        for choice, is_chosen in ((op.first, is_first), (op.second, self.builder.negation(is_first))):
            result, accepted = access(
                view.frame.view(choice), Lanes(lanes.coords, lanes.active * is_chosen, lanes.tested)
            )
            results.append(result)
            valid = self.builder.either(valid, is_chosen * accepted)
        return results, valid if lanes.tested else TRUE

    def _matrix_elements(self, view: View, lanes: Lanes) -> MatrixElements | None:
        if not isinstance(view.op, Im2colOp):
            return None
        shape = self.frame.shape_of(view)
        # A transpose tests the same extents, spelled as `max(extent, 0)`.
        in_matrix = bounds.within([*lanes.coords] * 2, [*shape, *(maximum(extent, 0) for extent in shape)])
        return MatrixElements(view.op.patches, lanes.coords) if in_matrix * lanes.active == in_matrix else None

    def accepts(self, view: View, lanes: Lanes) -> Expr:
        def end(base: View, lanes: Lanes) -> tuple[None, Expr]:
            if isinstance(op := base.op, ChooseOp):
                return None, self.both(base, lanes, lambda choice, its: (None, self.accepts(choice, its)))[1]
            if not isinstance(op, LayerOp):
                return None, TRUE
            parts = decoding.word_coords(op, lanes.coords) if isinstance(op, DecodedOp) else [lanes.coords]
            valid = TRUE
            for coords in parts:
                valid *= self.accepts(base.frame.view(op.source), dataclasses.replace(lanes, coords=coords))
            return None, valid

        return self.descend(view, lanes, False, end)[1]

    def call(self, view: View, values: list[ir.Value], lanes: Lanes) -> list[ir.Value]:
        """Inline the function of a view, on tiles."""
        op = view.op
        assert isinstance(op, (CallBackedOp, MapOp, OnWriteOp, RelayoutOp))
        captured = [capture.owner.value for capture in op.captures]
        arguments = [*values, *map(self.builder.integer, lanes.coords)]
        arguments += [view.frame.view(x) if str(x.type).startswith("!") else view.frame.value(x) for x in captured]
        return self.frame.inline(functions.callee(op, op.function), arguments, lanes.active, self.fold)


def _is_tested_below(op: ViewOp | None) -> bool:
    """Whether the view has just its source's elements. A value of several words does not: their places may wrap."""
    if isinstance(op, DecodedOp):
        return PACKED_BITS[op.format] <= op.under.dtype.bits
    return isinstance(op, (ChooseOp, MapOp, OnWriteOp))
