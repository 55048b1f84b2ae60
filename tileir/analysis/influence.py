"""What some values have a part in. Unlike a `Slice`, it does not count merely standing inside their control flow."""

from __future__ import annotations

from collections.abc import Iterable

from mlir import ir
from mlir.dialects import scf

from tileir.dialect.structure import TERMINATORS, terminator, users


def influenced_by(sources: Iterable[ir.Value]) -> set[ir.Value]:
    """The values that may change if `sources` do, and those themselves."""
    found: set[ir.Value] = set()
    pending = list(sources)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            for user in users(value):
                pending += _made_by(user.parent.opview if isinstance(user, TERMINATORS) else user)
    return found


def _made_by(op: ir.OpView) -> list[ir.Value]:
    return [*op.results, *(value for region in op.regions for block in region.blocks for value in block.arguments)]


def deciders(control: ir.OpView) -> list[ir.Value]:
    """The values that say whether, or how often, its body runs."""
    if isinstance(control, scf.WhileOp):
        return [terminator(control.regions[0].blocks[0]).operands[0]]
    return list(control.operands)[:3]
