"""The checker misses no barrier, fence or wait of the lowered kernels, and the kernels have none to spare.

Each kernel is compiled once, with every mutation behind a test of one host variable, and launched once a mutant.
"""

import ctypes
import os

import numpy as np
import pytest
from matmul import grid, matmul
from mlir import ir
from mlir.dialects import gpu, llvm, nvgpu, nvvm, scf

import tileir as ti
from tileir import pipeline
from tileir.dialect import new_context
from tileir.dialect.builders import inside
from tileir.dialect.structure import before, ops_of
from tileir.dialect.thread_ops import ArriveIfOp
from tileir.lowering.scalars import Int, constant, i32, integer, negate, pointer
from tileir.runtime import binary

REMOVABLE = (
    gpu.BarrierOp,
    nvvm.BarrierOp,
    nvvm.SyncWarpOp,
    nvvm.ClusterArriveOp,
    nvvm.ClusterWaitOp,
    nvvm.FenceProxyOp,
    nvvm.FenceMbarrierInitOp,
    nvvm.WgmmaFenceAlignedOp,
    nvvm.WgmmaGroupSyncAlignedOp,
    nvvm.WgmmaWaitGroupSyncOp,
    nvvm.CpAsyncBulkCommitGroupOp,
    nvvm.CpAsyncBulkWaitGroupOp,
    nvvm.CpAsyncMBarrierArriveOp,
    nvgpu.MBarrierTryWaitParityOp,
    nvgpu.MBarrierArriveOp,
    nvgpu.MBarrierArriveExpectTxOp,
    ArriveIfOp,
    llvm.FenceOp,
)


class Mutants:
    """`names[n]` says what goes wrong while `chosen` is `n`."""

    def __init__(self):
        self.chosen, self.names = ctypes.c_int32(-1), []

    def compile(self, tile_ir):
        *lowering, instrument = pipeline.TO_CHECKED_GPU
        with new_context(), ir.Location.unknown():
            module = pipeline.parse(tile_ir)
            for step in lowering:
                step.run(module.operation)
            for op in ops_of(module.operation, REMOVABLE):
                with before(op):
                    self._mutate(op)
            instrument.run(module.operation)
            return binary.Binary(*pipeline.emit_host(module.operation))

    def _when(self, op, change):
        self.names.append(f"{len(self.names)}: {op.operation.name} of line {op.location.start_line} {change}")
        address = llvm.inttoptr(pointer(), constant(integer(64), ctypes.addressof(self.chosen)))
        return Int(llvm.load(integer(32), address)).equals(len(self.names) - 1)

    def _change(self, op, value, change, changed):
        op.operands[list(op.operands).index(value)] = Int(value).unless(self._when(op, change), changed).value

    def _mutate(self, op):
        if isinstance(op, nvgpu.MBarrierTryWaitParityOp):
            self._change(op, op.phaseParity, "with its phase flipped", negate(op.phaseParity))
        if isinstance(op, nvgpu.MBarrierArriveExpectTxOp):
            size, step = Int(op.txcount), Int(i32(16)).as_index()
            for name, changed in (("16 more", size + step), ("16 fewer", size - step), ("no bytes", size - size)):
                self._change(op, op.txcount, f"expecting {name}", changed)
        with inside(scf.IfOp(negate(self._when(op, "removed"))).then_block):
            op.operation.clone()
        op.erase()


@pytest.fixture
def mutants(monkeypatch):
    made = Mutants()
    monkeypatch.setattr("tileir.runtime.variant.build", lambda tile_ir, *_: made.compile(tile_ir))
    return made


@pytest.fixture
def survivors(mutants):
    """`survivors(kernel, launch)` runs the kernel as it is, then gives the mutants that draw no report."""
    # On one core a single persistent block takes every tile, however large the machine.
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})

    def run(kernel, launch, *, expected):
        fresh, found = ti.kernel(kernel.__wrapped__), []
        with ti.checking():
            launch(fresh)
            assert all(any(op in name for name in mutants.names) for op in expected), mutants.names
            for number, name in enumerate(mutants.names):
                mutants.chosen.value = number
                try:
                    launch(fresh)
                except (ti.RaceError, ti.DeadlockError):
                    continue
                except AssertionError:
                    name += ", with a wrong result"
                found.append(name)
        return "\n".join(found)

    yield run
    os.sched_setaffinity(0, cores)


@pytest.mark.parametrize(("cluster", "k", "copy"), [(1, 320, "tx"), (2, 320, "tx"), (1, 314, "cp.async")])
def test_matmul(survivors, cluster, k, copy):
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, shape).astype(np.float16) for shape in ((512, k), (k, 384)))
    # More steps than stages, and then a single step, whose stage only the code after the loop releases.
    shapes = [(512, 256, k), (512, 256, k - 256)]
    if cluster > 1:  # some pairs share nothing, and the last has an idle block
        shapes.append((384, 384, k))

    def launch(kernel):
        for rows, columns, depth in shapes:
            x, y, c = a[:rows, :depth].copy(), b[:depth, :columns].copy(), np.zeros((rows, columns), np.float16)
            kernel.options(stages=3, cluster=cluster)[grid(rows, columns, 128, 128)](x, y, c, bm=128, bn=128)
            np.testing.assert_array_equal(c, x.astype(np.float32) @ y.astype(np.float32))

    ops = ["wgmma.fence", "wgmma.wait", "fence.proxy", "bulk.wait", "flipped", copy] + ["cluster.wait"] * (cluster > 1)
    assert survivors(matmul, launch, expected=ops) == ""


@ti.kernel
def steps(x: ti.ViewMut, b: ti.View, order: ti.View):
    """The producer waits to be told which rows to fetch, and for the trip before to have written them."""
    for step in range(order.shape[0]):
        i, acc = ti.max(order.read((step, 0), (1, 2))) * 64, ti.zeros((64, 64))
        for k in range(0, x.shape[1], 32):
            acc = ti.dot(x.read((i, k), (64, 32)), b.read((k, 0), (32, 64)), acc)
        x.write((64 - i, 0), acc)


def test_posts_to_the_producer(survivors):
    first, b = np.arange(128 * 64).reshape(128, 64).astype(np.float16) % 7, np.eye(64, dtype=np.float16)[::-1].copy()

    def launch(kernel):
        x = first.copy()
        kernel.options(stages=2)[1](x, b, np.int32([[0, 0], [0, 1], [0, 0]]))
        np.testing.assert_array_equal(x, np.vstack([first[:64], first[:64, ::-1]]))

    found = survivors(steps, launch, expected=["mbarrier.arrive of", "fence.proxy", "nvvm.barrier"])
    assert "mbarrier" not in found  # the post's other waits have twins before the store, which stand in for them


def test_a_deadlock_names_the_barrier_the_phase_and_the_debt(mutants, checker):
    launch, a = ti.kernel(matmul.__wrapped__)[1], np.zeros((64, 64), np.float16)
    launch(a, a, a.copy(), bm=64, bn=64)
    mutants.chosen.value = next(number for number, name in enumerate(mutants.names) if "16 more" in name)
    owed = r"for phase 0 of <full barrier at matmul.py:\d+> of stage 0, which is owed 0 of its 2 arrivals and 16 bytes"
    with pytest.raises(
        ti.DeadlockError, match=rf"matmul.py:\d+: thread \d+ of block \(0, 0, 0\) waits for ever {owed}"
    ):
        launch(a, a, a.copy(), bm=64, bn=64)


@ti.kernel
def sum_rows(x: ti.View, out: ti.ViewMut):
    for row in range(x.shape[0]):
        out.write((row,), ti.sum(x.read((row, 0), (1, 1024))))


def test_reduction_across_warps(survivors):
    x = np.arange(3 * 1024, dtype=np.int32).reshape(3, 1024)

    def launch(kernel):
        out = np.zeros(3, np.int32)
        kernel.options(warps=4)[1](x, out)
        np.testing.assert_array_equal(out, x.sum(axis=1))

    assert survivors(sum_rows, launch, expected=["gpu.barrier"]) == ""


@ti.kernel
def skew(x: ti.View, y: ti.ViewMut):
    for row in range(0, x.shape[0], 64):
        square = x.read((row, 0), (64, 64))
        y.write((0, row), square.T - square)


def test_layout_conversion(survivors):
    x = np.arange(192 * 64, dtype=np.int16).reshape(192, 64)

    def launch(kernel):
        y = np.zeros((64, 192), np.int16)
        kernel.options(warps=4)[1](x, y)
        np.testing.assert_array_equal(y, x.T - np.hstack(np.split(x, 3)))

    assert survivors(skew, launch, expected=["gpu.barrier"]) == ""


def test_the_fence_before_a_stage_that_threads_read_is_refilled(mutants, checker):
    """Without it an H100 refills the stage under the loads, once slow stores have backed them up."""
    launch, a = ti.kernel(matmul.__wrapped__)[1], np.ones((64, 64), np.float32)
    launch(a, a, a.copy(), bm=32, bn=32, bk=8)
    (mutants.chosen.value,) = (number for number, name in enumerate(mutants.names) if "fence.proxy" in name)
    with pytest.raises(ti.RaceError, match=r"written by a TMA load .* and read by thread .* A proxy fence must come"):
        launch(a, a, a.copy(), bm=32, bn=32, bk=8)
