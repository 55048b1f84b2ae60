from __future__ import annotations

import math
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func

from tileir.algebra.expr import Less, at_least
from tileir.analysis import bounds
from tileir.analysis.indices import Indices
from tileir.dialect.folded_ops import LoadOp, Masked, RefillOp, ReportOp
from tileir.dialect.structure import before, erase_dead_ops, in_loop, ops_of, scalar_under
from tileir.dialect.tile_ops import BroadcastOp
from tileir.dialect.types import is_tile, shape_of
from tileir.passes.base import Pass
from tileir.passes.index_builder import Builder

_WORTH_A_BRANCH = 1024  # elements


@dataclass(frozen=True)
class PlaceBounds(Pass, name="tile-place-bounds"):
    """Drop the bounds tests that can be proved, merge the rest, and let tiles that lie inside skip them."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        _mask_by_refills(kernel)
        indices = Indices(kernel)
        changes: list[tuple[Masked, dict[str, object]]] = []
        for op in ops_of(kernel, Masked):
            shape = shape_of(op.lane_type)
            build = Builder(indices, len(shape))
            mask = None if op.mask is None else bounds.merged(indices[op.mask])
            if mask is None or mask == 1:
                changes.append((op, {"mask": None}))
                continue
            inside = bounds.holds_everywhere(mask)
            if isinstance(op, ReportOp) and isinstance(either := _whole(op.mask).owner, arith.OrIOp):
                # The user's mask excuses some lanes, and the bounds alone mostly pass them all.
                inside = bounds.holds_everywhere(indices[either.rhs])
            with before(op):
                change: dict[str, object] = {"mask": build.mask(mask, shape) if build.can_build(mask) else op.mask}
                if inside is not None and inside != 0 and mask.axes and build.can_build(inside):
                    change["inside"] = build.condition(inside)
            changes.append((op, change))
        for op, change in reversed(changes):  # users first, since a mask may be made of an earlier access's result
            if change["mask"] is not None:
                op.replace(**change)
            else:
                drop_mask(op, proved=True)
        erase_dead_ops(kernel)


def drop_mask(op: Masked, proved: bool = False) -> None:
    """Of an op all of whose lanes pass."""
    if isinstance(op, (RefillOp, ReportOp)):
        for result in op.results:
            result.replace_all_uses_with(op.value)
        op.erase()
    else:
        op.replace(mask=None, inside=None, proved=proved, **{"fill": None} if isinstance(op, LoadOp) else {})


def _mask_by_refills(kernel: func.FuncOp) -> None:
    """A `where` that puts a constant outside a region, as a causal mask does, is a bounds test like any other."""
    selects = [op for op in ops_of(kernel, arith.SelectOp) if math.prod(shape_of(op.condition.type)) >= _WORTH_A_BRANCH]
    if not selects:
        return
    indices = Indices(kernel)
    for op in filter(in_loop, selects):
        mask, value, fill = indices[op.condition], op.true_value, op.false_value
        if _is_uniform(value) and isinstance(test := mask.atom, Less):
            mask, value, fill = at_least(*test.args), fill, value
        build = Builder(indices, len(shape := shape_of(op.result.type)))
        everywhere = bounds.holds_everywhere(mask)
        if _is_uniform(fill) and mask.axes and everywhere is not None and everywhere != 0 and build.can_build(mask):
            with before(op):
                refill = RefillOp(op.result.type, value, fill, mask=build.mask(mask, shape))
            op.result.replace_all_uses_with(refill.result)


def _whole(mask: ir.Value) -> ir.Value:
    return mask.owner.value if isinstance(mask.owner, BroadcastOp) else mask


def _is_uniform(value: ir.Value) -> bool:
    source = scalar_under(value)
    return not is_tile(source.type) or isinstance(source.owner, arith.ConstantOp)
