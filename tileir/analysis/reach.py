"""Where a value goes, found from its uses, so that the cost does not grow with the rest of the kernel."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TypeVar

from mlir import ir

from tileir.dialect.folded_ops import Masked, MemoryOp
from tileir.dialect.structure import is_elementwise, users
from tileir.dialect.tile_ops import RearrangeOp

Maker = TypeVar("Maker", bound=ir.OpView)


def uses_through(
    values: Iterable[ir.Value], passes_on: Callable[[ir.OpView], bool]
) -> Iterator[tuple[ir.Value, ir.OpView]]:
    """Those of `values`, and of the results of the users that pass them on."""
    seen = set(pending := list(values))
    for value in pending:
        for op in users(value):
            yield value, op
            if passes_on(op) and op.results[0] not in seen:
                seen.add(op.results[0])
                pending.append(op.results[0])


def that_place_accesses(ops: Collection[Maker]) -> list[Maker]:
    """Those from whose result a position or a mask is computed. One search serves all, as they may form a chain."""
    sources: dict[ir.Value, list[ir.Value]] = {}
    placing = set()
    for value, user in uses_through((op.result for op in ops), _computes):
        if _computes(user):
            sources.setdefault(user.results[0], []).append(value)
        elif value in _places_of(user):
            placing.add(value)
    pending = list(placing)
    while pending:
        found = sources.pop(pending.pop(), [])
        placing.update(found)
        pending += found
    return [op for op in ops if op.result in placing]


def _computes(op: ir.OpView) -> bool:
    return is_elementwise(op) or isinstance(op, RearrangeOp)


def _places_of(op: ir.OpView) -> list[ir.Value]:
    coords = list(op.coords) if isinstance(op, MemoryOp) else []
    return [*coords, op.mask] if isinstance(op, Masked) and op.mask is not None else coords
