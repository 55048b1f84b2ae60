"""Layouts: each op makes a view of a view, and touches no memory.

A position is in bounds when every layer accepts it. `shape` operands give all of the result's extents; where the
result's type has a static extent, that one holds. A negative extent counts as 0.
"""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from tileir import dtypes, targets
from tileir.algebra.patches import Patches
from tileir.dialect.declaration import (
    INT,
    INTS,
    SYMBOL,
    Op,
    attribute,
    list_of,
    of_subclasses,
    one_of,
    operand,
    operands,
    result,
)
from tileir.dialect.functions import callee
from tileir.dialect.types import (
    ANY,
    BOOL,
    CAPTURED,
    INDEX,
    LIST,
    SCALAR,
    VIEW,
    ViewType,
    bool_type,
    index_type,
    member_of,
    scalar_type,
)
from tileir.dtypes import PACKED_BITS


class DimOp(Op, mnemonic="dim"):
    """The extent of a view on one axis."""

    has_folder = True
    result_type: ir.Type = result(INDEX, init=False)
    view: ir.Value = operand(VIEW)
    axis: int = attribute(INT)

    def check(self) -> None:
        rank = ViewType.of(self.view).rank
        self.require(0 <= self.axis < rank, f"axis {self.axis} is outside a view of rank {rank}")


class HasTensorMapOp(Op, mnemonic="has_tensor_map"):
    """Whether TMA can serve the view, given its array's `tile.facts`, as `as_tensor_map` says in Python.

    It is known at compile time, and the branch of an `scf.if` that it rules out is never compiled.
    """

    result_type: ir.Type = result(BOOL, init=False)
    view: ir.Value = operand(VIEW)


class ListOp(Op):
    """The list is an argument of the kernel."""


class LengthOp(ListOp, mnemonic="length"):
    """How many arrays a list has, which is at least 1."""

    result_type: ir.Type = result(INDEX, init=False)
    arrays: ir.Value = operand(LIST)


class MemberOp(ListOp, mnemonic="member"):
    """One array of a list. For an index outside the list, an array with no element."""

    syntax = "$arrays[$index]"
    result_type: ir.Type = result(VIEW)
    arrays: ir.Value = operand(LIST)
    index: ir.Value = operand(INDEX)

    def check(self) -> None:
        self.require(
            ViewType.of(self.result) == member_of(self.arrays.type), "the result must have the list's view type"
        )


class CaptureOp(Op, mnemonic="capture"):
    """Wraps a scalar or a view that a view's function takes. A list of operands has one type."""

    result_type: ir.Type = result(CAPTURED, init=False)
    value: ir.Value = operand(ANY.described_as("a scalar or a view"))

    def check(self) -> None:
        kind = self.value.type
        self.require(SCALAR.accepts(kind) or VIEW.accepts(kind), f"only scalars and views are captured, got {kind}")


class ViewOp(Op):
    """Any op that makes a view."""

    result_type: ir.Type = result(VIEW)
    source = shape = function = captures = of_subclasses()

    @property
    def made(self) -> ViewType:
        return ViewType.of(self.result)

    def check_per_axis(self, name: str, rank: int) -> None:
        self.expect(f"the length of `{name}` to be", rank, len(getattr(self, name)))

    def check_function(self, inputs: list[ir.Type], outputs: list[ir.Type]) -> None:
        for capture in self.captures:
            self.require(isinstance(capture.owner, CaptureOp), "each of `captures` must come from tile.capture")
        expected = ir.FunctionType.get(inputs + [capture.owner.value.type for capture in self.captures], outputs)
        self.expect(f"@{self.function} to have the type", expected, callee(self, self.function).type)

    def coordinate_types(self) -> list[ir.Type]:
        return [index_type()] * self.made.rank


class ChooseOp(ViewOp, mnemonic="choose"):
    """`first` if `condition` holds, and otherwise `second`. An access becomes one to each, of which one is masked."""

    condition: ir.Value = operand(BOOL)
    first: ir.Value = operand(VIEW)
    second: ir.Value = operand(VIEW)

    def check(self) -> None:
        made = self.made
        self.require(made.access != "shared", "the result must be const or mut")
        for view in map(ViewType.of, (self.first, self.second)):
            self.expect("views of rank and element", f"{made.rank} {made.dtype}", f"{view.rank} {view.dtype}")
            self.require(made.access == "const" or view.access != "const", "a read-only view gives a const result")
            agree = all(extent in (None, given) for extent, given in zip(made.shape, view.shape))
            self.require(agree, f"the result's static extents must be those of both views, got {view.shape}")


class LayerOp(ViewOp):
    """A view that lies over another."""

    source: ir.Value = operand(VIEW)

    @property
    def under(self) -> ViewType:
        return ViewType.of(self.source)

    def check_layer(self, *, rank: int | None = None, same_element: bool = True, writable: bool = True) -> None:
        if rank is not None:
            self.expect("the result to have rank", rank, self.made.rank)
        if same_element:
            self.expect("the result to have the element", self.under.dtype, self.made.dtype)
        allowed = ("const", "mut") if writable and self.under.access != "const" else ("const",)
        self.require(self.made.access in allowed, f"the result must be {' or '.join(allowed)}, got {self.made.access}")


class StridedOp(LayerOp, mnemonic="strided"):
    """Slices, indexes, permutes and broadcasts.

    Element `p` is the source's element `origin`, moved by `p[i] * steps[i]` along source axis `axes[i]` for each `i`.
    An axis of -1 moves nothing: it is a new or a broadcast axis.
    """

    origin: Sequence[ir.Value] = operands(INDEX)
    shape: Sequence[ir.Value] = operands(INDEX)
    steps: Sequence[ir.Value] = operands(INDEX)
    axes: tuple[int, ...] = attribute(INTS)

    def check(self) -> None:
        self.check_layer()
        self.check_per_axis("origin", self.under.rank)
        for name in ("shape", "steps", "axes"):
            self.check_per_axis(name, self.made.rank)
        moved = [axis for axis in self.axes if axis != -1]
        self.require(
            len(set(moved)) == len(moved) and all(0 <= axis < self.under.rank for axis in moved),
            f"`axes` must be -1 or distinct axes of a source of rank {self.under.rank}, got {list(self.axes)}",
        )


class WindowOp(LayerOp, mnemonic="window"):
    """Element `p` is the source's element `origin + p`.

    `boundary` is empty, or says for each axis what lies outside the source: `none` refuses it; `zero`, `clamp`,
    `wrap` and `reflect` read as NumPy's `pad` does, and drop writes.
    """

    origin: Sequence[ir.Value] = operands(INDEX)
    shape: Sequence[ir.Value] = operands(INDEX)
    boundary: tuple[str, ...] = attribute(list_of(one_of("none", "zero", "clamp", "wrap", "reflect")), default=())

    def check(self) -> None:
        self.check_layer(rank=self.under.rank)
        for name in ("origin", "shape", "boundary") if self.boundary else ("origin", "shape"):
            self.check_per_axis(name, self.made.rank)


class ReshapedOp(LayerOp, mnemonic="reshaped"):
    """The source's elements in row-major order, under another shape. Elements past the source's last are refused."""

    shape: Sequence[ir.Value] = operands(INDEX)

    def check(self) -> None:
        self.check_layer()
        self.check_per_axis("shape", self.made.rank)


class TiledOp(LayerOp, mnemonic="tiled"):
    """Tile indices, then the position in the tile. The last tiles overhang."""

    tile_shape: Sequence[ir.Value] = operands(INDEX)

    def check(self) -> None:
        self.check_layer(rank=2 * self.under.rank)
        self.check_per_axis("tile_shape", self.under.rank)


class Im2colOp(LayerOp, mnemonic="im2col"):
    """An NHWC source as the matrix `(N·P·Q, R·S·C)`. Padding is out of bounds."""

    kernel: tuple[int, ...] = attribute(INTS)
    stride: tuple[int, ...] = attribute(INTS, default=(1, 1))
    padding: tuple[int, ...] = attribute(INTS, default=(0, 0))
    dilation: tuple[int, ...] = attribute(INTS, default=(1, 1))

    @property
    def patches(self) -> Patches:
        return Patches(self.kernel, self.stride, self.padding, self.dilation)

    def check(self) -> None:
        self.expect("a source of rank", 4, self.under.rank)
        self.check_layer(rank=2)
        for name, least in (("kernel", 1), ("stride", 1), ("padding", 0), ("dilation", 1)):
            pair = getattr(self, name)
            self.require(
                len(pair) == 2 and least <= min(pair) and max(pair) < 2**15,
                f"`{name}` must be two integers from {least} to {2**15 - 1}, got {list(pair)}",
            )


class RelayoutOp(LayerOp, mnemonic="relayout"):
    """A user's layout: `function(coordinates..., captures...)` gives the source's coordinates and a verdict."""

    syntax = "$source shape [$shape]"
    shape: Sequence[ir.Value] = operands(INDEX)
    captures: Sequence[ir.Value] = operands(CAPTURED)
    function: str = attribute(SYMBOL)

    def check(self) -> None:
        self.check_layer()
        self.check_per_axis("shape", self.made.rank)
        self.check_function(self.coordinate_types(), [index_type()] * self.under.rank + [bool_type()])


class MapOp(LayerOp, mnemonic="map"):
    """Reads as `function(the source's element, coordinates..., captures...)`."""

    syntax = "$source"
    captures: Sequence[ir.Value] = operands(CAPTURED)
    function: str = attribute(SYMBOL)

    def check(self) -> None:
        self.check_layer(rank=self.under.rank, same_element=False, writable=False)
        self.check_function([scalar_type(self.under.dtype), *self.coordinate_types()], [scalar_type(self.made.dtype)])


class OnWriteOp(LayerOp, mnemonic="on_write"):
    """A write stores `function(value, coordinates..., captures...)` in the source. It cannot be read."""

    syntax = "$source"
    captures: Sequence[ir.Value] = operands(CAPTURED)
    function: str = attribute(SYMBOL)

    def check(self) -> None:
        self.check_layer(rank=self.under.rank, same_element=False)
        self.check_function([scalar_type(self.made.dtype), *self.coordinate_types()], [scalar_type(self.under.dtype)])


class CallBackedOp(ViewOp):
    """A view with no memory under it."""

    syntax = "shape [$shape]"
    shape: Sequence[ir.Value] = operands(INDEX)
    captures: Sequence[ir.Value] = operands(CAPTURED)
    function: str = attribute(SYMBOL)


class ComputedOp(CallBackedOp, mnemonic="computed"):
    """Reads as `function(coordinates..., captures...)`."""

    def check(self) -> None:
        self.expect("the result to be", "const", self.made.access)
        self.check_per_axis("shape", self.made.rank)
        self.check_function(self.coordinate_types(), [scalar_type(self.made.dtype)])


class SinkOp(CallBackedOp, mnemonic="sink"):
    """A write calls `function(value, coordinates..., captures...)` for each element in bounds. It cannot be read."""

    def check(self) -> None:
        self.expect("the result to be", "mut", self.made.access)
        self.check_per_axis("shape", self.made.rank)
        self.check_function([scalar_type(self.made.dtype), *self.coordinate_types()], [])


class DecodedOp(LayerOp, mnemonic="decoded"):
    """Values packed along `axis` into the source's 8- or 32-bit words, the first in the lowest bits.

    An element is `((code or table[code]) - zero) * scale * global_scale`, computed in f32 and rounded once. `block` is
    the extent on each axis that shares one scale and one zero. An absent level makes no code.
    """

    format: str = attribute(one_of(*PACKED_BITS))
    axis: int = attribute(INT)
    scales: ir.Value | None = operand(VIEW, default=None)
    zeros: ir.Value | None = operand(VIEW, default=None)
    table: ir.Value | None = operand(VIEW, default=None)
    global_scale: ir.Value | None = operand(SCALAR.described_as("f32"), default=None)
    block: tuple[int, ...] = attribute(INTS, default=())

    def check(self) -> None:
        rank, words = self.under.rank, self.under.dtype
        self.check_layer(rank=rank, same_element=False, writable=False)
        self.require(words.is_integer and words.bits in (8, 32), f"words must be 8- or 32-bit integers, got {words}")
        self.require(0 <= self.axis < rank, f"axis {self.axis} is outside a view of rank {rank}")
        for name, expected in (("scales", rank), ("zeros", rank), ("table", 1)):
            if (level := getattr(self, name)) is not None:
                self.expect(f"`{name}` to have rank", expected, ViewType.of(level).rank)
        if self.scales is not None or self.zeros is not None:
            self.check_per_axis("block", rank)
            valid = all(0 < extent <= targets.MAX_EXTENT for extent in self.block)
            self.require(valid, f"`block` must be positive extents, got {list(self.block)}")
        if self.global_scale is not None:
            self.expect("`global_scale` to be", scalar_type(dtypes.f32), self.global_scale.type)
