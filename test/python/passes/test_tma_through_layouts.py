"""TMA takes a tile that a layout maps to a box or to several pages, and the inside of a window with a boundary."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tileir as ti

from support.access_paths import aligned_copy, identity
from support.chips import took


@dataclass(frozen=True)
class Paged(ti.Layout):
    table: ti.View
    rows: int
    width: ti.Static[int]

    def shape(self):
        return self.rows, self.width

    def to_source(self, row, column):
        return self.table.read_masked((row // 16,), fill=-1), row % 16, column


@dataclass(frozen=True)
class ColumnPages(Paged):
    def to_source(self, row, column):
        return row, self.table.read_masked((column // 64,), fill=-1) * 64 + column % 64


@dataclass(frozen=True)
class Moved(ti.Layout):
    rows: int
    columns: ti.Static[int]

    def shape(self):
        return 128, 64

    def to_source(self, i, j):
        return i + self.rows, j + self.columns


@dataclass(frozen=True)
class EverySecond(Moved):
    def to_source(self, i, j):
        return i, j + j


def numbers(*shape):
    return aligned_copy(np.random.default_rng(0).integers(1, 1000, shape), np.float16)


def copy_both_ways(view, out, pos, shape):
    """Into `out[0]` as the operand of a dot, and into `out[1]` by an explicit copy."""
    out[0].write_checked(pos, ti.dot(view.read_checked(pos, shape), identity(shape[1], view.dtype)))
    stage, ready = ti.shared(shape, view.dtype), ti.barrier()
    view.tensor_map_load(ready, stage, pos)
    ready.wait()
    out[1].write_checked(pos, stage.read_checked())
    stage.free()


def fast_paths(kernel, *args, **constants):
    accesses = kernel.compile(*args, **constants).accesses
    kinds = ("read_checked", "tensor_map_load", "tensor_map_store")
    return [next(a.path for a in accesses if a.kind == kind) for kind in kinds if any(a.kind == kind for a in accesses)]


@ti.kernel
def read_pages(pool: ti.View, table: ti.View, out: ti.ViewMut, rows: int, *, kind, shape):
    view = pool.with_layout(kind(table, rows, shape[1]))
    for row in range(0, out.shape[1], shape[0]):
        copy_both_ways(view, out, (row, 0), shape)


def test_pages_are_read_by_tma(checker, device):
    """Absent pages, a table that ends early and a ragged last page read 0, whatever the pool holds there."""
    pool, table = numbers(12, 16, 32), np.array([3, 0, 11, 5, -1, 7, 12, 2, 9, 1, 4], np.int32)
    pages = np.concatenate([pool, np.zeros_like(pool[:1])])[[*table, -1]].reshape(-1, 32)
    for rows in (192, 151, 128, 5):
        out = np.full((2, 192, 32), np.nan, np.float32)
        device.run(read_pages[1], pool, table, out, rows, kind=Paged, shape=(64, 32))
        assert_array_equal(out, [np.where(np.arange(192)[:, None] < rows, pages, 0)] * 2)
    assert took(fast_paths(read_pages, pool, table, out, 5, kind=Paged, shape=(64, 32)), "tma", "tma")


@ti.kernel
def multiply_pages(pool: ti.View, table: ti.View, b: ti.View, c: ti.ViewMut, rows: int):
    a, acc = pool.with_layout(Paged(table, rows, 256)), ti.zeros((64, 64))
    for k in range(0, b.shape[0], 64):
        acc = ti.dot(a.read_checked((0, k), (64, 64)), b.read_checked((k, 0), (64, 64)), acc)
    c.write_checked((0, 0), acc)


def test_a_producer_with_an_edge_path_elects_the_lane_that_starts_its_copies(checker, device):
    pool, table, b = numbers(4, 16, 256) % 5, np.array([3, 0, 2, 1], np.int32), numbers(256, 64) % 3
    for rows in (64, 41):
        device.run(multiply_pages[1], pool, table, b, c := np.zeros((64, 64), np.float32), rows)
        a = pool[table].reshape(64, 256) * (np.arange(64) < rows)[:, None]
        assert_array_equal(c, a.astype(np.float32) @ b)
    ptx = multiply_pages.compile(pool, table, b, c, 41, target="sm_90a").ptx
    assert "cp.async.cg" in ptx and "elect.sync" in ptx


def test_pages_may_lie_along_the_rows(checker, device):
    pool, table, out = numbers(100, 256), np.array([3, 1], np.int32), np.full((2, 128, 128), np.nan, np.float32)
    device.run(read_pages[1], pool, table, out, 128, kind=ColumnPages, shape=(8, 128))
    assert_array_equal(out, [np.pad(np.hstack([pool[:, 192:], pool[:, 64:128]]), ((0, 28), (0, 0)))] * 2)
    assert took(fast_paths(read_pages, pool, table, out, 128, kind=ColumnPages, shape=(8, 128)), "tma", "tma")


@ti.kernel
def write_pages(pool: ti.ViewMut, table: ti.View, values: ti.View, rows: int):
    pos, stage = (ti.block_id(0) * 64, 0), ti.shared((64, 128), pool.dtype)
    stage.write_checked(values.read(pos, (64, 128)))
    pool.with_layout(Paged(table, rows, 128)).tensor_map_store(stage, pos).wait()


def test_pages_are_written_by_tma(checker, device):
    values, pool = numbers(192, 128), aligned_copy(np.zeros((12, 16, 128)), np.float16)
    table, expected = np.array([3, 0, 12, 5, -1, 7, 11, 2, 9, 1], np.int32), np.zeros((13, 16, 128))
    device.run(write_pages[3], pool, table, values, 151)
    expected[table.repeat(16)[:151], np.arange(151) % 16] = values[:151]
    assert_array_equal(pool, expected[:12])
    assert took(fast_paths(write_pages, pool, table, values, 151), "tma")


@ti.kernel
def read_moved(x: ti.View, out: ti.ViewMut, rows: int, *, boundary):
    view = x.window((rows, -64), (192, 192), boundary) if boundary else x.with_layout(Moved(rows, 8))
    for tile in range(72):
        copy_both_ways(view, out, (tile // 6 * 16, tile % 6 * 32), (16, 32))


@pytest.mark.parametrize(
    ("boundary", "mode"), [(None, ""), ("clamp", "edge"), ("wrap", "wrap"), ("reflect", "reflect")]
)
def test_a_moved_box_and_the_inside_of_a_window(checker, device, boundary, mode):
    x, out = numbers(100, 80), np.full((2, 192, 192), np.nan, np.float32)
    device.run(read_moved[1], x, out, -37, boundary=boundary)
    if boundary:
        assert_array_equal(out, [np.pad(x, ((37, 55), (64, 48)), mode)] * 2)
    else:
        assert_array_equal(out, [np.pad(x[:91, 8:72], ((37, 64), (0, 128)))] * 2)
    assert took(fast_paths(read_moved, x, out, -37, boundary=boundary), "tma", "tma")


def test_questions_see_through_a_layout(device):
    @ti.kernel
    def ask(x: ti.View, pool: ti.View, table: ti.View, out: ti.ViewMut):
        paged = pool.with_layout(Paged(table, 32, 64))
        views = [paged, *(x.with_layout(layout) for layout in (Moved(1, 8), Moved(1, -2), EverySecond(0, 0)))]
        assert [view.vector_size for view in views] == [8, 8, 2, 1]
        assert [view.as_tensor_map() is not None for view in (*views, paged.T)] == [True, True, True, False, False]
        out.write((0,), paged.as_linear_slice((18, 8), (1, 32)).read((0,), (32,)))

    @ti.kernel
    def across_pages(pool: ti.View, table: ti.View):
        pool.with_layout(Paged(table, 32, 64)).as_linear_slice((15, 0), (2, 64))

    pool, table, out = numbers(4, 16, 64), np.array([1, 3]), np.zeros(32, np.float16)
    device.run(ask[1], numbers(8, 128), pool, table, out)
    assert_array_equal(out, pool[3, 2, 8:40])
    with pytest.raises(ti.CompileError, match="the stride of axis 0"):
        device.run(across_pages[1], pool, table)
