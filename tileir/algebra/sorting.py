"""The register layouts of sorting networks.

A bitonic network steps along the lowest bit of a key's rank most often, and along the highest once. A step in
registers costs a minimum and a maximum for two keys, one across lanes a shuffle for each, and one across warps a trip
through shared memory. So registers take the lowest bits of the rank, and warps take other axes if they can.
"""

from __future__ import annotations

from collections.abc import Collection

from tileir.algebra.linear import ceil_log2
from tileir.algebra.register_layout import LANE_BITS, Bit, RegisterLayout, Shape

_SHORTEST_SEGMENT_BITS = 8
_VECTOR_BITS = 2
"""Four keys of 32 bits make the widest load."""


def _other_bits(shape: Shape, axis: int) -> list[Bit]:
    others = [other for other in reversed(range(len(shape))) if other != axis]
    return [(other, bit) for other in others for bit in range(ceil_log2(shape[other]))]


def segment_length(shape: Shape, warps: int, axis: int) -> int:
    """How many keys along `axis` one warp sorts. Warps would rather hold copies than share out a short axis."""
    bits, left = ceil_log2(shape[axis]), max(ceil_log2(warps) - len(_other_bits(shape, axis)), 0)
    return 1 << max(bits - left, min(bits, _SHORTEST_SEGMENT_BITS))


def network_layout(shape: Shape, warps: int, axis: int, stepped: Collection[int]) -> RegisterLayout:
    """The `stepped` bits of `axis` lie within a warp, and as many of them as may be within a thread."""
    along = [(axis, bit) for bit in range(ceil_log2(shape[axis]))]
    # Lanes start above the bits of one vector, so that loads coalesce.
    order = [*along[_VECTOR_BITS:], *reversed(along[:_VECTOR_BITS])]
    idle = [bit for bit in order if bit[1] not in stepped] + _other_bits(shape, axis)
    cut = max(len(idle) - ceil_log2(warps), 0)
    lanes = [*idle[:cut], *(bit for bit in order if bit[1] in stepped)][:LANE_BITS]
    lanes.sort(key=lambda bit: (-bit[0], bit[1]))
    threads = [*[*lanes, *[None] * LANE_BITS][:LANE_BITS], *idle[cut:], *[None] * ceil_log2(warps)]
    return RegisterLayout.of_threads(shape, threads[: LANE_BITS + ceil_log2(warps)])


def is_within_warps(layout: RegisterLayout, axis: int, stepped: Collection[int]) -> bool:
    return not any((axis, bit) in layout.warps for bit in stepped)


def rank_bits(layout: RegisterLayout, axis: int, span: int) -> list[int]:
    """For each bit of a key's rank among `span`, the bit of the coordinate that stands for it.

    The order in which keys arrive does not matter, so any layout can put its registers first.
    """
    bits = range(min(ceil_log2(span), ceil_log2(layout.shape[axis])))
    return sorted(bits, key=lambda bit: ((axis, bit) in layout.lanes, bit))


def after_halving(layout: RegisterLayout, axis: int, run: list[int], bit: int) -> list[int]:
    """The bits of the rank in a `run`, once the two runs that differ in `bit` have given their lesser half.

    Two lanes share that half out, if they can, and do not both hold all of it.
    """
    in_registers = sum((axis, own) not in layout.lanes for own in run)
    if (axis, bit) in layout.lanes and in_registers:
        return [*run[: in_registers - 1], bit, *run[in_registers:]]
    return run


def sorted_layout(layout: RegisterLayout, axis: int, span: int, kept: int, shape: Shape) -> RegisterLayout:
    """Where a sort of each `span` keys in `layout` leaves the `kept` least, as a tile of `shape`."""
    ranks = rank_bits(layout, axis, span)
    run = ranks[: ceil_log2(kept)]
    for bit in ranks[len(run) :]:
        run = after_halving(layout, axis, run, bit)

    def move(bit: Bit) -> Bit | None:
        if bit[0] != axis:
            return bit
        if bit[1] not in ranks:
            return axis, bit[1] - len(ranks) + len(run)
        return (axis, run.index(bit[1])) if bit[1] in run else None

    return layout.moved(shape, move)
