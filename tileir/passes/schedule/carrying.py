"""Makes control flow carry further values."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import scf

from tileir.dialect.builders import clone_with
from tileir.dialect.structure import LOOPS, before, terminator


def carry_through(op: ir.OpView, values: Sequence[ir.Value]) -> ir.OpView:
    """Replace `op` by one with the same blocks that also takes `values`, and hands them on as they are.

    They are its last results, and the last arguments of a loop's blocks.
    """
    is_loop, kinds = isinstance(op, LOOPS), [value.type for value in values]
    with before(op):
        attributes = {name: op.attributes[name] for name in op.attributes}
        operands = [*op.operands, *(values if is_loop else ())]
        new = ir.Operation.create(
            op.operation.name, [*op.results.types, *kinds], operands, attributes, regions=len(op.regions)
        )
    for old, region in zip(op.regions, new.regions):
        if len(old.blocks):
            old.blocks[0].append_to(region)
        else:
            scf.YieldOp([], loc=op.location, ip=ir.InsertionPoint(region.blocks.append()))
        block = region.blocks[0]
        handed = [block.add_argument(kind, op.location) for kind in kinds] if is_loop else values
        with before(end := terminator(block)):
            clone_with(end, [*end.operands, *handed], [])
        end.erase()
    for old, result in zip(op.results, new.results):
        old.replace_all_uses_with(result)
    op.erase()
    return new.opview


def hand_on(block: ir.Block, values: Sequence[ir.Value]) -> None:
    """End the block with these, in place of the last values that it carries."""
    operands = terminator(block).operands
    for place, value in enumerate(values, start=len(operands) - len(values)):
        operands[place] = value
