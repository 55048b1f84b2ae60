from __future__ import annotations

import itertools
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func, scf

from tileir.dialect import functions
from tileir.dialect.declaration import Effect
from tileir.dialect.pipe_ops import ReceiveOp, ReleaseOp
from tileir.dialect.structure import block_of, earlier_ops, effect_of, effects_in, ops_of, users
from tileir.dialect.tile_ops import ReduceOp
from tileir.dialect.types import is_tile
from tileir.dialect.wgmma_ops import MmaOp, SetAccumulatorOp
from tileir.passes.base import Pass


@dataclass(frozen=True)
class GatherArithmetic(Pass, name="tile-gather-arithmetic"):
    """Join the arithmetic between two of a loop's wgmmas into one run, with no wait for a stage in it.

    ptxas moves nothing past such a wait. Within a run, it fills the gaps between exponentials with the other work.
    """

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        if functions.hand_schedule_of(kernel):
            return
        for loop in ops_of(kernel, scf.ForOp):
            for op in list(loop.body):
                if isinstance(op, ReceiveOp):
                    _receive_under_last_dot(op)
                elif isinstance(op, ReduceOp):
                    _reduce_before_dots(op)


def _receive_under_last_dot(op: ReceiveOp) -> None:
    """With a stage to spare, its copy has had a whole trip to land."""
    fills = [user for user in users(op.pipe) if isinstance(user, ReceiveOp) and user.parent == op.parent]
    if op.pipe.owner.stages <= len(fills):
        return
    last = next((other for other in earlier_ops(op) if op.pipe in other.operands or not _is_arithmetic(other)), None)
    if isinstance(last, (MmaOp, ReleaseOp, ReceiveOp)):
        op.move_after(last)


def _is_arithmetic(op: ir.OpView) -> bool:
    effects = effects_in(op) if len(op.regions) else [op] * (effect_of(op) == Effect.WRITE)
    return all(isinstance(effect, SetAccumulatorOp) for effect in effects)


def _reduce_before_dots(op: ReduceOp) -> None:
    """ptxas would start one wgmma of a dot, and hold the others back for this."""
    value = op.values[0]
    if len(op.values) == 1 and block_of(value) == op.operation.block and not isinstance(value.owner, ir.Block):
        since = itertools.takewhile(lambda other: other != value.owner, earlier_ops(op))
        if any(isinstance(other, MmaOp) and is_tile(other.a.type) for other in since):
            op.move_after(value.owner)
