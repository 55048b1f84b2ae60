from __future__ import annotations

from dataclasses import dataclass, field, replace

from mlir import ir
from mlir.dialects import func, scf

from tileir.analysis import arena
from tileir.dialect import functions
from tileir.dialect.access_ops import SharedOp
from tileir.dialect.declaration import Effect
from tileir.dialect.folded_ops import AsyncCopyOp, AtomicRmwOp, StoreOp, TmaLoadOp
from tileir.dialect.pipe_ops import NewPipeOp, ReceiveOp, ReleaseOp, StageOp
from tileir.dialect.structure import (
    CONTROL,
    LOOPS,
    TERMINATORS,
    before,
    earlier_ops,
    effect_of,
    ops_of,
    splits_roles,
    terminator,
)
from tileir.dialect.types import ViewType, is_tile
from tileir.dialect.wgmma_ops import AccumulatedOp, AccumulatorOp, MmaOp, MmaWaitOp, NewAccumulatorOp, SetAccumulatorOp
from tileir.passes.base import Pass

_OLDEST = 7  # an age that no wait needs to pass, and that ends the search for a fixed point


@dataclass(frozen=True)
class DeriveWaits(Pass, name="tile-derive-waits"):
    """Wait for each wgmma as late as can be, and hand its stage back once it has ended.

    Groups of wgmmas end in order. So a wait for one lets as many run on as have started since, on any path. A stage
    whose last reader still runs is handed back at the next wait, which comes soon after the next group has started.
    """

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        if not ops_of(kernel, MmaOp):
            return
        is_by_hand = functions.hand_schedule_of(kernel) is not None
        for release in [] if is_by_hand else ops_of(kernel, ReleaseOp):
            _release_in_each_branch(release)
        planner = _HandPlanner() if is_by_hand else _Planner()
        planner.visit_block(kernel.entry_block, _State())
        for op, wait in planner.waits.items():
            with before(op):
                wait.build()
        for release in planner.postponed:
            release.erase()


def _release_in_each_branch(release: ReleaseOp) -> None:
    """Of an `if` that may skip the stage's dot. Only the branch that does then waits for all the dots before."""
    choice = next((op for op in earlier_ops(release) if len(op.regions) or effect_of(op) != Effect.NONE), None)
    if not isinstance(choice, scf.IfOp) or not any(
        release.pipe.owner in _pipes_read(op) for op in ops_of(choice, MmaOp)
    ):
        return
    for region in choice.regions:
        if not len(region.blocks):
            scf.YieldOp([], ip=ir.InsertionPoint(region.blocks.append()), loc=choice.location)
        with before(terminator(region.blocks[0])):
            again = release.operation.clone().opview
        _release_in_each_branch(again)
    release.erase()


@dataclass(frozen=True)
class _Wait:
    pending: int
    releases: list[tuple[NewPipeOp, int]]
    """Each pipe with a stage that is then free, and how many later ones stay held."""

    def build(self) -> None:
        MmaWaitOp(self.pending)
        for pipe, keep in self.releases:
            ReleaseOp(pipe.result, keep)


@dataclass(frozen=True)
class _State:
    """An age is the fewest groups that any path has started since."""

    running: dict[MmaOp, int] = field(default_factory=dict)
    owed: dict[NewPipeOp, int] = field(default_factory=dict)
    """The pipes with a stage that only running groups still read, and the age of the last of those."""
    open: frozenset[NewPipeOp] = frozenset()
    """The pipes whose latest stage has readers still to come."""

    def joined(self, other: _State) -> _State:
        def youngest(a: dict, b: dict) -> dict:
            return a | {key: min(age, a.get(key, age)) for key, age in b.items()}

        return _State(youngest(self.running, other.running), youngest(self.owed, other.owed), self.open)

    def started(self, op: MmaOp) -> _State:
        def older(ages: dict) -> dict:
            return {key: min(age + 1, _OLDEST) for key, age in ages.items()}

        return _State(older(self.running) | {op: 0}, older(self.owed), self.open)

    def waited(self, pending: int) -> tuple[_State, _Wait]:
        def left(ages: dict) -> dict:
            return {key: age for key, age in ages.items() if age < pending}

        releases = [(pipe, int(pipe in self.open)) for pipe, age in self.owed.items() if age >= pending]
        return _State(left(self.running), left(self.owed), self.open), _Wait(pending, releases)


class _Planner:
    """A loop's body is visited until its entering state holds. The last visit's decisions are then the right ones."""

    def __init__(self) -> None:
        self.waits: dict[ir.OpView, _Wait] = {}
        """What goes before each op."""
        self.postponed: set[ReleaseOp] = set()
        self._entering: dict[ir.OpView, _State] = {}

    def visit_block(self, block: ir.Block, state: _State) -> _State:
        for op in block:
            if isinstance(op, scf.IfOp):
                state = self._visit_op(op, state)
                first, *others = (self.visit_block(inner, state) for region in op.regions for inner in region.blocks)
                state = first.joined(others[0] if others else state)
            elif isinstance(op, LOOPS):
                state = self._visit_loop(op, state)
            else:
                state = self._visit_op(op, state)
        return state

    def _visit_loop(self, loop: ir.OpView, entering: _State) -> _State:
        entering = self._visit_op(loop, entering)
        entering = entering.joined(self._entering.get(loop, entering))  # or nests would take exponential time
        while True:
            state = leaving = self._entering[loop] = entering
            for region in loop.regions:
                state = self.visit_block(region.blocks[0], state)
                leaving = leaving.joined(state)
            if (joined := entering.joined(state)) == entering:
                return leaving
            entering = joined

    def _visit_op(self, op: ir.OpView, state: _State) -> _State:
        ages = [age for mma, age in state.running.items() if _must_end(mma, op)]
        if isinstance(op, (ReceiveOp, ReleaseOp, MmaOp, scf.YieldOp)):
            ages += _waits_for_stages(op, state)
        state = self._advance(op, state, ages)
        if isinstance(op, ReceiveOp):
            return replace(state, open=state.open | {op.pipe.owner})
        if isinstance(op, ReleaseOp):
            pipe = op.pipe.owner
            readers = [age for mma, age in state.running.items() if pipe in _pipes_read(mma)]
            (self.postponed.add if readers else self.postponed.discard)(op)
            return _State(state.running, state.owed | ({pipe: min(readers)} if readers else {}), state.open - {pipe})
        return state

    def _advance(self, op: ir.OpView, state: _State, ages: list[int]) -> _State:
        """Past a wait for the groups of these ages, and past the group that `op` may start."""
        self.waits.pop(op, None)
        if ages:
            state, self.waits[op] = state.waited(min(ages))
        if isinstance(op, MmaWaitOp):
            return state.waited(op.pending)[0]
        return state.started(op) if isinstance(op, MmaOp) else state


class _HandPlanner(_Planner):
    """A hand schedule has its own waits and releases, and lacks only those that ptxas needs."""

    def _visit_op(self, op: ir.OpView, state: _State) -> _State:
        return self._advance(op, state, [age for mma, age in state.running.items() if _loses_registers(mma, op)])


def _waits_for_stages(op: ir.OpView, state: _State) -> list[int]:
    """Stages go back in order, and the producer can fill the next one only if one is free. Others go back when a later
    group keeps the tensor cores busy."""
    is_due = isinstance(op, ReleaseOp) or (isinstance(op, ReceiveOp) and op.pipe.owner.stages == 1)
    due = [state.owed[op.pipe.owner]] if is_due and op.pipe.owner in state.owed else []
    ops = list(op.operation.block)
    # ptxas serialises every wgmma if a partial wait comes shortly before a read's. That wait hands stages back too.
    if state.owed and any(isinstance(later, AccumulatedOp) for later in ops[ops.index(op) :]):
        return [0] * len(due)
    return due + [age for age in state.owed.values() if age]


def _pipes_read(mma: MmaOp) -> list[NewPipeOp]:
    return [buffer.owner.pipe.owner for buffer in (mma.a, mma.b) if isinstance(buffer.owner, StageOp)]


def _must_end(mma: MmaOp, op: ir.OpView) -> bool:
    """Whether `op` needs what `mma` writes, or overwrites what it reads."""
    if isinstance(op, MmaOp):
        same_shape = ViewType.of(op.b).dtype == ViewType.of(mma.b).dtype
        return op.accumulator == mma.accumulator and not same_shape
    if isinstance(op, AccumulatorOp):
        return op.accumulator == mma.accumulator
    if isinstance(op, NewAccumulatorOp):
        return op.result == mma.accumulator
    if isinstance(op, (StoreOp, AtomicRmwOp, TmaLoadOp, AsyncCopyOp)):
        written = op.buffer if isinstance(op, (TmaLoadOp, AsyncCopyOp)) else op.array
        return any(_overlap(written, buffer) for buffer in (mma.a, mma.b))
    control = op.parent.opview if isinstance(op, TERMINATORS) else op
    if isinstance(op, func.ReturnOp) or splits_roles(control) or _loses_registers(mma, op):
        return True
    # Where paths meet, and one has touched the accumulator, its registers may be copied. ptxas would serialise then.
    touches = ops_of(control, (AccumulatedOp, SetAccumulatorOp)) if isinstance(control, CONTROL) else []
    return any(touch.accumulator == mma.accumulator for touch in touches)


def _loses_registers(mma: MmaOp, op: ir.OpView) -> bool:
    """Across a loop's back edge, ptxas may reuse the registers of an operand that a wgmma is still reading."""
    return is_tile(mma.a.type) and isinstance(op.parent.opview if isinstance(op, TERMINATORS) else op, LOOPS)


def _overlap(a: ir.Value, b: ir.Value) -> bool:
    if not (isinstance(a.owner, SharedOp) and isinstance(b.owner, SharedOp)):
        return False
    first, second = arena.span_of(a.owner), arena.span_of(b.owner)
    return first.start < second.stop and second.start < first.stop
