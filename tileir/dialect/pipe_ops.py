"""The ops by which warps share out work: roles, pipes and ping-pong. They may change between releases."""

from __future__ import annotations

import itertools

from mlir import ir

from tileir import targets
from tileir.dialect.declaration import FLAG, INT, INTS, TYPES, Effect, Op, attribute, one_of, operand, result
from tileir.dialect.types import BARRIER, BOOL, BUFFER, INDEX, PING_PONG, PIPE, ViewType


class NewPipeOp(Op, mnemonic="new_pipe"):
    """A ring of stages that the producer fills and the other warps read. A stage holds one of each of `buffers`.

    `stages` is an upper bound, which shared memory may lower, unless it is `fixed`.
    """

    effect = Effect.ALLOCATE
    result_type: ir.Type = result(PIPE, init=False)
    buffers: tuple[ir.Type, ...] = attribute(TYPES)
    stages: int = attribute(INT)
    fixed: bool = attribute(FLAG, default=False)
    arrivals: int = attribute(INT, default=1)
    multicast: bool = attribute(FLAG, default=False)
    offset: int | None = attribute(INT, default=None)
    common: tuple[int, ...] = attribute(INTS, default=())
    """In a kernel with `tile.by_hand`, the buffers that all blocks of a cluster fill alike, by multicast."""
    overlays: tuple[int, ...] = attribute(INTS, default=())
    """The buffers that start another kind of stage. A stage holds one kind at a time, in the same bytes."""

    @property
    def kinds(self) -> list[range]:
        """The buffers of each kind of stage."""
        return [range(*ends) for ends in itertools.pairwise((0, *self.overlays, len(self.buffers)))]

    def check(self) -> None:
        rises = not self.overlays or all(self.kinds)
        self.require(rises, f"`overlays` must rise from 1 to under {len(self.buffers)}, got {list(self.overlays)}")
        known = all(0 <= number < len(self.buffers) for number in self.common)
        self.require(known, f"`common` must name some of the {len(self.buffers)} buffers, got {list(self.common)}")
        self.require_range("stages", 1, targets.MAX_STAGES)
        self.require_range("arrivals", 1, targets.MAX_ARRIVALS)
        laid_out = all(BUFFER.accepts(kind) and ViewType.of(kind).layout for kind in self.buffers)
        self.require(laid_out and self.buffers, "`buffers` must be shared buffers with layouts")


class PipeOp(Op):
    effect = Effect.WRITE
    pipe: ir.Value = operand(PIPE)

    def check(self) -> None:
        self.require(isinstance(self.pipe.owner, NewPipeOp), "`pipe` must come from tile.new_pipe")


class AcquireOp(PipeOp, mnemonic="acquire"):
    """The producer moves to the next stage, waits until it is free, and gets the barrier that its fills arrive on."""

    result_type: ir.Type = result(BARRIER, init=False)
    shared: ir.Value | None = operand(BOOL, default=None)
    """Where false, the stage's `multicast` loads fetch their whole boxes alone. A cluster's two blocks must agree."""


class ReceiveOp(PipeOp, mnemonic="receive"):
    """The readers move to the next stage, and wait until it is full. `fence` shows `cp.async`'s writes to wgmma."""

    fence: bool = attribute(FLAG, default=False)


class StageOp(PipeOp, mnemonic="stage"):
    """Buffer `index` of the stage that these warps last moved to."""

    effect = Effect.READ
    result_type: ir.Type = result(BUFFER)
    index: int = attribute(INT)

    def check(self) -> None:
        super().check()
        buffers = self.pipe.owner.buffers
        self.require_range("index", 0, len(buffers) - 1)
        self.expect("a result of type", buffers[self.index], self.result_type)


class ReleaseOp(PipeOp, mnemonic="release"):
    """Hands back the oldest stage, if the readers hold more than `keep`. `fence` first ends their ordinary reads."""

    keep: int = attribute(INT, default=0)
    fence: bool = attribute(FLAG, default=False)

    def check(self) -> None:
        super().check()
        self.require_range("keep", 0, self.pipe.owner.stages - 1)


class FenceReadsOp(Op, mnemonic="fence_reads"):
    """Ends these warps' ordinary reads of shared memory, as the `fence` of a later `tile.release` would."""

    effect = Effect.WRITE


class DrainOp(PipeOp, mnemonic="drain"):
    """Ends the producer's use of the pipe: it waits until the readers have handed back every stage."""


class NewPingPongOp(Op, mnemonic="new_ping_pong"):
    """A right that two warpgroups hand back and forth, the first one starting. It takes 16 bytes at `offset`."""

    effect = Effect.ALLOCATE
    result_type: ir.Type = result(PING_PONG, init=False)
    offset: int = attribute(INT)


class PingPongOp(Op):
    effect = Effect.WRITE
    ping_pong: ir.Value = operand(PING_PONG)

    def check(self) -> None:
        self.require(isinstance(self.ping_pong.owner, NewPingPongOp), "`ping_pong` must come from tile.new_ping_pong")


class PingPongWaitOp(PingPongOp, mnemonic="ping_pong_wait"):
    """Waits until the other warpgroup has passed the turn. With an `mma` next, its operands are made first."""


class PingPongArriveOp(PingPongOp, mnemonic="ping_pong_arrive"):
    """Lets the other warpgroup take the turn."""


class LagOp(Op, mnemonic="lag"):
    """Gives 0, or with `staggered` 1 in every second warpgroup. Where it decides, warpgroups must share no barrier."""

    result_type: ir.Type = result(INDEX, init=False)
    staggered: bool = attribute(FLAG, default=False)


class IsProducerOp(Op, mnemonic="is_producer"):
    """The condition of the `scf.if` that splits the block: the producer's warps take its first branch."""

    result_type: ir.Type = result(BOOL, init=False)


class AwaitLaunchOp(Op, mnemonic="await_launch"):
    """Waits for the kernel before this one to end. A kernel that has none waits before its first access."""

    effect = Effect.WRITE


class TileIdOp(Op, mnemonic="tile_id"):
    """Gives `value`, which is a block id that a persistent block has worked out.

    That takes a long chain of divisions. With `pinned` they run where this op stands, and not where the id is needed.
    """

    speculatable = False
    result_type: ir.Type = result(INDEX, init=False)
    value: ir.Value = operand(INDEX)
    pinned: bool = attribute(FLAG, default=False)


class HardwareIdOp(Op, mnemonic="hardware_id"):
    """Where this block runs. `origin` is the place in the launch's grid of the hardware's block 0."""

    syntax = "$which"
    result_type: ir.Type = result(INDEX, init=False)
    which: str = attribute(one_of("block", "blocks", "origin"))
    axis: int = attribute(INT, default=0)

    def check(self) -> None:
        self.require_range("axis", 0, 2)
