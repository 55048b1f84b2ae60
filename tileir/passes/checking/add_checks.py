from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func

from tileir import dialect as tile
from tileir.dialect.access_ops import ReadOp, WriteOp
from tileir.dialect.checker_ops import WAS_UNCHECKED, NoteBlockOp
from tileir.dialect.verifier import walk
from tileir.passes.base import Pass


@dataclass(frozen=True)
class AddChecks(Pass, name="tile-add-checks"):
    """For the checker: make unchecked accesses report, and say which of the grid's blocks is running."""

    def run(self, module: ir.Operation) -> None:
        for op in walk(module):
            if isinstance(op, (ReadOp, WriteOp)) and op.mode == "unchecked":
                op.mode = "reporting"
                op.attributes[WAS_UNCHECKED] = ir.UnitAttr.get()
        super().run(module)

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        with ir.InsertionPoint.at_block_begin(kernel.entry_block):
            NoteBlockOp([tile.block_id(axis) for axis in range(3)])
