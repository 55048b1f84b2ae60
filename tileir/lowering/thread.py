"""The state of one kernel's lowering: what each tile value has become in the per-thread program."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from mlir import ir
from mlir.dialects import arith, func, gpu, llvm, memref, nvvm, scf

from tileir.algebra.expr import Expr, Var, less, product
from tileir.algebra.linear import LinearMap
from tileir.algebra.register_layout import RegisterLayout
from tileir.analysis.indices import Indices, Parameter, at, is_index, source_coords
from tileir.dialect import functions
from tileir.dialect.declaration import error
from tileir.dialect.folded_ops import LoadOp, StoreOp
from tileir.dialect.structure import is_elementwise
from tileir.dialect.thread_ops import PinOp
from tileir.dialect.tile_ops import CombineOp, DivisionOp, IotaOp, RearrangeOp
from tileir.dialect.types import Shape, element_of, index_type, is_tile, layout_of
from tileir.errors import TileError
from tileir.lowering import numbers
from tileir.lowering.index_code import IndexCode, apply_map
from tileir.lowering.launch import Launch
from tileir.lowering.scalars import GLOBAL, SHARED, Int, Predicate, advance, i32, integer, negate, pointer, resize
from tileir.targets import WARP

ARENA = "shared_arena"
Registers = dict[Shape, ir.Value]
"""A tile in one thread, by `RegisterLayout.offsets`."""
Rule = TypeVar("Rule", bound=Callable[..., None])
RULES: dict[type, Callable[[Thread, Any], None]] = {}
_SMALL_LOAD = 16  # elements in a thread


def rule(*ops: type) -> Callable[[Rule], Rule]:
    """Make a function the lowering of these ops."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def _equates_indices(op: ir.OpView) -> bool:
    """As `ti.arange(n) == label` does."""
    is_equation = isinstance(op, arith.CmpIOp) and op.predicate.value in (Predicate.eq, Predicate.ne)
    return is_equation and is_tile(op.lhs.type) and element_of(op.lhs.type) == index_type()


def arena_type() -> ir.Type:
    return ir.MemRefType.get([0], integer(8), memory_space=ir.IntegerAttr.get(integer(64), SHARED))


@dataclass(frozen=True)
class Role:
    """The threads that run the code being emitted, numbered from 0."""

    thread: Int
    warp: Int
    """Known to ptxas to be the same in all lanes."""
    threads: int


class Variable:
    """A thread's own mutable i32. LLVM turns it into SSA values."""

    def __init__(self, thread: Thread, initial: int) -> None:
        self._address = thread.private_memory(1)
        self.set(Int(i32(initial)))

    def get(self) -> Int:
        return Int(llvm.load(integer(32), self._address))

    def set(self, value: Int) -> None:
        llvm.store(value.value, self._address)


class Thread:
    """Index values and rearranged tiles are not emitted where they are defined, but where an element is asked for."""

    def __init__(self, kernel: func.FuncOp, entry: ir.Block) -> None:
        self.kernel, self.schedule, self.indices = kernel, functions.schedule_of(kernel), Indices(kernel)
        self.target = functions.target_of(kernel)
        self.launch, self._entry = Launch(kernel, entry), entry
        self.code = IndexCode(self.launch, self._resolve)
        self.values: dict[ir.Value, Any] = {}
        """A scalar's register, a tile's `Registers`, or whatever the rule of a handle keeps for it."""
        self._thread_variables: dict[LinearMap, Expr] = {}
        self.arena = memref.get_global(arena_type(), ARENA)
        self.arena_address = arith.index_castui(integer(64), memref.extract_aligned_pointer_as_index(self.arena))
        self.arena_pointer = llvm.inttoptr(pointer(SHARED), self.arena_address)
        thread = Int(arith.index_castui(integer(32), gpu.thread_id(gpu.Dimension.x)))
        warp = Int(gpu.shuffle((thread >> 5).value, i32(0), i32(WARP), gpu.ShuffleMode.IDX)[0])
        self.role = Role(thread, warp, (self.schedule.warps + self.schedule.producer_warps) * WARP)
        self.unfinished: dict[ir.Value, Callable[[], Registers]] = {}
        """Loads whose vectors are on their way, and must still be shifted."""
        self.stretch = 0
        """Counts the runs of loads and arithmetic. Within one, loads that overlap share their registers."""

    def lower(self, block: ir.Block, start: int = 0, end: int = -1) -> None:
        """Emit a block's ops; by default, all but its terminator."""
        for op in list(block)[start:end]:
            if self.unfinished and not self._can_overtake(op):
                self._finish_loads()
            self.stretch += isinstance(op, (CombineOp, StoreOp)) or len(op.regions) > 0
            with op.location:
                if self._is_deferred(op):
                    if isinstance(op, DivisionOp) and not is_tile(op.result.type):
                        self.scalar(op.result)  # LLVM would not lift it out of the loops that use it
                elif type(op) in RULES:
                    RULES[type(op)](self, op)
                elif is_elementwise(op):
                    self.elementwise(op)
                else:
                    raise error(op, f"{op.operation.name} cannot be lowered. The passes before must remove it.")
        self._finish_loads()

    def _can_overtake(self, op: ir.OpView) -> bool:
        """A small load starts before the thread waits for the unfinished ones, and so does its address."""
        is_small = isinstance(op, LoadOp) and len(self.layout(op.result, op).offsets) <= _SMALL_LOAD
        return (is_small or self._is_deferred(op)) and self.unfinished.keys().isdisjoint(op.operands)

    def _finish_loads(self) -> None:
        unfinished, self.unfinished = self.unfinished, {}
        for value, finish in unfinished.items():
            with value.owner.location:
                self.values[value] = finish()

    def _is_deferred(self, op: ir.OpView) -> bool:
        if isinstance(op, (arith.ConstantOp, IotaOp, RearrangeOp)):
            return True
        if len(op.results) != 1 or len(op.regions):
            return False
        kind = op.result.type
        if is_elementwise(op) and is_tile(kind) and layout_of(kind) is None:
            return True
        return is_index(kind) and not self.indices.is_opaque(op.result)

    def elementwise(self, op: ir.OpView) -> None:
        if not is_tile(op.results[0].type):
            results = numbers.apply(op, [[self.scalar(value)] for value in op.operands])
            self.values.update((value, column[0]) for value, column in zip(op.results, results))
            return
        layout = self.layout(op.results[0], op)
        if _equates_indices(op):
            self.values[op.result] = {
                offset: self._compute(op.result, self.coords(layout, offset)) for offset in layout.offsets
            }
            return
        operands, order = [self.registers(value, layout) for value in op.operands], layout.neighbours_first
        columns = [[registers[offset] for offset in order] for registers in operands]
        for value, column in zip(op.results, numbers.apply(op, columns)):
            made = dict(zip(order, column))
            self.values[value] = {offset: made[offset] for offset in layout.offsets}

    @staticmethod
    def layout(tile: ir.Value | ir.Type, op: ir.OpView) -> RegisterLayout:
        layout = layout_of(tile if isinstance(tile, ir.Type) else tile.type)
        if layout is None:
            raise error(op, "a tile has no register layout yet. Run tile-assign-layouts first.")
        return layout

    def scalar(self, value: ir.Value) -> ir.Value:
        return self.element(value, ())

    def registers(self, value: ir.Value, layout: RegisterLayout) -> Registers:
        if not is_tile(value.type):
            return dict.fromkeys(layout.offsets, self.scalar(value))
        if value in self.values:
            return self.values[value]
        return {offset: self.element(value, self.coords(layout, offset)) for offset in layout.offsets}

    def element(self, value: ir.Value, coords: Sequence[Expr]) -> ir.Value:
        """The element at this thread's `coords`, which it must hold if the tile is in registers."""
        if value in self.values:
            return self.values[value][self._offset(coords)] if is_tile(value.type) else self.values[value]
        if is_index(value.type) and not self.indices.is_opaque(value):
            return self.code.integer(at(self.indices[value], coords), element_of(value.type).width).value
        op = value.owner
        if isinstance(op, RearrangeOp):
            return self.element(op.value, source_coords(op, coords))
        key = (value, *coords) if is_tile(value.type) else value
        return self.code.cached(key, lambda: Int(self._compute(value, coords))).value

    def _compute(self, value: ir.Value, coords: Sequence[Expr]) -> ir.Value:
        op = value.owner
        if isinstance(op, arith.ConstantOp):
            return numbers.literal(op)
        if _equates_indices(op):
            is_equal = self.code.equal(at(self.indices[op.lhs], coords), at(self.indices[op.rhs], coords))
            return is_equal if op.predicate.value == Predicate.eq else negate(is_equal)
        results = numbers.apply(op, [[self.element(operand, coords)] for operand in op.operands])
        return results[value.result_number][0]

    def _resolve(self, variable: Var) -> ir.Value:
        source = variable.source
        if isinstance(source, LinearMap):
            by_lane, by_warp = LinearMap(source.images[:5]), LinearMap(source.images[5:])
            return (apply_map(by_lane, self.role.thread) | apply_map(by_warp, self.role.warp)).value
        if not isinstance(source, Parameter):
            return self.element(source, variable.args)
        return self.values[source.array][source] if source.array in self.values else self.launch.value(source)

    def _offset(self, coords: Sequence[Expr]) -> Shape:
        zeros = {variable: Expr.of(0) for coord in coords for variable in coord.variables}
        return tuple(coord.substitute(zeros).offset for coord in coords)

    def thread_part(self, from_thread: LinearMap) -> Expr:
        """A linear map of this thread's number, as a variable."""
        if from_thread not in self._thread_variables:
            mask = sum(from_thread.images)
            variable = Var(f"t{len(self._thread_variables)}", (0, mask), mask & -mask, from_thread)
            self._thread_variables[from_thread] = variable.expr if mask else Expr.of(0)
        return self._thread_variables[from_thread]

    def coords(self, layout: RegisterLayout, offset: Shape) -> list[Expr]:
        return [self.thread_part(part) + start for part, start in zip(layout.thread_maps, offset)]

    def coords_with_gaps(self, layout: RegisterLayout, offset: Shape) -> list[Expr]:
        """With a variable for each run of bits. That shows more alignment, and takes more registers."""
        parts = zip(layout.thread_maps, offset)
        return [sum(map(self.thread_part, part.runs()), Expr.of(start)) for part, start in parts]

    def exists(self, layout: RegisterLayout, offset: Shape) -> Expr:
        """Whether a register holds an element, and not padding."""
        padded = [axis for axis, start in enumerate(offset) if start + layout.thread_mask(axis) >= layout.shape[axis]]
        return product(less(self.coords(layout, offset)[axis], layout.shape[axis]) for axis in padded)

    def is_first_copy(self, layout: RegisterLayout) -> Expr:
        copies = LinearMap(tuple(layout.copy_mask & 1 << bit for bit in range(len(layout.threads))))
        return less(self.thread_part(copies), 1)

    @contextmanager
    def region(self, block: ir.Block) -> Iterator[None]:
        """Fill a nested block. What is computed in it is forgotten at its end."""
        role, made = self.role, self.code.made
        self.code.made = made.new_child()
        with ir.InsertionPoint(block):
            yield
        self.role, self.code.made = role, made

    def pinned(self, value: ir.Value) -> ir.Value:
        """A copy of an integer that LLVM can neither move nor see through."""
        words = value.type.width // 32
        memory = self.private_memory(words)
        llvm.store(value, memory, alignment=4)
        PinOp(memory, words, integer=True)
        return llvm.load(value.type, memory, alignment=4)

    def renumber(self) -> None:
        """For the rest of the block, work out everything anew from a pinned copy of the thread's number."""
        number = self.pinned(self.role.thread.value)
        self.role, self.code.made = replace(self.role, thread=Int(number)), ChainMap()

    @contextmanager
    def only_if(self, condition: ir.Value | None) -> Iterator[None]:
        if condition is None:
            yield
            return
        with self.region(scf.IfOp(condition).then_block):
            yield
            scf.YieldOp([])

    @contextmanager
    def only_elected(self) -> Iterator[None]:
        """One lane of the role's first warp. Told that one runs, ptxas starts each TMA copy with no loop over lanes."""
        with self.only_if(self.role.warp.equals(0)), self.only_if(nvvm.elect_sync(integer(1))):
            yield

    def choose(
        self, condition: ir.Value, types: list[ir.Type], *branches: Callable[[], Sequence[ir.Value] | None]
    ) -> list[ir.Value]:
        choice = scf.IfOp(condition, types, has_else=True)
        for block, branch in zip((choice.then_block, choice.else_block), branches):
            with self.region(block):
                scf.YieldOp(list(branch() or []))
        return list(choice.results)

    def predicate(self, expr: Expr) -> ir.Value | None:
        return None if expr == 1 else self.code.condition(expr)

    @property
    def is_leader(self) -> ir.Value | None:
        return None if self.role.threads == 1 else self.role.thread.equals(0)

    @property
    def is_first_lane(self) -> ir.Value:
        return (self.role.thread & WARP - 1).equals(0)

    def sync(self) -> None:
        """A barrier over this role's threads."""
        if self.role.threads == (self.schedule.warps + self.schedule.producer_warps) * WARP:
            gpu.barrier()
        else:
            nvvm.barrier(None, barrier_id=i32(1), number_of_threads=i32(self.role.threads))

    def private_memory(self, words: int) -> ir.Value:
        with ir.InsertionPoint.at_block_begin(self._entry):
            return llvm.alloca(pointer(), i32(words), integer(32), alignment=32 if words > 1 else 4)

    def report(self, op: ir.OpView, kind: type[TileError], message: str, values: Sequence[ir.Value]) -> None:
        """Fail the launch, and go on. A trap would lose the CUDA context, and make ptxas serialise wgmma."""
        status = llvm.inttoptr(pointer(GLOBAL), self.launch.value("status"))
        code = Int(self.launch.value("status_tag")) + self.launch.site(op, kind, message)
        relaxed = llvm.AtomicOrdering.monotonic
        swapped = llvm.cmpxchg(status, (code & 0).value, code.value, relaxed, relaxed, syncscope="device")
        with self.only_if(llvm.extractvalue(integer(1), swapped, [1])):
            for word, value in enumerate(values, start=1):
                llvm.store(resize(value, 64), advance(status, 8 * word))
