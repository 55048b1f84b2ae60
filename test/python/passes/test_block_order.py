"""However blocks are ordered, each place in the grid runs once."""

import numpy as np
import pytest

import tileir as ti


@ti.kernel
def count_steps(a: ti.View, counts: ti.ViewMut, *, rises: bool):
    x, total = ti.block_id(0), ti.zeros((64, 64))
    for step in range(0 if rises else min(x, 2), min(x, 2) + 1 if rises else 3):
        tile = a.read_checked((ti.block_id(1) % 2 * 64, step * 64), (64, 64))
        total = ti.dot(tile, tile.T, total)
    counts.atomic_add((x, ti.block_id(1), ti.block_id(2)), ti.max(total) / 64)


@pytest.mark.parametrize("rises", [True, False])
def test_grids_whose_blocks_have_unequal_work(device, rises):
    a = np.ones((128, 192), np.float16)
    for grid in (1, 1, 1), (3, 5, 2), (130, 9, 1), (1030, 1, 1):
        counts, steps = np.zeros(grid, np.float32), np.minimum(np.arange(grid[0]), 2)
        device.run(count_steps[grid], a, counts, rises=rises)
        np.testing.assert_array_equal(counts.T, np.broadcast_to(steps + 1 if rises else 3 - steps, grid[::-1]))


@ti.kernel
def listed_product(lists: ti.View, a: ti.View, b: ti.View, c: ti.ViewMut, *, is_sparse: bool):
    row, j, total = ti.block_id(0), ti.block_id(1) * 64, ti.zeros((64, 64))
    for at in range(lists.read((row,)), lists.read((row + 1,))):
        k = lists.read((at,)) if is_sparse else at
        total = ti.dot(a.read((at * 64, 0), (64, 64)), b.read((k * 64, j), (64, 64)), total)
    c.write((row * 64, j), total)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_only_blocks_that_read_the_same_tiles_run_in_bands(is_sparse):
    arrays = np.zeros(9, np.int32), *(np.zeros((512, 512), np.float16) for _ in range(3))
    text = listed_product.compile(*arrays, is_sparse=is_sparse, target="sm_90a").ir("gpu")
    divides_by_the_grid = "mului_extended" in text
    assert divides_by_the_grid != is_sparse


@ti.kernel
def lower_products(a: ti.View, c: ti.ViewMut, *, is_triangle: bool):
    i, j, total = ti.block_id(0) * 128, ti.block_id(1) * 128, ti.zeros((128, 128))
    if i < (j if is_triangle else 128):
        return
    for k in range(0, a.shape[1], 64):
        total = ti.dot(a.read((i, k), (128, 64)), a.read((j, k), (128, 64)).T, total)
    c.write((i, j), total)


@pytest.mark.parametrize("is_triangle", [False, True])
def test_the_hardware_deals_out_the_blocks_of_a_triangle(device, is_triangle):
    a, c = np.ones((384, 128), np.float16), np.zeros((384, 384), np.float32)
    device.run(lower_products[3, 3], a, c, is_triangle=is_triangle)
    np.testing.assert_array_equal(c[::128, ::128], 128 * (np.tri(3) if is_triangle else [[0], [1], [1]] * np.ones(3)))
    explained = lower_products.compile(a, c, is_triangle=is_triangle, target="sm_90a").explain()
    assert ("persistent" in explained) != is_triangle


@ti.kernel
def count_window(a: ti.View, counts: ti.ViewMut, window: int):
    x, total = ti.block_id(0), ti.zeros((64, 64))
    for step in range(max(x + 1 - window, 0), x + 1):
        tile = a.read_checked((0, step * 64), (64, 64))
        total = ti.dot(tile, tile.T, total)
    counts.write((x,), ti.max(total) / 64)


def test_blocks_persist_under_a_sliding_window(device):
    a, counts = np.ones((64, 64 * 900), np.float16), np.zeros(900, np.float32)
    device.run(count_window[900], a, counts, 3)
    np.testing.assert_array_equal(counts, np.minimum(np.arange(900) + 1, 3))
    assert "persistent" in str(count_window.compile(a, counts, 3, target="sm_90a").explain())


@ti.kernel
def count_causal_steps(a: ti.View, counts: ti.ViewMut, *, rises: bool):
    x, total = ti.block_id(0), ti.zeros((64, 64))
    for step in range(min(x, 2) + 1 if rises else 3 - min(x, 2)):
        tile = a.read_checked((0, step * 64), (64, 64))
        total = ti.dot(tile, tile.T, total)
    counts.atomic_add((x, ti.block_id(1), ti.block_id(2)), ti.max(total) / 64)


@pytest.mark.parametrize("rises", [True, False])
def test_blocks_that_are_alone_on_their_sm_persist_and_even_out_their_work(device, rises):
    a, kernel = np.ones((64, 192), np.float16), count_causal_steps.options(stages=16)  # they fill the SM
    grids = [(1, 1, 1), (2, 1, 1), (3, 5, 2), (7, 1, 1), (5, 3, 1), (1, 13, 1)]
    for grid in grids + [(13, 31, 3), (130, 9, 1), (1030, 1, 1), (9, 30, 1)] * (device.name == "cuda"):
        counts, steps = np.zeros(grid, np.float32), np.minimum(np.arange(grid[0]), 2)
        device.run(kernel[grid], a, counts, rises=rises)
        np.testing.assert_array_equal(counts.T, np.broadcast_to(steps + 1 if rises else 3 - steps, grid[::-1]))
    assert "persistent" in kernel.compile(a, counts, rises=rises, target="sm_90a").explain()


@ti.kernel
def triangular(a: ti.View, b: ti.View, c: ti.ViewMut):
    i, head, acc = ti.block_id(0) * 128, ti.block_id(1), ti.zeros((128, 128))
    for k in range(0, i + 128, 64):
        acc = ti.dot(a.read_checked((head, i, k), (128, 64)), b.read_checked((head, k, 0), (64, 128)), acc)
    c.write_checked((head, i, 0), acc)


def test_blocks_that_even_out_their_work_defer_their_stores(device):
    heads = 200 if device.name == "cuda" else 5
    a, b = np.ones((heads, 384, 384), np.float16), np.ones((heads, 384, 128), np.float16)
    a *= 1 + np.arange(heads)[:, None, None] % 4
    device.run(triangular[3, heads], a, b, c := np.zeros_like(b))
    np.testing.assert_array_equal(c, a[:, :, :128] * (np.arange(384)[:, None] // 128 + 1) * 128)
    assert "stores deferred" in triangular.compile(a, b, c, target="sm_90a").explain()
