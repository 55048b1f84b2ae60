"""Walks a stack of views for one access, and builds the loads, stores and calls that it comes down to."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from mlir import ir
from mlir.dialects import arith, func

from tileir import dialect as tile
from tileir import dtypes
from tileir.algebra.expr import Expr, maximum
from tileir.dialect import functions
from tileir.dialect.access_ops import AtomicOp, InBoundsOp, ReadMaskedOp, ReadOp, SharedOp, WriteOp
from tileir.dialect.declaration import error
from tileir.dialect.folded_ops import LoadOp, RefillOp, ReportOp, StoreOp, UpdateOp
from tileir.dialect.tile_ops import AssumeOp, BlockIdOp, GridSizeOp
from tileir.dialect.types import Shape, ViewType, element_of, is_tile, shape_of, tile_type
from tileir.dialect.view_ops import (
    PACKED_BITS,
    CallBackedOp,
    CaptureOp,
    ComputedOp,
    DecodedOp,
    DimOp,
    LayerOp,
    MapOp,
    OnWriteOp,
    RelayoutOp,
    SinkOp,
    ViewOp,
)
from tileir.passes.support import bounds, decoding
from tileir.passes.support.builder import Builder, aligned, broadcast, clone_with, common_shape, lifted
from tileir.passes.support.indices import is_large
from tileir.passes.support.layers import LAYERS, Exprs, Step
from tileir.passes.support.structure import is_elementwise, is_zero, zero

T = TypeVar("T")
TRUE = Expr.of(1)
ACCESSES = (ReadOp, ReadMaskedOp, WriteOp, AtomicOp, InBoundsOp)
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
        if isinstance(op, SharedOp) or self.frame.builder.indices.is_argument(self.value):
            return None
        raise error(op.owner if isinstance(op, ir.Block) else op, "control flow cannot carry or choose a view")

    @property
    def root(self) -> View:
        return self.frame.view(self.op.source).root if isinstance(self.op, LayerOp) else self


@dataclass(frozen=True)
class Lanes:
    """The elements of one access, on their way down the stack."""

    coords: Exprs
    active: Expr
    """Those that every layer so far sends on to memory."""
    tested: bool = True
    in_range: bool = False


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
    access: str = ""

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
        if "shape" in op.fields:
            shape = [maximum(extent, 0) for extent in frame.exprs(op.shape)]
        elif type(op) in LAYERS:
            shape = self._layer(view)[0]
        else:
            shape = self.shape_of(frame.view(op.source))
            if isinstance(op, DecodedOp):
                shape[op.axis] = shape[op.axis] * op.under.dtype.bits // PACKED_BITS[op.format]
        return [extent if static is None else Expr.of(static) for extent, static in zip(shape, declared.shape)]

    def _layer(self, view: View) -> tuple:
        op, frame = view.op, view.frame
        assert isinstance(op, LayerOp)
        below = self.shape_of(frame.view(op.source))
        return LAYERS[type(op)](op, lambda name: frame.exprs(getattr(op, name)), below)

    def descend(
        self, view: View, lanes: Lanes, writing: bool, end: Callable[[View, Lanes], tuple[T, Expr]]
    ) -> tuple[T, Expr]:
        """Follow the layers that only move coordinates, and call `end` under them. Also gives what is in bounds."""
        op = view.op
        # These have their source's cells, and it tests them.
        untested = lanes.in_range or not lanes.tested or isinstance(op, (MapOp, OnWriteOp, DecodedOp))
        own = TRUE if untested else bounds.within(lanes.coords, self.shape_of(view))
        lanes = Lanes(lanes.coords, lanes.active * own, lanes.tested)
        if isinstance(op, RelayoutOp):
            *coords, accepted = map(self.builder.expr, self.call(view, [], lanes))
            step = Step(coords, accepted)
        elif type(op) in LAYERS:
            step = self._layer(view)[1](lanes.coords)
        else:
            result, valid = end(view, lanes)
            return result, own * valid
        assert isinstance(op, LayerOp)
        accepted = step.accepted if lanes.tested else TRUE
        active = lanes.active * accepted * (step.writable if writing else step.stored)
        coords = [self.builder.indices.opaque(self.builder.integer(c)) if is_large(c) else c for c in step.coords]
        result, valid = self.descend(
            view.frame.view(op.source), Lanes(coords, active, lanes.tested, step.in_range), writing, end
        )
        if step.stored != 1:
            implied = valid * step.stored == step.stored
            valid = TRUE if implied else self.builder.either(self.builder.negation(step.stored), valid)
        return result, own * accepted * valid

    def accepts(self, view: View, lanes: Lanes) -> Expr:
        def end(base: View, lanes: Lanes) -> tuple[None, Expr]:
            if not isinstance(op := base.op, LayerOp):
                return None, TRUE
            parts = self._words(op, lanes.coords) if isinstance(op, DecodedOp) else [lanes.coords]
            valid = TRUE
            for coords in parts:
                valid *= self.accepts(base.frame.view(op.source), dataclasses.replace(lanes, coords=coords))
            return None, valid

        return self.descend(view, lanes, False, end)[1]

    def read(self, view: View, lanes: Lanes, fill: ir.Value | None) -> tuple[ir.Value, Expr]:
        """The elements, and which are in bounds. Without `fill`, the others hold anything."""
        build = self.builder

        def end(base: View, lanes: Lanes) -> tuple[tuple[View | ir.Value, Lanes], Expr]:
            if base.op is None:
                return (base, lanes), TRUE
            value, valid = self._produce(base, lanes)
            return (value, dataclasses.replace(lanes, active=lanes.active * valid)), valid

        (found, under), valid = self.descend(view, lanes, False, end)
        wanted, has_zeros = lanes.active * valid, under.active != lanes.active * valid
        if isinstance(found, View):
            shape = build.shape(*under.coords, under.active, wanted)
            kind = tile_type(shape, ViewType.of(found.value).dtype)
            if fill is not None and is_zero(fill):
                fill = None
            elif fill is not None and has_zeros:
                fill = broadcast(arith.select(*aligned(build.condition(wanted), zero(fill.type), fill)), shape)
            coords, mask = build.tiles(under.coords, shape), build.mask(under.active, shape)
            return LoadOp(kind, found.value, coords, fill, mask=mask, access=self.access).result, valid
        for mask, other in ((under.active if has_zeros else TRUE, zero(element_of(found.type))), (wanted, fill)):
            if mask != 1 and other is not None:
                shape = tuple(map(max, build.shape(mask), shape_of(found.type) or build.shape()))
                found = broadcast(found, shape)
                found = RefillOp(found.type, found, other, mask=build.mask(mask, shape)).result
        return found, valid

    def _produce(self, view: View, lanes: Lanes) -> tuple[ir.Value, Expr]:
        op = view.op
        if isinstance(op, ComputedOp):
            return self.call(view, [], lanes)[0], TRUE
        if isinstance(op, MapOp):
            value, valid = self.read(view.frame.view(op.source), lanes, None)
            return self.call(view, [value], dataclasses.replace(lanes, active=lanes.active * valid))[0], valid
        if isinstance(op, DecodedOp):
            return self._decode(view, op, lanes)
        raise error(op, "a view made by on_write or sink can only be written")

    def _side_read(self, view: View, coords: Exprs, active: Expr, fill: ir.Value | None) -> tuple[ir.Value, Expr]:
        """A checked read that serves another access. Its own tests make it safe, so it can keep its own small shape.

        That does not hold of a `positive` division, whose range is proved only in the lanes that are active.
        """
        unsafe = any(division.positive for coord in coords for division in coord.divisions())
        return self.read(view, Lanes(coords, active if unsafe else TRUE), fill)

    @staticmethod
    def _words(op: DecodedOp, coords: Exprs) -> list[Exprs]:
        """The coordinates of the word that holds a value, or of the several that it spans."""
        bits, word_bits, along = PACKED_BITS[op.format], op.under.dtype.bits, coords[op.axis]
        places = [along * (bits // word_bits) + i for i in range(bits // word_bits)] or [along // (word_bits // bits)]
        return [[*coords[: op.axis], place, *coords[op.axis + 1 :]] for place in places]

    def _decode(self, view: View, op: DecodedOp, lanes: Lanes) -> tuple[ir.Value, Expr]:
        frame, bits, word_bits = view.frame, PACKED_BITS[op.format], op.under.dtype.bits

        def level(source: ir.Value, coords: Exprs) -> ir.Value:
            value, _ = self._side_read(
                frame.view(source), coords, lanes.active, zero(tile_type((), ViewType.of(source).dtype))
            )
            return decoding.convert(value, ViewType.of(source).dtype, dtypes.f32)

        code, valid = None, TRUE
        for place, coords in enumerate(self._words(op, lanes.coords)):
            part, exists = self._side_read(frame.view(op.source), coords, lanes.active, None)
            part, valid = decoding.convert(part, dtypes.u8, dtypes.u32), valid * exists
            code = (
                part
                if code is None
                else arith.ori(*aligned(code, arith.shli(*aligned(part, decoding.word(8 * place)))))
            )
        if bits < word_bits:
            shift = self.builder.integer(lanes.coords[op.axis] % (word_bits // bits) * bits)
            code = arith.shrui(*aligned(code, decoding.convert(shift, dtypes.i64, dtypes.i32)))
            code = arith.andi(*aligned(code, decoding.word(2**bits - 1)))
        if op.table is None:
            value = decoding.decode(code, op.format, bits)
        else:
            value = level(op.table, [self.builder.expr(decoding.convert(code, dtypes.u32, dtypes.i64))])
        blocks = [coord // extent for coord, extent in zip(lanes.coords, op.block)]
        if op.zeros is not None:
            value = arith.subf(*aligned(value, level(op.zeros, blocks)))
        if op.scales is not None:
            value = arith.mulf(*aligned(value, level(op.scales, blocks)))
        if op.global_scale is not None:
            value = arith.mulf(*aligned(value, frame.value(op.global_scale)))
        return decoding.convert(value, dtypes.f32, op.made.dtype), valid

    def write(self, view: View, lanes: Lanes, value: ir.Value) -> Expr:
        """Gives which elements are in bounds."""

        def end(base: View, lanes: Lanes) -> tuple[None, Expr]:
            op = base.op
            if isinstance(op, OnWriteOp):
                source = base.frame.view(op.source)
                reached = dataclasses.replace(lanes, active=lanes.active * self.accepts(source, lanes))
                return None, self.write(source, lanes, self.call(base, [value], reached)[0])
            if isinstance(op, SinkOp):
                self.call(base, [value], lanes)
            else:
                coords, mask = self._operands(lanes)
                StoreOp(base.value, broadcast(value, self.shape), coords, mask=mask, access=self.access)
            return None, TRUE

        return self.descend(view, lanes, True, end)[1]

    def _operands(self, lanes: Lanes) -> tuple[list[ir.Value], ir.Value | None]:
        return self.builder.tiles(lanes.coords, self.shape), self.builder.mask(lanes.active, self.shape)

    def update(self, op: AtomicOp, lanes: Lanes) -> ir.Value:
        def end(base: View, lanes: Lanes) -> tuple[ir.Value, Expr]:
            if base.op is not None:
                raise error(op, "atomics need memory under the view, and this one is backed by a call")
            value = broadcast(self.value(op.value), self.shape)
            expected = None if op.expected is None else broadcast(self.value(op.expected), self.shape)
            coords, mask = self._operands(lanes)
            made = UpdateOp(
                value.type, base.value, value, coords, op.kind, op.order, expected, mask=mask, access=self.access
            )
            return made.result, TRUE

        return self.descend(self.view(op.view), lanes, True, end)[0]

    def fold(self, op: ir.OpView, coords: Exprs) -> ir.Value | None:
        """Build one of the `ACCESSES`."""
        view, mode = self.view(op.view), getattr(op, "mode", "checked")
        lanes = Lanes(coords, self.active, tested=mode != "unchecked")
        self.access, result = self.name_access(op), None
        if isinstance(op, InBoundsOp):
            return self.builder.condition(self.accepts(view, lanes))
        if isinstance(op, AtomicOp):
            return self.update(op, lanes)
        if isinstance(op, WriteOp):
            valid = self.write(view, lanes, self.value(op.value))
        else:
            fill = self.value(op.fill) if isinstance(op, ReadMaskedOp) else zero(element_of(op.result_type))
            if is_tile(fill.type):
                result, valid = self.read(view, lanes, None)
                result = arith.select(*aligned(self.builder.condition(valid), result, fill))
            elif mode == "checked":
                result, valid = self._side_read(view, coords, self.active, fill)
            else:
                result, valid = self.read(view, lanes, fill)
        if mode == "reporting" and valid != 1:
            self._report(op, view, coords, valid)
        return result

    def _report(self, op: ir.OpView, view: View, coords: Exprs, valid: Expr) -> None:
        passes = self.builder.either(self.builder.negation(self.active), valid)
        shape = [extent for extent in self.shape_of(view) if not extent.axes]
        name = "write" if isinstance(op, WriteOp) else "read"
        message = (
            f"{name}: position {placeholders(len(coords))} is out of bounds of a view of shape "
            f"{placeholders(len(shape))}. Use {name}_checked where that is meant."
        )
        extents = [self.builder.integer(extent) for extent in shape]
        ReportOp(self.builder.tiles(coords, self.shape), extents, message, mask=self.builder.mask(passes, self.shape))

    def call(self, view: View, values: list[ir.Value], lanes: Lanes) -> list[ir.Value]:
        """Inline the function of a view, on tiles."""
        op = view.op
        assert isinstance(op, (CallBackedOp, MapOp, OnWriteOp, RelayoutOp))
        captured = [capture.owner.value for capture in op.captures]
        arguments = [*values, *map(self.builder.integer, lanes.coords)]
        arguments += [view.frame.view(x) if str(x.type).startswith("!") else view.frame.value(x) for x in captured]
        return self.inline(functions.callee(op, op.function), arguments, lanes.active)

    def inline(self, function: func.FuncOp, arguments: Sequence[ir.Value | View], active: Expr) -> list[ir.Value]:
        if self.depth >= _MAX_CALL_DEPTH:
            raise error(function, f"functions of views are nested more than {_MAX_CALL_DEPTH} deep")
        bound = dict(zip(function.arguments, arguments))
        frame = Frame(self.builder, self.shape, self.name_access, active, bound, self.depth + 1)
        for op in function.entry_block:
            if isinstance(op, func.ReturnOp):
                return [frame.value(value) for value in op.operands]
            with op.location:
                frame.bound.update(zip(op.results, frame._lift(op)))
        raise error(function, "a function that works on elements cannot branch")

    def _lift(self, op: ir.OpView) -> list[ir.Value]:
        if isinstance(op, (ViewOp, CaptureOp)):
            return []
        if any(is_tile(value.type) for value in (*op.operands, *op.results)):
            raise error(op, "a function that works on elements cannot make tiles of its own")
        if isinstance(op, DimOp):
            return [self.builder.integer(self.shape_of(self.view(op.view))[op.axis])]
        if isinstance(op, ACCESSES):
            result = self.fold(op, self.exprs(op.pos))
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


def placeholders(count: int) -> str:
    """A tuple's spelling, for `str.format`."""
    return "(" + ", ".join(["{}"] * count) + ",)"[count != 1 :]
