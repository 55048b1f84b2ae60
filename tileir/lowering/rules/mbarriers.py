"""mbarriers: a pipe's, and the user's, whose arrivals are counted so that no mistake can hang the card."""

from __future__ import annotations

from collections.abc import Callable

from mlir import ir
from mlir.dialects import builtin, memref, nvgpu, nvvm

from tileir.analysis import arena
from tileir.dialect.access_ops import ArriveOp, BarrierOp, WaitOp
from tileir.dialect.warp_ops import PollOp
from tileir.errors import DeadlockError
from tileir.lowering.rules.control import fence_proxy
from tileir.lowering.scalars import Int, advance, i32, integer
from tileir.lowering.thread import Thread, Variable, rule

_SUSPEND_NANOSECONDS = 10_000_000


def shared_memref(thread: Thread, offset: Int, shape: list[int], element: ir.Type) -> ir.Value:
    kind = ir.MemRefType.get(shape, element, memory_space=thread.arena.type.memory_space)
    return memref.view(kind, thread.arena, offset.as_index(), [])


def fence_initialisations(thread: Thread) -> None:
    """Show new barriers to TMA and to the cluster, where the chip has them."""
    if thread.target.has_tma:
        nvvm.fence_mbarrier_init()


class Mbarrier:
    """The barrier at a run-time offset in the arena."""

    def __init__(self, thread: Thread, offset: Int) -> None:
        self.thread, self.offset = thread, offset

    @property
    def address(self) -> ir.Value:
        return advance(self.thread.arena_pointer, self.offset.value)

    def operands(self) -> tuple[ir.Value, ir.Value]:
        """nvgpu names a barrier by a group and an index. Here each is a group of one."""
        group = ir.Type.parse("!nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>>")
        cell = shared_memref(self.thread, self.offset, [1], integer(64))
        return builtin.unrealized_conversion_cast([group], [cell]), Int(i32(0)).as_index()

    def initialise(self, arrivals: Int) -> None:
        group, index = self.operands()
        nvgpu.mbarrier_init(group, arrivals.as_index(), index)

    def arrive(self) -> None:
        nvgpu.mbarrier_arrive(*self.operands())

    def arrive_expecting(self, size: int) -> None:
        group, index = self.operands()
        nvgpu.mbarrier_arrive_expect_tx(group, Int(i32(size)).as_index(), index)

    def wait(self, parity: Int) -> None:
        if not self.thread.target.has_tma:
            PollOp(self.address, parity.value)
            return
        group, index = self.operands()
        nvgpu.mbarrier_try_wait_parity(group, parity.resized(1).value, Int(i32(_SUSPEND_NANOSECONDS)).as_index(), index)

    def arrive_once(self, op: ir.OpView, arrival: Callable[[], None]) -> None:
        """The block's leader makes `arrival`."""
        with self.thread.only_if(self.thread.is_leader):
            arrival()


class ElectingMbarrier(Mbarrier):
    """Of a stage that all of a producer's threads have waited for, so that any of them may start its copies."""

    def arrive_once(self, op: ir.OpView, arrival: Callable[[], None]) -> None:
        with self.thread.only_elected():
            arrival()


class CountedMbarrier(Mbarrier):
    """All threads run the same arrivals and waits, so each can tell by itself when a wait would never end."""

    def __init__(self, thread: Thread, op: BarrierOp) -> None:
        super().__init__(thread, Int(i32(arena.offset_of(op))))
        self.needed, self.arrived, self.phase = op.arrivals, Variable(thread, 0), Variable(thread, 0)

    def arrive_once(self, op: ir.OpView, arrival: Callable[[], None]) -> None:
        def counted() -> None:
            self.arrived.set(self.arrived.get() + 1)
            Mbarrier.arrive_once(self, op, arrival)

        message = f"the barrier already has its {self.needed} arrivals. Wait for it first, or give it more `arrivals`."
        self._unless_deadlocked(op, self.arrived.get() < self.needed, counted, message)

    def wait_for_phase(self, op: WaitOp) -> None:
        def wait() -> None:
            self.wait(self.phase.get())
            self.phase.set(self.phase.get() ^ 1)
            self.arrived.set(Int(i32(0)))

        message = f"wait: the barrier has had {{}} of its {self.needed} arrivals, and nothing else can arrive"
        self._unless_deadlocked(op, self.arrived.get().equals(self.needed), wait, message)

    def _unless_deadlocked(self, op: ir.OpView, sound: ir.Value, proceed: Callable[[], None], message: str) -> None:
        def fail() -> None:
            self.thread.report(op, DeadlockError, message, [self.arrived.get().value])

        self.thread.choose(sound, [], proceed, fail)


@rule(BarrierOp)
def _new_barrier(thread: Thread, op: BarrierOp) -> None:
    barrier = thread.values[op.result] = CountedMbarrier(thread, op)
    with thread.only_if(thread.is_leader):
        barrier.initialise(Int(i32(op.arrivals)))
        fence_initialisations(thread)


@rule(ArriveOp)
def _arrive(thread: Thread, op: ArriveOp) -> None:
    barrier: Mbarrier = thread.values[op.barrier]
    if op.of_copies:
        nvvm.cp_async_mbarrier_arrive(barrier.address, noinc=True)
    elif op.each_thread:
        if thread.target.has_tma and not op.readers_fence:
            fence_proxy("shared")
        barrier.arrive()
    else:
        barrier.arrive_once(op, barrier.arrive)


@rule(WaitOp)
def _wait(thread: Thread, op: WaitOp) -> None:
    barrier = thread.values[op.barrier]
    op.require(isinstance(barrier, CountedMbarrier), "a pipe's barrier is awaited by tile.receive")
    barrier.wait_for_phase(op)
