"""Clusters on odd grids, in loops over tiles that the user wrote, and past empty tiles."""

import itertools

import numpy as np
import pytest
from matmul import matmul

import tileir as ti

from support.assembler import assemble
from support.matmuls import bf16, is_deferred, multiply, operands


def hopper(kernel, *args, **constants):
    return kernel.compile(*args, target="sm_90a", **constants)


def plan_of(kernel, *args, **constants):
    return hopper(kernel, *args, **constants)._inspected().binary("cuda").plan


def assert_product(a, b, c):
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))


@pytest.mark.parametrize("down, across", [(1, 1), (1, 3), (3, 1), (3, 2), (3, 3), (4, 3), (5, 5), (17, 3)])
@pytest.mark.parametrize("stages, depth", [(2, 64 * 5), (3, 64), (1, 128)])
def test_pairs_cover_any_grid(device, checker, down, across, stages, depth):
    arrays, kernel = operands(64 * down, 64 * across, depth), matmul.options(cluster=2, stages=stages)
    multiply(device, *arrays, kernel=kernel, bm=64, bn=64)
    assert plan_of(kernel, *arrays, bm=64, bn=64).pairs_any_grid


@pytest.mark.parametrize("rows", [128 * 3, 128 * 5 - 8])
def test_a_deferred_store_ends_a_block_that_makes_an_idle_trip(device, checker, rows):
    arrays = operands(rows, 768, 64 * 7, out=bf16)
    multiply(device, *arrays)
    assert is_deferred(matmul, *arrays) and plan_of(matmul, *arrays).pairs_any_grid


@pytest.mark.parametrize("orders, depth, path", [("CCC", 64 * 5 + 2, "async"), ("FFC", 64 * 5, "vector")])
def test_a_pair_shares_a_stage_that_threads_fill_too(device, checker, orders, depth, path):
    arrays = operands(128 * 3 - 2, 128 * 3, depth, orders=orders)
    multiply(device, *arrays, bn=128)
    assert [access.path for access in hopper(matmul, *arrays, bn=128).accesses][:2] == [path, "tma"]
    assert plan_of(matmul, *arrays, bn=128).pairs_any_grid


@ti.kernel
def counted(a: ti.View, b: ti.View, c: ti.ViewMut, visits: ti.ViewMut):
    x, y, z = (ti.block_id(axis) for axis in range(3))
    acc = ti.zeros((128, 128))
    for k in range(0, a.shape[2], 64):
        acc = ti.dot(a.read_checked((z, x * 128, k), (128, 64)), b.read_checked((z, k, y * 128), (64, 128)), acc)
    c.write_checked((z, x * 128, y * 128), acc)
    visits.atomic_add((x, y, z), 1)


@pytest.mark.parametrize("grid", [(3, 1, 1), (3, 1, 3), (3, 3, 2)])
def test_an_idle_trip_has_no_effects(device, checker, grid):
    random, (down, across, batch) = np.random.default_rng(0), grid
    a, b = (random.integers(-3, 4, (batch, *shape)).astype(bf16) for shape in [(128 * down, 192), (192, 128 * across)])
    c, visits = np.zeros((batch, 128 * down, 128 * across), np.float32), np.zeros(grid, np.int32)
    device.run(counted[grid], a, b, c, visits)
    assert_product(a, b, c)
    assert (visits == 1).all() and plan_of(counted, a, b, c, visits).pairs_any_grid


def by_rows(t, down, across):
    return t // across, t % across


def by_columns(t, down, across):
    return t % down, t // down


def in_bands(t, down, across):
    first = t // (4 * across) * 4
    height = ti.minimum(down - first, 4)
    return first + t % (4 * across) % height, t % (4 * across) // height


@ti.function
def multiply_tile(a, b, c, t, order):
    i, j = (128 * place for place in order(t, ti.cdiv(c.shape[0], 128), ti.cdiv(c.shape[1], 128)))
    acc = ti.zeros((128, 128))
    for k in range(0, a.shape[1], 64):
        acc = ti.dot(a.read_checked((i, k), (128, 64)), b.read_checked((k, j), (64, 128)), acc)
    c.write_checked((i, j), acc)


@ti.kernel
def walks(a: ti.View, b: ti.View, c: ti.ViewMut, *, order):
    for t in range(ti.block_id(0), ti.cdiv(c.shape[0], 128) * ti.cdiv(c.shape[1], 128), ti.grid_size(0)):
        multiply_tile(a, b, c, t, order)


@ti.kernel
def numbered(a: ti.View, b: ti.View, c: ti.ViewMut, *, order):
    multiply_tile(a, b, c, ti.block_id(0), order)


@pytest.mark.parametrize("order", [by_rows, by_columns, in_bands])
@pytest.mark.parametrize(
    "down, across, blocks", [(1, 1, 1), (1, 1, 4), (3, 1, 8), (3, 3, 2), (3, 3, 3), (2, 4, 4), (5, 3, 7), (5, 3, 10)]
)
def test_pairs_walk_the_users_loop_over_tiles(device, checker, order, down, across, blocks):
    arrays = operands(128 * down, 128 * across, 64 * 3)
    device.run(walks[blocks], *arrays, order=order)
    assert_product(*arrays)


@pytest.mark.parametrize("order", [by_rows, by_columns, in_bands])
def test_pairs_walk_a_grid_of_one_axis(device, checker, order):
    arrays = operands(128 * 5, 128 * 3, 64 * 3)
    device.run(numbered[15], *arrays, order=order)
    assert_product(*arrays)


@pytest.mark.parametrize("kernel", [walks, numbered])
@pytest.mark.parametrize("order, shared", [(by_rows, "%a"), (by_columns, "%b"), (in_bands, "%b")])
def test_the_operand_that_neighbours_mostly_have_in_common_is_shared(opt, kernel, order, shared):
    arrays = operands(512, 512, 512, out=bf16)
    compiled = hopper(kernel, *arrays, order=order)
    placed = opt(compiled.ir("tile"), "--tile-pipeline").out.splitlines()
    (load,) = (line for line in placed if "tile.tma_load" in line and " multicast" in line)
    assert f"tile.tma_load {shared}[" in load and not assemble(compiled.ptx).serialised


@pytest.mark.parametrize("kernel", [walks, numbered])
def test_pairs_keep_the_deferred_store_and_do_not_spill(kernel):
    arrays = operands(512, 512, 512, out=bf16)
    assert is_deferred(kernel, *arrays, order=by_rows)
    assert assemble(hopper(kernel, *arrays, order=by_rows).ptx).spilled_bytes == 0


def test_blocks_with_nothing_in_common_form_no_clusters():
    assert plan_of(walks, *operands(512, 512, 512), order=lambda t, down, across: (t, t)).cluster == 1


@ti.kernel
def walks_a_batch(a: ti.View, b: ti.View, c: ti.ViewMut):
    """It holds one stage, of a pipe that is not shared, for all of its tiles."""
    matrix = ti.block_id(1)
    first = b.read_checked((matrix, 0, 0), (64, 128))
    for t in range(ti.block_id(0), ti.cdiv(c.shape[1], 128), ti.grid_size(0)):
        acc = ti.dot(a.read_checked((matrix, t * 128, 0), (128, 64)), first, ti.zeros((128, 128)))
        for k in range(64, a.shape[2], 64):
            x, y = a.read_checked((matrix, t * 128, k), (128, 64)), b.read_checked((matrix, k, 0), (64, 128))
            acc = ti.dot(x, y, acc)
        c.write_checked((matrix, t * 128, 0), acc)


@pytest.mark.parametrize("blocks", [2, 3, 7])
def test_partners_may_be_far_apart_in_the_users_loop(device, checker, blocks):
    random, kernel = np.random.default_rng(0), walks_a_batch.options(cluster=2)
    a, b = (random.integers(-3, 4, (3, *shape)).astype(bf16) for shape in [(128 * 5, 192), (192, 128)])
    device.run(kernel[blocks, 3], a, b, c := np.zeros((3, 128 * 5, 128), np.float32))
    assert_product(a, b, c)
    assert plan_of(kernel, a, b, c).pairs_any_grid


@ti.kernel
def in_place(a: ti.ViewMut, b: ti.View):
    i, acc = ti.block_id(0) * 128, ti.zeros((128, 128))
    for k in range(0, a.shape[1], 64):
        acc = ti.dot(a.read_checked((i, k), (128, 64)), b.read_checked((k, 0), (64, 128)), acc)
    a.write_checked((i, 0), acc)


@ti.kernel
def shorter_by_column(a: ti.View, b: ti.View, c: ti.ViewMut):
    i, j, acc = ti.block_id(0) * 128, ti.block_id(1) * 128, ti.zeros((128, 128))
    for k in range(j, a.shape[1], 64):
        acc = ti.dot(a.read_checked((i, k), (128, 64)), b.read_checked((k, j), (64, 128)), acc)
    c.write_checked((i, j), acc)


def test_no_block_fetches_a_tile_that_its_owner_overwrites(device, checker):
    a, b, _ = operands(128 * 3, 128, 128)
    expected, plan = (a.astype(np.float32) @ b.astype(np.float32)).astype(bf16), plan_of(in_place, a, b)
    device.run(in_place[3], a, b)
    np.testing.assert_array_equal(a, expected)
    assert (plan.cluster, plan.pairs_any_grid) == (2, False)


@pytest.mark.parametrize("down", [2, 3])
def test_tiles_of_unequal_stages_are_never_partners(device, checker, down):
    a, b, c = operands(128 * down, 384, 384)
    b = np.tril(b.astype(np.float32)).astype(bf16)
    device.run(shorter_by_column[down, 3], a, b, c)
    assert_product(a, b, c)
    plan = plan_of(shorter_by_column, a, b, c)
    assert (plan.cluster, plan.pairs_any_grid) == (2, False)


@ti.function
def find_rows(ends, tile):
    start = 0
    for group in range(ends.shape[0]):
        end = ends.read((group,))
        if tile < (tiles := ti.cdiv(end - start, 128)):
            return group, start + tile * 128, end
        tile, start = tile - tiles, end
    return 0, 0, 0


@ti.kernel
def grouped(x: ti.View, w: ti.View, ends: ti.View, out: ti.ViewMut, *, rows_axis: int):
    group, first, end = find_rows(ends, ti.block_id(rows_axis))
    if first >= end:
        return
    j, acc = ti.block_id(1 - rows_axis) * 128, ti.zeros((128, 128))
    for k in range(0, x.shape[1], 64):
        acc = ti.dot(x.read_checked((first, k), (128, 64)), w[group].read_checked((j, k), (128, 64)).T, acc)
    out[:end].write_checked((first, j), acc)


def groups(sizes, across):
    random, ends = np.random.default_rng(0), np.array(list(itertools.accumulate(sizes)), np.int32)
    x, w = (random.integers(-3, 4, shape).astype(bf16) for shape in [(ends[-1], 192), (len(sizes), 128 * across, 192)])
    return x, w, ends, np.full((ends[-1], 128 * across), np.nan, np.float32)


@pytest.mark.parametrize("rows_axis", [0, 1])
@pytest.mark.parametrize(
    "sizes, across", [([5], 1), ([5], 2), ([150, 0, 9, 128], 3), ([150, 0, 9, 256], 4), ([9, 130], 18)]
)
def test_a_grouped_product_walks_past_its_empty_tiles(device, checker, rows_axis, sizes, across):
    x, w, ends, out = groups(sizes, across)
    grid = (sum(sizes) // 128 + len(sizes), across)
    device.run(grouped[grid[::-1] if rows_axis else grid], x, w, ends, out, rows_axis=rows_axis)
    for rows, weights, result in zip(np.split(x, ends[:-1]), w, np.split(out, ends[:-1])):
        assert_product(rows, weights.T, result)


@pytest.mark.parametrize("rows_axis", [0, 1])
def test_a_grouped_product_shares_rows_among_blocks_that_are_empty_together(rows_axis):
    arrays = groups([150, 9], 2)
    compiled, plan = (inspect(grouped, *arrays, rows_axis=rows_axis) for inspect in (hopper, plan_of))
    assert (plan.persistent, plan.cluster, plan.cluster_axis, plan.pairs_any_grid) == (True, 2, 1 - rows_axis, False)
    assert compiled.accesses[-1].path == "tma" and "1 block on an SM" in compiled.explain()
