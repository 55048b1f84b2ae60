"""The layout of a tile that broadcasts make, as an outer product is. It is the one that serves the small tiles best.

A thread holds a block of neighbours along each axis. The squarer that block, the fewer elements it loads, but lanes and
warps that lie along a reduced axis must meet. Costs are in a thread's instructions, and only rank the layouts.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tileir import targets
from tileir.algebra.linear import ceil_log2
from tileir.algebra.register_layout import LANE_BITS, RegisterLayout, Shape
from tileir.analysis.registers import SCALAR_REGISTERS

_TRIPS = 32  # of a loop, as a guess
_LINE_BYTES, _WORD_BYTES = 128, 4
_ADDRESS, _LINE, _SHUFFLE, _WAIT_FOR_LANES, _WAIT_FOR_WARPS, _SPILL = 2, 2, 4, 8, 100, 8
_WORTH_LEAVING = 1.15
"""The costs are rough, so the usual layout stays unless it costs so much more."""
_MOST_AXES = 4


class Access(NamedTuple):
    """To global memory, by a tile that has some of the large one's `axes`."""

    axes: frozenset[int]
    along: int | None
    """The axis on which its elements are adjacent."""
    run: int
    itemsize: int
    depth: int
    """The loops around it."""
    is_load: bool


class Reduction(NamedTuple):
    axes: frozenset[int]
    along: int
    depth: int
    is_running: bool
    """Each thread keeps its part of the total, and they meet after the loop."""


class _Share(NamedTuple):
    """How one axis is shared out."""

    held: int
    neighbours: int
    lanes: int
    warps: int


@dataclass(frozen=True)
class Broadcasts:
    shape: Shape
    accesses: Sequence[Access]
    reductions: Sequence[Reduction]

    def best_layout(self, usual: RegisterLayout) -> RegisterLayout:
        if sum(extent > 1 for extent in self.shape) > _MOST_AXES:
            return usual
        warps = 1 << len(usual.warps)
        best = min(self._layouts(warps), key=self._cost, default=usual)
        return best if self._cost(best) * _WORTH_LEAVING < self._cost(usual) else usual

    def _layouts(self, warps: int) -> Iterator[RegisterLayout]:
        """On each axis a thread's vector comes first, then lanes, then warps."""
        bits = [ceil_log2(extent) for extent in self.shape]
        runs = [max((it.run for it in self.accesses if it.along == axis), default=1) for axis in range(len(bits))]
        heaviest = max(self.accesses, key=lambda it: (it.depth, math.prod(self.shape[axis] for axis in it.axes)))
        order = sorted(range(len(bits)), key=lambda axis: (axis != heaviest.along, -axis))
        for by_lanes in _parts(LANE_BITS, bits):
            for by_warps in _parts(ceil_log2(warps), [count - taken for count, taken in zip(bits, by_lanes)]):
                first = [min(ceil_log2(run), n - a - b) for run, n, a, b in zip(runs, bits, by_lanes, by_warps)]
                lanes = [(axis, first[axis] + bit) for axis in order for bit in range(by_lanes[axis])]
                above = [(axis, first[axis] + by_lanes[axis] + bit) for axis in order for bit in range(by_warps[axis])]
                yield RegisterLayout.of_threads(self.shape, [*lanes, *above])

    def _cost(self, layout: RegisterLayout) -> float:
        shares = [_share(layout, axis) for axis in range(len(self.shape))]

        def held(axes: frozenset[int]) -> int:
            return math.prod(shares[axis].held for axis in axes)

        depth = max(access.depth for access in self.accesses)
        cost = float(math.prod(share.held for share in shares) * _TRIPS**depth)  # which padding raises
        registers = float(SCALAR_REGISTERS)
        for access in self.accesses:
            cost += _access_cost(access, held(access.axes), shares) * _TRIPS**access.depth
            registers += held(access.axes) * access.itemsize / _WORD_BYTES * (access.is_load and access.depth == depth)
        for reduction in self.reductions:
            results = held(reduction.axes - {reduction.along})
            cost += _meeting_cost(results, shares[reduction.along]) * _TRIPS ** (reduction.depth - reduction.is_running)
            registers += results
        limit = min(targets.REGISTERS_PER_SM >> len(layout.threads), targets.MAX_THREAD_REGISTERS)
        return cost + max(registers - limit, 0) * _SPILL * _TRIPS**depth


def _parts(total: int, most: Sequence[int]) -> Iterator[tuple[int, ...]]:
    return (parts for parts in itertools.product(*(range(min(n, total) + 1) for n in most)) if sum(parts) == total)


def _share(layout: RegisterLayout, axis: int) -> _Share:
    lanes, warps = (1 << sum(bool(bit and bit[0] == axis) for bit in part) for part in (layout.lanes, layout.warps))
    return _Share(_places(layout.shape[axis], layout.thread_mask(axis)), layout.contiguous(axis), lanes, warps)


@functools.cache
def _places(extent: int, thread_mask: int) -> int:
    return sum(not place & thread_mask for place in range(extent))


def _access_cost(access: Access, elements: int, shares: Sequence[_Share]) -> float:
    """L1 takes a turn for each line that a warp touches, and for each word that a lane takes."""
    width, lines = 1, math.prod(shares[axis].lanes for axis in access.axes if axis != access.along)
    if access.along is not None:
        share = shares[access.along]
        width = min(access.run, share.neighbours)
        lines *= min(-(-share.lanes * share.neighbours * access.itemsize // _LINE_BYTES), share.lanes)
    turns = max(lines, width * access.itemsize // _WORD_BYTES)
    conversions = elements * (access.itemsize < _WORD_BYTES)
    return elements / width * (_ADDRESS + _LINE * turns) + conversions


def _meeting_cost(results: int, share: _Share) -> int:
    by_lanes = ceil_log2(share.lanes) * (results * _SHUFFLE + _WAIT_FOR_LANES)
    return by_lanes + (share.warps > 1) * (_WAIT_FOR_WARPS + results * (share.warps + 1) * _SHUFFLE)
