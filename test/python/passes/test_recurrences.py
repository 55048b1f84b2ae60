"""A recurrence asks for a later trip's operands in L2, and only for those that it will load."""

import numpy as np
import pytest

import tileir as ti

from support.access_paths import aligned_copy


@ti.kernel
def running_sum(x: ti.View, out: ti.ViewMut, first: int, end: int, step: int, *, width: int, stores: bool):
    total = ti.zeros((width,))
    for t in range(first, end, step):
        total += x.read_checked((t, 0), (width,))
        if stores:
            out.write_checked((t, 0), total)
    out.write_checked((0, 0), total)


def rows(width=128):
    x = np.random.default_rng(0).integers(-9, 9, (40, width))
    return aligned_copy(x, np.float32), aligned_copy(0 * x, np.float32)


@pytest.mark.parametrize("trips", [(1, 40, 1), (1, 5, 1), (1, 6, 1), (39, 0, -3), (5, 5, 1), (2, 40, 2**61)])
def test_any_trips(device, checker, trips):
    x, out = rows(120)
    device.run(running_sum[1], x, out, *trips, width=128, stores=True)
    expected, taken = np.zeros_like(x), list(range(*trips))
    expected[taken], expected[0] = np.cumsum(x[taken], 0), x[taken].sum(0)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("width", "stores", "order", "asks"),
    [(128, True, "C", True), (4096, True, "C", False), (128, False, "C", False), (128, True, "F", False)],
)
def test_only_small_dense_steps_that_store_ask(width, stores, order, asks):
    x, out = rows(width)
    compiled = running_sum.compile(np.asarray(x, order=order), out, 1, 40, 1, width=width, stores=stores)
    assert ("prefetch.global.L2" in compiled.ptx) == asks


@ti.kernel
def outer_sums(x: ti.View, out: ti.ViewMut):
    state = ti.zeros((64, 64))
    for t in range(x.shape[0]):
        row = x.read_checked((t, 0), (64,))
        state += row[:, None] * row
        out.write_checked((t, 0), ti.sum(state, 0))


def test_a_state_larger_than_its_operands_does_not_ask():
    compiled = outer_sums.compile(*rows(64))
    assert "loads run ahead in registers" in compiled.explain() and "prefetch.global.L2" not in compiled.ptx


@ti.kernel
def centred_sums(x: ti.View, out: ti.ViewMut):
    total = ti.zeros((4, 1024))
    for t in range(x.shape[0]):
        rows = x.read_unchecked((t, 0, 0), (4, 1024))
        total += rows - ti.max(rows, 1)[:, None]
    out.write_unchecked((0, 0), total)


def test_llvm_is_not_told_to_unroll_a_loop_whose_threads_meet(capfd):
    x, out = np.zeros((9, 4, 1024), np.float32), np.zeros((4, 1024), np.float32)
    compiled = centred_sums.options(warps=4).compile(x, out, target="sm_90a")
    assert "shfl" in compiled.ptx and "loads run ahead in registers" in compiled.explain()
    assert "loop_unroll" not in compiled.ir("gpu") and not capfd.readouterr().err
