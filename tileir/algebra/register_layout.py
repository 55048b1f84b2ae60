"""Which thread holds which element of a tile, and in which register.

Each bit of the register, lane and warp numbers either gives one bit of one coordinate, or nothing, in which case the
threads that differ in it hold copies. For a 4x8 tile, `registers=((1, 0),)` and `lanes=((1, 1), (1, 2), (0, 0),
(0, 1), None)` put two neighbours of a row in each lane, and make lanes 16 to 31 copies of lanes 0 to 15. That is a
linear map over GF(2) onto the shape rounded up to powers of two. What falls outside the true shape is padding, and a
register that is padding in every thread does not exist.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tileir import svg, targets
from tileir.algebra.linear import LinearMap, ceil_log2, is_pow2

Bit = tuple[int, int]
"""An axis, and a bit of the coordinate on it."""
Shape = tuple[int, ...]
LANE_BITS = ceil_log2(targets.WARP)
_NEIGHBOUR_BITS = 2  # beside a scan, in which each neighbour costs its own shuffles
WGMMA_LANES = ((1, 1), (1, 2), (0, 0), (0, 1), (0, 2))


def _bits(shape: Shape, axis: int) -> list[Bit]:
    return [(axis, bit) for bit in range(ceil_log2(shape[axis]))]


def _all_bits(shape: Shape) -> list[Bit]:
    return [bit for axis in range(len(shape)) for bit in _bits(shape, axis)]


@dataclass(frozen=True)
class RegisterLayout:
    shape: Shape
    registers: tuple[Bit | None, ...]
    lanes: tuple[Bit | None, ...]
    warps: tuple[Bit | None, ...]

    def __post_init__(self) -> None:
        given = sorted(bit for part in self.parts for bit in part if bit)
        if given != _all_bits(self.shape) or len(self.lanes) != LANE_BITS or None in self.registers:
            raise ValueError(f"not a register layout: {self}")

    def _repr_svg_(self) -> str:
        from tileir.algebra.layout_picture import LEGEND, panel

        return svg.render("", [panel(self, "registers", svg.SHOWN, svg.SHOWN)], LEGEND).svg

    @staticmethod
    def of_threads(shape: Shape, threads: Sequence[Bit | None]) -> RegisterLayout:
        """Lanes and warps take `threads`, and registers the rest. Equal layouts then compare equal."""
        needed = _all_bits(shape)
        threads = [bit if bit in needed else None for bit in threads]
        registers = sorted(set(needed) - set(threads), key=lambda bit: (-bit[0], bit[1]))
        return RegisterLayout(shape, tuple(registers), tuple(threads[:LANE_BITS]), tuple(threads[LANE_BITS:]))

    @staticmethod
    def blocked(
        shape: Shape,
        warps: int,
        axis: int = -1,
        vector: int = 1,
        row_lanes: int | None = None,
        kept: Sequence[Bit] = (),
    ) -> RegisterLayout:
        """`vector` neighbours along `axis` to a thread, and neighbouring threads next to each other: it coalesces.

        With `row_lanes`, a row has more threads than that only if the other axes cannot share them out evenly.
        Threads take the bits `kept` last.
        """
        axis %= len(shape)
        count = LANE_BITS + ceil_log2(warps)
        along = [bit for bit in _bits(shape, axis)[ceil_log2(vector) :] if bit not in kept]
        others = [bit for i in reversed(range(len(shape))) if i != axis for bit in _bits(shape, i) if bit not in kept]
        order = [*along, *others]
        if row_lanes:
            even = [bit for bit in others if shape[bit[0]] % (2 << bit[1]) == 0]
            order = [*along[: max(ceil_log2(row_lanes), count - len(even))], *even, *order]
        last = [bit for bit in kept if bit[0] != axis or 1 << bit[1] >= vector]
        return RegisterLayout.of_threads(shape, [*dict.fromkeys([*order, *last]), *[None] * count][:count])

    @staticmethod
    def crossed(shape: Shape, warps: int, vectors: dict[int, int]) -> RegisterLayout | None:
        """A small block to a thread, so that it moves vectors along two axes and transposes in its own registers."""
        (first, wide), (second, tall) = vectors.items()
        room = math.prod(shape) // (warps * targets.WARP)
        while wide * tall > room and wide * tall > 1:
            wide, tall = (wide // 2, tall) if wide >= tall else (wide, tall // 2)
        along, down = _bits(shape, first)[ceil_log2(wide) :], _bits(shape, second)[ceil_log2(tall) :]
        if min(wide, tall) < 2 or len(along) < 3 or len(down) < 2:
            return None
        rest = [bit for bit in _all_bits(shape) if bit[0] not in vectors]
        order = [*along[:3], *down, *along[3:], *rest, *[None] * ceil_log2(warps)]
        return RegisterLayout.of_threads(shape, order[: LANE_BITS + ceil_log2(warps)])

    @staticmethod
    def outer_product(shape: Shape, warps: int, vectors: Sequence[int]) -> RegisterLayout | None:
        """Each thread's block is about square, and so is each warp's, which takes the fewest loads for each product."""
        down, along = (_bits(shape, axis)[ceil_log2(vector) :] for axis, vector in enumerate(vectors))
        if not all(map(is_pow2, shape)) or len(along) < 3 or len(down) < 2:
            return None
        threads: list[Bit | None] = [*along[:3], *down[:2]]
        down, along = down[2:], along[3:]
        for _ in range(ceil_log2(warps)):
            is_taller = vectors[0] << len(down) > vectors[1] << len(along)
            longer = down if down and (is_taller or not along) else along
            if not longer:
                return None
            threads.append(longer.pop())
        return RegisterLayout.of_threads(shape, threads)

    @staticmethod
    def warp_local(shape: Shape, warps: int, axis: int, span: int) -> RegisterLayout:
        """Each aligned run of `span` elements along `axis` lies within one warp.

        Lanes lie along the last axis first, so that accesses coalesce, and a thread has a few neighbours there.
        """
        inside, count = _bits(shape, axis)[: ceil_log2(span)], LANE_BITS + ceil_log2(warps)
        rest = sorted(set(_all_bits(shape)) - set(inside), key=lambda bit: (-bit[0], bit[1]))
        if math.prod(shape[axis + 1 :]) == 1:
            return RegisterLayout.of_threads(shape, [*inside[-LANE_BITS:], *rest, *[None] * count][:count])
        neighbours = min(_NEIGHBOUR_BITS, len(rest))
        along = inside[len(inside) - min(max(count - len(rest) + neighbours, 0), LANE_BITS, len(inside)) :]
        others = [*rest[max(min(neighbours, len(rest) + len(along) - count), 0) :], *[None] * count]
        across = LANE_BITS - len(along)
        return RegisterLayout.of_threads(shape, [*others[:across], *along, *others[across:]][:count])

    @staticmethod
    def wgmma(shape: Shape, warps: int) -> RegisterLayout:
        """The accumulator of `wgmma`. Warpgroups share out the rows, then the columns, and else hold copies."""
        rows, columns = shape
        wide = is_pow2(columns)
        groups = _bits(shape, 0)[6:] + [bit for bit in reversed(_bits(shape, 1)[6:]) if wide]
        count = ceil_log2(warps // targets.WARPGROUP_WARPS)
        within = [*WGMMA_LANES, (0, 4), (0, 5)]
        assert rows >= targets.WGMMA_M and columns >= 8, "smaller products are padded first"
        return RegisterLayout.of_threads(shape, [*within, *[*groups, *[None] * count][:count]])

    @staticmethod
    def warp_mma(shape: Shape, warps: int, column_warps: int) -> RegisterLayout:
        """The sums of `mma.sync`. Warps take turns at blocks of 16 by 16, so any extent is shared out evenly."""
        across = min(ceil_log2(column_warps), ceil_log2(warps))
        blocks = [(1, 4 + bit) for bit in range(across)] + [(0, 4 + bit) for bit in range(ceil_log2(warps) - across)]
        return RegisterLayout.of_threads(shape, [*WGMMA_LANES, *blocks])

    def wgmma_operand(self, depth: int, itemsize: int = 2) -> RegisterLayout:
        """For an accumulator's layout, that of a first operand in registers. Warpgroups that share rows hold copies."""

        def move(bit: Bit) -> Bit | None:
            if bit[0] == 0:
                return bit
            return None if bit in self.warps else (1, bit[1] - (itemsize == 4))  # a lane takes one word of a row

        return self.moved((self.shape[0], depth), move)

    @property
    def parts(self) -> tuple[tuple[Bit | None, ...], ...]:
        return self.registers, self.lanes, self.warps

    @property
    def threads(self) -> tuple[Bit | None, ...]:
        return self.lanes + self.warps

    @functools.cached_property
    def offsets(self) -> tuple[Shape, ...]:
        """One for each register: its element's coordinates in thread 0. Other threads add their own coordinates."""
        per_axis = []
        for axis, extent in enumerate(self.shape):
            to_axis = LinearMap(tuple(1 << bit[1] for bit in sorted(filter(None, self.registers)) if bit[0] == axis))
            per_axis.append([at for i in range(1 << len(to_axis.images)) if (at := to_axis(i)) < extent])
        return tuple(itertools.product(*per_axis))

    @property
    def neighbour_axis(self) -> int:
        """The last axis on which a thread holds neighbours, which share a word if they are narrow."""
        return max(range(len(self.shape)), key=lambda axis: (self.contiguous(axis) > 1, axis))

    def offsets_along(self, axis: int) -> list[Shape]:
        """The `offsets`, in runs along `axis`."""
        return sorted(self.offsets, key=lambda at: (at[:axis], at[axis + 1 :], at[axis]))

    @functools.cached_property
    def neighbours_first(self) -> list[Shape]:
        return self.offsets_along(self.neighbour_axis)

    @functools.cached_property
    def thread_maps(self) -> tuple[LinearMap, ...]:
        """For each axis, from the thread's number to its coordinate."""
        return tuple(
            LinearMap(tuple(1 << bit[1] if bit and bit[0] == axis else 0 for bit in self.threads))
            for axis in range(len(self.shape))
        )

    def thread_mask(self, axis: int) -> int:
        """The bits of the coordinate on `axis` that the thread's number gives."""
        return sum(self.thread_maps[axis].images)

    @property
    def copy_mask(self) -> int:
        """The bits of the thread's number that choose among copies."""
        return sum(1 << index for index, bit in enumerate(self.threads) if bit is None)

    def contiguous(self, axis: int) -> int:
        """The length of the aligned runs along `axis` that lie in one thread, with no padding inside."""
        limits = self.thread_mask(axis) | self.shape[axis]
        return limits & -limits

    @property
    def fragment_axis(self) -> int | None:
        """The axis of a thread's pairs, if warps hold 16×16 blocks as the tensor cores leave them, or transposed."""
        if len(self.shape) != 2 or any(extent % 16 for extent in self.shape):
            return None
        for axis, turned in enumerate((self.permuted((1, 0)), self)):
            if turned.lanes == WGMMA_LANES and {(1, 0), (0, 3), (1, 3)} <= set(turned.registers):
                return axis
        return None

    def moved(self, shape: Shape, move: Callable[[Bit], Bit | None]) -> RegisterLayout:
        return RegisterLayout.of_threads(shape, [bit and move(bit) for bit in self.threads])

    def resized(self, shape: Shape) -> RegisterLayout:
        """The same threads for the bits that remain: the layout of a broadcast's operand, or of a leading slice."""
        return self.moved(shape, lambda bit: bit)

    def with_warps_apart(self, axis: int) -> RegisterLayout:
        """Across `axis`, warps take the highest bits that lanes leave, and so a thread's registers hold neighbours.

        Those along `axis` move there too, if eight neighbours are left.
        """
        free = [bit for bit in reversed(_all_bits(self.shape)) if bit[0] != axis and bit not in self.lanes]
        has_room = len(free) >= len(self.warps) + 3
        warps = [free.pop(0) if bit and (has_room or bit[0] != axis) else bit for bit in self.warps]
        return RegisterLayout.of_threads(self.shape, [*self.lanes, *warps])

    def permuted(self, axes: Sequence[int]) -> RegisterLayout:
        return self.moved(tuple(self.shape[axis] for axis in axes), lambda bit: (axes.index(bit[0]), bit[1]))

    def reshaped(self, shape: Shape) -> RegisterLayout | None:
        """The layout in which a reshape moves no data, if there is one."""
        renamed: dict[Bit, Bit] = {}
        for old, new in _reshape_groups(self.shape, shape):
            if not all(map(is_pow2, [self.shape[axis] for axis in old[1:]] + [shape[axis] for axis in new[1:]])):
                return None
            old_bits = [bit for axis in reversed(old) for bit in _bits(self.shape, axis)]
            renamed.update(zip(old_bits, [bit for axis in reversed(new) for bit in _bits(shape, axis)]))
        return self.moved(shape, renamed.get)

    def reduced_in_warps(self, axis: int) -> RegisterLayout:
        """The layout of a reduction's partial results, one for each warp along `axis` that holds more than padding."""
        across = sorted(bit for bit in self.warps if bit and bit[0] == axis)
        first = LinearMap(tuple(1 << bit for _, bit in across))
        extent = sum(first(warp) < self.shape[axis] for warp in range(1 << len(across)))
        shape = (*self.shape[:axis], extent, *self.shape[axis + 1 :])
        return self.moved(
            shape, lambda bit: (axis, across.index(bit)) if bit in across else None if bit[0] == axis else bit
        )

    def reduced_in_threads(self, axis: int) -> RegisterLayout:
        """Likewise, with a partial result for each thread along `axis`, of which none holds only padding."""
        across = sorted(bit for bit in self.threads if bit and bit[0] == axis)
        shape = (*self.shape[:axis], 1 << len(across), *self.shape[axis + 1 :])
        return self.moved(shape, lambda bit: (axis, across.index(bit)) if bit in across else bit)

    def sliced(self, shape: Shape, starts: Sequence[int], steps: Sequence[int]) -> RegisterLayout | None:
        """The layout in which a slice moves no data, if there is one."""
        for axis, (start, step) in enumerate(zip(starts, steps)):
            takes_every = is_pow2(step) and start < step <= self.contiguous(axis)
            if step == 1:
                if not self.splits_at(axis, start, shape[axis]):
                    return None
            elif not takes_every or shape[axis] * step != self.shape[axis]:
                return None
        return self.moved(shape, lambda bit: (bit[0], bit[1] - ceil_log2(steps[bit[0]])))

    def splits_at(self, axis: int, start: int, extent: int) -> bool:
        """Whether the `extent` elements from `start` are the same registers in every thread, laid out as `resized`."""
        span = 1 << self.thread_mask(axis).bit_length()
        if extent == self.shape[axis] or ceil_log2(span) <= ceil_log2(extent):
            return start % span == 0
        return False


def _reshape_groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of axes that hold the same elements before and after. Axes of extent 1 are left out."""
    left, right = ([axis for axis, extent in enumerate(shape) if extent > 1] for shape in (old, new))
    groups = []
    while left:
        a, b = [left.pop(0)], [right.pop(0)]
        while (size := math.prod(old[axis] for axis in a)) != (other := math.prod(new[axis] for axis in b)):
            a.append(left.pop(0)) if size < other else b.append(right.pop(0))
        groups.append((a, b))
    return groups
