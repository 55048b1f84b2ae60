"""Stores and atomics that fill sectors, from layouts that would write parts of them.

The tensor cores' layout gives a thread only two neighbours of a row.
"""

from __future__ import annotations

from tileir.algebra.register_layout import WGMMA_LANES
from tileir.algebra.shuffles import ShufflePlan
from tileir.dialect.types import ViewType
from tileir.lowering.access import Access
from tileir.lowering.shuffles import change_layout
from tileir.lowering.thread import Registers

_PAIR_BIT, _BLOCK_BIT = (1, 1), (1, 3)
_PAIR, _BLOCK = 2, 8


def is_in_pairs(access: Access) -> bool:
    """Whether a thread holds pairs, where global memory would take runs of four."""
    layout = access.layout
    in_pairs = layout.lanes == WGMMA_LANES and len(layout.shape) == 2 and _BLOCK_BIT in layout.registers
    is_wide = access.axis == 1 and access.op.vector >= 2 * _PAIR and not ViewType.of(access.op.array).layout
    # A mask or a position that lies in registers would have to be traded too.
    held = (tile for tile in access.mask.variables | access.addresses.offset.variables if tile.args)
    has_held_columns = any(axis.axis == 1 for tile in held for axis in tile.expr.axes)
    return in_pairs and is_wide and not has_held_columns and layout.shape[1] % (2 * _BLOCK) == 0


def writes_half_sectors(access: Access) -> bool:
    return is_in_pairs(access) and access.dtype.itemsize == 2


def trade_pairs(access: Access, registers: Registers) -> tuple[Access, Registers]:
    """Neighbouring lanes swap a pair. The even one then has half of one block of 8, and the odd one of the next."""
    layout = access.layout.moved(access.layout.shape, lambda bit: _BLOCK_BIT if bit == _PAIR_BIT else bit)
    plan = ShufflePlan.of(access.layout, layout, access.dtype.bits)
    assert plan
    return Access(access.thread, access.op, layout), change_layout(access.thread, registers, plan)
