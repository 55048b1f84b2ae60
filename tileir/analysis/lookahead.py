"""Whether a producer can fetch a tile ahead of the other warps, and what they must tell it first.

    t = next_tile()           # only they can work this scalar out, so they post it
    write(x)                  # they post again once this has landed
    for k in range(n):
        dot(read(x, t, k))    # the producer runs ahead through this whole loop

A post inside that loop would leave nothing to run ahead through.
"""

from __future__ import annotations

from typing import NamedTuple

from mlir import ir
from mlir.dialects import arith

from tileir.analysis.indices import Indices
from tileir.dialect.access_ops import SharedOp
from tileir.dialect.folded_ops import LoadOp, RefillOp, SkewOp
from tileir.dialect.structure import (
    CONTROL,
    LOOPS,
    Slice,
    ancestors,
    earlier_ops,
    innermost_loop,
    is_elementwise,
    may_precede,
    only_moves_unit_axes,
)
from tileir.dialect.tile_ops import AssumeOp, BroadcastOp, ExtractOp, GridOp, IotaOp
from tileir.dialect.types import is_scalar, is_tile
from tileir.dialect.view_ops import DimOp, ListOp

_PRODUCIBLE = (
    *CONTROL,
    arith.ConstantOp,
    AssumeOp,
    BroadcastOp,
    DimOp,
    ExtractOp,
    GridOp,
    IotaOp,
    ListOp,
    RefillOp,
    SharedOp,
    SkewOp,
)


class Posts(NamedTuple):
    scalars: frozenset[ir.Value] = frozenset()
    landings: frozenset[ir.OpView] = frozenset()
    """The ops before which the block's writes must have landed."""

    def joined(self, other: Posts) -> Posts:
        return Posts(self.scalars | other.scalars, self.landings | other.landings)


def is_producible(op: ir.OpView) -> bool:
    """Whether a thread can do any part of it alone."""
    return isinstance(op, _PRODUCIBLE) or is_elementwise(op) or only_moves_unit_axes(op)


def can_run_ahead(root: ir.OpView, indices: Indices) -> bool:
    """Through the loop around `root`, a load or a fill. Outside loops, only if it waits for no post."""
    posts = posts_for(root, indices)
    return posts is not None and lie_outside_its_loop(posts, root)


def lie_outside_its_loop(posts: Posts, root: ir.OpView) -> bool:
    loop, places = innermost_loop(root), [*(value.owner for value in posts.scalars), *posts.landings]
    return not any(loop is None or loop in ancestors(op) for op in places)


def posts_for(root: ir.OpView, indices: Indices) -> Posts | None:
    """`None` if no posts would do: a tile of positions takes other threads' work, or is overwritten before its use."""
    scalars = _scalars_for(root, indices)
    needed = Slice([root], stops_at=scalars.__contains__)
    loads = [op for op in needed.ops if isinstance(op, LoadOp)]
    if not loads or not all(indices.is_argument(load.array) for load in loads):
        return None
    if not all(map(is_producible, needed.ops - {root, *loads})) or any(map(_is_carried_tile, needed.values)):
        return None
    landings = {load: landing for load in loads if (landing := _landing(load, root, indices)) is not None}
    if not all(_is_at_or_after(landing, load) for load, landing in landings.items()):
        return None
    return Posts(scalars, frozenset(landings.values()))


def is_settled(load: LoadOp, until: ir.OpView, indices: Indices) -> bool:
    """Whether its memory stays as it is through the loop around `until`, or else from the block's start up to there."""
    if (loop := innermost_loop(until)) is None or not indices.is_argument(load.array):
        return indices.is_constant_memory(load.array, until)
    landing = _landing(load, until, indices)
    return landing is None or (loop not in ancestors(landing) and _is_at_or_after(landing, load))


def _is_carried_tile(value: ir.Value) -> bool:
    return is_tile(value.type) and isinstance(value.owner, (ir.Block, *CONTROL))


def _scalars_for(root: ir.OpView, indices: Indices) -> frozenset[ir.Value]:
    """Control flow that is not around `root` stays whole with the warps that work a scalar out in it."""
    around, loop = set(ancestors(root)), innermost_loop(root)
    deciding, posted = Slice(around).values, set[ir.Value]()

    def is_sure_to_be_in_time(load: LoadOp) -> bool:
        """Otherwise the other warps may have no stage to wait for, and go on to overwrite it."""
        if loop is not None and loop in ancestors(load) and load.result not in deciding:
            return is_settled(load, root, indices)
        return indices.is_constant_memory(load.array)

    def is_posted(value: ir.Value) -> bool:
        if not is_scalar(value.type) or isinstance(value.owner, (ir.Block, *CONTROL)) or value.owner == root:
            return False
        tiles = _tiles_behind(value)
        return any(map(_is_carried_tile, tiles)) or not all(
            is_sure_to_be_in_time(op) if isinstance(op, LoadOp) else is_producible(op)
            for op in (part.owner for part in (value, *tiles))
        )

    for value in Slice([root], stops_at=is_posted).stops:
        outermost = [value.owner, *(op for op in ancestors(value.owner) if op not in around)][-1]
        posted.update(result for result in outermost.results if is_scalar(result.type))
    return frozenset(Slice([root], stops_at=posted.__contains__).stops if posted else ())


def _tiles_behind(scalar: ir.Value) -> set[ir.Value]:
    """As far back as other scalars, or control flow."""
    found, pending = set(), list(scalar.owner.operands)
    while pending:
        if is_tile((value := pending.pop()).type) and value not in found:
            found.add(value)
            pending += () if _is_carried_tile(value) else value.owner.operands
    return found


def _landing(load: LoadOp, root: ir.OpView, indices: Indices) -> ir.OpView | None:
    """The first op on the way to `root` past which nothing changes the load's memory, if anything does before."""
    changes = [op for op in indices.changes_to(load.array) if may_precede(op, root)]
    changing = {op for change in changes for op in (change, *ancestors(change))}
    for op in (root, *ancestors(root)) if changes else ():
        for earlier in earlier_ops(op):
            if earlier in changing:
                return op
            op = earlier
        if isinstance(loop := op.parent.opview, LOOPS) and loop in changing:
            return op
    return None


def _is_at_or_after(landing: ir.OpView, load: LoadOp) -> bool:
    block = landing.operation.block
    return any(op.operation.block == block and not op.is_before_in_block(landing) for op in (load, *ancestors(load)))
