"""Loads that start a trip early, and the warps of kernels without dots."""

import numpy as np
import pytest

import tileir as ti

from support.access_paths import aligned_copy
from support.assembler import assemble


@ti.kernel
def bag(table: ti.View, ids: ti.View, weights: ti.View, out: ti.ViewMut, first, end):
    total = ti.zeros((512,))
    for i in range(first, end, 2):
        row = table.read_unchecked((ids.read_unchecked((i,)), 0), (512,))
        scale = weights.read((ti.assume(i - first, multiple_of=2) // 2,)) * weights.read((0,))
        total += row * scale + ids.read_unchecked((i,))
    out.write_checked((0,), total)


@pytest.mark.parametrize("first, end", [(1, 1), (8, 2), (7, 8), (5, 8), (1, 8)])
def test_a_trip_that_does_not_come_reads_and_reports_nothing(device, checker, first, end):
    """The checker reports unchecked reads too. Past the last trip, each of these is out of bounds."""
    rng = np.random.default_rng(0)
    table, ids = aligned_copy(rng.integers(-9, 9, (6, 512)), np.float16), rng.integers(0, 6, 8)
    chosen = ids[first:end:2]
    weights, out = np.arange(2, 2 + len(chosen), dtype=np.float32), aligned_copy(np.ones(512), np.float32)
    device.run(bag[1], table, ids, weights, out, first, end)
    np.testing.assert_array_equal(out, 2 * weights @ table[chosen] + chosen.sum())


def test_a_trip_that_comes_still_reports(device):
    table, out = aligned_copy(np.zeros((6, 512)), np.float16), aligned_copy(np.ones(512), np.float32)
    with pytest.raises(ti.OutOfBoundsError, match=r"position \(3,\)"):
        device.run(bag[1], table, np.zeros(8, np.int64), np.ones(3, np.float32), out, 1, 8)


@ti.kernel
def running_sums(x: ti.View, out: ti.ViewMut):
    for row in range(1, x.shape[0]):
        out.write_checked((row, 0), x.read_checked((row - 1, 0), (128,)) + x.read_checked((row, 0), (128,)))


def test_memory_that_the_loop_writes_is_not_read_early(device, checker):
    x = aligned_copy(np.random.default_rng(0).integers(-9, 9, (5, 128)), np.float32)
    expected = x.cumsum(axis=0)
    device.run(running_sums[1], x, x)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("is_aliased", [False, True])
def test_a_load_passes_only_stores_to_other_memory(device, checker, is_aliased):
    @ti.kernel
    def update(first: ti.ViewMut, second: ti.ViewMut):
        first.write_checked((0,), first.read_checked((0,), (128,)) + 1)
        second.write_checked((0,), second.read_checked((0,), (128,)) * 2)

    first = aligned_copy(np.arange(128), np.float32)
    second = first if is_aliased else aligned_copy(first, np.float32)
    device.run(update[1], first, second)
    np.testing.assert_array_equal(second, (np.arange(128) + is_aliased) * 2)
    ptx = update.compile(first, second).ptx
    assert (ptx.rindex("ld.global") < ptx.index("st.global")) != is_aliased


@ti.kernel
def scaled_dots(a: ti.View, b: ti.View, scales: ti.View, out: ti.ViewMut):
    acc = ti.zeros((64, 16))
    for k in range(0, a.shape[1], 32):
        part = ti.dot(a.read_checked((0, k), (64, 32)), b.read_checked((k, 0), (32, 16)))
        acc += part * scales.read_checked((0, k // 32), (64, 1))
    out.write_checked((0, 0), acc)


def test_scales_beside_dots(device, checker):
    rng = np.random.default_rng(0)
    a, b = (aligned_copy(rng.integers(-2, 3, shape), np.float16) for shape in ((60, 96), (96, 16)))
    scales, out = rng.integers(-3, 4, (60, 3)).astype(np.float32), aligned_copy(np.zeros((60, 16)), np.float32)
    device.run(scaled_dots[1], a, b, scales, out)
    np.testing.assert_array_equal(out, a * scales.repeat(32, axis=1) @ b)
    assert not assemble(scaled_dots.compile(a, b, scales, out).ptx).serialised


def test_narrow_rows_cross_the_loop_in_the_words_that_were_loaded():
    x, out = (aligned_copy(np.zeros((5, 128)), np.float16) for _ in range(2))
    code = running_sums.options(warps=1).compile(x, out).ir("gpu")
    (loop,) = (line for line in code.splitlines() if "scf.for" in line)
    assert "-> (i32, i32, i32, i32)" in loop


@ti.kernel
def column_sums(x: ti.View, out: ti.ViewMut, *, width: int):
    total = ti.zeros((width,))
    for row in range(x.shape[0]):
        total += x.read_checked((row, 0), (width,))
    out.write_checked((0,), total)


@pytest.mark.parametrize("width, carried_words", [(2048, 16 + 8), (4096, 32)])
def test_loading_early_does_not_cost_an_sm_its_32_warps(width, carried_words):
    x, out = aligned_copy(np.zeros((2, width)), np.float16), aligned_copy(np.zeros(width), np.float32)
    compiled = column_sums.options(warps=4).compile(x, out, width=width)
    (loop,) = (line for line in compiled.ir("gpu").splitlines() if "scf.for" in line)
    report = assemble(compiled.ptx)
    assert loop.partition("->")[2].count(",") + 1 == carried_words
    assert report.registers <= 64 and not report.spilled_bytes


def test_a_tile_that_the_kernel_reads_ahead_itself_is_left_alone():
    @ti.kernel
    def by_hand(x: ti.View, out: ti.ViewMut):
        following = x.read_checked((0, 0), (128,))
        for row in range(x.shape[0]):
            current, following = following, x.read_checked((row + 1, 0), (128,))
            out.write_checked((row, 0), current)

    x, out = (aligned_copy(np.zeros((5, 128)), np.float32) for _ in range(2))
    assert by_hand.compile(x, out).ir("gpu").count("thread_load_if") == 2


@ti.kernel
def normalise(x: ti.View, out: ti.ViewMut, *, shape: tuple, copies: int):
    tiles = [x.read_checked((copy, 0), shape) for copy in ti.static_range(copies)]
    total = ti.sum(sum(tiles), axis=1, keepdims=True)
    for copy, tile in enumerate(tiles):
        out.write_checked((copy, 0), tile / total)


@pytest.mark.parametrize(
    "shape, copies, warps",
    [((1, 512), 1, 1), ((2, 256), 1, 2), ((16, 256), 1, 4), ((1, 4096), 1, 4), ((1, 4096), 4, 8)],
)
def test_default_warps_follow_rows_and_registers(shape, copies, warps):
    x, out = (aligned_copy(np.zeros((4, 4096)), np.float32) for _ in range(2))
    assert f"array<i32: {32 * warps}, 1, 1>" in normalise.compile(x, out, shape=shape, copies=copies).ir("gpu")


@ti.kernel
def rotate(keys: ti.View, values: ti.View, positions: ti.View, table: ti.View, out: ti.ViewMut):
    tile = keys.read_checked((0,), (256,))
    tile = tile - ti.max(tile) + table.read_checked((positions.read_checked((0,)), 0), (256,))
    out.write_checked((0,), tile + values.read_checked((0,), (256,)))


def test_a_load_passes_one_that_waits_for_its_position(device, checker):
    keys, values, out, *rows = np.random.default_rng(0).integers(-9, 9, (6, 256))
    keys, values, out, table = (aligned_copy(array, np.float32) for array in (keys, values, out, rows))
    device.run(rotate[1], keys, values, np.array([2]), table, out)
    np.testing.assert_array_equal(out, keys - keys.max() + table[2] + values)
    code = rotate.options(warps=1).compile(keys, values, np.array([2]), table, out).ir("gpu")
    assert code.partition("nvvm.redux")[0].count("thread_load_if") == 2 + 2


@ti.kernel
def listed_rows(ends: ti.View, ids: ti.View, x: ti.View, out: ti.ViewMut):
    end, total = ends.read((1,)), ti.zeros((128,))
    for at in range(ends.read((0,)), end, 16):
        own = at + ti.arange(16) < end
        total += ti.sum(x.read_checked((ids.read_checked((at,), (16,)), 0), (128,), mask=own[:, None]), axis=0)
    out.write((0,), total)


@pytest.mark.parametrize("ends", [(0, 40), (3, 20), (5, 5), (-20, 7), (30, 70), (2**31 - 9, 2**31 - 1)])
def test_a_list_with_ids_out_of_bounds(device, checker, ends):
    rng = np.random.default_rng(0)
    x, out = aligned_copy(rng.integers(-9, 9, (6, 128)), np.float16), aligned_copy(np.ones(128), np.float32)
    ids = np.array([-(2**31), -1, 6, 2**31 - 1, *rng.integers(0, 6, 36)], np.int32)
    device.run(listed_rows[1], np.array(ends, np.int32), ids, x, out)
    chosen = [ids[at] if 0 <= at < len(ids) else 0 for at in range(*ends)]
    np.testing.assert_array_equal(out, sum((x[id] for id in chosen if 0 <= id < 6), np.zeros(128)))


def test_many_single_elements_do_not_all_start_at_once():
    @ti.kernel
    def horner(x: ti.ViewMut, coefficients: ti.View):
        total = points = x.read_checked((0,), (1024,))
        for j in ti.static_range(128):
            total = total * points + coefficients.read_checked((j,))
        x.write_checked((0,), total)

    x, coefficients = (aligned_copy(np.zeros(1024), np.float32) for _ in range(2))
    assert assemble(horner.compile(x, coefficients).ptx).registers <= 64
