"""The user's own loops over tiles, and groups cut from one array, keep what the plain grid has."""

import itertools

import numpy as np
import pytest

import tileir as ti

from support.assembler import assemble
from support.matmuls import bf16, operands

BLOCKS = {"cpu": 2, "cuda": 5}


@ti.function
def product(a, b, i, j):
    acc = ti.zeros((128, 128))
    for k in range(0, a.shape[1], 64):
        acc = ti.dot(a.read_checked((i, k), (128, 64)), b.read_checked((k, j), (64, 128)), acc)
    return acc


def exact(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def explained(kernel, *args, **constants):
    compiled = kernel.compile(*args, target="sm_90a", **constants)
    assert not assemble(compiled.ptx).serialised
    return compiled.explain()


@ti.kernel
def grouped(x: ti.View, w: ti.View, edges: ti.View, out: ti.ViewMut, counts: ti.ViewMut):
    """As Triton's tutorial has it. A block's tiles lie in different groups, and it has none in some."""
    t, first, done, across = ti.block_id(0), 0, 0, ti.cdiv(out.shape[1], 128)
    for group in range(w.shape[0]):
        start, end = edges.read((group,)), edges.read((group + 1,))
        tiles = ti.cdiv(end - start, 128) * across
        while t >= first and t < first + tiles:
            at = (t - first) // across * 128, (t - first) % across * 128
            out[start:end].write_checked(at, product(x[start:end], w[group], *at) + group)
            t, done = t + ti.grid_size(0), done + 1
        counts.write((ti.block_id(0), group), done)
        first += tiles


@pytest.mark.parametrize("sizes", [[0, 0], [5], [150, 0, 9, 128, 300]])
def test_a_store_is_deferred_from_one_group_into_the_next(device, checker, sizes):
    edges, blocks = np.int32([0, *itertools.accumulate(sizes)]), BLOCKS[device.name] + 1
    x, b, out = operands(edges[-1] + 8, 256 * len(sizes), 328)
    x[edges[-1] :], out = np.nan, np.full((len(x), 256), -1, np.float32)
    w, counts = np.stack(np.hsplit(b, len(sizes))), np.zeros((blocks, len(sizes)), np.int64)
    device.run(grouped[blocks], x, w, edges, out, counts)
    parts = [exact(rows, w[group]) + group for group, rows in enumerate(np.split(x, edges[1:])[:-1])]
    np.testing.assert_array_equal(out, np.concatenate([*parts, np.full((8, 256), -1)]))
    assert counts.sum(0).tolist() == list(itertools.accumulate(2 * ti.cdiv(size, 128) for size in sizes))
    assert "stores deferred" in explained(grouped, x, w, edges, out, counts)


ORDERS = {
    "by rows": lambda t, down, across: (t // across, t % across),
    "by columns": lambda t, down, across: (t % down, t // down),
    "by difference": lambda t, down, across: (t // across, t - t // across * across),
    "repeating": lambda t, down, across: (t % down, t % across),
    "halting": lambda t, down, across: (t // 4 // across, t // 4 % across),
    "unequal divisors": lambda t, down, across: (t // (2 * across), t % across),
}


@ti.kernel
def updates(a: ti.View, b: ti.View, c: ti.ViewMut, *, order: str, step: int = 128):
    down, across = ti.cdiv(c.shape[0], 128), ti.cdiv(c.shape[1], 128)
    for t in range(ti.block_id(0), down * across, ti.grid_size(0)):
        i, j = (place * step for place in ORDERS[order](t, down, across))
        c.write_checked((i, j), product(a, b, i, j) + c.read_checked((i, j), (128, 128)))


@pytest.mark.parametrize(
    ("order", "step", "are_apart"),
    [
        *((order, 128, order.startswith("by")) for order in ORDERS),
        ("by rows", 64, False),
    ],
)
def test_an_update_is_deferred_only_where_trips_have_tiles_of_their_own(device, checker, order, step, are_apart):
    a, b, _ = operands(512, 256, 200)
    c = np.random.default_rng(1).integers(-9, 10, (512, 256)).astype(np.float32)
    expected, sums = c.copy(), exact(a, b)
    for t in range(8):
        tile = tuple(slice(place * step, place * step + 128) for place in ORDERS[order](t, 4, 2))
        expected[tile] += sums[tile]
    device.run(updates[BLOCKS[device.name] if are_apart else 1], a, b, c, order=order, step=step)
    np.testing.assert_array_equal(c, expected)
    assert ("stores deferred" in explained(updates, a, b, c, order=order, step=step)) == are_apart


@ti.kernel
def then_reads_back(a: ti.View, b: ti.View, c: ti.ViewMut, last: ti.ViewMut):
    for i in range(0, c.shape[0], 128):
        c.write((i, 0), product(a, b, i, 0))
    last.write((0, 0), c.read((c.shape[0] - 128, 0), (128, 128)).T)


def test_a_read_after_the_loop_follows_its_last_store(device, checker):
    (a, b, c), last = operands(384, 128, 200), np.zeros((128, 128), np.float32)
    device.run(then_reads_back[1], a, b, c, last)
    np.testing.assert_array_equal(last.T, exact(a, b)[-128:])


@ti.kernel
def from_the_bottom_up(a: ti.View, b: ti.View, c: ti.ViewMut):
    for t in range(c.shape[0] // 128):
        i = c.shape[0] - 128 - t * 128
        c.write((i, 0), product(a, b, i, 0) + c.read_checked((i, 0), (256, 128))[128:])


def test_a_larger_read_from_the_tiles_corner_sees_the_trip_before(device, checker):
    a, b, c = operands(384, 128, 128)
    device.run(from_the_bottom_up[1], a, b, c)
    np.testing.assert_array_equal(c, exact(a, b).reshape(3, 128, 128)[::-1].cumsum(0)[::-1].reshape(c.shape))


def test_tiles_whose_rows_run_on_into_each_other_keep_their_order(checker):
    (a, b, _), cells = operands(128, 256, 200), np.zeros(129 * 128, np.float32)
    c = np.lib.stride_tricks.as_strided(cells, (128, 256), (512, 4))
    updates[1](a, b, c, order="by rows")
    left, right = (half.ravel() for half in np.hsplit(exact(a, b), 2))
    np.testing.assert_array_equal(cells, np.pad(left, (0, 128)) + np.pad(right, (128, 0)))


@ti.kernel
def with_a_residual(a: ti.View, b: ti.View, residual: ti.View, c: ti.ViewMut, *, blocks: int):
    down = ti.cdiv(c.shape[0], 128)
    for t in range(ti.block_id(0), down * ti.cdiv(c.shape[1], 128), blocks):
        at = t % down * 128, t // down * 128
        c.write_checked(at, product(a, b, *at) + residual.read_checked(at, (128, 128)))


@pytest.mark.parametrize("blocks", [16, 17, 132])
def test_pairs_walk_by_a_constant_step(device, checker, blocks):
    a, b, c = operands(128 * 7, 128 * 3, 136)
    residual = np.random.default_rng(1).integers(-9, 10, c.shape).astype(bf16)
    device.run(with_a_residual[blocks], a, b, residual, c, blocks=blocks)
    np.testing.assert_array_equal(c, exact(a, b) + residual)
    text = explained(with_a_residual, a, b, residual, c, blocks=blocks)
    assert "clusters of 2, stores deferred" in text and "given up" not in text


@ti.kernel
def cut(a: ti.View, b: ti.View, c: ti.ViewMut, rows: int, columns: int, *, form: str):
    x, y = a[8 : 8 + rows], b[:, :columns]
    acc = product(x[:, : rows - 4] if form == "depth" else x, y, 0, 0)
    if form == "centred rows":
        acc -= ti.max(acc, axis=1, keepdims=True)
    elif form == "centred columns":
        acc -= ti.max(acc, axis=0, keepdims=True)
    elif form == "last row":
        acc += acc[127:]
    if form == "transposed":
        c[:columns, :rows].write_checked((0, 0), acc.T)
    else:
        c[: rows + (form == "a row more"), :columns].write_checked((0, 0), acc)


@pytest.mark.parametrize(
    ("form", "reads_on"),
    [
        ("plain", [True, True]),
        ("transposed", [True, True]),
        ("centred rows", [True, False]),
        ("centred columns", [False, True]),
        ("last row", [False, True]),
        ("a row more", [False, True]),
        ("depth", [False, True]),
    ],
)
def test_an_operand_reads_past_its_view_only_where_no_result_shows_it(device, checker, form, reads_on):
    (a, b, _), rows, columns = operands(144, 128, 128), 100, 72
    a[8 + rows :], b[:, columns:], c = np.nan, np.nan, np.zeros((128, 128), np.float32)
    sums = exact(np.nan_to_num(a[8:136].astype(np.float32)), np.nan_to_num(b.astype(np.float32)))
    expected = {
        "centred rows": sums - sums.max(1, keepdims=True),
        "centred columns": sums - sums.max(0),
        "depth": exact(a[8:136, : rows - 4], b[: rows - 4]),
    }.get(form, sums)[:rows, :columns]
    expected = np.pad(expected, ((0, 128 - rows), (0, 128 - columns)))
    device.run(cut[1], a, b, c, rows, columns, form=form)
    np.testing.assert_array_equal(c, expected.T if form == "transposed" else expected)
    accesses = cut.compile(a, b, c, rows, columns, form=form, target="sm_90a").accesses
    assert [access.edge_path == "tma" for access in accesses[:2]] == reads_on


@ti.kernel
def up_to_a_count(a: ti.View, b: ti.View, c: ti.ViewMut, count: ti.View, *, form: str):
    if form == "while True":
        t = ti.block_id(0)
        while True:
            if t >= count.read((0,)):
                break
            c.write_checked((t * 128, 0), product(a, b, t * 128, 0))
            t += ti.grid_size(0)
    else:
        for t in range(ti.block_id(0), ti.cdiv(c.shape[0], 128), ti.grid_size(0)):
            if t >= count.read((0,)):
                if form == "return":
                    return
                break
            c.write_checked((t * 128, 0), product(a, b, t * 128, 0))


@pytest.mark.parametrize("form", ["break", "return", "while True"])
def test_a_loop_that_ends_at_a_count_in_memory(device, checker, form):
    (a, b, c), count = operands(128 * 7, 128, 320), np.int32([5])
    c[:] = 0
    device.run(up_to_a_count[2], a, b, c, count, form=form)
    np.testing.assert_array_equal(c, exact(a, b) * (np.arange(128 * 7) < 128 * 5)[:, None])
    text = up_to_a_count.compile(a, b, c, count, form=form, target="sm_90a").explain()
    assert ("the first trip of a `while True`" if form == "while True" else "stores deferred") in text
