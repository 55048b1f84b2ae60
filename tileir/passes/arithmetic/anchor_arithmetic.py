from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func, scf

from tileir import dtypes
from tileir.dialect.arithmetic_ops import AnchorOp, ExpOp, FlushingDivideOp
from tileir.dialect.structure import LOOPS, ancestors, before, block_of, ops_of
from tileir.dialect.tile_ops import ApproximateOp
from tileir.dialect.types import dtype_of, is_tile
from tileir.passes.base import Pass

_NEVER_LIFTED = (ApproximateOp, ExpOp, FlushingDivideOp, arith.DivFOp)


@dataclass(frozen=True)
class AnchorArithmetic(Pass, name="tile-anchor-arithmetic"):
    """Keep a branch's arithmetic in the branch, where it starts from a tile that the loop around does not change.

    LLVM lifts such arithmetic out of the loop, up to the first inline PTX. Every tile that crosses that cut then holds
    registers throughout the loop, and a deferred epilogue spills.
    """

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        branches = dict.fromkeys(op.operation.block for op in ops_of(kernel, _NEVER_LIFTED))
        for branch in (block for block in branches if isinstance(block.owner, scf.IfOp)):
            if loop := next((outer for outer in ancestors(branch.owner) if isinstance(outer, LOOPS)), None):
                _anchor(branch, {outer.operation.block for outer in (loop, *ancestors(loop))})


def _anchor(branch: ir.Block, outside: set[ir.Block]) -> None:
    anchored: dict[ir.Value, ir.Value] = {}
    for op in list(branch):
        for number, value in enumerate(op.operands):
            is_carried_tile = isinstance(value.owner, ir.Block) and is_tile(value.type)
            if is_carried_tile and dtype_of(value.type) == dtypes.f32 and block_of(value) in outside:
                if value not in anchored:
                    with before(op):
                        anchored[value] = AnchorOp(value.type, value).result
                op.operands[number] = anchored[value]
