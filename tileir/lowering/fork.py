"""What the GPU's and the CPU's last passes have in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mlir import ir

from tileir.dialect.declaration import error
from tileir.dialect.structure import before, ops_of, ops_outside


def replace_ops(root: ir.OpView, table: Mapping[type, Callable[[Any], Sequence[ir.Value] | None]]) -> None:
    """Each function of the table builds what stands for its op, and gives the values for the results in use.

    One that gives `None` leaves its op as it is.
    """
    ops: list[ir.OpView] = ops_of(root, tuple(table))
    for op in ops:
        if replacement := table.get(type(op)):
            with before(op):
                values = replacement(op)
            if values is None:
                continue
            for old, new in zip(op.results, values):
                old.replace_all_uses_with(new)
            if any(True for value in op.results for _ in value.uses):
                raise error(op, f"a result of {op.operation.name} is used in a way that cannot be lowered")
            op.erase()


def require_only(root: ir.OpView, *dialects: str) -> None:
    for op in ops_outside(root, dialects):
        raise error(op, f"{op.operation.name} on {', '.join(str(value.type) for value in op.operands)} has no lowering")
