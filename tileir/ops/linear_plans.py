"""A closer search for a product of two plain matrices of halves, as in a linear layer.

Most such products take only a few waves of tiles. So it counts how closely the tiles fit, and which of them share
their loads.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

from tileir.ops.matmul_plans import Plan, most_splits
from tileir.ops.tiling import cdiv

_STEP, _HALF = 64, 2
_TILES = (
    *((64, columns) for columns in (64, 80, 112, 128, 160)),
    *((128, columns) for columns in range(64, 257, 16)),
    *((256, columns) for columns in (112, 128, 144, 160)),
)
_CLUSTERS = ((1, 1), (2, 1), (4, 1), (2, 2), (4, 2))
"""The tiles of a cluster along the grid's first axis, and along its second."""
_LARGE_CLUSTERS_SHARE = 10 / 11  # of the SMs
_STAGES_BYTES, _MOST_STAGES = 208 * 1024, 12
_MANY_WAVES = 3
_CRAMPED_TILE = (128, 208)  # its stages leave room to store only 16 columns at a time

# In microseconds, fitted to an H100's times for the linear layers of models.
_LAUNCH, _SECOND_KERNEL, _PER_PARTIAL = 1.7, 0.56, 2.3e-6
_PER_CELL_AND_BYTE, _CELLS_PER_LINE, _PER_RESULT, _LATENCY, _CLUSTER_STEP = 1.07e-7, 27, 7.5e-5, 0.2, 0.154
_BYTES_FROM_L2, _BYTES_FROM_MEMORY, _BYTES_FROM_OUTSIDE = 9.65e6, 3.0e6, 2.5e6
_MERGING, _SECOND_READER, _OVERLAP = 0.2, 0.13, 3.3
_SWAPPED_RESULT, _NARROW_STORES = 1.19, 1.6


class Linear(NamedTuple):
    m: int
    n: int
    k: int
    along_k: tuple[bool, bool]
    """Whether each operand is stored so. If not, TMA takes its tiles best in multiples of 32."""
    has_plain_result: bool
    """An epilogue may need the registers and shared memory that some plans take, and its operands lie one way."""
    sm_count: int


class _Tiling(NamedTuple):
    """Pairs are along the grid's first two axes."""

    tile: tuple[int, int]
    swapped: bool
    across: bool
    extents: tuple[int, int]

    @property
    def sides(self) -> tuple[int, int]:
        return self.tile[::-1] if self.across else self.tile

    @property
    def counts(self) -> tuple[int, int]:
        return cdiv(self.extents[0], self.sides[0]), cdiv(self.extents[1], self.sides[1])


@functools.lru_cache(maxsize=4096)
def choose_linear_plan(problem: Linear) -> Plan:
    best = None
    for least, tile, swapped in sorted(_tiles(problem)):
        if best and least >= best.microseconds:
            break
        extents = (problem.n, problem.m) if swapped else (problem.m, problem.n)
        for tiling in _Tiling(tile, swapped, False, extents), _Tiling(tile, swapped, True, extents[::-1]):
            for plan in _plans(problem, tiling):
                best = plan if best is None or plan.microseconds < best.microseconds else best
    assert best
    return best


def _tiles(problem: Linear) -> Iterator[tuple[float, tuple[int, int], bool]]:
    """Each with a time that no plan on it beats."""
    m, n, k, along_k, has_plain_result, sm_count = problem
    for swapped in (False, True)[: 1 + has_plain_result]:
        rows, columns = (n, m) if swapped else (m, n)
        for tile in _TILES:
            if (tile[1] % 32 and not along_k[not swapped]) or (tile[0] > 128 and not has_plain_result):
                continue
            blocks = cdiv(rows, tile[0]) * cdiv(columns, tile[1])
            waves, splits = cdiv(blocks, sm_count), _most_splits(problem, blocks)
            per_wave = k * _HALF / splits * _multiplying(tile) + math.prod(tile) * _PER_RESULT
            yield _LAUNCH + waves * per_wave, tile, swapped


def _plans(problem: Linear, tiling: _Tiling) -> Iterator[Plan]:
    counts, sm_count = tiling.counts, problem.sm_count
    waves = cdiv(math.prod(counts), sm_count)
    if tiling.across and counts[0] == 1:
        return
    for cluster in _CLUSTERS:
        size, grid = math.prod(cluster), tuple(map(cdiv, counts, cluster))
        blocks, room = size * math.prod(grid), sm_count if size <= 2 else int(sm_count * _LARGE_CLUSTERS_SHARE)
        has_partners = all(count > 1 or side == 1 for count, side in zip(counts, cluster))
        if blocks > waves * room or not has_partners or (size > 2 and tiling.tile[0] > 128):
            continue
        # One warpgroup's blocks would share an SM by default, with half the stages each.
        stages = _stages(tiling.tile) if tiling.tile[0] == 64 and waves == 1 and problem.has_plain_result else None
        for splits in {1, _most_splits(problem, blocks) if size <= 2 else 1}:
            time = _microseconds(problem, tiling, cluster, splits)
            # Over many waves the card's power sets the pace, and shared loads save some.
            time *= 1.02 if size == 1 and waves >= _MANY_WAVES else 1
            tile, blocks_of = (*tiling.tile, _STEP), (grid[0] * size, grid[1])
            yield Plan(tile, tiling.swapped, blocks_of, splits, time, stages, size, tiling.across, cluster[1])


def _stages(tile: tuple[int, int]) -> int:
    return min(_STAGES_BYTES // (sum(tile) * _STEP * _HALF), _MOST_STAGES)


def _most_splits(problem: Linear, blocks: int) -> int:
    return most_splits(*problem[:3], itemsize=_HALF, sum_size=4, step=_STEP, sms_a_tile=problem.sm_count // blocks)


def _multiplying(tile: tuple[int, int]) -> float:
    """The time that a byte along K takes."""
    return (math.prod(tile) + _CELLS_PER_LINE * sum(tile)) * _PER_CELL_AND_BYTE


def _lines_outside(tiling: _Tiling, cluster: tuple[int, int]) -> int:
    """Those that TMA fills with zeros, over the whole grid. Each takes as long as four lines from L2."""
    clusters = tuple(map(cdiv, tiling.counts, cluster))
    overhangs = (clusters[axis] * cluster[axis] * tiling.sides[axis] - tiling.extents[axis] for axis in (0, 1))
    return sum(overhang * readers for overhang, readers in zip(overhangs, clusters[::-1]))


def _microseconds(problem: Linear, tiling: _Tiling, cluster: tuple[int, int], splits: int) -> float:
    """The tensor cores, L2, memory and the ring work at once, and slow each other down where they are about level."""
    counts, sides, extents, cells = tiling.counts, tiling.sides, tiling.extents, math.prod(tiling.tile)
    blocks, line, is_clustered = math.prod(counts) * splits, problem.k * _HALF / splits, cluster != (1, 1)
    waves = cdiv(blocks, problem.sm_count)
    # The tile of the first axis is read by the blocks along the second, and their requests partly merge on the way.
    from_l2 = sides[0] / cluster[1] * cdiv(counts[1], cluster[1]) ** -_MERGING + sides[1] / cluster[0]
    from_memory = sum(extents[axis] * (1 + _SECOND_READER * (counts[1 - axis] > cluster[1 - axis])) for axis in (0, 1))
    limits = (
        waves * line * _multiplying(tiling.tile),
        line * (blocks * from_l2 / _BYTES_FROM_L2 + splits * _lines_outside(tiling, cluster) / _BYTES_FROM_OUTSIDE),
        splits * line * from_memory / _BYTES_FROM_MEMORY,
        waves * line / (_STEP * _HALF) * max(_LATENCY / (_stages(tiling.tile) - 1), is_clustered * _CLUSTER_STEP),
    )
    is_cramped = tiling.tile[0] > 128 or tiling.tile == _CRAMPED_TILE
    slowing = (_SWAPPED_RESULT if tiling.swapped else 1) * (_NARROW_STORES if is_cramped else 1)
    adding = (splits > 1) * (_SECOND_KERNEL + splits * problem.m * problem.n * _PER_PARTIAL)
    together = sum(limit**_OVERLAP for limit in limits) ** (1 / _OVERLAP)
    return _LAUNCH + together + waves * cells * slowing * _PER_RESULT + adding
