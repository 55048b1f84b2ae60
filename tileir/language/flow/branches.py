"""`if`, conditional expressions, `and`, `or` and `not`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tileir import dtypes
from tileir.errors import CompileError
from tileir.language import tracing
from tileir.language.flow import merging
from tileir.language.flow.jumps import RETURNED
from tileir.language.flow.merging import ANYTHING, UNBOUND, Carried, Mismatch
from tileir.language.flow.slots import Slot
from tileir.language.flow.state import State, Variables
from tileir.language.lazy import dialect, ir
from tileir.language.tile import Tile, Value, convert, operand

_Choice = tuple[Carried, Value, Value]


def truth(value: Any) -> Any:
    """A Python bool, or a run-time one."""
    return convert(value, dtypes.bool) if isinstance(value, Tile) and not value.shape else bool(value)


def negation(value: Any) -> Any:
    test = truth(value)
    return ~test if isinstance(test, Tile) else not test


def both(first: Any, second: Callable[[], Any]) -> Any:
    is_flag = isinstance(first, Tile) and first.dtype == dtypes.bool
    return choose(first, second, lambda: False if is_flag else first)


def either(first: Any, second: Callable[[], Any]) -> Any:
    is_flag = isinstance(first, Tile) and first.dtype == dtypes.bool
    return choose(first, lambda: True if is_flag else first, second)


def choose(condition: Any, then: Callable[[], Any], orelse: Callable[[], Any]) -> Any:
    test = truth(condition)
    if not isinstance(test, Tile):
        return then() if test else orelse()
    return _trace(test, then, orelse, State("branch", [then, orelse], Variables()), None)


def branch(
    condition: Any, then: Callable[[], Any], orelse: Callable[[], Any], variables: Variables, scope: Any = None
) -> None:
    """`scope` is the closure that holds the variables, if the arms do not."""
    test = truth(condition)
    if isinstance(test, Tile):
        state = State("branch", [scope] if scope else [then, orelse], variables)
        _trace(test, then, orelse, state, state.named.get(variables.flag or ""))
    else:
        (then if test else orelse)()


class _Arm:
    """One path, traced: its ops, its result and what it changed."""

    def __init__(self, block: ir.Block, body: Callable[[], Any], state: State, flag: Slot | None, test: Any) -> None:
        self.region = tracing.Region(block, state.what)
        with self.region, state.watching():
            self.result = merging.snapshot(body())
        self.has_jumped = flag is not None and (flag.get() is True or flag.get() is test)
        self.has_returned = RETURNED in state.named and state.named[RETURNED].get() is True
        self.changes = {slot: merging.snapshot(value) for slot, value in state.changes().items()}
        self.state = state
        state.restore()

    def value_of(self, slot: Slot) -> Any:
        tree = self.changes[slot] if slot in self.changes else merging.snapshot(self.state.before[slot])
        if tree is not UNBOUND or not self.has_jumped:
            return tree
        # After a jump, Python could not read a variable that was never assigned. One that a merge lost, it could.
        return ANYTHING if self.has_returned or slot.name not in tracing.current().lost else UNBOUND


def _trace(test: Tile, then: Callable[[], Any], orelse: Callable[[], Any], state: State, flag: Slot | None) -> Any:
    # The results are not known yet, so the arms are traced into an op that has none.
    draft = tracing.emit_with_regions("scf.if", [], [test._use()], 2)
    first = _Arm(tracing.new_block(draft.regions[0]), then, state, flag, test)
    second = _Arm(tracing.new_block(draft.regions[1]), orelse, state, flag, True)

    choices: list[_Choice] = []

    def plan_of(a: Any, b: Any) -> Any:
        plan = merging.merge(a, b)
        pairs = zip(merging.carried_values(plan, a), merging.carried_values(plan, b))
        choices.extend((carried, x, y) for (carried, x), (_, y) in pairs)
        return plan

    try:
        result = plan_of(first.result, second.result)
    except Mismatch as found:
        raise CompileError(
            f"this is {found.first} or {found.second}, by a run-time condition. {found.remedy}"
        ) from None
    plans = {}
    for slot in {**first.changes, **second.changes}:
        a, b = first.value_of(slot), second.value_of(slot)
        if slot in state.dead:
            slot.lose(None)
            continue
        if a is UNBOUND or b is UNBOUND:
            slot.lose(f"is assigned on only some paths through {state.what}. Give it a value before.")
            continue
        try:
            plans[slot] = plan_of(a, b)
        except Mismatch as found:
            slot.lose(
                f"is {found.first} on one path through {state.what}, and {found.second} on the other. {found.remedy}"
            )

    values = iter(_finish(draft, test, first.region, second.region, choices))
    answer = merging.assemble(result, values)
    for slot, plan in plans.items():
        value = merging.assemble(plan, values)
        slot.set(UNBOUND if value is ANYTHING and state.before[slot] is UNBOUND else value)
    return answer


def _can_speculate(op: ir.OpView, is_elementwise: bool) -> bool:
    """Whether `op` may run on the path that does not ask for it."""
    if op.regions or any(isinstance(kind, ir.RankedTensorType) for kind in op.results.types):
        return False
    if not isinstance(op, dialect.declaration.Op):
        return True
    if is_elementwise:
        return op.effect != dialect.declaration.Effect.WRITE and getattr(op, "mode", "checked") == "checked"
    return op.OPERATION_NAME in ("tile.convert", "tile.floor_div", "tile.floor_mod", "tile.block_id", "tile.grid_size")


def _finish(
    draft: ir.OpView, test: Tile, first: tracing.Region, second: tracing.Region, choices: list[_Choice]
) -> list[ir.Value]:
    """Put the real op in the place of `draft`, and give the value of each choice."""
    is_known = [isinstance(a, bool) and isinstance(b, bool) for _, a, b in choices]
    yielded = [choice for choice, known in zip(choices, is_known) if not known]
    with first:
        first_values = merging.operands([(carried, a) for carried, a, _ in yielded])
    with second:
        second_values = merging.operands([(carried, b) for carried, _, b in yielded])
    ops = [*first.block.operations, *second.block.operations]
    function = first.function
    if all(not carried.shape for carried, _, _ in yielded) and all(_can_speculate(op, bool(function)) for op in ops):
        for op in ops:
            op.move_before(draft)
        results = [_select(test, *parts) for parts in zip(yielded, first_values, second_values)]
    elif function:
        raise CompileError(
            f"a run-time branch in {function.purpose} can only compute values and make checked reads. "
            "To skip a write, give it a position out of bounds, with ti.where."
        )
    else:
        final = tracing.emit_with_regions("scf.if", [carried.type for carried, _, _ in yielded], [test._use()], 2)
        for region, values, place in zip((first, second), (first_values, second_values), final.regions):
            with region:
                tracing.emit("scf.yield", None, *values)
            region.block.append_to(place)
        results = list(final.results)
    draft.erase()
    return [
        operand(test if a else ~test, carried.dtype) if known else results.pop(0)
        for (carried, a, _), known in zip(choices, is_known)
    ]


def _select(test: Tile, choice: _Choice, first: ir.Value, second: ir.Value) -> ir.Value:
    """Conditions stay `and` and `or`, which the bounds pass can read."""
    carried, a, b = choice
    if carried.dtype == dtypes.bool and b is False:
        return tracing.emit("arith.andi", first.type, test._use(), first)
    if carried.dtype == dtypes.bool and a is True:
        return tracing.emit("arith.ori", first.type, test._use(), second)
    return tracing.emit("arith.select", first.type, test._use(), first, second)
