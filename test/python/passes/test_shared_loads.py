"""Gathers, stencils and transposes that move each element once, and with little arithmetic."""

import re

import numpy as np
import pytest

import tileir as ti

from support.access_paths import aligned_copy


@ti.kernel
def add_lists(starts: ti.View, ids: ti.View, table: ti.View, out: ti.ViewMut):
    end, total = starts.read((ti.block_id(0) + 1,)), ti.zeros((128,), ti.f32)
    for at in range(starts.read((ti.block_id(0),)), end, 32):
        own = at + ti.arange(32) < end
        rows = table.read_checked((ids.read((at,), (32,), mask=own), 0), (128,), mask=own[:, None])
        total += ti.sum(rows, axis=0)
    out.write((ti.block_id(0), 0), total)


def lists(id_type, step=1):
    draw, limits = np.random.default_rng(0), np.iinfo(id_type)
    table, ids = aligned_copy(draw.integers(-9, 9, (40, 128)), np.float16)[::step], draw.integers(0, 20, 109, id_type)
    ids[::9] = np.resize([limits.min, limits.max, len(table), limits.max // 2 + 2], 13)
    return np.array([0, 0, 3, 35, 109], np.int32), ids, table, np.ones((4, 128), np.float32)


@pytest.mark.parametrize(
    ("id_type", "step"), [(np.int32, 1), (np.uint32, 1), (np.int64, 1), (np.int8, 1), (np.int32, -2)]
)
@pytest.mark.parametrize("warps", [None, 4])
def test_lists_of_rows_skip_the_ids_that_lie_outside(device, checker, id_type, step, warps):
    starts, ids, table, out = lists(id_type, step)
    device.run(add_lists.options(warps=warps)[4], starts, ids, table, out)
    inside = [own[(own >= 0) & (own < len(table))] for own in np.split(ids, starts[1:-1])]
    np.testing.assert_array_equal(out, [table[own].sum(axis=0, dtype=np.float32) for own in inside])


def test_a_list_takes_one_warp_whose_lanes_each_load_one_id():
    compiled = add_lists.compile(*lists(np.int32))
    assert compiled.explain().startswith("32 threads")
    assert len(re.findall(r"ld\.global\.b32", compiled.ptx)) == 3  # with the two ends of the list


@ti.kernel
def blur(x: ti.View, out: ti.ViewMut, *, tile: tuple):
    i = ti.block_id(0) * tile[0]
    above, own, below = (x.read_checked((i + step, 0), tile) for step in (-1, 0, 1))
    out.write_checked((i, 0), above + 2 * own + 4 * below)


@pytest.mark.parametrize("tile", [(16, 128), (12, 128), (3, 256), (64, 128)])
def test_taps_that_overlap(device, checker, tile):
    x = aligned_copy(np.random.default_rng(0).integers(-9, 9, (37, 120)), np.float32)
    out, padded = aligned_copy(np.ones_like(x), np.float32), np.pad(x, ((1, 1), (0, 0)))
    device.run(lambda *arrays: blur[ti.cdiv(37, tile[0])](*arrays, tile=tile), x, out)
    np.testing.assert_array_equal(out, padded[:-2] + 2 * x + 4 * padded[2:])


def test_a_thread_loads_each_of_its_rows_once():
    x, out = (aligned_copy(np.zeros((64, 128)), np.float32) for _ in range(2))
    assert blur.options(warps=4).compile(x, out, tile=(16, 128)).ptx.count("ld.global") == 4 + 2


@ti.kernel
def doubled_twice(x: ti.ViewMut, same: ti.View):
    for _ in ti.static_range(2):
        x.write((0,), same.read((0,), (512,)) * 2)


def test_a_load_after_a_store_sees_it(device):
    x = aligned_copy(np.arange(512), np.float32)
    device.run(doubled_twice[1], x, x)
    np.testing.assert_array_equal(x, 4 * np.arange(512))


@ti.kernel
def both_ways(x: ti.View, doubled: ti.ViewMut, turned: ti.ViewMut):
    values = x.read((0, 0), (128, 128))
    doubled.write((0, 0), values * 2)
    turned.write((0, 0), (values - ti.max(values, axis=0)).T)


def test_a_tile_that_is_also_stored_transposed_turns_in_registers(device):
    x = aligned_copy(np.random.default_rng(0).integers(-99, 99, (128, 128)), np.float16)
    doubled, turned = (aligned_copy(np.zeros_like(x), np.float16) for _ in range(2))
    device.run(both_ways[1], x, doubled, turned)
    np.testing.assert_array_equal(doubled, 2 * x)
    np.testing.assert_array_equal(turned, (x - x.max(axis=0)).T)
    threads, shared = re.match(r"(\d+) threads, (\d+) bytes", both_ways.compile(x, doubled, turned).explain()).groups()
    assert int(threads) == 256 and int(shared) < x.nbytes / 4


@ti.kernel
def add_twelve(a: ti.View, b: ti.View, c: ti.View, d: ti.View, e: ti.View, out: ti.ViewMut, *, count: int):
    out.write((0,), sum((a, b, c, d, e)[at % count].read((at * 1024,), (1024,)) for at in range(12)))


@pytest.mark.parametrize(("count", "threads"), [(1, 128), (5, 64)])
def test_only_small_accesses_of_many_arrays_get_fewer_warps(count, threads):
    arrays = (aligned_copy(np.zeros(12 * 1024), np.float32) for _ in range(6))
    assert add_twelve.compile(*arrays, count=count).explain().startswith(f"{threads} threads")
