"""Issues a loop's loads a trip early, into registers that the loop carries.

    for i in range(n):                x = load(0) if 0 < n
        x = load(i)           ->      for i in range(n):
        use(x)                            following = load(i + 1) if i + 1 < n
                                          use(x)
                                          x = following

A load that gives another its address, as the ids of a gather do, runs one trip further ahead than that one.

A recurrence's trips are shorter than the wait for memory, so on a small grid it also asks for a later trip's operands
in L2.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func, scf, ub

from tileir import dtypes, targets
from tileir.analysis.arena import footprint
from tileir.analysis.held_registers import held_registers, placed_registers
from tileir.analysis.indices import Indices
from tileir.analysis.registers import SCALAR_REGISTERS, divides_exactly, peak_registers
from tileir.analysis.vectors import is_adjacent
from tileir.analysis.workload import is_ragged
from tileir.dialect import functions
from tileir.dialect.access_ops import SharedOp
from tileir.dialect.builders import clone_with, inside, unroll
from tileir.dialect.folded_ops import LoadOp, Masked, PrefetchOp, StoreOp
from tileir.dialect.pipe_ops import HardwareIdOp
from tileir.dialect.remarks import AHEAD_IN_REGISTERS, remark
from tileir.dialect.structure import (
    LOOPS,
    before,
    block_of,
    erase_dead_ops,
    has_signed_index,
    in_producer,
    ops_of,
    terminator,
    users,
)
from tileir.dialect.tile_ops import RearrangeOp
from tileir.dialect.types import dtype_of, is_tile, layout_of, placed_layout, shape_of
from tileir.dialect.verifier import walk
from tileir.dialect.warp_ops import WarpMmaOp
from tileir.dialect.wgmma_ops import MmaOp
from tileir.passes.base import Pass
from tileir.passes.schedule.early_loads import is_repeatable, registers_of
from tileir.targets import MAX_THREAD_REGISTERS

_ALWAYS_SPARE, _MOST_BESIDE_ARITHMETIC, _MOST = 4, 16, 64
"""Registers that a loop may carry: however full the thread is, beside dots or much arithmetic, and otherwise."""
_OCCUPANCY_STEPS = {64: 28, 128: 84}
"""A thread's registers at 32 and at 16 warps an SM, and how many of them tiles take before ptxas would want more."""
_REGISTERS_OF_MANY_ROWS = 40
_LEAST_SCALARS = 6
"""Most of a thread's scalars lie in its warp's uniform registers."""
_TO_DIVIDE = 8
"""For the call that divides rare operands, beside all the dividends that wait for it."""
_TRIPS_AHEAD_IN_L2 = 4
_MOST_BYTES_OF_A_STEP, _MOST_BLOCKS_THAT_ASK = 2048, 1024
"""More of either keep enough loads in flight for the memory to be busy, and asking ahead then only adds requests."""

Fetched = dict[LoadOp, ir.Value]
"""What some loads give in one trip."""


@dataclass(frozen=True)
class PrefetchLoads(Pass, name="tile-prefetch-loads"):
    """In each innermost `for`, start the next trip's loads of unchanging memory first, as far as registers allow."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        if functions.hand_schedule_of(kernel):
            return
        loops = [loop for loop in ops_of(kernel, scf.ForOp) if _suits(loop)]
        if not loops:
            return
        indices = Indices(kernel)
        if not (candidates := [found for loop in loops if (found := _Loop(loop, indices)).loads]):
            return
        if ops_of(kernel, (MmaOp, WarpMmaOp)):
            budget = max(min(_spare_beside_dots(kernel), _MOST_BESIDE_ARITHMETIC), _ALWAYS_SPARE)
            for candidate in candidates:
                candidate.prefetch_smallest(budget)
        else:
            _prefetch_within_occupancy(kernel, candidates)
        erase_dead_ops(kernel)


def _prefetch_within_occupancy(kernel: func.FuncOp, loops: list[_Loop]) -> None:
    """Other warps hide a wait as well, and grids are sized for 32 or 16 warps an SM, so neither number is given up.

    A loop that still waits for one load gains nothing from the others, so it takes all or none. One that updates a
    state gets the room for them, as its blocks are few and long.
    """
    schedule = functions.schedule_of(kernel)
    held = held_registers(kernel) + _TO_DIVIDE * any(_shares_a_divisor(loop.op) for loop in loops)
    most = min(schedule.launch_registers, MAX_THREAD_REGISTERS)
    # A trip's own operands may be gone where most is held, so twice as many must fit.
    states = [loop for loop in loops if loop.updates_a_state and held + 2 * loop.cost + _LEAST_SCALARS <= most]
    needed = held + _LEAST_SCALARS + max((loop.cost for loop in states), default=0)
    limit, crowded = next(((s, near) for s, near in _OCCUPANCY_STEPS.items() if needed <= s), (most, most))
    blocks = _blocks_within(limit, kernel)
    limit = min(targets.REGISTERS_PER_SM // (blocks * schedule.warps * targets.WARP), most)
    budget = max(min(limit - held - _LEAST_SCALARS, _MOST), _ALWAYS_SPARE)
    may_unroll = min(_OCCUPANCY_STEPS) < limit < most
    added = max(loop.prefetch_all(budget if loop in states else loop.worth(budget), may_unroll) for loop in loops)
    # ptxas takes all that a limit allows, so one is set only where it would otherwise go past it.
    if limit < most and held + added >= crowded:
        functions.update_schedule(kernel, blocks_per_sm=blocks)
    # Or where it would stop short, and wait for half a list's rows before it asks for the rest.
    if not added and held >= _REGISTERS_OF_MANY_ROWS and all(is_ragged(loop.op) for loop in loops):
        functions.update_schedule(kernel, blocks_per_sm=_blocks_within(held + SCALAR_REGISTERS, kernel))


def _shares_a_divisor(loop: scf.ForOp) -> bool:
    return any(divides_exactly(op) and isinstance(op.operands[1].owner, RearrangeOp) for op in walk(loop))


def _blocks_within(registers: int, kernel: func.FuncOp) -> int:
    """On an SM, if each thread has so many."""
    threads = functions.schedule_of(kernel).warps * targets.WARP
    buffers = sum(footprint(op)[0] for op in ops_of(kernel, SharedOp))
    blocks = max(targets.REGISTERS_PER_SM // (registers * threads), 1)
    while blocks > 1 and functions.target_of(kernel).share_of_sm(blocks) < buffers:
        blocks -= 1
    return blocks


def _has_few_blocks() -> ir.Value:
    blocks = functools.reduce(arith.muli, [HardwareIdOp("blocks", axis).result for axis in range(3)])
    return arith.cmpi(arith.CmpIPredicate.ule, blocks, arith.constant(blocks.type, _MOST_BLOCKS_THAT_ASK))


def _suits(loop: scf.ForOp) -> bool:
    return has_signed_index(loop) and not in_producer(loop) and not ops_of(loop, LOOPS)


def _spare_beside_dots(kernel: func.FuncOp) -> int:
    schedule = functions.schedule_of(kernel)
    are_handed_over = schedule.producer_registers and functions.target_of(kernel).has_setmaxnreg
    limit = schedule.consumer_registers if are_handed_over else min(schedule.launch_registers, MAX_THREAD_REGISTERS)
    return limit - SCALAR_REGISTERS - peak_registers(kernel, schedule.warps)


def _cost(distances: dict[LoadOp, int]) -> int:
    return sum(registers_of(load) * distance for load, distance in distances.items())


def _can_wait(load: LoadOp, indices: Indices) -> bool:
    """Whether its registers can stay untouched until the next trip. Bools and shifted vectors are worked on at once."""
    is_raw = layout_of(load.result_type) and not load.shifted and dtype_of(load.result_type) != dtypes.bool
    is_ahead_by_hand = all(isinstance(user, scf.YieldOp) for user in users(load.result))
    return bool(is_raw) and not is_ahead_by_hand and indices.is_constant_memory(load.array, until=load)


def _repeat(body: list[ir.OpView], loads: list[LoadOp], given: dict[ir.Value, ir.Value]) -> dict[ir.Value, ir.Value]:
    """Copy `loads` and what they need of `body`, with some values `given`. Gives each value's copy."""
    made, needed, ops = dict(given), {load.result for load in loads}, []
    for op in reversed(body):
        if any(value in needed and value not in made for value in op.results):
            needed.update(op.operands)
            ops.append(op)
    for op in reversed(ops):
        copy = clone_with(op, [made.get(value, value) for value in op.operands], list(op.results.types))
        made.update(zip(op.results, copy.results))
    return made


class _Loop:
    def __init__(self, op: scf.ForOp, indices: Indices) -> None:
        self.op, self._indices = op, indices
        self.loads: dict[LoadOp, frozenset[LoadOp]] = {}
        """Those that can run ahead, in order, each with those that its operands come from at any remove."""
        self._varying = {op.induction_variable}
        sources: dict[ir.Value, frozenset[LoadOp]] = {op.induction_variable: frozenset()}
        for inner in op.body:
            local = [value for value in inner.operands if block_of(value) == op.body]
            is_load = isinstance(inner, LoadOp) and _can_wait(inner, indices)
            if (is_load or is_repeatable(inner)) and all(v in sources for v in local):
                behind = frozenset().union(*(sources[value] for value in local))
                if is_load:
                    self.loads[inner] = behind
                sources.update(dict.fromkeys(inner.results, behind | {inner} if is_load else behind))
                self._varying.update(inner.results if self._varying.intersection(local) else ())

    @property
    def cost(self) -> int:
        """The registers for all its loads to run ahead."""
        return _cost(self._distances(set(self.loads)))

    @property
    def _loads_copies(self) -> bool:
        return all(placed_layout(load.result_type).copy_mask for load in self.loads)

    @property
    def updates_a_state(self) -> bool:
        """Whether it loads only small tiles, to broadcast them into larger ones that it carries."""
        carried = sum(placed_registers(value) for value in self.op.results if is_tile(value.type))
        return self._loads_copies and self.cost <= min(2 * carried, _MOST)

    @property
    def _is_recurrence(self) -> bool:
        """Whether it carries a tile through small steps, each of which stores.

        Not one that is larger than its operands: its arithmetic often sets the pace, and the requests add to that.
        """
        counts = {load: math.prod(shape_of(load.result_type)) for load in self.loads}
        size = sum(count * dtype_of(load.result_type).itemsize for load, count in counts.items())
        carried = [math.prod(shape_of(value.type)) for value in self.op.results if is_tile(value.type)]
        is_brief = bool(carried) and max(carried) <= max(counts.values()) and size <= _MOST_BYTES_OF_A_STEP
        return is_brief and bool(ops_of(self.op, StoreOp))

    def worth(self, budget: int) -> int:
        """Tiles that many threads hold copies of feed much arithmetic, under which other warps' waits are hidden."""
        is_brief = is_ragged(self.op)  # as lists mostly are
        return min(budget, _MOST_BESIDE_ARITHMETIC) if self._loads_copies or is_brief else budget

    def prefetch_all(self, budget: int, may_unroll: bool) -> int:
        """If they fit. Gives the registers that it took."""
        if (cost := self.cost) > budget:
            return 0
        if may_unroll and all(op.mask is None for op in ops_of(self.op, Masked)):
            unroll(self.op, 2)  # two sets of registers then take turns, with no moves between them
        if self._is_recurrence:
            self._prefetch_into_l2([load for load in self.loads if self._is_worth_asking_for(load)])
        self._rewrite(self._distances(set(self.loads)))
        return cost

    def prefetch_smallest(self, budget: int) -> None:
        """As many loads as fit, since each saves the same wait."""
        chosen: set[LoadOp] = set()
        for load in sorted(self.loads, key=registers_of):
            distances = self._distances(chosen | {load} | self.loads[load])
            if _cost(distances) <= budget:
                chosen = set(distances)
        if chosen:
            self._rewrite(self._distances(chosen))

    def _is_worth_asking_for(self, load: LoadOp) -> bool:
        """Lanes that lie apart would take a request each, and mostly find what an earlier trip brought."""
        is_dense = math.prod(shape_of(load.result_type)) == 1 or is_adjacent(load, self._indices)
        return is_dense and load.result in self._varying and not self.loads[load] and not load.cache

    def _prefetch_into_l2(self, loads: list[LoadOp]) -> None:
        if not loads:
            return
        index, end, step = self.op.induction_variable, self.op.operands[1], self.op.operands[2]
        body = list(self.op.body)
        with before(self.op):
            is_small = _has_few_blocks()
        with before(body[0]):
            one, distance = (arith.constant(index.type, number) for number in (1, _TRIPS_AHEAD_IN_L2))
            left = arith.subi(arith.subi(end, index), one)  # which cannot wrap, as the later index could
            comes = arith.cmpi(arith.CmpIPredicate.uge, arith.divui(left, distance), step)
            choice = scf.IfOp(arith.andi(comes, is_small))
            with inside(choice.then_block):
                made = _repeat(body, loads, {index: arith.addi(index, arith.muli(step, distance))})
                for load in (made[load.result].owner for load in loads):
                    PrefetchOp(load.array, load.coords, mask=load.mask, axis=load.axis, vector=load.vector)

    def _distances(self, chosen: set[LoadOp]) -> dict[LoadOp, int]:
        """How many trips ahead each load runs, in their order."""
        distances = {load: 1 for load in self.loads if load in chosen}
        for load in reversed(distances):
            for source in self.loads[load]:
                if source.result in self._varying:
                    distances[source] = max(distances[source], distances[load] + 1)
        return distances

    def _rewrite(self, distances: dict[LoadOp, int]) -> None:
        old, depth = self.op, max(distances.values())
        moving = {load: distance for load, distance in distances.items() if load.result in self._varying}
        for op in (old, *distances):
            remark(op, AHEAD_IN_REGISTERS)
        slots = [(load, trip) for load, distance in moving.items() for trip in range(distance)]
        with before(old):
            trips = self._trips(old.operands[0], depth)
            early = [self._fetch(list(distances), {}, *trips[0])]
            fixed = {load: value for load, value in early[0].items() if load not in moving}
            for trip in range(1, depth):
                early.append(self._fetch([load for load in moving if moving[load] > trip], fixed, *trips[trip]))
            new = scf.ForOp(*old.operands[:3], [*old.initArgs, *(early[trip][load] for load, trip in slots)])
        for name in old.attributes:
            new.attributes[name] = old.attributes[name]
        held = dict(zip(slots, list(new.inner_iter_args)[len(old.results) :]))
        with ir.InsertionPoint(new.body), old.location:
            for trip, (index, comes) in enumerate(self._trips(new.induction_variable, depth + 1)):
                known = fixed | {load: value for (load, when), value in held.items() if when == trip}
                fetched = self._fetch([load for load in moving if moving[load] == trip], known, index, comes)
                held.update(((load, trip), value) for load, value in fetched.items())
            end = scf.YieldOp([*terminator(old.body).operands, *(held[load, trip + 1] for load, trip in slots)])
        for op in list(old.body)[:-1]:
            op.move_before(end)
        for load in distances:
            load.result.replace_all_uses_with(held[load, 0] if load in moving else fixed[load])
        for replaced, value in (*zip(old.body.arguments, new.body.arguments), *zip(old.results, new.results)):
            replaced.replace_all_uses_with(value)
        old.erase()

    def _trips(self, index: ir.Value, count: int) -> list[tuple[ir.Value, ir.Value]]:
        """The indices of `count` trips from `index` on, and whether each comes."""
        end, step = self.op.operands[1], self.op.operands[2]
        trips: list[tuple[ir.Value, ir.Value]] = []
        for _ in range(count):
            comes = arith.cmpi(arith.CmpIPredicate.slt, index, end)
            trips.append((index, arith.andi(trips[-1][1], comes) if trips else comes))  # a later index may have wrapped
            index = arith.addi(index, step)
        return trips

    def _fetch(self, loads: list[LoadOp], known: Fetched, index: ir.Value, comes: ir.Value) -> Fetched:
        """What `loads` give in the trip at `index`. Nothing of that trip is computed unless it `comes`."""
        if not loads:
            return {}
        made = {self.op.induction_variable: index} | {load.result: value for load, value in known.items()}
        choice = scf.IfOp(comes, [load.result_type for load in loads], has_else=True)
        with ir.InsertionPoint(choice.then_block):
            made = _repeat(list(self.op.body), loads, made)
            scf.YieldOp([made[load.result] for load in loads])
        with ir.InsertionPoint(choice.else_block):
            scf.YieldOp([ub.poison(load.result_type) for load in loads])
        return dict(zip(loads, choice.results))
