"""The sample matmul and softmax: right on every path, and assembled with no spill and no serialised wgmma."""

import ml_dtypes
import numpy as np
import pytest
from matmul import matmul
from softmax import softmax

import tileir as ti

from support.assembler import assemble
from support.chips import needs_hopper, took
from support.matmuls import bf16, multiply, operands, paths, tma_copy


@pytest.mark.parametrize("orders", ["CCC", "CFC", "FCC", "FFF"])
def test_each_storage_order_goes_by_tma(device, orders):
    a, b, c = operands(504, 520, 328, orders=orders, out=bf16)
    multiply(device, a, b, c)
    assert took(paths(matmul, a, b, c)[:2], "tma", "tma")


@pytest.mark.parametrize(("shape", "path"), [((255, 257, 259), "async"), ((130, 262, 134), "async")])
def test_strides_that_tma_cannot_take(device, shape, path):
    a, b, c = operands(*shape)
    multiply(device, a, b, c)
    assert paths(matmul, a, b, c)[:2] == [path, path]


@pytest.mark.parametrize("rows", [128 * 3, 128 * 18, 128 * 35])
def test_bands_and_clusters_cover_every_tile(device, rows):
    multiply(device, *operands(rows, 520, 64))


@pytest.mark.parametrize(
    "tile", [(16, 8, 16), (3, 5, 7), (64, 176, 80), (192, 80, 32), (256, 128, 64), (64, 512, 32), (80, 24, 48)]
)
def test_tiles_of_any_extent(device, tile):
    multiply(device, *operands(200, 264, 168), **dict(zip(("bm", "bn", "bk"), tile)))


@pytest.mark.parametrize("options", [{"warps": 2}, {"warps": 16}, {"stages": 1}, {"cluster": 1}, {"cluster": 4}])
def test_options_do_not_change_the_result(device, options):
    multiply(device, *operands(256, 200, 200), kernel=matmul.options(**options), bm=64, bn=64)


@pytest.mark.parametrize("cluster, columns", [(4, 112), (2, 72)])
def test_a_cluster_shares_out_a_tile_that_it_does_not_divide(device, checker, cluster, columns):
    a, b, c = operands(256, 200, 200, orders="CFC")
    multiply(device, a, b, c, kernel=(kernel := matmul.options(cluster=cluster)), bm=64, bn=columns)
    assert f"clusters of {cluster}" in kernel.compile(a, b, c, bm=64, bn=columns, target="sm_90a").explain()


@ti.kernel
def placed(a: ti.View, b: ti.View, c: ti.ViewMut, *, place):
    i, j = (64 * number for number in place(ti.block_id(0)))
    acc = ti.zeros((64, 64))
    for k in range(0, a.shape[1], 64):
        acc = ti.dot(a.read_checked((i, k), (64, 64)), b.read_checked((k, j), (64, 64)), acc)
    c.write_checked((i, j), acc)


@pytest.mark.parametrize(
    "place, cluster, shared",
    [
        (lambda id: (id // 2, id % 2), 4, 2),
        (lambda id: (id // 2, id % 2), 8, 2),
        (lambda id: (id % 4, id // 4), 4, 1),
        (lambda id: (id % 4, (id // 4) ^ (id & 1)), 4, 0),
    ],
)
def test_blocks_of_a_cluster_share_each_tile_with_those_that_load_it_too(device, checker, place, cluster, shared):
    (a, b, c), kernel = operands(256, 128, 64 * 9, orders="CFC"), placed.options(cluster=cluster, stages=2)
    device.run(kernel[8], a, b, c, place=place)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    assert kernel.compile(a, b, c, place=place, target="sm_90a").ptx.count("multicast::") == shared


@ti.kernel
def rows_by_control_flow(a: ti.View, b: ti.View, c: ti.ViewMut, order: ti.View, count: int, *, carried: bool):
    i = ti.block_id(0)
    if not carried and count > 0:
        i = order.read_checked((i,))
    for _ in range(count if carried else 1):
        acc = ti.zeros((128, 128))
        for k in range(0, a.shape[1], 64):
            acc = ti.dot(a.read_checked((i * 128, k), (128, 64)), b.read_checked((k, 0), (64, 128)), acc)
        c.write_checked((i * 128, 0), acc)
        i += 2 * carried


@pytest.mark.parametrize("carried", [False, True])
def test_a_cluster_does_not_share_a_tile_whose_place_comes_through_control_flow(device, carried):
    a, b, c = operands(256, 128, 128)
    device.run(rows_by_control_flow[2], a, b, c, np.array([1, 0]), 1, carried=carried)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))


@pytest.mark.parametrize("columns, order", [(112, "C"), (144, "F"), (176, "C"), (224, "F"), (240, "C")])
def test_a_result_leaves_in_chunks_of_unequal_width(device, checker, columns, order):
    multiply(device, *operands(128 * 3, 496, 128, orders=f"CF{order}", out=np.float16), bn=columns)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
@pytest.mark.parametrize("orders", ["CFC", "FCC"])
def test_other_elements(device, dtype, orders):
    multiply(device, *operands(144, 160, 400, dtype, orders), bm=64, bn=64, bk=160)


@pytest.mark.parametrize("orders", ["CCC", "CFC"])
@pytest.mark.parametrize("shape", [(512, 512, 512), (255, 257, 259)])
def test_matmul_assembles_cleanly(shape, orders):
    ptx = matmul.compile(*operands(*shape, orders=orders, out=bf16), target="sm_90a").ptx
    assert "wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16" in ptx
    assert ("cp.async.bulk.tensor" in ptx) == (shape[0] == 512)
    report = assemble(ptx)
    assert (report.spilled_bytes, report.stack_bytes, report.serialised) == (0, 0, False), report.text


def test_the_assembler_would_show_a_spill():
    assert assemble(matmul.options(warps=4).compile(*operands(512, 512, 512)).ptx).spilled_bytes > 0


@pytest.mark.parametrize(("columns", "width"), [(1000, 1024), (4096, 4096), (4099, 4099), (3, 3)])
def test_softmax(device, columns, width):
    x = np.random.default_rng(0).standard_normal((20, columns), np.float32)
    y = np.full_like(x, np.nan)
    device.run(softmax[20], x, y, width=width)
    exact = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(y, exact / exact.sum(axis=1, keepdims=True), rtol=2e-6)


@pytest.mark.parametrize("dtype", [np.int8, bf16, np.float32, np.float64])
@pytest.mark.parametrize("columns", [256, 250, 1])
def test_tma_copy_stops_at_the_last_column(device, dtype, columns):
    source = np.random.default_rng(0).integers(0, 100, (100, 256)).astype(dtype)
    destination = np.full_like(source, 101)
    device.run(tma_copy[2, 4], source[:, :columns], destination[:, :columns])
    np.testing.assert_array_equal(destination[:, :columns], source[:, :columns])
    assert (destination[:, columns:] == 101).all()


@needs_hopper("wgmma")
def test_small_tiles_that_only_multiply_keep_deep_stages():
    """A grid of one wave has no neighbours to hide its loads behind."""
    report = matmul.compile(*operands(512, 512, 512, out=bf16), bm=64, bn=64).explain()
    assert "2 blocks on an SM" in report and "6 of bf16[64, 64]" in report
