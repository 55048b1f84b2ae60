"""The ops that passes make of a program's accesses. They may change between releases."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

from mlir import ir

from tileir import dtypes, targets
from tileir.algebra.linear import is_pow2
from tileir.algebra.patches import Patches
from tileir.algebra.shared_layout import page_starts
from tileir.algebra.shuffles import ShufflePlan
from tileir.dialect.access_ops import ATOMIC_KIND, CACHE, ORDER
from tileir.dialect.declaration import (
    FLAG,
    INT,
    INTS,
    TEXT,
    Codec,
    Effect,
    Op,
    attribute,
    list_of,
    of_subclasses,
    one_of,
    operand,
    operands,
    result,
)
from tileir.dialect.tile_ops import ElementwiseOp, RearrangeOp
from tileir.dialect.types import (
    BARRIER,
    BOOL,
    BUFFER,
    INDEX,
    INDICES,
    INTEGERS,
    MASK,
    TILE,
    VALUE,
    VIEW,
    Shape,
    ViewType,
    dtype_of,
    element_of,
    is_tile,
    layout_of,
    scalar_type,
    shape_of,
)

SCALED_FP8 = "tile.scaled_fp8"
"""Marks the last op of a view's decoding, if that only scales fp8 codes."""
FIELD = "tile.field"
"""Marks the conversion of a code of at most 8 bits, where it lies in its word."""
PATH = one_of("tma", "async", "vector", "scalar")
PATCHES = Codec(
    "four pairs: kernel, stride, padding and dilation",
    list_of(INTS).encode,
    lambda array: Patches(*list_of(INTS).decode(array)),
)


def _check_patches(op: Traced, patches: Patches) -> None:
    op.expect("an array of rank", 4, ViewType.of(op.array).rank)
    for name, pair in patches._asdict().items():
        least = int(name != "padding")
        op.require(len(pair) == 2 and min(pair) >= least, f"the {name} must be two integers from {least}, got {pair}")


def _check_element(op: Op, what: str, array: ir.Value, element: ir.Type) -> None:
    """An array of bytes may be read as fp8."""
    stored, reads = ViewType.of(array).dtype, isinstance(op, (LoadOp, AsyncCopyOp, TmaLoadOp))
    if not (reads and stored.is_integer and stored.bits == 8 and dtype_of(element) in (dtypes.e4m3, dtypes.e5m2)):
        op.expect(what, scalar_type(stored), element)


class Traced(Op, kw_only=True):
    """An op that does the work of one of the source's accesses, for `explain()`."""

    access: str = attribute(TEXT, default="")
    """A number that the ops of one access share, a space, and the access's name."""
    reason: str = attribute(TEXT, default="")
    proved: bool = attribute(FLAG, default=False)
    cache: str | None = attribute(CACHE, default=None)
    explicit: bool = attribute(FLAG, default=False)
    """The user asked for TMA, and so must keep its rules and wait for it."""
    array = of_subclasses()

    @property
    def trace(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("access", "reason", "proved", "cache", "explicit")}


class Masked(Traced, kw_only=True):
    """An op on the lanes that `mask` accepts. Where the scalar `inside` holds, the mask accepts them all."""

    mask: ir.Value | None = operand(MASK, default=None)
    inside: ir.Value | None = operand(BOOL, default=None)
    coords = value = fill = of_subclasses()

    @property
    def lane_type(self) -> ir.Type:
        """A tile type that has the op's shape and layout."""
        return self.result.type if len(self.results) else self.coords[0].type

    def check(self) -> None:
        tiles = [value for value in (*self.results, *self.operands) if is_tile(value.type)]
        self.require(tiles, "an operand or the result must be a tile, which gives the lanes")
        self.require(self.mask is None or is_tile(self.mask.type), "`mask` must be a tile")
        for value in tiles:
            self.expect("tiles of shape", shape_of(tiles[0].type), shape_of(value.type))
        for name in ("value", "fill", "expected"):
            if len(self.results) and (given := getattr(self, name, None)) is not None:
                self.expect(f"`{name}` to have the element", element_of(self.result.type), element_of(given.type))


class MemoryOp(Masked, kw_only=True):
    """An access to an argument or a shared buffer, with one tile of coordinates for each of its axes."""

    path: str | None = attribute(PATH, default=None)
    axis: int = attribute(INT, default=-1)
    """The tile's axis along which addresses are closest."""
    vector: int = attribute(INT, default=1)
    """How many elements along `axis` one instruction may move."""
    shifted: bool = attribute(FLAG, default=False)
    """Runs of 16 bytes are adjacent but not aligned, and may be shifted into or out of aligned vectors."""

    def check(self) -> None:
        super().check()
        array = ViewType.of(self.array)
        self.expect("the length of `coords` to be", array.rank, len(self.coords))
        if not isinstance(self, (PrefetchOp, AsyncCopyOp)):
            _check_element(self, "the element", self.array, element_of(self.lane_type))
        rank = len(shape_of(self.lane_type))
        self.require(-1 <= self.axis < rank, f"axis {self.axis} is outside a tile of rank {rank}")
        self.require(is_pow2(self.vector), f"`vector` must be a power of two, got {self.vector}")
        reads = isinstance(self, (LoadOp, PrefetchOp, AsyncCopyOp))
        self.require(reads or array.access != "const", "the array is read-only")


class LoadOp(MemoryOp, mnemonic="load"):
    """Refused lanes touch no memory, and give `fill` or 0. An array of bytes may be read as fp8.

    With `patches`, the lanes are the box at `box_origin` of that im2col matrix of `array`, or the box `transposed`.
    The coordinates say so too, but only through divisions.
    """

    effect = Effect.READ
    syntax = "$array[$coords]"
    result_type: ir.Type = result(TILE)
    array: ir.Value = operand(VIEW)
    coords: Sequence[ir.Value] = operands(INDICES)
    fill: ir.Value | None = operand(VALUE, default=None)
    box_origin: Sequence[ir.Value] = operands(INDEX, default=())
    patches: Patches | None = attribute(PATCHES, default=None)
    transposed: bool = attribute(FLAG, default=False)
    updated: bool = attribute(FLAG, default=False)
    """Each element only makes the value that the array's one store puts in its place, so the two need no barrier."""

    def check(self) -> None:
        super().check()
        self.expect("the length of `box_origin` to be", 2 if self.patches else 0, len(self.box_origin))
        if self.patches:
            self.expect("a result of rank", 2, len(shape_of(self.result_type)))
            _check_patches(self, self.patches)


class PrefetchOp(MemoryOp, mnemonic="prefetch"):
    """Brings the accepted lanes into L2 for a later load, and does not wait for them."""

    effect = Effect.WRITE
    syntax = "$array[$coords]"
    array: ir.Value = operand(VIEW)
    coords: Sequence[ir.Value] = operands(INDICES)


class StoreOp(MemoryOp, mnemonic="store"):
    """Of the threads that hold copies of an element, one stores it."""

    effect = Effect.WRITE
    syntax = "$array[$coords], $value"
    array: ir.Value = operand(VIEW)
    value: ir.Value = operand(TILE)
    coords: Sequence[ir.Value] = operands(INDICES)

    @property
    def lane_type(self) -> ir.Type:
        return self.value.type


class AtomicRmwOp(MemoryOp, mnemonic="atomic_rmw"):
    """An atomic. Of the threads that hold copies of an element, only the one that applies it gets the old value."""

    effect = Effect.WRITE
    syntax = "$kind $array[$coords], $value"
    result_type: ir.Type = result(TILE, like="value")
    array: ir.Value = operand(VIEW)
    value: ir.Value = operand(TILE)
    coords: Sequence[ir.Value] = operands(INDICES)
    kind: str = attribute(ATOMIC_KIND)
    order: str = attribute(ORDER, default="relaxed")
    expected: ir.Value | None = operand(TILE, default=None)

    @property
    def acquires(self) -> bool:
        return self.order in ("acquire", "acq_rel")

    @property
    def releases(self) -> bool:
        return self.order in ("release", "acq_rel")

    def check(self) -> None:
        super().check()
        self.require((self.kind == "cas") == (self.expected is not None), "`cas`, and no other kind, takes `expected`")


class AsyncCopyOp(MemoryOp, mnemonic="async_copy"):
    """`cp.async` from `array` to the places `to` of `buffer`, which `barrier` then waits for. Refused lanes write 0.

    If `shifted`, the array's rows may start or end within a vector, unless the tile is `inside`. What lies outside a
    row is then 0 too, except that a vector that a row starts within is not written at all.
    """

    effect = Effect.WRITE
    syntax = "$array[$coords] to $buffer[$to]"
    array: ir.Value = operand(VIEW)
    coords: Sequence[ir.Value] = operands(INDICES)
    buffer: ir.Value = operand(BUFFER)
    to: Sequence[ir.Value] = operands(INDICES)
    barrier: ir.Value | None = operand(BARRIER, default=None)
    """Without one, a later `tile.arrive` with `of_copies` announces the copy."""

    def check(self) -> None:
        self.expect("the length of `to` to be", ViewType.of(self.buffer).rank, len(self.to))
        _check_element(self, "a buffer of", self.array, scalar_type(ViewType.of(self.buffer).dtype))
        self.require(self.coords, "the array must have an axis")
        super().check()


class SkewOp(Op, mnemonic="skew"):
    """By how many elements an argument's address, or its stride along `axis`, exceeds a multiple of `unit` bytes."""

    result_type: ir.Type = result(INDEX, init=False)
    array: ir.Value = operand(VIEW)
    axis: int | None = attribute(INT, default=None)
    unit: int = attribute(INT, default=targets.VECTOR_BYTES)

    def check(self) -> None:
        array, units = ViewType.of(self.array), (targets.VECTOR_BYTES, targets.SECTOR_BYTES)
        self.require(self.unit in units, f"`unit` must be one of {units}, got {self.unit}")
        self.require(array.layout is None, "the array must be an argument")
        self.require(self.axis is None or 0 <= self.axis < array.rank, f"the array has no axis {self.axis}")


class RefillOp(Masked, mnemonic="refill"):
    """`value`, with `fill` in the refused lanes."""

    syntax = "$value"
    result_type: ir.Type = result(TILE, like="value")
    value: ir.Value = operand(TILE)
    fill: ir.Value = operand(VALUE)


class FieldOp(ElementwiseOp, mnemonic="field"):
    """The `bits` bits of an i32 from bit `shift` on, as an i16, XOR `flip`."""

    result_type: ir.Type = result(INTEGERS)
    words: ir.Value = operand(INTEGERS)
    shift: ir.Value = operand(INDICES)
    bits: int = attribute(INT)
    flip: int = attribute(INT, default=0)

    def check(self) -> None:
        self.require_range("bits", 1, 15)
        self.require_range("flip", 0, 2**16 - 1)
        self.expect("words and a result of", "i32 i16", f"{element_of(self.words.type)} {element_of(self.result_type)}")
        for value in self.operands:
            self.expect("operands of shape", shape_of(self.result_type), shape_of(value.type))


class ReportOp(Masked, mnemonic="report"):
    """Fails the launch if a lane is refused. `message` is formatted with that lane's `coords`, then `values`."""

    effect = Effect.WRITE
    syntax = "$message"
    coords: Sequence[ir.Value] = operands(INDICES)
    values: Sequence[ir.Value] = operands(INDEX)
    message: str = attribute(TEXT)
    is_assertion: bool = attribute(FLAG, default=False)
    """The error is then a `KernelAssertionError`, and not an `OutOfBoundsError`."""

    @property
    def lane_type(self) -> ir.Type:
        return self.mask.type if self.mask is not None else self.coords[0].type

    def check(self) -> None:
        super().check()
        fields = [part for part in re.findall(r"\{\{|\{(?::\w+)?\}", self.message) if part != "{{"]
        self.expect("the number of {} in `message` to be", len(self.coords) + len(self.values), len(fields))


class FillOp(Op, mnemonic="fill"):
    """Writes a whole buffer by the best path that `value` allows, and zeros in the padding along `zero_axis`.

    With `barrier` the write may finish later, and is announced on it.
    """

    effect = Effect.WRITE
    buffer: ir.Value = operand(BUFFER)
    value: ir.Value = operand(TILE)
    barrier: ir.Value | None = operand(BARRIER, default=None)
    zero_axis: int | None = attribute(INT, default=None)

    def check(self) -> None:
        buffer, axis = ViewType.of(self.buffer), self.zero_axis
        self.expect("a tile of shape", buffer.shape, shape_of(self.value.type))
        self.expect("the element", scalar_type(buffer.dtype), element_of(self.value.type))
        self.require(axis is None or 0 <= axis < buffer.rank, f"axis {axis} is outside a buffer of rank {buffer.rank}")


class Paged(Traced, kw_only=True):
    page: tuple[int, ...] = attribute(INTS, default=())


class TmaOp(Paged):
    """Copies between a whole buffer and the box at `origin`. Axis `i` of the buffer runs along `axes[i]` of `array`.

    With `page`, each part of the buffer of that shape has its own box, and `origin` lists their corners in turn.
    """

    effect = Effect.WRITE
    array: ir.Value = operand(VIEW)
    buffer: ir.Value = operand(BUFFER)
    origin: Sequence[ir.Value] = operands(INDEX)
    axes: tuple[int, ...] = attribute(INTS)

    @property
    def pages(self) -> list[Shape]:
        """Where each starts in the buffer."""
        shape = ViewType.of(self.buffer).static_shape
        return page_starts(shape, self.page or shape)

    @property
    def source_rank(self) -> int:
        return ViewType.of(self.array).rank

    def check(self) -> None:
        shape = ViewType.of(self.buffer).static_shape
        divides = len(self.page) == len(shape) and all(n > 0 and total % n == 0 for n, total in zip(self.page, shape))
        self.require(divides or not self.page, f"`page` must divide the buffer's shape {shape}, got {list(self.page)}")
        count = math.prod(shape) // math.prod(self.page or shape)
        self.expect("the length of `origin` to be", self.source_rank * count, len(self.origin))
        self.expect("the length of `axes` to be", ViewType.of(self.buffer).rank, len(self.axes))
        self.require(ViewType.of(self.buffer).layout, "the buffer has no layout")
        _check_element(self, "a buffer of", self.array, scalar_type(ViewType.of(self.buffer).dtype))
        rank, moved = self.source_rank, [axis for axis in self.axes if axis != -1]
        self.require(
            len(set(moved)) == len(moved) and all(0 <= axis < rank for axis in moved),
            f"`axes` must be -1 or distinct axes of an array of rank {rank}, got {list(self.axes)}",
        )


class TmaLoadOp(TmaOp, mnemonic="tma_load"):
    """One arrival on `barrier`. With `multicast`, the blocks of a cluster each fetch a share for all."""

    syntax = "$array[$origin] to $buffer"
    barrier: ir.Value = operand(BARRIER)
    multicast: bool = attribute(FLAG, default=False)
    apart: int = attribute(INT, default=0)
    """Bits of a block's rank in the cluster. Blocks that differ in one have different boxes, and share nothing."""

    def check(self) -> None:
        super().check()
        self.require_range("apart", 0, max(targets.CLUSTER_SIZES) - 1)


class TmaIm2colLoadOp(TmaLoadOp, mnemonic="tma_im2col_load", kw_only=True):
    """A `tma_load` from the im2col matrix of an NHWC array, in which `origin` and `axes` then count.

    `origin` is not negative. Each panel of the buffer takes channels of one tap, from a multiple of 16 bytes.
    """

    patches: Patches = attribute(PATCHES)

    @property
    def source_rank(self) -> int:
        return 2

    def check(self) -> None:
        super().check()
        _check_patches(self, self.patches)
        self.require(not self.page, "an im2col matrix has no pages")
        self.require(not (broken := self.patches.broken_tma_rule()), broken)
        layout = ViewType.of(self.buffer).layout
        along_rows = sorted(self.axes) == [0, 1] and layout and self.axes[layout.inner] == 1
        self.require(along_rows, f"`axes` must put the matrix's rows along the buffer's, got {list(self.axes)}")


OF_AN_EARLIER_BLOCK = "tile.of_an_earlier_block"
"""Marks a deferred TMA store. It follows all that its own tile did, and nothing orders it with other tiles."""
OWN_TO_ITS_TRIP = "tile.own_to_its_trip"
"""Marks a store by TMA whose elements no other trip of the user's loop touches."""


class TmaStoreOp(TmaOp, mnemonic="tma_store"):
    """Leaves out the last bytes of rows that do not end on 16, because the hardware would write past them.

    From a buffer that is `by_warps`, each warp stores its own rows.
    """

    syntax = "$buffer to $array[$origin]"
    adds: bool = attribute(FLAG, default=False)
    """It is a relaxed atomic sum on each element, which must be an f32, an f16 or a bf16."""

    def check(self) -> None:
        super().check()
        can_add = ViewType.of(self.array).dtype in (dtypes.f32, dtypes.f16, dtypes.bf16)
        self.require(can_add or not self.adds, "`adds` takes an array of f32, f16 or bf16")


class WarpStoreWaitOp(Op, mnemonic="warp_store_wait"):
    """Each warp waits until all but `pending` of its TMA stores have read their buffers, or until all are `written`."""

    effect = Effect.WRITE
    pending: int = attribute(INT, default=0)
    written: bool = attribute(FLAG, default=False)

    def check(self) -> None:
        self.require_range("pending", 0, targets.MAX_TILE_ELEMENTS)


class PlaceOp(RearrangeOp, mnemonic="place"):
    """Evaluates a tile that has no layout, because it depends on coordinates and scalars alone, in the result's."""

    def check(self) -> None:
        super().check()
        self.expect("a result of shape", *self.shapes)


class ShuffleOp(Op, mnemonic="shuffle"):
    """The same tile in another register layout, in which each warp needs only elements that it holds."""

    result_type: ir.Type = result(TILE)
    value: ir.Value = operand(TILE)

    @property
    def plan(self) -> ShufflePlan | None:
        source, target = layout_of(self.value.type), layout_of(self.result_type)
        return ShufflePlan.of(source, target, dtype_of(self.result_type).bits) if source and target else None

    def check(self) -> None:
        self.expect("a result of shape", shape_of(self.value.type), shape_of(self.result_type))
        self.expect("the result to have the element", element_of(self.value.type), element_of(self.result_type))
        self.require(self.plan, "both tiles must have layouts, and no element may change its warp")


class SyncOp(Op, mnemonic="sync"):
    """A barrier over these warps. `fence` first orders their ordinary accesses before TMA's and wgmma's."""

    effect = Effect.WRITE
    fence: str | None = attribute(one_of("shared", "all"), default=None)
