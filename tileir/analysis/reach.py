"""Where a value goes, found from its uses, so that the cost does not grow with the rest of the kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from mlir import ir

from tileir.dialect.folded_ops import Masked, MemoryOp
from tileir.dialect.structure import is_elementwise, users
from tileir.dialect.tile_ops import RearrangeOp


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


def places_an_access(value: ir.Value) -> bool:
    """Whether a position or a mask is computed from it."""
    uses = uses_through([value], lambda op: is_elementwise(op) or isinstance(op, RearrangeOp))
    return any(used in _places_of(op) for used, op in uses)


def _places_of(op: ir.OpView) -> list[ir.Value]:
    coords = list(op.coords) if isinstance(op, MemoryOp) else []
    return [*coords, op.mask] if isinstance(op, Masked) and op.mask is not None else coords
