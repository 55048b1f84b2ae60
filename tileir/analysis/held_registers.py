"""The registers that a thread's placed tiles hold where it waits: after loads, reductions and control flow.

Between those points ptxas takes arithmetic an element at a time, so what is made and used there costs little.
"""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, func, math

from tileir.dialect.arithmetic_ops import SumProductsOp
from tileir.dialect.folded_ops import LoadOp
from tileir.dialect.structure import LOOPS
from tileir.dialect.tile_ops import CombineOp, RearrangeOp
from tileir.dialect.types import dtype_of, is_tile, layout_of, placed_layout
from tileir.dialect.verifier import walk

_WORD_BYTES = 4


def held_registers(kernel: func.FuncOp) -> int:
    return _visit(kernel.entry_block, frozenset())[1]


def _holder(value: ir.Value) -> ir.Value | None:
    """The tile whose registers `value` lies in, if it has any."""
    while isinstance(value.owner, (RearrangeOp, math.AbsFOp, arith.NegFOp)):  # signs change in passing
        value = value.owner.operands[0]
    return (
        value
        if is_tile(value.type) and layout_of(value.type) and not isinstance(value.owner, arith.ConstantOp)
        else None
    )


def placed_registers(tile: ir.Value) -> int:
    layout = placed_layout(tile.type)
    return -(-len(layout.offsets) * dtype_of(tile.type).bits // (8 * _WORD_BYTES))


def _visit(block: ir.Block, after: frozenset[ir.Value]) -> tuple[frozenset[ir.Value], int]:
    """What is live before the block, from what is live after it, and the most that is held in it."""
    live, most = set(after), 0
    for op in reversed(list(block)):
        if isinstance(op, (LoadOp, CombineOp, SumProductsOp)) or len(op.regions):
            most = max(most, sum(map(placed_registers, live)))
        live.difference_update(op.results)
        blocks, around = [inner for region in op.regions for inner in region.blocks], frozenset(live)
        if isinstance(op, LOOPS):
            around |= _used_in(op)
        for inner in blocks:
            needed, held = _visit(inner, around)
            live, most = live | needed, max(most, held)
        live.update(filter(None, map(_holder, op.operands)))
    return frozenset(live.difference(block.arguments)), most


def _used_in(loop: ir.OpView) -> frozenset[ir.Value]:
    """The tiles from outside that it reads, which live through all of its trips."""
    ops = list(walk(loop))
    blocks = (block for op in (loop, *ops) for region in op.regions for block in region.blocks)
    own = {value for op in ops for value in op.results} | {value for block in blocks for value in block.arguments}
    return frozenset(filter(None, (_holder(value) for op in ops for value in op.operands))) - own
