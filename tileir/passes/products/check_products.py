from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func, scf

from tileir import targets
from tileir.dialect import functions
from tileir.dialect.access_ops import FreeOp
from tileir.dialect.declaration import error, source_line
from tileir.dialect.structure import LOOPS, ops_of
from tileir.dialect.types import is_tile
from tileir.dialect.wgmma_ops import AccumulatedOp, MmaOp, MmaWaitOp, NewAccumulatorOp
from tileir.passes.base import Pass

Running = dict[MmaOp, int]
"""The dots that may be unfinished, each with the fewest that any path has started since."""


@dataclass(frozen=True)
class CheckProducts(Pass, name="tile-check-products"):
    """Check that each dot that was started by hand is waited for in time, on every path."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        if functions.hand_schedule_of(kernel) is None:
            return
        warps = functions.schedule_of(kernel).warps
        for op in ops_of(kernel, (NewAccumulatorOp, MmaWaitOp)):
            if 0 < warps < targets.WARPGROUP_WARPS:
                raise error(op, f"an asynchronous dot needs {targets.WARPGROUP_WARPS} warps or more, got {warps}")
        for product in _visit_block(kernel.entry_block, {}):
            raise error(product, "dot_async: the block may end while this runs. Call wait_for_dots() after it.")


def _joined(a: Running, b: Running) -> Running:
    return a | {product: min(later, a.get(product, later)) for product, later in b.items()}


def _visit_block(block: ir.Block, running: Running) -> Running:
    for op in block:
        if isinstance(op, scf.IfOp):
            first, *others = (_visit_block(inner, running) for region in op.regions for inner in region.blocks)
            running = _joined(first, others[0] if others else running)
        elif isinstance(op, LOOPS):
            running = _visit_loop(op, running)
        elif isinstance(op, MmaWaitOp):
            running = {product: later for product, later in running.items() if later < op.pending}
        else:
            for product in running:
                if clash := _clash(op, product):
                    at = source_line(product)
                    raise error(
                        op,
                        f"{clash} while the dot_async{f' on line {at.line}' if at else ''} may still be running. "
                        f"Call wait_for_dots({running[product] or ''}) first.",
                    )
            if isinstance(op, MmaOp):
                running = {product: later + 1 for product, later in running.items()} | {op: 0}
    return running


def _visit_loop(loop: ir.OpView, entering: Running) -> Running:
    while True:
        state = leaving = entering
        for region in loop.regions:
            state = _visit_block(region.blocks[0], state)
            leaving = _joined(leaving, state)
        if (joined := _joined(entering, state)) == entering:
            return leaving
        entering = joined


def _clash(op: ir.OpView, product: MmaOp) -> str:
    if isinstance(op, AccumulatedOp) and op.accumulator == product.accumulator:
        return "the accumulator is read"
    if isinstance(op, NewAccumulatorOp) and op.result == product.accumulator:
        return "the next trip makes this accumulator again"
    if isinstance(op, FreeOp) and op.view in (product.a, product.b):
        return "the buffer is freed"
    if op == product and is_tile(product.a.type):
        return "the next trip overwrites the registers of `a`"
    return ""
