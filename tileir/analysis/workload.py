"""What kind of work a block does, and how that depends on which block it is."""

from __future__ import annotations

import enum

from mlir import ir
from mlir.dialects import func, scf

from tileir import targets
from tileir.algebra.expr import Atom, Expr, Extremum, Var
from tileir.analysis.indices import Indices, Parameter
from tileir.analysis.influence import deciders, influenced_by
from tileir.dialect import functions
from tileir.dialect.folded_ops import AtomicRmwOp, LoadOp
from tileir.dialect.pipe_ops import ReceiveOp
from tileir.dialect.structure import Slice, ancestors, in_loop, innermost_loop, ops_of, splits_roles
from tileir.dialect.tile_ops import BlockIdOp, GridSizeOp
from tileir.dialect.types import is_tile, shape_of
from tileir.dialect.wgmma_ops import AccumulatedOp, MmaOp, NewAccumulatorOp

TYPICAL_EXTENT, _TYPICAL_GRID, _LATER_BLOCK = 2**16, 16, 8


class Workload(enum.Enum):
    EVEN = "every block takes as many stages"
    UNEVEN = "a block's stages follow from its ids"
    EQUAL_OR_EMPTY = "what a block reads may leave it no stages, and all others take as many"
    RAGGED = "a block's stages depend on what it reads, or whole blocks of a triangle take none"


def workload_of(indices: Indices) -> Workload:
    """A guess for scheduling, on which no result depends."""
    control = {op for receive in ops_of(indices.kernel, ReceiveOp) for op in ancestors(receive) if not splits_roles(op)}
    if _persists_past_empty_tiles(indices.kernel) and _is_equal_or_empty(control, indices):
        return Workload.EQUAL_OR_EMPTY
    if any(map(_draws_from_a_queue, control)):
        return Workload.EVEN
    found = Workload.EVEN
    for op in control:
        deciding = Slice([op]).ops
        if any(_differs_by_reading(source, indices) for source in deciding):
            return Workload.RAGGED
        axes = {source.axis for source in deciding if isinstance(source, BlockIdOp)}
        if _strides_by_grid(op, indices) or not axes:
            continue
        if isinstance(op, scf.IfOp) and len(axes) > 1 and splits_roles(op.parent.opview):
            return Workload.RAGGED
        if not isinstance(op, scf.ForOp) or not _is_steady(_span(op, indices)):
            found = Workload.UNEVEN
    return found


def _draws_from_a_queue(op: ir.OpView) -> bool:
    """A loop that takes its next tile by an atomic keeps every block busy to the end."""
    if not isinstance(op, scf.WhileOp) or not ops_of(op, NewAccumulatorOp):
        return False
    return not Slice([op]).ops.isdisjoint(ops_of(op, AtomicRmwOp))


def _strides_by_grid(op: ir.OpView, indices: Indices) -> bool:
    """Or from the block's id by a number that stands for the grid's size, as that of the SMs does."""
    if not isinstance(op, scf.ForOp):
        return False
    first, _, step = list(op.operands)[:3]
    is_long = indices[step].wrapped_bounds[1] >= _TYPICAL_GRID
    return isinstance(step.owner, GridSizeOp) or (isinstance(first.owner, BlockIdOp) and is_long)


def _persists_past_empty_tiles(kernel: func.FuncOp) -> bool:
    """Whether one block that walks the tiles beats several that the hardware deals out, if some tiles are empty."""
    return only_multiplies(kernel) and functions.schedule_of(kernel).warps > targets.WARPGROUP_WARPS


def _is_equal_or_empty(control: set[ir.OpView], indices: Indices) -> bool:
    """As in a grouped product. Empty tiles must fill rows or columns of the grid, for blocks to get equally many."""
    kernel = indices.kernel
    sources: list[ir.OpView] = ops_of(kernel, (BlockIdOp, LoadOp, AtomicRmwOp))
    differing = influenced_by(value for op in sources for value in op.results)
    gates = [op for op in control if not differing.isdisjoint(deciders(op))]
    if not any(map(is_ragged, gates)) or {0, 1} <= axes_deciding_stages(kernel):
        return False
    if not all(indices.is_constant_memory(op.array) for op in Slice(gates).ops if isinstance(op, LoadOp)):
        return False  # the blocks of a cluster might disagree on whether they are empty
    receives = ops_of(kernel, ReceiveOp)
    return all(isinstance(gate, scf.IfOp) and not in_loop(gate) and _is_in_one_branch(receives, gate) for gate in gates)


def _is_in_one_branch(ops: list[ReceiveOp], gate: scf.IfOp) -> bool:
    blocks = [{outer.operation.block for outer in (op, *ancestors(op))} for op in ops]
    return any(all(branch in around for around in blocks) for region in gate.regions for branch in region.blocks)


def axes_deciding_stages(kernel: func.FuncOp) -> set[int]:
    """The axes of the grid along which blocks may take different stages."""
    return {op.axis for op in Slice(ops_of(kernel, ReceiveOp)).ops if isinstance(op, BlockIdOp)}


def is_ragged(control: ir.OpView) -> bool:
    """Whether what a block reads decides how often it runs."""
    return any(isinstance(op, (LoadOp, AtomicRmwOp)) for op in Slice([control]).ops)


def _differs_by_reading(op: ir.OpView, indices: Indices) -> bool:
    """All blocks get the same from a place that no id has a part in, if nothing writes it."""
    if not isinstance(op, LoadOp):
        return isinstance(op, AtomicRmwOp)
    ids = (source.result for source in Slice([op]).ops if isinstance(source, BlockIdOp))
    return not indices.is_constant_memory(op.array) or op.result in influenced_by(ids)


def slope_of(indices: Indices) -> int:
    """A guess too: 1 if blocks take more stages along the grid's first axis, -1 if they take fewer, and else 0."""
    spans = [_span(loop, indices) for loop in ops_of(indices.kernel, scf.ForOp) if ops_of(loop, ReceiveOp)]
    growth = sum(_growth(_unclamped(span)) or _growth(span) or 0 for span in spans)
    return (growth > 0) - (growth < 0)


def only_multiplies(kernel: func.FuncOp) -> bool:
    """Whether the block runs loops of wgmmas with no arithmetic between them."""
    dots = ops_of(kernel, MmaOp)
    if not dots or any(is_tile(dot.a.type) for dot in dots):
        return False
    loops = {innermost_loop(dot) for dot in dots}
    return not any(loop is None or ops_of(loop, AccumulatedOp) for loop in loops)


def can_come_between_dots(load: LoadOp, kernel: func.FuncOp) -> bool:
    """As `tile-defer-stores` loads a residual. In the stages, it would keep a cluster from sharing them."""
    sums = ops_of(kernel, NewAccumulatorOp)
    if len(sums) != 1 or shape_of(load.result_type) != shape_of(sums[0].value.type) or not only_multiplies(kernel):
        return False
    has_warpgroups = functions.schedule_of(kernel).warps > targets.WARPGROUP_WARPS
    return has_warpgroups and load.operation.block == sums[0].operation.block


def _span(loop: scf.ForOp, indices: Indices) -> Expr:
    return indices[loop.operands[1]] - indices[loop.operands[0]]


def follows_block_id(expr: Expr, axis: int) -> bool:
    sources = (variable.source.owner for variable in expr.variables if isinstance(variable.source, ir.Value))
    return any(isinstance(source, BlockIdOp) and source.axis == axis for source in sources)


def may_follow_block_id(variable: Var, axis: int) -> bool:
    """Whether the id has any part in it, also through memory or what control flow carries."""
    if not isinstance(variable.source, ir.Value):
        return False
    sources = Slice([]).with_values([variable.source]).ops
    return any(isinstance(source, BlockIdOp) and source.axis == axis for source in sources)


def _unclamped(expr: Expr) -> Expr:
    """As in the blocks that meet no limit, such as the end of their sequence."""

    def rewrite(atom: Atom) -> Expr | None:
        if isinstance(atom, Var):
            return None
        args = tuple(map(_unclamped, atom.args))
        moving = [arg for arg in args if follows_block_id(arg, axis=0)]
        return moving[0] if isinstance(atom, Extremum) and len(moving) == 1 else atom.rebuilt(args)

    return expr.rewritten(rewrite)


def _is_steady(span: Expr) -> bool:
    """Whether blocks take equal ranges, but for those at an end, as under a sliding window."""
    return 0 in (_growth(span), _growth(_unclamped(span)))


def _growth(span: Expr) -> int | None:
    """By how much a loop's range grows from the first block to a later one, on large arrays."""

    def typical(variable: Var, block: int) -> Expr:
        source = variable.source
        if isinstance(source, ir.Value) and isinstance(source.owner, BlockIdOp):
            return Expr.of(block if source.owner.axis == 0 else 0)
        return Expr.of(_TYPICAL_GRID if isinstance(source, Parameter) and source.kind == "grid" else TYPICAL_EXTENT)

    first, later = (span.substitute({v: typical(v, block) for v in span.variables}) for block in (0, _LATER_BLOCK))
    return (later - first).constant
