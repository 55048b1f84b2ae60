from __future__ import annotations

from collections import deque
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func, scf

from tileir.dialect.access_ops import MaskedViewOp, ReadMaskedOp, ReadOp
from tileir.dialect.builders import clone_with
from tileir.dialect.declaration import Effect
from tileir.dialect.structure import before, effect_of, erase_dead_ops, in_loop, ops_of, users
from tileir.dialect.tile_ops import DotOp, PermuteOp
from tileir.dialect.view_ops import ChooseOp, LayerOp
from tileir.passes.base import Pass
from tileir.passes.products.dots import absorb_addition

_MOST_BRANCHES = 7


@dataclass(frozen=True)
class BranchDots(Pass, name="tile-branch-dots"):
    """Where a loop multiplies a tile of a view that is chosen at run time, give each candidate a dot in a branch.

    Otherwise every candidate would be fetched, and threads would pick the operand from them.
    """

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        if not ops_of(kernel, ChooseOp):
            return
        for dot in filter(in_loop, ops_of(kernel, DotOp)):
            pending, branches = deque([dot]), 0
            while pending and branches < _MOST_BRANCHES:
                made = _branch(pending.popleft())
                pending += made
                branches += bool(made)
        erase_dead_ops(kernel)


def _branch(dot: DotOp) -> list[DotOp]:
    """Gives the dots that take its place, if any. Operands that are chosen by one condition share the branch."""
    if not (paths := [path for operand in (dot.a, dot.b) if (path := _path_from_choice(operand, dot))]):
        return []
    condition, dots = paths[0][0].condition, []
    absorb_addition(dot)
    with before(dot):
        branch = scf.IfOp(condition, [dot.result_type], has_else=True)
    for block in (branch.then_block, branch.else_block):
        copies: dict[ir.Value, ir.Value] = {}
        with ir.InsertionPoint(block), dot.location:
            for choice, *steps in paths:
                candidate = choice.first if block == branch.then_block else choice.second
                copies[choice.result] = candidate if choice.condition == condition else choice.result
                for step in steps:
                    copies[step.result] = _copy(step, copies).result
            dots.append(_copy(dot, copies))
            scf.YieldOp([dots[-1].result])
    dot.result.replace_all_uses_with(branch.result)
    dot.erase()
    for step in (step for path in paths for step in reversed(path[1:])):
        if isinstance(step, (PermuteOp, ReadOp, ReadMaskedOp)):  # a read that reports would not count as dead
            step.erase()
    return dots


def _copy(op: ir.OpView, copies: dict[ir.Value, ir.Value]) -> ir.OpView:
    operands = [copies.get(operand, operand) for operand in op.operands]
    return clone_with(op, operands, [operands[0].type] if isinstance(op, MaskedViewOp) else op.results.types)


def _path_from_choice(operand: ir.Value, dot: DotOp) -> list[ir.OpView]:
    """The choice, its layers, the read and any transposes. Empty unless the read could move to the dot."""
    path = [operand.owner]
    while isinstance(path[-1], PermuteOp):
        path.append(path[-1].value.owner)
    if not isinstance(read := path[-1], (ReadOp, ReadMaskedOp)) or not _reads_the_same_at(read, dot):
        return []
    if any(len(users(op.result)) > 1 for op in path):
        return []
    while isinstance(last := path[-1], (ReadOp, ReadMaskedOp, MaskedViewOp, LayerOp)):
        path.append((last.source if isinstance(last, LayerOp) else last.view).owner)
    return path[::-1] if isinstance(last, ChooseOp) else []


def _reads_the_same_at(read: ir.OpView, dot: DotOp) -> bool:
    if read.operation.block != dot.operation.block:
        return False
    ops = list(dot.operation.block)
    return not any(effect_of(op) == Effect.WRITE or len(op.regions) for op in ops[ops.index(read) : ops.index(dot)])
