"""How a tile goes from one register layout to another without leaving its warps.

A shuffle gives each lane the same register of some other lane. So the bits of the coordinates that leave the registers
go first, one at a time. Each takes a bit of the lane or warp number: one that chose among copies, for a select, or one
whose coordinate bit is bound for the registers, for a trade of half the registers between two lanes. After that no
thread's choice of register depends on its number, and one more shuffle of each register settles the lanes.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from tileir.algebra.linear import LinearMap, ceil_log2
from tileir.algebra.register_layout import LANE_BITS, Bit, RegisterLayout, Shape

_WORD_BITS = 32
_FEW, _MOST_PER_WORD = 32, 3


class Step(NamedTuple):
    """`leaving` goes from the registers to this bit of the thread's number, and `arriving`, if any, the other way."""

    thread_bit: int
    leaving: Bit
    arriving: Bit | None


@dataclass(frozen=True)
class ShufflePlan:
    target: RegisterLayout
    packed: tuple[Bit, ...]
    """They stay in the registers, so narrow elements that differ only in them travel in one word."""
    steps: tuple[Step, ...]
    lanes: tuple[Bit | None, ...]
    """After the steps."""

    @staticmethod
    def of(source: RegisterLayout, target: RegisterLayout, element_bits: int) -> ShufflePlan | None:
        """`None` if a warp needs elements that only another one holds."""
        if any(old not in (None, new) for old, new in zip(source.warps, target.warps)):
            return None
        lanes, steps = list(source.lanes), list[Step]()
        for place, bit in enumerate(target.threads):
            if bit is None or bit not in source.registers:
                continue
            if place >= LANE_BITS:
                steps.insert(0, Step(place, bit, None))
                continue
            free = [i for i, held in enumerate(lanes) if held is None or held in target.registers]
            if not free:
                return None
            lane_bit = place if place in free else free[0]
            steps.append(Step(lane_bit, bit, lanes[lane_bit]))
            lanes[lane_bit] = bit
        staying = sorted((bit for bit in source.registers if bit and bit in target.registers), key=_nearest_first)
        room = ceil_log2(_WORD_BITS // element_bits) if element_bits in (8, 16) else 0
        return ShufflePlan(target, tuple(staying[:room]), tuple(steps), tuple(lanes))

    @property
    def settles_lanes(self) -> bool:
        return any(held not in (None, wanted) for held, wanted in zip(self.lanes, self.target.lanes))

    def is_cheap(self, element_bits: int) -> bool:
        """Beside shared memory, which costs barriers but moves 16 bytes an instruction."""
        count = len(self.target.offsets)
        rounds = sum(step.arriving is not None for step in self.steps) / 2 + self.settles_lanes
        shuffles = rounds * (count >> len(self.packed))
        return shuffles <= max(_FEW, _MOST_PER_WORD * count * element_bits / _WORD_BITS)

    def source_lane(self, offset: Shape) -> tuple[LinearMap, int]:
        """The lane that holds the target's register `offset` after the steps: a map of the thread, plus a constant."""
        images = tuple(1 << self.lanes.index(bit) if bit and bit in self.lanes else 0 for bit in self.target.threads)
        constant = sum(1 << i for i, bit in enumerate(self.lanes) if bit and offset[bit[0]] >> bit[1] & 1)
        return LinearMap(images), constant


def _nearest_first(bit: Bit) -> tuple[int, int]:
    return bit[1], -bit[0]
