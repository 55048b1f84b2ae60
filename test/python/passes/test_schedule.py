"""Ordinary kernels keep what the plain matmul has: TMA, a pipeline, dots that overlap, and deferred stores."""

import re

import numpy as np
import pytest
from matmul import matmul

import tileir as ti

from support.assembler import assemble
from support.matmuls import bf16, is_deferred, multiply, operands

pytestmark = pytest.mark.usefixtures("checker")
TILE, STEP = 128, 64


def tiles(a, b, i, j, k):
    return a.read_checked((i, k), (TILE, STEP)), b.read_checked((k, j), (STEP, TILE))


@ti.function
def by_while(a, b, i, j, acc):
    k = 0
    while k < a.shape[1]:
        acc, k = ti.dot(*tiles(a, b, i, j, k), acc), k + STEP
    return acc


@ti.function
def skipping(a, b, i, j, acc):
    for k in range(0, a.shape[1], STEP):
        if k != STEP:
            acc = ti.dot(*tiles(a, b, i, j, k), acc)
    return acc


@ti.function
def twice(a, b, i, j, acc):
    for k in range(0, a.shape[1], STEP):
        left, right = tiles(a, b, i, j, k)
        acc = ti.dot(left, right, ti.dot(left, right, acc))
    return acc


@ti.function
def flagged(a, b, i, j, acc):
    for k in range(0, a.shape[1], STEP):
        acc = ti.dot(*tiles(a, b, i, j, k), acc)
    if a.shape[0] > TILE:
        acc *= 2
    return acc


@ti.function
def nested(a, b, i, j, acc):
    for outer in range(0, a.shape[1], 2 * STEP):
        for k in range(outer, outer + 2 * STEP, STEP):
            acc = ti.dot(*tiles(a, b, i, j, k), acc)
    return acc


@ti.kernel
def by_loop(a: ti.View, b: ti.View, c: ti.ViewMut, *, loop):
    i, j = ti.block_id(0) * TILE, ti.block_id(1) * TILE
    c.write_checked((i, j), loop(a, b, i, j, ti.zeros((TILE, TILE))))


@ti.kernel
def over_tiles(a: ti.View, b: ti.View, c: ti.ViewMut):
    across = ti.cdiv(c.shape[1], TILE)
    for tile in range(ti.block_id(0), ti.cdiv(c.shape[0], TILE) * across, ti.grid_size(0)):
        i, j, acc = tile // across * TILE, tile % across * TILE, ti.zeros((TILE, TILE))
        for k in range(0, a.shape[1], STEP):
            acc = ti.dot(*tiles(a, b, i, j, k), acc)
        c.write_checked((i, j), acc)


@ti.kernel
def accumulating(a: ti.View, b: ti.View, c: ti.ViewMut):
    i, j, acc = ti.block_id(0) * TILE, ti.block_id(1) * TILE, ti.zeros((TILE, TILE))
    for k in range(0, a.shape[1], STEP):
        acc = ti.dot(*tiles(a, b, i, j, k), acc)
    c.write_checked((i, j), acc + c.read_checked((i, j), (TILE, TILE)))


def exact(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def assert_overlaps(kernel, *args, **constants):
    """Both operands and the result go by TMA, a dot runs on while the next starts, and ptxas lets it."""
    compiled = kernel.compile(*args, target="sm_90a", **constants)
    paths = [access.path for access in compiled.accesses]
    assert paths[:2] + paths[-1:] == ["tma"] * 3
    assert re.search(r"wgmma.wait_group.sync.aligned\s+[12]", compiled.ptx)
    report = assemble(compiled.ptx)
    assert (report.spilled_bytes, report.serialised) == (0, False), report.text


@pytest.mark.parametrize("loop", [by_while, skipping, twice, flagged, nested], ids=lambda loop: loop.__name__)
def test_control_flow_around_a_dot(device, loop):
    a, b, c = operands(3 * TILE, 2 * TILE, 7 * STEP)
    device.run(by_loop[3, 2], a, b, c, loop=loop)
    skipped = exact(a[:, STEP : 2 * STEP], b[STEP : 2 * STEP]) * (loop is skipping)
    np.testing.assert_array_equal(c, exact(a, b) * (2 if loop in (twice, flagged) else 1) - skipped)
    assert_overlaps(by_loop, a, b, c, loop=loop)
    assert is_deferred(by_loop, a, b, c, loop=loop)


@ti.kernel
def updating(a: ti.View, b: ti.View, c: ti.ViewMut, *, change):
    acc = ti.zeros((TILE, TILE))
    for k in range(0, a.shape[1], STEP):
        acc = ti.dot(*tiles(a, b, 0, 0, k), acc)
    c.write_checked((0, 0), acc + change(c))


@pytest.mark.parametrize(
    "change, fences",
    [
        (lambda c: 2 * c.read_checked((0, 0), (TILE, TILE)), False),
        (lambda c: c.read_checked((0, 0), (TILE, TILE)).T, True),
        (lambda c: c.read_checked((1, 0), (TILE, TILE)), True),
        (lambda c: (c.read_checked((0, 0), (TILE, TILE)), c.write_checked((0, 0), ti.zeros((8, 8))))[0], True),
    ],
)
def test_only_an_update_of_each_element_in_its_place_needs_no_fence(change, fences):
    ptx = updating.compile(*operands(2 * TILE, TILE, STEP), change=change, target="sm_90a").ptx
    assert ("fence.proxy.async;" in ptx) == fences


def test_a_loop_over_tiles_written_by_hand(device):
    a, b, c = operands(3 * TILE, 2 * TILE + 8, 3 * STEP)
    device.run(over_tiles[2], a, b, c)
    np.testing.assert_array_equal(c, exact(a, b))
    assert_overlaps(over_tiles, a, b, c)
    assert is_deferred(over_tiles, a, b, c)


def test_adding_to_the_result(device):
    a, b, c = operands(3 * TILE, 2 * TILE, 2 * STEP)
    c[:] = np.arange(c.shape[1])
    device.run(accumulating[3, 2], a, b, c)
    np.testing.assert_array_equal(c, exact(a, b) + np.arange(c.shape[1]))
    assert_overlaps(accumulating, a, b, c)
    assert is_deferred(accumulating, a, b, c)


@pytest.mark.parametrize("depth", [TILE, TILE - 1], ids=["by TMA", "by threads"])
def test_an_operand_that_the_result_replaces(device, depth):
    a, b, _ = operands(3 * TILE, TILE, TILE, np.float16)
    first = a[:, TILE - depth :]
    expected = exact(first, b[:depth])
    device.run(matmul[3], first, b[:depth], a, bn=TILE)
    np.testing.assert_array_equal(a, expected)
    if depth == TILE:
        assert_overlaps(matmul, a, b, a, bn=TILE)


@ti.kernel
def swapping(a: ti.View, b: ti.View, c: ti.ViewMut):
    """Accumulators that change places, and one whose old value outlives the dot."""
    even, odd, steps = ti.zeros((64, 64)), ti.zeros((64, 64)), ti.zeros((64, 64))
    for k in range(0, a.shape[1], 64):
        left, right = a.read((0, k), (64, 64)), b.read((k, 0), (64, 64))
        following = ti.dot(left, right, even)
        steps += following - even + left
        even, odd = odd, following
    c.write((0, 0), ti.concatenate((even, odd, steps), axis=0))


def test_values_that_cannot_share_an_accumulator(device):
    a, b, c = operands(64, 64, 256, np.float16)
    c = np.zeros((192, 64), np.float32)
    device.run(swapping[1], a, b, c)
    parts = [exact(a[:, k : k + 64], b[k : k + 64]) for k in range(0, 256, 64)]
    steps = sum(parts) + a.reshape(64, 4, 64).sum(axis=1)
    np.testing.assert_array_equal(c, np.concatenate([parts[0] + parts[2], parts[1] + parts[3], steps]))
    assert [access.path for access in swapping.compile(a, b, c, target="sm_90a").accesses][:2] == ["tma", "tma"]


@ti.kernel
def tf32_matmul(a: ti.View, b: ti.View, c: ti.ViewMut):
    acc = ti.zeros((64, 128))
    for k in range(0, a.shape[1], 32):
        acc = ti.dot(a.read_checked((0, k), (64, 32)), b.read_checked((k, 0), (32, 128)), acc, tf32=True)
    c.write_checked((0, 0), acc)


@pytest.mark.parametrize("orders", ["CCC", "FFC"])
def test_an_f32_operand_that_is_not_stored_along_k(device, orders):
    a, b, c = operands(60, 120, 100, np.float32, orders)
    device.run(tf32_matmul[1], a, b, c)
    np.testing.assert_array_equal(c, a @ b)
    assert [access.path for access in tf32_matmul.compile(a, b, c, target="sm_90a").accesses][:2] == ["tma", "tma"]


@pytest.mark.parametrize(
    ("rows", "columns", "form"), [(16, 128, "m64n16k16"), (4, 32, "mma.sync"), (24, 48, "mma.sync")]
)
def test_few_rows_are_not_padded_to_64(device, rows, columns, form):
    a, b, c = operands(rows + 3, columns + 8, 136)
    multiply(device, a, b, c, bm=rows, bn=columns)
    assert form in matmul.compile(a, b, c, bm=rows, bn=columns, target="sm_90a").ptx


@ti.kernel
def banded(a: ti.View, b: ti.View, c: ti.ViewMut, *, below: bool):
    i, total = ti.block_id(0) * 64, ti.zeros((64, 64))
    rows = i + ti.arange(64)[:, None]
    for j in range(0, i + 128, 64):
        scores, columns = ti.dot(a.read((i, 0), (64, 64)), b.read_checked((0, j), (64, 64))), j + ti.arange(64)
        total += ti.where(columns <= rows, scores, -1.0) if below else ti.where(columns > rows, -1.0, scores)
    c.write((i, 0), total)


@pytest.mark.parametrize("below", [True, False])
def test_a_causal_mask_and_the_longest_blocks_first(device, below):
    a, b, _ = operands(192, 256, 64)
    c = np.zeros((192, 64), np.float32)
    device.run(banded[3], a, b, c, below=below)
    rows, columns = np.ogrid[:192, :256]
    masked = np.where(columns <= rows, exact(a, b), -1) * (columns < rows // 64 * 64 + 128)
    np.testing.assert_array_equal(c, masked.reshape(192, 4, 64).sum(axis=1))
    assert "persistent" not in banded.compile(a, b, c, below=below, target="sm_90a").explain()


@pytest.mark.parametrize(("tile", "options", "blocks"), [(64, {}, 2), (64, {"stages": 6}, 2), (128, {}, 1)])
def test_small_tiles_share_an_sm(tile, options, blocks):
    ptx = matmul.options(**options).compile(*operands(512, 512, 512, out=bf16), bm=tile, bn=tile, target="sm_90a").ptx
    assert f".minnctapersm {blocks}" in ptx


@ti.kernel
def best_scores(a: ti.View, b: ti.View, bias: ti.View, best: ti.ViewMut, columns: int, *, rows: int):
    i, peak = ti.block_id(0) * rows, ti.full((rows,), -ti.inf, ti.f32)
    own = a.read_checked((i, 0), (rows, 64))
    for j in range(0, columns, 64):
        scores = ti.dot(own, b.read_checked((0, j), (64, 64))) + bias.read_masked((j,), (64,), fill=-ti.inf) * 2
        peak = ti.maximum(peak, ti.max(scores * 3, axis=1))
    best.write_checked((i,), peak)


@pytest.mark.parametrize(("rows", "options"), [(64, {"stages": 1}), (64, {})])
def test_a_dot_runs_under_the_reduction_of_the_last(device, rows, options):
    (a, b, _), kernel = operands(18 * rows, 200, 64), best_scores.options(**options)
    bias, best = np.arange(200, dtype=np.float32) % 7, np.zeros(len(a), np.float32)
    for columns in (0, 64, 200):
        device.run(kernel[18], a, b, bias, best, columns, rows=rows)
        np.testing.assert_array_equal(best, 3 * (exact(a, b) + 2 * bias)[:, :columns].max(axis=1, initial=-np.inf))
    ptx = kernel.compile(a, b, bias, best, 64, rows=rows, target="sm_90a").ptx
    assert ptx.count("wgmma.commit_group") == 2 and not assemble(ptx).serialised


@ti.kernel
def peaks_and_later_troughs(a: ti.View, b: ti.View, out: ti.ViewMut):
    own, total = a.read_checked((0, 0), (64, 64)), ti.zeros((64,))
    for j in range(0, b.shape[1], 64):
        scores = ti.dot(own, b.read_checked((0, j), (64, 64))) * 3
        if j > 0:
            total += ti.min(scores, axis=1)
        total += ti.max(scores, axis=1)
    out.write_checked((0,), total)


def test_a_branch_reads_the_scores_before_the_next_dot(device):
    (a, b, _), out = operands(64, 192, 64), np.zeros(64, np.float32)
    device.run(peaks_and_later_troughs[1], a, b, out)
    scores = 3 * exact(a, b).reshape(64, 3, 64)
    np.testing.assert_array_equal(out, scores.max(axis=2).sum(axis=1) + scores[:, 1:].min(axis=2).sum(axis=1))


@pytest.mark.parametrize("warps", [1, 2])
def test_less_than_a_warpgroup_takes_no_registers_from_its_producer(device, warps):
    kernel, tile = matmul.options(warps=warps), {"bm": 16, "bn": 32, "bk": 64}
    a, b, c = operands(32, 64, 314)  # rows that TMA cannot serve, so that the producer has four warps
    assert "setmaxnreg" not in kernel.compile(a, b, c, target="sm_90a", **tile).ptx
    multiply(device, a, b, c, kernel, **tile)


@ti.kernel
def combined_products(a: ti.View, b: ti.View, c: ti.ViewMut, *, takes_greatest: bool):
    i, j, acc = ti.block_id(0) * 128, ti.block_id(1) * 128, ti.zeros((128, 128), ti.f32)
    for k in range(0, a.shape[1], 32):
        left, right = a.read_checked((i, k), (128, 32)), b.read_checked((k, j), (32, 128))
        acc = ti.maximum(acc, ti.dot(left, right)) if takes_greatest else ti.dot(left, right, acc)
    c.write_checked((i, j), acc)


@pytest.mark.parametrize("takes_greatest", [False, True])
def test_a_square_tile_of_f32_multiplies_by_fmas_without_spills(takes_greatest):
    compiled = combined_products.compile(*operands(128, 128, 64, np.float32), takes_greatest=takes_greatest)
    assert "FMAs" in compiled.explain() and assemble(compiled.ptx).spilled_bytes == 0
