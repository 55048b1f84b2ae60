"""A product's result on its way out: under the next tile's products, or by lines where TMA cannot store it."""

import re

import numpy as np
import pytest
from matmul import grid, matmul

import tileir as ti

from support.chips import needs_hopper
from support.matmuls import bf16, is_deferred, multiply, operands

# More tiles than a card has SMs, so that blocks go on from one to the next.
ROWS, COLUMNS = 2200, 2104


@pytest.mark.parametrize("depth", [0, 8, 904])
@pytest.mark.parametrize(("bn", "out"), [(256, bf16), (256, np.float32), (128, np.float16), (208, bf16), (160, bf16)])
def test_every_tile_is_stored(device, depth, bn, out):
    a, b, c = operands(ROWS, COLUMNS, depth, out=out)
    multiply(device, a, b, c, bn=bn)
    assert is_deferred(matmul, a, b, c, bn=bn)


def scaled_and_shifted(value, by_row, by_column, residual):
    return value * by_row + by_column - residual


def test_an_earlier_tile_reads_its_own_operands(device):
    a, b, c = operands(ROWS, COLUMNS, 136)
    random = np.random.default_rng(1)
    others = [random.integers(-3, 4, shape).astype(np.float32) for shape in ((ROWS, 1), (COLUMNS,), c.shape)]

    def launch(a, b, c, *others):
        matmul[grid(ROWS, COLUMNS)](a, b, ti.view(c).on_write(scaled_and_shifted, *others))

    device.run(launch, a, b, c, *others)
    np.testing.assert_array_equal(c, scaled_and_shifted(a.astype(np.float32) @ b.astype(np.float32), *others))
    assert is_deferred(matmul, a, b, ti.view(c).on_write(scaled_and_shifted, *others))


@ti.kernel
def lower_triangle(a: ti.View, b: ti.View, c: ti.ViewMut, *, centred: bool):
    """The loop's length depends on the tile, and with `centred` each cell of the result on its whole row."""
    i, j = ti.block_id(0) * 128, ti.block_id(1) * 128
    acc = ti.zeros((128, 128), ti.f32)
    for k in range(ti.block_id(1) % 3 * 64, ti.block_id(0) % 11 * 64, 64):
        acc = ti.dot(a.read_checked((i, k), (128, 64)), b.read_checked((k, j), (64, 128)), acc)
    c.write_checked((i, j), acc - ti.max(acc, axis=1, keepdims=True) if centred else acc + i)


@pytest.mark.parametrize("centred", [False, True])
def test_loops_of_any_length(device, centred):
    a, b, c = operands(13 * 128, 12 * 128, 640)
    device.run(lower_triangle[13, 12], a, b, c, centred=centred)
    for row, column in np.ndindex(13, 12):
        i, j, k = (
            slice(row * 128, row * 128 + 128),
            slice(column * 128, column * 128 + 128),
            slice(column % 3 * 64, row % 11 * 64),
        )
        sums = a[i, k].astype(np.float32) @ b[k, j].astype(np.float32)
        np.testing.assert_array_equal(c[i, j], sums - sums.max(1, keepdims=True) if centred else sums + i.start)
    assert is_deferred(lower_triangle, a, b, c, centred=centred)


@pytest.mark.parametrize(("order", "rows", "columns"), [("C", 300, 515), ("F", 304, 520), ("F", 301, 520)])
@pytest.mark.parametrize("tile", [(128, 256), (64, 72)])
def test_results_that_wgmma_would_scatter(device, order, rows, columns, tile):
    a, b, _ = operands(rows, columns, 72, orders="CFC")
    memory = np.full((rows + 8, columns + 8), 7, bf16, order=order)
    c, constants = memory[:rows, :columns], dict(zip(("bm", "bn"), tile))
    with ti.checking():
        multiply(device, a, b, c, **constants)
    assert (memory[rows:] == 7).all() and (memory[:, columns:] == 7).all()
    ptx = matmul.compile(a, b, c, target="sm_90a", **constants).ptx
    assert re.search(r"st\.shared|stmatrix", ptx)


def test_a_narrow_result_stored_by_columns_leaves_shared_memory_in_vectors():
    ptx = matmul.compile(*operands(304, 520, 72, orders="CFF", out=bf16), target="sm_90a", bm=64, bn=32).ptx
    assert re.search(r"stmatrix\S*\.trans", ptx) and set(re.findall(r"ld\.shared(\S+)", ptx)) == {".v4.b32"}


@pytest.mark.parametrize("tile", [(128, 256), (256, 144)])
def test_a_result_stored_by_columns_goes_by_tma(device, tile):
    (a, b, c), constants = operands(ROWS, COLUMNS, 136, orders="CFF", out=bf16), dict(zip(("bm", "bn"), tile))
    with ti.checking():
        multiply(device, a, b, c, **constants)
    assert is_deferred(matmul, a, b, c, **constants)


def test_a_fixed_ring_keeps_its_room():
    a, b, c = operands(304, 515, 72, orders="CFC", out=bf16)
    assert not re.search(r"st\.shared|stmatrix", matmul.options(stages=4).compile(a, b, c, target="sm_90a").ptx)


@ti.kernel
def two_results(a: ti.View, b: ti.View, c: ti.ViewMut, d: ti.ViewMut):
    i, j = ti.block_id(0) * 128, ti.block_id(1) * 256
    acc = ti.zeros((128, 256), ti.f32)
    for k in range(0, a.shape[1], 64):
        acc = ti.dot(a.read_checked((i, k), (128, 64)), b.read_checked((k, j), (64, 256)), acc)
    c.write_checked((i, j), acc)
    d.write_checked((i, j), acc)


def test_a_staged_result_keeps_its_room(device):
    a, b, c = operands(304, 520, 72, out=bf16)
    d = np.zeros((304, 515), bf16)
    device.run(two_results.options(stages=3)[grid(304, 520)], a, b, c, d)
    np.testing.assert_array_equal(c, (a.astype(np.float32) @ b.astype(np.float32)).astype(bf16))
    np.testing.assert_array_equal(d, c[:, :515])


@needs_hopper("the shared memory for this ring, and TMA to stage for")
def test_a_fixed_ring_leaves_fewer_staging_buffers(device):
    multiply(device, *operands(304, 400, 72), kernel=matmul.options(stages=5), bn=176)


def test_lines_of_a_tile_whose_columns_warpgroups_share(device):
    multiply(device, *operands(304, 515, 264, orders="CFC", out=bf16), kernel=matmul.options(stages=1), bm=64, bk=256)


@pytest.mark.parametrize("bn", [256, 208])
def test_the_checker_finds_no_race(bn):
    with ti.checking():
        a, b, c = operands(640, 520, 904, out=bf16)
        matmul[grid(640, 520, bn=bn)](a, b, c, bn=bn)
    np.testing.assert_array_equal(c, (a.astype(np.float32) @ b.astype(np.float32)).astype(bf16))


@pytest.mark.parametrize(("bm", "bn"), [(128, 256), (64, 48), (128, 16)])
def test_a_16_bit_residual(device, bm, bn):
    a, b, c = operands(200, 296, 72)
    residual = np.random.default_rng(1).integers(-99, 100, c.shape).astype(bf16)

    def launch(a, b, c, residual):
        matmul[grid(200, 296, bm, bn)](a, b, ti.view(c).on_write(lambda x, y: x + y, residual), bm=bm, bn=bn)

    device.run(launch, a, b, c, residual)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32) + residual)


@ti.kernel
def transposed_products(a: ti.View, b: ti.View, c: ti.ViewMut, d: ti.ViewMut, *, tile: tuple):
    """One transpose is written, and the other is a dot's first operand."""
    left, right = a.read((0, 0), (tile[0], 32)), b.read((0, 0), (32, tile[1]))
    turned = ti.dot(left, right).astype(a.dtype).T
    c.write((0, 0), turned)
    d.write((0, 0), ti.dot(turned, left))


@pytest.mark.parametrize("tile", [(64, 64), (128, 80), (64, 40)])
def test_a_transposed_result(checker, device, tile):
    a, b, _ = operands(*tile, 32, np.float16)
    c, d = np.zeros(tile[::-1], np.float16), np.zeros((tile[1], 32), np.float32)
    device.run(transposed_products[1], a, b, c, d, tile=tile)
    np.testing.assert_array_equal(c, (a.astype(np.float32) @ b).T)
    np.testing.assert_array_equal(d, c.astype(np.float32) @ a)
    ptx = transposed_products.compile(a, b, c, d, tile=tile, target="sm_90a").ptx
    assert bool(re.search(r"stmatrix\S*\.trans", ptx)) == (tile[1] % 16 == 0)


@ti.kernel
def scaled_even_columns(a: ti.View, b: ti.View, rows: ti.View, table: ti.View, out: ti.ViewMut):
    pairs = ti.dot(a.read((0, 0), (128, 64)), b.read((0, 0), (64, 128))).reshape(128, 64, 2)
    scaled = pairs[..., 0] * table.read_checked((rows.read((0,), (128,)), 0), (64,))
    out.write((0, 0), ti.stack([scaled, pairs[..., 1]], axis=-1).reshape(128, 128))


def test_a_gather_beside_a_result_leaves_its_positions_in_registers(device):
    draw = np.random.default_rng(0)
    a, b = (draw.integers(-3, 4, shape).astype(np.float16) for shape in ((128, 64), (64, 128)))
    rows, table = draw.integers(0, 9, 128, np.int32), draw.integers(-3, 4, (9, 64)).astype(np.float32)
    expected, out = a.astype(np.float32) @ b, np.zeros((128, 128), np.float32)
    expected[:, ::2] *= table[rows]
    device.run(scaled_even_columns[1], a, b, rows, table, out)
    np.testing.assert_array_equal(out, expected)
    assert "st.shared" not in scaled_even_columns.compile(a, b, rows, table, out).ptx
