"""Builds the loads, stores and calls that one access through a stack of views comes down to."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from mlir import ir
from mlir.dialects import arith

from tileir.algebra.expr import Expr
from tileir.dialect.access_ops import AccessOp, AtomicOp, InBoundsOp, ReadMaskedOp, WriteOp
from tileir.dialect.builders import aligned, broadcast
from tileir.dialect.checker_ops import WAS_UNCHECKED
from tileir.dialect.declaration import error
from tileir.dialect.folded_ops import AtomicRmwOp, LoadOp, RefillOp, ReportOp, StoreOp
from tileir.dialect.structure import is_zero, zero
from tileir.dialect.types import ViewType, element_of, is_tile, shape_of, tile_type
from tileir.dialect.view_ops import (
    ChooseOp,
    ComputedOp,
    DecodedOp,
    MapOp,
    OnWriteOp,
    SinkOp,
)
from tileir.passes.views import decoding
from tileir.passes.views.descent import Descent, Lanes
from tileir.passes.views.layers import Exprs
from tileir.passes.views.stacks import TRUE, Frame, View


def fold_access(frame: Frame, op: ir.OpView, coords: Exprs) -> ir.Value | None:
    view, mask = op.view_and_mask if isinstance(op, AccessOp) else (op.view, None)
    access = Access(frame if mask is None else frame.masked(mask), frame.name_access(op), getattr(op, "cache", None))
    return access.fold(op, frame.view(view), coords)


class Access:
    def __init__(self, frame: Frame, name: str = "", cache: str | None = None, explicit: bool = False) -> None:
        """`name` is what `explain` lists it as. Without one it is left out."""
        self.frame, self.name, self.builder = frame, name, frame.builder
        self.trace: dict[str, Any] = {"access": name, "cache": cache, "explicit": explicit}
        self.descent = Descent(frame, fold_access)

    def read(self, view: View, lanes: Lanes, fill: ir.Value | None) -> tuple[ir.Value, Expr]:
        """The elements, and which are in bounds. Without `fill`, the others hold anything."""
        build = self.builder

        def end(base: View, lanes: Lanes) -> tuple[tuple[View | ir.Value, Lanes], Expr]:
            if base.op is None:
                return (base, lanes), TRUE
            value, valid = self._produce(base, lanes)
            return (value, dataclasses.replace(lanes, active=lanes.active * valid)), valid

        (found, under), valid = self.descent.descend(view, lanes, False, end)
        wanted, has_zeros = lanes.active * valid, under.active != lanes.active * valid
        if isinstance(found, View):
            shape = build.shape(*under.coords, under.active, wanted)
            kind = tile_type(shape, ViewType.of(found.value).dtype)
            if fill is not None and is_zero(fill):
                fill = None
            elif fill is not None and has_zeros:
                fill = broadcast(arith.select(*aligned(build.condition(wanted), zero(fill.type), fill)), shape)
            coords, mask = build.tiles(under.coords, shape), build.mask(under.active, shape)
            box = under.elements.load_fields(shape, build) if under.elements else {}
            load = LoadOp(kind, found.value, coords, fill, mask=mask, **self.trace, **box)
            return load.result, valid
        for mask, other in ((under.active if has_zeros else TRUE, zero(element_of(found.type))), (wanted, fill)):
            if mask != 1 and other is not None:
                shape = tuple(map(max, build.shape(mask), shape_of(found.type) or build.shape()))
                found = broadcast(found, shape)
                found = RefillOp(found.type, found, other, mask=build.mask(mask, shape)).result
        return found, valid

    def _produce(self, view: View, lanes: Lanes) -> tuple[ir.Value, Expr]:
        op = view.op
        if isinstance(op, ComputedOp):
            return self.descent.call(view, [], lanes)[0], TRUE
        if isinstance(op, ChooseOp):
            return self._chosen(view, lanes, lambda choice, its: self.read(choice, its, None))
        if isinstance(op, MapOp):
            value, valid = self.read(view.frame.view(op.source), lanes, None)
            return self.descent.call(view, [value], dataclasses.replace(lanes, active=lanes.active * valid))[0], valid
        if isinstance(op, DecodedOp):
            return decoding.decoded(
                view, lanes.coords, lambda part, at, fill: self._side_read(part, at, lanes.active, fill)
            )
        raise error(op, "a view made by on_write or sink can only be written")

    def _chosen(
        self, view: View, lanes: Lanes, access: Callable[[View, Lanes], tuple[ir.Value, Expr]]
    ) -> tuple[ir.Value, Expr]:
        assert isinstance(view.op, ChooseOp)
        values, valid = self.descent.both(view, lanes, access)
        return arith.select(*aligned(view.frame.value(view.op.condition), *values)), valid

    def _side_read(self, view: View, coords: Exprs, active: Expr, fill: ir.Value | None) -> tuple[ir.Value, Expr]:
        """A checked read that serves another access. Its own tests make it safe, so it can keep its own small shape.

        That does not hold of a `positive` division, whose range is proved only in the lanes that are active.
        """
        unsafe = any(division.positive for coord in coords for division in coord.divisions())
        return self.read(view, Lanes(coords, active if unsafe else self.frame.mask), fill)

    def write(self, view: View, lanes: Lanes, value: ir.Value) -> Expr:
        """Gives which elements are in bounds."""

        def end(base: View, lanes: Lanes) -> tuple[None, Expr]:
            op = base.op
            if isinstance(op, OnWriteOp):
                source = base.frame.view(op.source)
                reached = dataclasses.replace(lanes, active=lanes.active * self.descent.accepts(source, lanes))
                return None, self.write(source, lanes, self.descent.call(base, [value], reached)[0])
            if isinstance(op, ChooseOp):
                return None, self.descent.both(base, lanes, lambda choice, its: (None, self.write(choice, its, value)))[
                    1
                ]
            if isinstance(op, SinkOp):
                self.descent.call(base, [value], lanes)
            else:
                coords, mask = self._operands(lanes)
                stored = broadcast(value, self.frame.shape)
                StoreOp(base.value, stored, coords, mask=mask, **self.trace)
            return None, TRUE

        return self.descent.descend(view, lanes, True, end)[1]

    def _operands(self, lanes: Lanes) -> tuple[list[ir.Value], ir.Value | None]:
        return self.builder.tiles(lanes.coords, self.frame.shape), self.builder.mask(lanes.active, self.frame.shape)

    def update(self, op: AtomicOp, view: View, lanes: Lanes) -> ir.Value:
        def end(base: View, lanes: Lanes) -> tuple[ir.Value, Expr]:
            if isinstance(base.op, ChooseOp):
                return self._chosen(base, lanes, lambda choice, its: (self.update(op, choice, its), TRUE))
            if base.op is not None:
                raise error(op, "atomics need memory under the view, and this one is backed by a call")
            value = broadcast(self.frame.value(op.value), self.frame.shape)
            expected = None if op.expected is None else broadcast(self.frame.value(op.expected), self.frame.shape)
            coords, mask = self._operands(lanes)
            made = AtomicRmwOp(
                value.type, base.value, value, coords, op.kind, op.order, expected, mask=mask, access=self.name
            )
            return made.result, TRUE

        return self.descent.descend(view, lanes, True, end)[0]

    def fold(self, op: ir.OpView, view: View, coords: Exprs) -> ir.Value | None:
        mode = getattr(op, "mode", "checked")
        lanes = Lanes(coords, self.frame.active, tested=mode != "unchecked")
        result = None
        if isinstance(op, InBoundsOp):
            return self.builder.condition(self.descent.accepts(view, lanes))
        if isinstance(op, AtomicOp):
            return self.update(op, view, lanes)
        if isinstance(op, WriteOp):
            valid = self.write(view, lanes, self.frame.value(op.value))
        else:
            fill = self.frame.value(op.fill) if isinstance(op, ReadMaskedOp) else zero(element_of(op.result_type))
            if is_tile(fill.type):
                result, valid = self.read(view, lanes, None)
                result = arith.select(*aligned(self.builder.condition(valid * self.frame.mask), result, fill))
            elif mode == "checked":
                result, valid = self._side_read(view, coords, self.frame.active, fill)
            else:
                result, valid = self.read(view, lanes, fill)
        if mode == "reporting" and valid != 1:
            self._report(op, view, coords, valid)
        return result

    def _report(self, op: ir.OpView, view: View, coords: Exprs, valid: Expr) -> None:
        passes = self.builder.either(self.builder.negation(self.frame.active), valid)
        shape = [extent for extent in self.frame.shape_of(view) if not extent.axes]
        name = "write" if isinstance(op, WriteOp) else "read"
        spelling = f"{name}_unchecked" if WAS_UNCHECKED in op.attributes else name
        message = (
            f"{spelling}: position {placeholders(len(coords))} is out of bounds of a view of shape "
            f"{placeholders(len(shape))}. Use {name}_checked where that is meant."
        )
        extents = [self.builder.integer(extent) for extent in shape]
        ReportOp(
            self.builder.tiles(coords, self.frame.shape),
            extents,
            message,
            mask=self.builder.mask(passes, self.frame.shape),
        )


def placeholders(count: int) -> str:
    """A tuple's spelling, for `str.format`."""
    return "(" + ", ".join(["{}"] * count) + ",)"[count != 1 :]
