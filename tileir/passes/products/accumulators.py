"""Keeps each chain of dots in one accumulator, which is read only where other ops need its value.

The read is what waits for a dot. So dots that only add to the accumulator overlap, through any control flow.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from mlir import ir
from mlir.dialects import func

from tileir import dialect as tile
from tileir import targets
from tileir.dialect.builders import broadcast
from tileir.dialect.structure import (
    CONTROL,
    LOOPS,
    TERMINATORS,
    after,
    ancestor_in,
    ancestors,
    before,
    is_zero,
    scalar_under,
    zero,
)
from tileir.dialect.tile_ops import DotOp
from tileir.dialect.types import Shape, element_of, is_tile, shape_of, tile_type
from tileir.dialect.wgmma_ops import AccumulatedOp, NewAccumulatorOp, SetAccumulatorOp
from tileir.passes.products.chains import Chain, chains_of

Start = Callable[[ir.Value, bool], None]
"""Builds a dot's `tile.mma` on an accumulator, which it overwrites or adds to."""
Held = dict[Chain, ir.Value]
"""The value that each chain's accumulator is known to hold."""
Copies = dict[ir.Value, ir.Value]
"""The reads that have been made on the way here."""


def padded(value: ir.Value, shape: Shape) -> ir.Value:
    element = element_of(value.type)
    if not is_tile((scalar := scalar_under(value)).type):
        return broadcast(scalar, shape)
    if is_zero(value):
        return broadcast(zero(element), shape)
    for axis, extent in enumerate(shape):
        have = shape_of(value.type)
        if have[axis] < extent:
            rest, grown = ((*have[:axis], n, *have[axis + 1 :]) for n in (extent - have[axis], extent))
            value = tile.concatenate(tile_type(grown, element), value, broadcast(zero(element), rest), axis)
    return value


def unpadded(value: ir.Value, kind: ir.Type) -> ir.Value:
    return value if value.type == kind else tile.slice(kind, value, (0, 0), (1, 1))


def accumulator_shape(result: ir.Type) -> Shape:
    rows, columns = shape_of(result)
    return max(rows, targets.WGMMA_M), max(columns, targets.MMA_N)


def new_accumulator(result: ir.Type) -> ir.Value:
    return NewAccumulatorOp(broadcast(zero(element_of(result)), accumulator_shape(result)), unset=True).result


def read_accumulator(accumulator: ir.Value, result: ir.Type) -> ir.Value:
    return unpadded(AccumulatedOp(accumulator, accumulator.owner.value.type).result, result)


def multiply_in_accumulators(kernel: func.FuncOp, starts: Mapping[DotOp, Start]) -> None:
    """The dots, and what control flow carried for them, are left dead."""
    _Rewriter(chains_of(kernel, starts), starts).visit_block(kernel.entry_block, {}, {})


class _Rewriter:
    def __init__(self, chains: list[Chain], starts: Mapping[DotOp, Start]) -> None:
        self._starts = starts
        self._chain_of = {value: chain for chain in chains for value in chain.values}
        self._feeds = {feed: chain for chain in chains for _, feeds in chain.slots for feed in feeds}
        self._writers: dict[Chain, set[ir.OpView]] = {}
        """The ops that change a chain's accumulator, with the control flow around them."""
        self._accumulators: dict[Chain, ir.Value] = {}
        for chain in chains:
            writers = [*chain.dots, *(user for _, feeds in chain.slots for user, _ in feeds)]
            nests = [[writer, *ancestors(writer)] for writer in writers]
            self._writers[chain] = set().union(*nests)
            # A branch's result is read after it, so the accumulator is made outside.
            outside = [nest[1:] if isinstance(nest[0], TERMINATORS) else nest for nest in nests]
            self._accumulators[chain] = _made_before(outside, chain)

    def visit_block(self, block: ir.Block, held: Held, copies: Copies) -> None:
        for op in list(block):
            # An upstream op's hash changes with its operands, so it is looked up before they do.
            stores = [(self._feeds.get((op, number)), value) for number, value in enumerate(op.operands)]
            changed = [chain for chain, writers in self._writers.items() if op in writers]
            is_dot = op in self._starts
            for number, (chain, value) in enumerate(stores):
                if chain is None and value in self._chain_of and not (is_dot and number == DotOp.ACC):
                    op.operands[number] = self._read(value, op, held, copies)
            for chain, value in stores:
                if chain is not None:
                    self._store(chain, value, op, held, copies)
            if isinstance(op, CONTROL):
                self._visit_regions(op, changed, held, copies)
            elif is_dot:
                chain = self._chain_of[op.result]
                if not (overwrite := is_zero(op.acc)):
                    self._store(chain, op.acc, op, held, copies)
                with before(op):
                    self._starts[op](self._accumulators[chain], overwrite)
            held.update((self._chain_of[value], value) for value in op.results if value in self._chain_of)

    def _visit_regions(self, op: ir.OpView, changed: list[Chain], held: Held, copies: Copies) -> None:
        entering = dict(held)
        for chain in changed:
            held.pop(chain, None)
        for block in (block for region in op.regions for block in region.blocks):
            arguments = {self._chain_of[value]: value for value in block.arguments if value in self._chain_of}
            self.visit_block(block, (held if isinstance(op, LOOPS) else entering) | arguments, dict(copies))

    def _store(self, chain: Chain, value: ir.Value, user: ir.OpView, held: Held, copies: Copies) -> None:
        if chain in held and held[chain] == value:
            return
        if value in self._chain_of:
            value = self._read(value, user, held, copies)
        with before(user):
            SetAccumulatorOp(self._accumulators[chain], padded(value, accumulator_shape(value.type)))
        held.pop(chain, None)

    def _read(self, value: ir.Value, user: ir.OpView, held: Held, copies: Copies) -> ir.Value:
        """As late as can be. A value that the accumulator has lost by then is copied out where it was made."""
        if value not in copies:
            chain, owner = self._chain_of[value], value.owner
            if chain in held and held[chain] == value:
                place = before(user)
            else:
                place = before(owner.operations[0]) if isinstance(owner, ir.Block) else after(owner)
            with place:
                copies[value] = read_accumulator(self._accumulators[chain], value.type)
        return copies[value]


def _made_before(nests: list[list[ir.OpView]], chain: Chain) -> ir.Value:
    """A new accumulator, in the innermost block that holds all of these ops. Each comes with its ancestors."""
    blocks = [[op.operation.block for op in nest] for nest in nests]
    block = next(block for block in blocks[0] if all(block in others for others in blocks))
    outermost = {ancestor_in(block, nest[0]) for nest in nests}
    with before(next(op for op in block if op in outermost)), chain.dots[0].location:
        return new_accumulator(chain.dots[0].result_type)
