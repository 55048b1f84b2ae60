"""Questions about the shape of a kernel's IR: what encloses what, and what depends on what."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from mlir import ir
from mlir.dialects import arith, func, scf

from tileir.dialect.access_ops import ReadOp
from tileir.dialect.declaration import Effect, Op
from tileir.dialect.pipe_ops import HardwareIdOp, IsProducerOp
from tileir.dialect.tile_ops import BroadcastOp, ElementwiseOp, ReshapeOp
from tileir.dialect.types import element_of, index_type, is_tile

LOOPS = (scf.ForOp, scf.WhileOp)
CONTROL = (*LOOPS, scf.IfOp)
TERMINATORS = (scf.YieldOp, scf.ConditionOp, func.ReturnOp)
RANGE_SPAN = "tile.range_span"
"""Marks the `stop - start` from which tracing counts the trips of a `range` whose step is negative or unknown."""
T = TypeVar("T")
_verdicts: defaultdict[object, dict[str, bool]] = defaultdict(dict)
"""For each question that the class of an op decides, the answer by the op's name."""


def _ops_where(root: ir.OpView, question: object, holds: Callable[[ir.OpView], bool]) -> list[Any]:
    """In the order of `walk`. Making an op's Python view is most of a walk's cost, so only those asked for get one."""
    found, verdicts, top, advance = [], _verdicts[question], root.operation, ir.WalkResult.ADVANCE

    def visit(op: ir.Operation) -> ir.WalkResult:
        if (wanted := verdicts.get(op.name)) is None:
            wanted = verdicts[op.name] = holds(op.opview)
        if wanted and op != top:
            found.append(op.opview)
        return advance

    top.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found


def ops_of(root: ir.OpView, kind: type[T] | tuple[type[T], ...]) -> list[T]:
    return _ops_where(root, kind, lambda op: isinstance(op, kind))


def ops_outside(root: ir.OpView, dialects: tuple[str, ...]) -> list[ir.OpView]:
    """The ops in `root` that belong to none of `dialects`."""
    return _ops_where(root, dialects, lambda op: op.operation.name.partition(".")[0] not in dialects)


def users(value: ir.Value) -> list[ir.OpView]:
    return [use.owner for use in value.uses]


def block_of(value: ir.Value) -> ir.Block:
    return owner if isinstance(owner := value.owner, ir.Block) else owner.operation.block


def ancestors(op: ir.OpView) -> Iterator[ir.OpView]:
    """The control flow around `op`, innermost first."""
    while isinstance(op := op.parent.opview, CONTROL):
        yield op


def ancestor_in(block: ir.Block, op: ir.OpView) -> ir.OpView:
    """`op`, or the op that holds it, in `block`."""
    return next(outer for outer in (op, *ancestors(op)) if outer.operation.block == block)


def innermost_loop(op: ir.OpView) -> ir.OpView | None:
    return next((outer for outer in ancestors(op) if isinstance(outer, LOOPS)), None)


def in_loop(op: ir.OpView) -> bool:
    return innermost_loop(op) is not None


def may_precede(first: ir.OpView, second: ir.OpView) -> bool:
    """Whether a thread can run `first`, and then `second`."""
    around = {outer.operation.block: outer for outer in (second, *ancestors(second))}
    own = next(outer for outer in (first, *ancestors(first)) if outer.operation.block in around)
    other = around[own.operation.block]
    return in_loop(own) or (isinstance(own, LOOPS) if own == other else own.is_before_in_block(other))


def splits_roles(op: ir.OpView) -> bool:
    return isinstance(op, scf.IfOp) and isinstance(op.operands[0].owner, IsProducerOp)


def walks_tiles(op: ir.OpView) -> bool:
    """Whether it is the loop in which a persistent block runs the grid's blocks."""
    return (
        isinstance(op, scf.ForOp) and isinstance(step := op.operands[2].owner, HardwareIdOp) and step.which == "blocks"
    )


def in_producer(op: ir.OpView) -> bool:
    chain = itertools.pairwise([op, *ancestors(op)])
    return any(splits_roles(outer) and inner.operation.block == outer.then_block for inner, outer in chain)


def earlier_ops(op: ir.OpView) -> list[ir.OpView]:
    """In its block, the nearest first."""
    ops = list(op.operation.block)
    return ops[: ops.index(op)][::-1]


def terminator(block: ir.Block) -> ir.OpView:
    return block.operations[len(block.operations) - 1]


@contextmanager
def before(op: ir.OpView) -> Iterator[None]:
    """Build ops in front of `op`, at its source line."""
    with ir.InsertionPoint(op), op.location:
        yield


@contextmanager
def after(op: ir.OpView) -> Iterator[None]:
    with ir.InsertionPoint.after(op), op.location:
        yield


def is_elementwise(op: ir.OpView | ir.Block) -> bool:
    if isinstance(op, (Op, ir.Block, arith.ConstantOp)):
        return isinstance(op, ElementwiseOp)
    return op.operation.name.startswith(("arith.", "math."))


def only_moves_unit_axes(op: ir.OpView | ir.Block) -> bool:
    """Whether `op` is a reshape that only adds or drops axes of extent 1."""
    if not isinstance(op, ReshapeOp):
        return False
    old, new = ([extent for extent in shape if extent > 1] for shape in op.shapes)
    return old == new


def effect_of(op: ir.OpView) -> Effect:
    """Of the op itself, not of the ops inside it. Its class alone decides, which `effects_in` counts on."""
    if isinstance(op, Op):
        return op.effect
    return Effect.NONE if op.operation.name.startswith(("arith.", "math.", "scf.", "ub.")) else Effect.WRITE


def first_access(block: ir.Block) -> ir.OpView:
    """The first op that may touch memory or holds others, or else the terminator."""
    prepares = (Effect.NONE, Effect.ALLOCATE)
    return next((op for op in block if effect_of(op) not in prepares or len(op.regions)), terminator(block))


def scalar_under(value: ir.Value) -> ir.Value:
    """The scalar that `value` repeats, or else `value`."""
    while isinstance(value.owner, BroadcastOp) and not is_tile((inner := scalar_under(value.owner.value)).type):
        value = inner
    return value


def is_zero(value: ir.Value) -> bool:
    """Whether every bit is known to be 0."""
    op = scalar_under(value).owner
    return isinstance(op, arith.ConstantOp) and op.value == _zero_attribute(op.result.type)


def _zero_attribute(type: ir.Type) -> ir.Attribute:
    element = element_of(type)
    zero = ir.IntegerAttr.get(element, 0) if isinstance(element, ir.IntegerType) else ir.FloatAttr.get(element, 0)
    return ir.DenseElementsAttr.get_splat(type, zero) if is_tile(type) else zero


def zero(type: ir.Type) -> ir.Value:
    return arith.constant(type, _zero_attribute(type))


Carried = tuple[list[ir.Value], list[tuple[ir.OpView, int]]]


def carried(op: ir.OpView) -> list[Carried]:
    """For each thing that control flow carries: the values that hold it, and the operands that feed them."""
    ends = [terminator(region.blocks[0]) for region in op.regions if len(region.blocks)]
    if isinstance(op, scf.IfOp):
        return [([value], [(end, i) for end in ends]) for i, value in enumerate(op.results)]
    if isinstance(op, scf.ForOp):
        return [([value, op.body.arguments[i + 1]], [(op, i + 3), (ends[0], i)]) for i, value in enumerate(op.results)]
    first, second = (region.blocks[0].arguments for region in op.regions)
    entering: list[Carried] = [([value], [(op, i), (ends[1], i)]) for i, value in enumerate(first)]
    return entering + [([value, second[i]], [(ends[0], i + 1)]) for i, value in enumerate(op.results)]


class Slice:
    """The ops and values that `roots` depend on, through data and through control.

    What makes a value for which `stops_at` holds is left out.
    """

    def __init__(self, roots: Iterable[ir.OpView], stops_at: Callable[[ir.Value], bool] | None = None) -> None:
        self.ops: set[ir.OpView] = set()
        self.values: set[ir.Value] = set()
        self.stops: set[ir.Value] = set()
        self._stops_at = stops_at
        self._feeds: dict[ir.Value, list[ir.Value]] = {}
        self._blocks: set[ir.Block] = set()
        self.extend(roots)

    def extend(self, roots: Iterable[ir.OpView]) -> None:
        self.with_values(value for root in roots for value in self._add(root))

    def with_values(self, values: Iterable[ir.Value]) -> Slice:
        pending = list(values)
        while pending:
            if (value := pending.pop()) not in self.values:
                self.values.add(value)
                if self._stops_at and self._stops_at(value):
                    self.stops.add(value)
                    continue
                owner = value.owner
                pending += self._add(owner.owner if isinstance(owner, ir.Block) else owner)
                pending += self._feeds.get(value, ())
        return self

    def _add(self, op: ir.OpView) -> list[ir.Value]:
        if isinstance(op, func.FuncOp):
            return []
        known = len(self.ops)
        self.ops.add(op)
        if len(self.ops) == known:
            return []
        needed = list(op.operands)
        if isinstance(op, CONTROL):
            for values, feeds in carried(op):
                self._feeds.update((value, [user.operands[i] for user, i in feeds]) for value in values)
            if isinstance(op, scf.WhileOp):
                needed = [terminator(op.regions[0].blocks[0]).operands[0]]
            elif isinstance(op, scf.ForOp):
                needed = needed[:3]
        if (block := op.operation.block) in self._blocks:
            return needed
        self._blocks.add(block)
        return needed + self._add(op.parent.opview)

    def prune(self, block: ir.Block) -> None:
        """Erase the rest of `block`. What control flow carries in vain becomes zero, for `canonicalize` to drop."""
        for op in reversed(list(block.operations)):
            if op not in self.ops:
                if not isinstance(op, TERMINATORS):
                    op.erase()
            elif isinstance(op, CONTROL):
                for values, feeds in carried(op):
                    if self.values.isdisjoint(values):
                        with before(op):
                            placeholder = zero(values[0].type)
                        for user, index in feeds:
                            user.operands[index] = placeholder
                for region in op.regions:
                    for inner in region.blocks:
                        self.prune(inner)


def effects_in(root: ir.OpView) -> list[ir.OpView]:
    return _ops_where(root, Effect.WRITE, lambda op: effect_of(op) == Effect.WRITE)


def _may_be_needed_unused(op: ir.OpView) -> bool:
    return effect_of(op) == Effect.WRITE or isinstance(op, ReadOp)


def has_signed_index(loop: scf.ForOp) -> bool:
    """Whether it counts as traced loops do. IR from elsewhere may count in other types, or without a sign."""
    return loop.induction_variable.type == index_type() and "unsignedCmp" not in loop.attributes


def erase_dead_ops(kernel: func.FuncOp) -> None:
    """A read that reports stays, used or not."""
    ops = _ops_where(kernel, _may_be_needed_unused, _may_be_needed_unused)
    Slice(op for op in ops if not isinstance(op, ReadOp) or op.mode == "reporting").prune(kernel.entry_block)
