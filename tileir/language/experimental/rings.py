"""Rings of shared buffers, with the barriers that hand each stage between the producer and the consumers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mlir import ir

from tileir import dialect, targets
from tileir.algebra.shared_layout import SharedLayout
from tileir.dialect.folded_ops import FillOp
from tileir.dialect.pipe_ops import AcquireOp, NewPipeOp, ReceiveOp, ReleaseOp, StageOp
from tileir.dtypes import DType
from tileir.errors import CompileError
from tileir.facts import ArrayFacts
from tileir.language import tracing
from tileir.language.experimental.roles import schedule_by_hand
from tileir.language.promotion import as_dtype
from tileir.language.tile import Shape, Tile, describe, operand, static_int, tile_shape
from tileir.language.tracing import build
from tileir.language.views.sources import SharedBuffer
from tileir.language.views.view import View


@dataclass(frozen=True)
class Buffer:
    """Describes one of the buffers that each stage of a ring has."""

    shape: Shape
    dtype: DType
    multicast: bool

    def _type(self) -> ir.Type:
        return dialect.ViewType(
            self.shape, self.dtype, "shared", SharedLayout.of(self.shape, self.dtype.itemsize)
        ).build()


def buffer(shape: Sequence[int], dtype: DType, *, multicast: bool = False) -> Buffer:
    """A row-major matrix for `ring`. With `multicast`, the blocks of a cluster each fetch a share of it for all."""
    extents = tile_shape(shape, "buffer")
    if len(extents) != 2:
        raise CompileError(f"buffer: a ring holds matrices, and the shape is {extents}. Give a vector one row.")
    return Buffer(extents, as_dtype(dtype, "buffer"), bool(multicast))


class _Received(SharedBuffer):
    _name = "stage of a ring"

    def _why_read_only(self) -> str | None:
        return "a stage of a ring is written only by the producer's `fill`"


class Ring(tracing.Traced):
    """Stages go round in order: the producer fills one, and the consumers receive it and later release it."""

    def __init__(self, value: ir.Value, stages: int, buffers: tuple[Buffer, ...]) -> None:
        super().__init__(value)
        self.stages, self.buffers = stages, buffers

    def fill(self, *tiles: Any) -> None:
        """Waits for a free stage, and starts copying one tile into each of its buffers. Only in the producer."""
        tracing.require_kernel_level("a ring")
        if len(tiles) != len(self.buffers):
            raise CompileError(
                f"fill takes a tile for each of the ring's {len(self.buffers)} buffers, got {len(tiles)}"
            )
        for number, (tile, room) in enumerate(zip(tiles, self.buffers)):
            if not isinstance(tile, Tile) or tile.shape != room.shape:
                raise CompileError(f"fill: buffer {number} takes a tile of shape {room.shape}, not {describe(tile)}")
        values = [operand(tile, room.dtype, room.shape) for tile, room in zip(tiles, self.buffers)]
        full = build(AcquireOp, self._use()).result
        for number, value in enumerate(values):
            build(FillOp, self._stage(number), value, full)

    def receive(self) -> tuple[View, ...]:
        """Waits for the next stage to be full, and gives read-only views of its buffers. Only in the consumer."""
        tracing.require_kernel_level("a ring")
        build(ReceiveOp, self._use())
        return tuple(
            _Received(self._stage(number), room.dtype, room.shape, _facts(room))
            for number, room in enumerate(self.buffers)
        )

    def release(self, keep: int = 0) -> None:
        """Hands the oldest received stage back, if more than `keep` are held. Only in the consumer."""
        tracing.require_kernel_level("a ring")
        if not 0 <= static_int(keep, "release: `keep`") < self.stages:
            raise CompileError(
                f"release: `keep` must be from 0 to {self.stages - 1}, or the producer of a ring of {self.stages} "
                f"would never get a stage back; got {keep}"
            )
        build(ReleaseOp, self._use(), int(keep))

    def _stage(self, number: int) -> ir.Value:
        return build(StageOp, self._use(), self.buffers[number]._type(), number).result


def _facts(room: Buffer) -> ArrayFacts:
    return ArrayFacts(math.gcd(room.shape[1] * room.dtype.itemsize, targets.VECTOR_BYTES), 1, merges=(0,))


def ring(*buffers: Buffer, stages: int) -> Ring:
    """A ring of `stages` stages, each with one of each of `buffers`. Make it before `split_roles`."""
    schedule_by_hand("a ring")
    count = static_int(stages, "ring: `stages`")
    if not 0 < count <= targets.MAX_STAGES:
        raise CompileError(f"ring: `stages` must be from 1 to {targets.MAX_STAGES}, got {count}")
    if not buffers or not all(isinstance(room, Buffer) for room in buffers):
        got = ", ".join(map(describe, buffers)) or "none"
        raise CompileError(f"ring takes one or more of ti.experimental.buffer(shape, dtype), got {got}")
    common = tuple(number for number, room in enumerate(buffers) if room.multicast)
    pipe = build(NewPipeOp, tuple(room._type() for room in buffers), count, fixed=True, common=common)
    return Ring(pipe.result, count, buffers)
