"""What `explain()` says of a kernel. It is plain data, and needs no MLIR."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tileir.errors import SourceLine
from tileir.launch_plan import LaunchPlan

Row = tuple[str, ...]


@dataclass(frozen=True)
class Loop:
    where: SourceLine
    stages: str


@dataclass(frozen=True)
class Dot:
    where: SourceLine
    operands: str
    instruction: str
    padding: str


@dataclass(frozen=True)
class Loss:
    """Something faster that the compiler could not do."""

    where: SourceLine
    message: str
    """The cause, and after a semicolon the cure, if there is one."""


@dataclass(frozen=True)
class Explanation:
    target: str
    blocks_per_sm: int
    registers: int
    """An estimate, for a thread that runs the user's program."""
    register_limit: int
    defers_stores: bool
    loops: tuple[Loop, ...]
    dots: tuple[Dot, ...]
    losses: tuple[Loss, ...]


def as_text(plan: LaunchPlan, found: Explanation | None) -> str:
    """Without `found`, what the plan alone shows."""
    head = f"{plan.threads} threads, {plan.shared_bytes} bytes of shared memory"
    head += ", persistent" * plan.persistent + f", clusters of {plan.cluster}" * (plan.cluster > 1)
    tables, losses, accesses = [], [], []
    if found:
        blocks = "1 block" if found.blocks_per_sm == 1 else f"{found.blocks_per_sm} blocks"
        head += ", stores deferred under the next tile's dots" * found.defers_stores
        head += f"\n{found.target}: {blocks} on an SM, about {found.registers} of {found.register_limit} registers"
        head += " a thread"
        tables.append(_table(("loop", "stages"), [(_short(loop.where), loop.stages) for loop in found.loops]))
        dots = [(_short(dot.where), dot.operands, dot.instruction, dot.padding) for dot in found.dots]
        tables.append(_table(("dot", "operands", "instruction", "padding"), dots))
        losses = list(found.losses)
    for access in plan.accesses:
        where, bounds = SourceLine(access.file, access.line), "proved" if access.proved else "tested"
        accesses.append((_short(where), access.kind, access.path, access.edge_path or "-", bounds))
        if access.reason:
            losses.append(Loss(where, f"{access.kind}: {access.reason}"))
    tables.append(_table(("line", "access", "path", "edge path", "bounds"), accesses))
    ordered = sorted(dict.fromkeys(losses), key=lambda loss: loss.where)
    tables.append(_table(("line", "given up"), [(_short(loss.where), loss.message) for loss in ordered]))
    return "\n\n".join([head, *filter(None, tables)])


def _short(where: SourceLine) -> str:
    return f"{os.path.basename(where.file)}:{where.line}"


def _table(heads: Row, rows: Iterable[Row]) -> str:
    """Equal rows, as unrolling makes, are given once with their count."""
    counted = [(f"{row[0]} (x{count})" if count > 1 else row[0], *row[1:]) for row, count in Counter(rows).items()]
    lines: Sequence[Row] = [heads, *counted]
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in lines) if counted else ""
