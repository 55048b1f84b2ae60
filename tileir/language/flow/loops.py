"""`for` and `while`."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Any

from tileir import dtypes, targets
from tileir.errors import CompileError
from tileir.language import tracing
from tileir.language.arithmetic import cdiv
from tileir.language.flow import merging
from tileir.language.flow.branches import branch
from tileir.language.flow.merging import UNBOUND, Carried, Mismatch
from tileir.language.flow.slots import Slot, cells_of
from tileir.language.flow.state import State, Variables
from tileir.language.lazy import dialect, ir, structure
from tileir.language.promotion import fits_i64
from tileir.language.tile import (
    Index,
    Tile,
    Value,
    as_value,
    convert,
    describe,
    index_scalar,
    operand,
    static_int,
    typed,
)


@dataclasses.dataclass(frozen=True, eq=False)
class Range:
    """The bounds of a run-time loop. Its variable takes `item(index)`."""

    start: Index
    stop: Index
    step: Index = 1
    item: Callable[[Any], Any] = lambda index: index

    @staticmethod
    def of(*bounds: Any) -> Range:
        if not 1 <= len(bounds) <= 3:
            raise CompileError(f"range takes one to three integers, got {len(bounds)}")
        indices: list[Any] = [as_value(bound, "range") for bound in bounds]
        for index in indices:
            if typed(index).dtype.is_float or (isinstance(index, Tile) and index.shape):
                raise CompileError(f"range takes integer scalars, not {describe(index)}")
        indices = [convert(index, dtypes.i64) if isinstance(index, Tile) else int(index) for index in indices]
        return Range(0, *indices) if len(indices) == 1 else Range(*indices)

    def ascending(self) -> Range:
        """The same items, counted by a step known to be positive. A step that is 0 at run time makes no trips."""
        if not (isinstance(self.start, Tile) or isinstance(self.stop, Tile) or isinstance(self.step, Tile)):
            return self._ascending_constants(range(self.start, self.stop, self.step))
        if isinstance(self.step, Tile):
            if isinstance(self.step._use().owner, dialect.GridSizeOp):
                return self
        elif self.step > 0:
            return self
        span = self.stop - self.start
        if isinstance(span, Tile) and span is not self.stop:  # subtracting 0 emits no op
            span._use().owner.attributes[structure.RANGE_SPAN] = ir.UnitAttr.get()
        return self._counted(cdiv(span, self.step))

    def _ascending_constants(self, indices: range) -> Range:
        if indices and not (fits_i64(indices[0]) and fits_i64(indices[-1])):
            raise CompileError(f"a loop's index is an i64, which cannot hold all of {indices}")
        trips = max(cdiv(indices.stop - indices.start, indices.step), 0)
        length = trips * indices.step
        if indices.step > 0 and all(map(fits_i64, (indices.stop - indices.start, length, indices.start + length))):
            return self
        return self._counted(min(trips, 2**63 - 1))  # no loop lives to make more

    def _counted(self, trips: Index) -> Range:
        return Range(0, trips, 1, lambda trip: self.item(self.start + trip * self.step))


def static_range(*bounds: int) -> range:
    """A `range` whose loop is unrolled, so that its index is a Python int."""
    numbers = [static_int(bound, "static_range: each bound") for bound in bounds]
    if not 1 <= len(numbers) <= 3 or numbers[2:] == [0]:
        raise CompileError(f"static_range takes (stop) or (start, stop[, step]) with a step other than 0, got {bounds}")
    indices = range(*numbers)
    if indices[targets.MAX_UNROLL :]:
        raise CompileError(
            f"static_range unrolls at most {targets.MAX_UNROLL} trips, and {indices} has more. Use range."
        )
    return indices


class _Unrolling:
    """Counts the trips of a compile-time loop, to refuse one that never ends."""

    def __init__(self) -> None:
        self.trips = self.emitting_trips = self.op_count = 0

    def count(self) -> None:
        op_count = tracing.current().op_count if tracing.is_tracing() else 0
        self.trips += 1
        self.emitting_trips += self.trips > 1 and op_count != self.op_count
        self.op_count = op_count
        if self.emitting_trips > targets.MAX_UNROLL or self.trips > targets.MAX_STATIC_TRIPS:
            raise CompileError(
                f"this loop is unrolled, as Python knows its condition, and it has not ended after {self.trips - 1} "
                "trips. Loop with `for i in range(...)`, which runs in the kernel."
            )


def for_loop(items: Any, body: Callable[[Any], None], variables: Variables, index_name: str | None) -> None:
    if hasattr(type(items), "_as_loop"):
        items = items._as_loop()
    if not isinstance(items, Range):
        return _unroll(items, body, variables)
    if not isinstance(items.step, Tile) and items.step == 0:
        raise CompileError("range: the step must not be 0")
    bounds: Any = items.start, items.stop, items.step
    if tracing.current().region.function and not any(isinstance(bound, Tile) for bound in bounds):
        return _unroll(map(items.item, range(*bounds)), body, variables)
    loop = _Loop(body, variables)
    index = loop.state.named.get(index_name or "")
    if index is not None and index not in loop.state.dead and index.get() is UNBOUND and items.item is Range.item:
        loop.start_with(index, items.start)
    loop.settle(functools.partial(loop.trace_for, items.ascending()))


def _unroll(items: Iterable[Any], body: Callable[[Any], None], variables: Variables) -> None:
    broke, unrolling = cells_of(body)[variables.flag or ""], _Unrolling()
    running = tracing.current().unrolling if tracing.is_tracing() and isinstance(items, Sized) else []
    for trip, item in enumerate(items):
        unrolling.count()
        running.append((trip, operator.length_hint(items) or 1))
        try:
            if broke.cell_contents is False:
                body(item)
            else:
                _guarded_trip(broke.cell_contents, body, item, variables)
        finally:
            running.pop()
        if broke.cell_contents is True:
            break


def _guarded_trip(broke: Tile, body: Callable[[Any], None], item: Any, variables: Variables) -> None:
    def trip() -> None:
        cells_of(body)[variables.flag or ""].cell_contents = False
        body(item)

    branch(broke, lambda: None, trip, variables, scope=body)


def while_loop(going: str, body: Callable[[], None], variables: Variables) -> None:
    """Trips run as Python for as long as the condition is known."""
    condition, unrolling = cells_of(body)[going], _Unrolling()
    while condition.cell_contents is True:
        unrolling.count()
        body()
    if condition.cell_contents is not False:
        loop = _Loop(body, variables)
        loop.settle(functools.partial(loop.trace_while, loop.state.named[going]))


def repeat(stops: Sequence[Index], steps: Sequence[int], body: Callable[..., None]) -> None:
    """A nest of run-time loops that carry nothing. `body` gets their indices."""
    if not stops:
        return body()
    op = tracing.emit_with_regions("scf.for", [], [operand(x, dtypes.i64) for x in (0, stops[0], steps[0])], 1)
    block = tracing.new_block(op.regions[0], [dialect.scalar_type(dtypes.i64)])
    with tracing.Region(block, "a loop"):
        repeat(stops[1:], steps[1:], functools.partial(body, index_scalar(block.arguments[0])))
        tracing.emit("scf.yield", None)


def fold(stops: Sequence[Index], steps: Sequence[int], start: Tile, body: Callable[..., Tile]) -> Tile:
    """As `repeat`, carrying one value. `body` gets it before the indices, and gives the next."""
    if not stops:
        return body(start)
    bounds = [operand(x, dtypes.i64) for x in (0, stops[0], steps[0])]
    op = tracing.emit_with_regions("scf.for", [start._use().type], [*bounds, start._use()], 1)
    block = tracing.new_block(op.regions[0], [bounds[0].type, start._use().type])
    with tracing.Region(block, "a loop"):
        index, carried = index_scalar(block.arguments[0]), Tile(block.arguments[1], start.dtype, start.shape)
        end = fold(stops[1:], steps[1:], carried, lambda value, *inner: body(value, index, *inner))
        tracing.emit("scf.yield", None, end._use())
    return Tile(op.results[0], start.dtype, start.shape)


class _Loop:
    """A run-time loop. Its body is traced again until the plan holds everything that a trip changes."""

    def __init__(self, body: Callable[..., None], variables: Variables) -> None:
        tracing.require_kernel_level("a run-time loop")
        self.body = body
        self.state = state = State("loop", [body], variables)
        self.broke = state.named.get(variables.flag or "")
        self.lost: dict[Slot, str | None] = {}
        self.is_settled = False
        # Tiles that the body assigns nearly always change, so that one trace is usually enough.
        assigned = ((slot, slot.get()) for name, slot in state.named.items() if name in variables.live)
        self.plans = {slot: merging.merge(merging.ANYTHING, old) for slot, old in assigned if isinstance(old, Tile)}

    def start_with(self, slot: Slot, value: Value) -> None:
        slot.set(value)
        self.state.before[slot] = value

    def settle(self, trace: Callable[[list[ir.Value]], tuple[ir.OpView, Sequence[ir.Value]]]) -> None:
        functions = len(tracing.current().functions)
        while True:
            starts = {slot: merging.snapshot(self.state.before[slot]) for slot in self.plans}
            with self.state.watching():
                op, results = trace(merging.operands(self._carried(starts)))
            self.state.restore()
            if self.is_settled:
                return self._assign(results)
            op.erase()
            tracing.current().drop_functions(keep=functions)

    def _carried(self, trees: dict[Slot, Any]) -> list[tuple[Carried, Value]]:
        return [pair for slot, plan in self.plans.items() for pair in merging.carried_values(plan, trees[slot])]

    def _assign(self, values: Sequence[ir.Value]) -> None:
        remaining = iter(values)
        for slot, plan in self.plans.items():
            slot.set(merging.assemble(plan, remaining))
        for slot, reason in self.lost.items():
            slot.lose(reason)

    def _end_trip(self) -> list[ir.Value]:
        """Widen the plan to hold what the trip left. If it did already, give the values to carry."""
        new_attributes = self.state.new_attributes
        changed = {**dict.fromkeys(self.plans), **self.state.changes()}
        self.is_settled = new_attributes == self.state.new_attributes  # the next trip may read a new one
        ends = {slot: merging.snapshot(slot.get()) for slot in changed if slot not in self.lost}
        for slot, end in ends.items():
            before = self.state.before[slot]
            if slot in self.state.dead or before is UNBOUND:
                reason = f"is first assigned inside {self.state.what}. Give it a value before the loop."
                self.lost[slot] = None if slot in self.state.dead else reason
                continue
            plan = self.plans[slot] if slot in self.plans else merging.snapshot(before)
            try:
                merged = merging.merge(plan, end)
            except Mismatch as found:
                reason = f"is {found.first} before {self.state.what}, and {found.second} after a trip. {found.remedy}"
                self.lost[slot], self.is_settled = reason, False
                self.plans.pop(slot, None)
                continue
            if merged is not plan:
                self.plans[slot], self.is_settled = merged, False
        return merging.operands(self._carried(ends)) if self.is_settled else []

    def trace_for(self, items: Range, starts: list[ir.Value]) -> tuple[ir.OpView, Sequence[ir.Value]]:
        if self.broke in self.plans:
            return self._trace_for_with_break(items, starts)
        types = [value.type for value in starts]
        bounds = [operand(bound, dtypes.i64) for bound in (items.start, items.stop, items.step)]
        op = tracing.emit_with_regions("scf.for", types, bounds + starts, 1)
        block = tracing.new_block(op.regions[0], [bounds[0].type, *types])
        with tracing.Region(block, self.state.what):
            index, *values = block.arguments
            self._assign(values)
            self.body(items.item(index_scalar(index)))
            tracing.emit("scf.yield", None, *self._end_trip())
        return op, list(op.results)

    def _trace_for_with_break(self, items: Range, starts: list[ir.Value]) -> tuple[ir.OpView, Sequence[ir.Value]]:
        broke = self.broke
        assert broke is not None

        def test(values: list[ir.Value]) -> Tile:
            self._assign(values[1:])
            return (index_scalar(values[0]) < items.stop) & ~broke.get()

        def trip(values: list[ir.Value]) -> list[ir.Value]:
            index = index_scalar(values[0])
            self._assign(values[1:])
            broke.set(False)
            self.body(items.item(index))
            return [(index + items.step)._use(), *self._end_trip()]

        op = self._emit_while([operand(items.start, dtypes.i64), *starts], test, trip)
        return op, list(op.results)[1:]

    def trace_while(self, going: Slot, starts: list[ir.Value]) -> tuple[ir.OpView, Sequence[ir.Value]]:
        def test(values: list[ir.Value]) -> Tile:
            self._assign(values)
            return convert(going.get(), dtypes.bool)

        def trip(values: list[ir.Value]) -> list[ir.Value]:
            self._assign(values)
            self.body()
            return self._end_trip()

        op = self._emit_while(starts, test, trip)
        return op, list(op.results)

    def _emit_while(
        self,
        starts: list[ir.Value],
        test: Callable[[list[ir.Value]], Tile],
        trip: Callable[[list[ir.Value]], list[ir.Value]],
    ) -> ir.OpView:
        types = [value.type for value in starts]
        op = tracing.emit_with_regions("scf.while", types, starts, 2)
        with tracing.Region(tracing.new_block(op.regions[0], types), self.state.what) as region:
            values = list(region.block.arguments)
            tracing.emit("scf.condition", None, test(values)._use(), *values)
        with tracing.Region(tracing.new_block(op.regions[1], types), self.state.what) as region:
            tracing.emit("scf.yield", None, *trip(list(region.block.arguments)))
        return op
