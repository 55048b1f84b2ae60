"""The values through which dots hand one accumulator on: from result to `acc`, and through loops and branches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from mlir import ir
from mlir.dialects import func

from tileir.dialect.structure import CONTROL, Carried, carried, ops_of
from tileir.dialect.tile_ops import DotOp


@dataclass(eq=False)
class Chain:
    dots: list[DotOp] = field(default_factory=list)
    slots: list[Carried] = field(default_factory=list)
    """What control flow carries of it. No op carries it twice."""

    @property
    def values(self) -> list[ir.Value]:
        return [dot.result for dot in self.dots] + [value for values, _ in self.slots for value in values]


def chains_of(kernel: func.FuncOp, dots: Collection[DotOp]) -> list[Chain]:
    slots = [slot for op in ops_of(kernel, CONTROL) for slot in carried(op)]
    while True:
        chains = _linked(dots, slots)
        # Two slots of one op hold different values at once, as where a loop swaps them. Their first feed names the op.
        counts = Counter((chain, feeds[0][0]) for chain in chains for _, feeds in chain.slots)
        twins = {values[0] for chain in chains for values, feeds in chain.slots if counts[chain, feeds[0][0]] > 1}
        if not twins:
            return chains
        slots = [slot for slot in slots if slot[0][0] not in twins]


def _linked(dots: Collection[DotOp], slots: list[Carried]) -> list[Chain]:
    chain_of = {dot.result: Chain([dot]) for dot in dots}

    def join(value: ir.Value, earlier: ir.Value) -> None:
        kept, other = chain_of[value], chain_of.get(earlier)
        if other is not None and other is not kept:
            kept.dots += other.dots
            kept.slots += other.slots
            chain_of.update(dict.fromkeys(other.values, kept))

    def is_reached(slot: Carried) -> bool:
        return slot[0][0] not in chain_of and any(user.operands[i] in chain_of for user, i in slot[1])

    while reached := list(filter(is_reached, slots)):
        for slot in reached:
            chain_of.update(dict.fromkeys(slot[0], Chain(slots=[slot])))
    for values, feeds in slots:
        for user, i in feeds if values[0] in chain_of else []:
            join(values[0], user.operands[i])
    for dot in dots:
        join(dot.result, dot.acc)
    return list(dict.fromkeys(chain_of.values()))
