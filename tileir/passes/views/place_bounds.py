from __future__ import annotations

from dataclasses import dataclass

from mlir.dialects import func

from tileir.analysis import bounds
from tileir.analysis.indices import Indices
from tileir.dialect.folded_ops import LoadOp, Masked, RefillOp, ReportOp
from tileir.dialect.structure import before, erase_dead_ops, ops_of
from tileir.dialect.types import shape_of
from tileir.passes.base import Pass
from tileir.passes.index_builder import Builder


@dataclass(frozen=True)
class PlaceBounds(Pass, name="tile-place-bounds"):
    """Drop the bounds tests that can be proved, merge the rest, and let tiles that lie inside skip them."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        indices = Indices(kernel)
        changes: list[tuple[Masked, dict[str, object]]] = []
        for op in ops_of(kernel, Masked):
            shape = shape_of(op.lane_type)
            build = Builder(indices, len(shape))
            mask = None if op.mask is None else bounds.merged(indices[op.mask])
            if mask is None or mask == 1:
                changes.append((op, {"mask": None, "inside": None, "proved": True}))
                continue
            inside = bounds.holds_everywhere(mask)
            with before(op):
                change: dict[str, object] = {"mask": build.mask(mask, shape) if build.can_build(mask) else op.mask}
                if inside is not None and inside != 0 and mask.axes and build.can_build(inside):
                    change["inside"] = build.condition(inside)
            changes.append((op, change))
        for op, change in reversed(changes):  # users first, since a mask may be made of an earlier access's result
            if change["mask"] is not None:
                op.replace(**change)
            elif isinstance(op, (RefillOp, ReportOp)):
                for result in op.results:
                    result.replace_all_uses_with(op.value)
                op.erase()
            else:
                op.replace(**change, **{"fill": None} if isinstance(op, LoadOp) else {})
        erase_dead_ops(kernel)
