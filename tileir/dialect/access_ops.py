"""Reads and writes of views, as a program states them, and the hardware that it may drive by hand."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from tileir import targets
from tileir.dialect.declaration import (
    FLAG,
    INT,
    TEXT,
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
from tileir.dialect.types import (
    BARRIER,
    BUFFER,
    INDEX,
    INDICES,
    MASK,
    SCALAR,
    VALUE,
    VIEW,
    ViewType,
    element_of,
    is_tile,
    scalar_type,
    shape_of,
)
from tileir.launch_plan import STATUS_WORDS

MODE = one_of("checked", "reporting", "unchecked")
BITWISE_ATOMICS = ("and", "or", "xor")
ATOMIC_KIND = one_of("add", "max", "min", "exchange", "cas", *BITWISE_ATOMICS)
CACHE_HINTS = ("streaming", "l2", "evict_first", "evict_last")
CACHE = one_of(*CACHE_HINTS)
ORDER = one_of("relaxed", "acquire", "release", "acq_rel")


class MaskedViewOp(Op, mnemonic="masked"):
    """`view`, for accesses of the shape of `mask`. Where that is false, they touch nothing and report nothing.

    Reads give their fill there, and atomics 0. A scalar stands for all of an access's elements.
    """

    result_type: ir.Type = result(VIEW, like="view")
    view: ir.Value = operand(VIEW)
    mask: ir.Value = operand(MASK)

    def check(self) -> None:
        self.expect("a result of type", self.view.type, self.result_type)
        for use in self.result.uses:
            self.require(isinstance(use.owner, AccessOp), "only a read, a write or an atomic can use the result")


class AccessOp(Op):
    """`pos` has one entry for each axis of `view`.

    Scalars are the first corner of a tile that covers the view's last axes, or the position of one scalar. Tiles, of
    the accessed shape, give each element its own position.
    """

    view = pos = of_subclasses()

    @property
    def view_and_mask(self) -> tuple[ir.Value, ir.Value | None]:
        made = self.view.owner
        return (made.view, made.mask) if isinstance(made, MaskedViewOp) else (self.view, None)

    def check_access(self, accessed: ir.Type, *, writes: bool = False) -> None:
        view, shape = ViewType.of(self.view), shape_of(accessed)
        self.expect("the length of `pos` to be", view.rank, len(self.pos))
        self.expect("the element", scalar_type(view.dtype), element_of(accessed))
        self.require(not writes or view.access != "const", "the view is read-only")
        if (mask := self.view_and_mask[1]) is not None and is_tile(mask.type):
            self.expect("a mask of shape", shape, shape_of(mask.type))
        if self.pos and is_tile(self.pos[0].type):
            self.expect("positions of shape", shape, shape_of(self.pos[0].type))
        else:
            self.require(len(shape) <= view.rank, f"a tile of rank {len(shape)} exceeds the view's rank {view.rank}")


class ReadOp(AccessOp, mnemonic="read"):
    """Out of bounds, `checked` gives 0, `reporting` gives 0 and fails the launch, and `unchecked` is undefined."""

    effect = Effect.READ
    syntax = "$view[$pos]"
    result_type: ir.Type = result(VALUE)
    view: ir.Value = operand(VIEW)
    pos: Sequence[ir.Value] = operands(INDICES)
    mode: str = attribute(MODE, default="checked")
    cache: str | None = attribute(CACHE, default=None)

    def check(self) -> None:
        self.check_access(self.result_type)


class ReadMaskedOp(AccessOp, mnemonic="read_masked"):
    """Gives `fill` out of bounds, whichever layer refused."""

    effect = Effect.READ
    syntax = "$view[$pos]"
    result_type: ir.Type = result(VALUE)
    view: ir.Value = operand(VIEW)
    fill: ir.Value = operand(SCALAR)
    pos: Sequence[ir.Value] = operands(INDICES)
    cache: str | None = attribute(CACHE, default=None)

    def check(self) -> None:
        self.check_access(self.result_type)
        self.expect("a fill of type", element_of(self.result_type), self.fill.type)


class WriteOp(AccessOp, mnemonic="write"):
    """Out of bounds, `checked` drops the element, `reporting` also fails the launch, and `unchecked` is undefined."""

    effect = Effect.WRITE
    syntax = "$view[$pos], $value"
    view: ir.Value = operand(VIEW)
    value: ir.Value = operand(VALUE)
    pos: Sequence[ir.Value] = operands(INDICES)
    mode: str = attribute(MODE, default="checked")
    cache: str | None = attribute(CACHE, default=None)

    def check(self) -> None:
        self.check_access(self.value.type, writes=True)


class AtomicOp(AccessOp, mnemonic="atomic"):
    """Gives the old values, and 0 out of bounds. `cas` stores `value` where the bits equal those of `expected`."""

    effect = Effect.WRITE
    syntax = "$kind $view[$pos], $value"
    result_type: ir.Type = result(VALUE, like="value")
    view: ir.Value = operand(VIEW)
    value: ir.Value = operand(VALUE)
    pos: Sequence[ir.Value] = operands(INDICES)
    kind: str = attribute(ATOMIC_KIND)
    order: str = attribute(ORDER, default="relaxed")
    expected: ir.Value | None = operand(VALUE, default=None)

    def check(self) -> None:
        self.check_access(self.value.type, writes=True)
        self.expect("a result of type", self.value.type, self.result_type)
        dtype = ViewType.of(self.view).dtype
        self.require(dtype.is_integer or dtype.bits >= 16, f"there are no atomics on {dtype}")
        self.require(dtype.is_integer or self.kind not in BITWISE_ATOMICS, f"`{self.kind}` takes integers, got {dtype}")
        given = None if self.expected is None else self.expected.type
        self.expect("`expected` to have the type", self.value.type if self.kind == "cas" else None, given)


class InBoundsOp(Op, mnemonic="in_bounds"):
    """Whether every layer accepts `pos`."""

    effect = Effect.READ
    syntax = "$view[$pos]"
    result_type: ir.Type = result(MASK)
    view: ir.Value = operand(VIEW)
    pos: Sequence[ir.Value] = operands(INDICES)

    def check(self) -> None:
        self.expect("the length of `pos` to be", ViewType.of(self.view).rank, len(self.pos))
        self.expect("a result of shape", shape_of(self.pos[0].type) if self.pos else (), shape_of(self.result_type))


class AssertOp(Op, mnemonic="assert"):
    """Fails the launch if an element of `condition` is false, and goes on.

    The message is `pieces`, with that element of one of `values` between each two. A `float` value holds an f64's bits.
    """

    effect = Effect.WRITE
    syntax = "$condition, $pieces"
    condition: ir.Value = operand(MASK)
    values: Sequence[ir.Value] = operands(INDICES)
    pieces: tuple[str, ...] = attribute(list_of(TEXT))
    kinds: tuple[str, ...] = attribute(list_of(one_of("signed", "unsigned", "float")), default=())

    def check(self) -> None:
        self.expect("the length of `kinds` to be", len(self.values), len(self.kinds))
        self.expect("the length of `pieces` to be", len(self.values) + 1, len(self.pieces))
        self.require(len(self.values) < STATUS_WORDS, f"it shows at most {STATUS_WORDS - 1} values")
        for value in self.values:
            self.expect("values of shape", shape_of(self.condition.type), shape_of(value.type))


class SharedOp(Op, mnemonic="shared"):
    """A buffer in shared memory, at `offset` in the block's arena once that is known. `purpose` names it in errors.

    With `by_warps`, which passes set, each warp touches only the rows that wgmma's layout gives it.
    """

    effect = Effect.ALLOCATE
    result_type: ir.Type = result(BUFFER)
    purpose: str = attribute(TEXT, default="buffer")
    offset: int | None = attribute(INT, default=None)
    by_warps: bool = attribute(FLAG, default=False)


class FreeOp(Op, mnemonic="free"):
    """Ends the life of the shared buffer under `view`."""

    effect = Effect.WRITE
    view: ir.Value = operand(VIEW.described_as("a shared buffer, or a view of one"))


class BarrierOp(Op, mnemonic="new_barrier"):
    """An mbarrier whose phase completes after `arrivals` arrivals, and the bytes that they announced."""

    effect = Effect.ALLOCATE
    result_type: ir.Type = result(BARRIER, init=False)
    arrivals: int = attribute(INT, default=1)
    offset: int | None = attribute(INT, default=None)

    def check(self) -> None:
        self.require_range("arrivals", 1, targets.MAX_ARRIVALS)


class ArriveOp(Op, mnemonic="arrive"):
    """One arrival for the whole block; with `each_thread`, one for each thread, after its own shared writes."""

    effect = Effect.WRITE
    barrier: ir.Value = operand(BARRIER)
    each_thread: bool = attribute(FLAG, default=False)
    readers_fence: bool = attribute(FLAG, default=False)
    """Those who wait show the writes to wgmma with a proxy fence, so the writers need none."""
    of_copies: bool = attribute(FLAG, default=False)
    """Each thread's arrival is made later, once its `cp.async`s have landed, and tells of nothing else."""


class WaitOp(Op, mnemonic="wait"):
    """Waits for the barrier's next phase."""

    effect = Effect.WRITE
    barrier: ir.Value = operand(BARRIER)


class TensorMapOp(Op):
    effect = Effect.WRITE
    view = buffer = pos = of_subclasses()

    def check_copy(self, *, to_view: bool) -> None:
        view, buffer = ViewType.of(self.view), ViewType.of(self.buffer)
        self.expect("the length of `pos` to be", view.rank, len(self.pos))
        self.expect("a buffer of", view.dtype, buffer.dtype)
        self.require(all(buffer.shape) and buffer.rank, "the buffer must have a static, positive shape")
        self.require(buffer.rank <= view.rank, f"a buffer of rank {buffer.rank} exceeds the view's rank {view.rank}")
        self.require((view if to_view else buffer).access != "const", "the destination is read-only")


class TensorMapLoadOp(TensorMapOp, mnemonic="tensor_map_load"):
    """Starts a TMA copy of the box at `pos` into `buffer`, as one arrival on `barrier`. Refused elements read 0."""

    syntax = "$view[$pos] to $buffer"
    view: ir.Value = operand(VIEW)
    barrier: ir.Value = operand(BARRIER)
    buffer: ir.Value = operand(VIEW.described_as("a shared buffer, or a view of one"))
    pos: Sequence[ir.Value] = operands(INDEX)

    def check(self) -> None:
        self.check_copy(to_view=False)


class TensorMapStoreOp(TensorMapOp, mnemonic="tensor_map_store"):
    """Starts a TMA copy of `buffer` to the box at `pos`. Refused elements are dropped."""

    syntax = "$buffer to $view[$pos]"
    view: ir.Value = operand(VIEW)
    buffer: ir.Value = operand(VIEW.described_as("a shared buffer, or a view of one"))
    pos: Sequence[ir.Value] = operands(INDEX)

    def check(self) -> None:
        self.check_copy(to_view=True)


class StoreWaitOp(Op, mnemonic="store_wait"):
    """Waits for the block's TMA stores."""

    effect = Effect.WRITE
