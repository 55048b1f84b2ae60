from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func

from tileir.dialect.declaration import Effect
from tileir.dialect.structure import effect_of, erase_dead_ops
from tileir.dialect.upstream import run_upstream
from tileir.passes.advanced_values import close_advanced_values
from tileir.passes.base import Pass
from tileir.passes.counted_loops import raise_counted_loops
from tileir.passes.narrow_positions import widen_narrow_positions


@dataclass(frozen=True)
class Simplify(Pass, name="tile-simplify"):
    """Canonicalise, share equal ops, erase dead ones, and give counters and positions forms that can be read."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        _share_equal_ops(kernel.entry_block, {})
        erase_dead_ops(kernel)
        run_upstream(kernel, "canonicalize")
        if raise_counted_loops(kernel) or close_advanced_values(kernel) or widen_narrow_positions(kernel):
            self.run_on_kernel(kernel)


def _share_equal_ops(block: ir.Block, visible: dict[tuple, ir.OpView]) -> None:
    """MLIR's `cse` would do, but not in an install without the compiled dialect, which must give the same code."""
    for op in block.operations:
        if len(op.regions):
            for region in op.regions:
                for inner in region.blocks:
                    _share_equal_ops(inner, dict(visible))
        elif len(op.results) and effect_of(op) == Effect.NONE:
            attributes = [(name, op.attributes[name]) for name in op.attributes]
            key = (op.operation.name, *op.operands, *attributes, *op.results.types)
            first = visible.setdefault(key, op)
            for repeated, kept in zip(op.results, first.results):
                if first is not op:
                    repeated.replace_all_uses_with(kept)
