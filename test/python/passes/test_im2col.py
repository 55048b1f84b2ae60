"""Products over im2col views, which TMA's im2col mode fetches. Small integers make every sum exact."""

import contextlib

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tileir as ti

from support.assembler import assemble
from support.chips import HAS_TMA, needs, took


@ti.kernel
def matmul(a: ti.View, b: ti.View, c: ti.ViewMut, row: int, column: int, *, bm: int, bn: int, bk: int, fill: int):
    """`a` is read from `(row, column)` on."""
    i, j = ti.block_id(0) * bm, ti.block_id(1) * bn
    acc = ti.zeros((bm, bn), ti.f32)
    for k in range(0, b.shape[0], bk):
        left = a.read_masked((row + i, column + k), (bm, bk), fill=fill)
        acc = ti.dot(left, b.read_checked((k, j), (bk, bn)), acc)
    c.write_checked((i, j), acc)


@ti.kernel
def convolve(x: ti.View, w: ti.View, c: ti.ViewMut):
    ti.assume(x.shape[3], multiple_of=64)
    a, i = x.im2col(3, padding=1), ti.block_id(0) * 128
    acc = ti.zeros((128, 256), ti.f32)
    for k in range(0, a.shape[1], 64):
        acc = ti.dot(a.read_checked((i, k), (128, 64)), w.read_checked((k, 0), (64, 256)), acc)
    c.write_checked((i, 0), acc)


def integers(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float16)


def patch_matrix(x, kernel, stride=(1, 1), padding=(0, 0), dilation=(1, 1), fill=0):
    padded = np.pad(
        x.astype(np.float32), [(0, 0), *((margin, margin) for margin in padding), (0, 0)], constant_values=fill
    )
    spans = [(taps - 1) * spacing + 1 for taps, spacing in zip(kernel, dilation)]
    if any(span > side for span, side in zip(spans, padded.shape[1:3])):
        return np.zeros((0, kernel[0] * kernel[1] * x.shape[3]), np.float32)
    windows = sliding_window_view(padded, spans, axis=(1, 2))
    taken = windows[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]
    return taken.transpose(0, 1, 2, 4, 5, 3).reshape(-1, kernel[0] * kernel[1] * x.shape[3])


def check(device, x, geometry, *, origin=(0, 0), tile=(64, 32, 64), fill=0, layer=lambda a: a, cluster=None):
    """Multiplies by random weights, with a tile of rows to spare, and gives how the images were read."""
    matrix = layer(patch_matrix(x, *geometry, fill=fill))
    rows, depth = (ti.cdiv(extent, side) * side for extent, side in zip(matrix.shape, tile[::2]))
    margin = 1024
    canvas = np.pad(matrix, margin, constant_values=fill)[margin + origin[0] :, margin + origin[1] :]
    w, c = integers(depth, 40), np.full((rows + tile[0], 40), np.nan, np.float32)
    a = layer(ti.view(device.put(x)).im2col(*geometry))
    constants = dict(zip(("bm", "bn", "bk"), tile), fill=fill)
    kernel = matmul.options(cluster=cluster)
    device.run(kernel[len(c) // tile[0], ti.cdiv(40, tile[1])], a, w, c, *origin, **constants)
    np.testing.assert_array_equal(c, canvas[: len(c), :depth] @ w.astype(np.float32))
    return kernel.compile(layer(ti.view(x).im2col(*geometry)), w, c, *origin, **constants).accesses[0]


SAME = (3, 3), (1, 1), (1, 1)


@pytest.mark.parametrize(
    "geometry",
    [
        SAME,
        ((2, 3), (2, 3), (0, 2), (1, 1)),
        ((3, 2), (1, 2), (3, 1), (2, 3)),
        ((1, 2), (8, 8), (127, 128), (1, 255)),  # every limit of the hardware at once
    ],
)
def test_geometries(device, geometry):
    for shape in ((3, 9, 13, 64), (2, 12, 7, 128)):
        assert took(check(device, integers(*shape), geometry).path, "tma")


@pytest.mark.parametrize("shape", [(70, 1, 1, 64), (2, 2, 150, 64), (1, 40, 40, 64)])
def test_tiles_across_many_images_or_within_a_row(device, shape):
    assert took(check(device, integers(*shape), SAME).path, "tma")


@pytest.mark.parametrize("channels", [72, 96, 32])
def test_tiles_across_taps_go_by_async_copies(device, channels):
    access = check(device, integers(2, 9, 7, channels), SAME)
    assert took((access.path, access.edge_path), "tma", "async")


@pytest.mark.parametrize("origin", [(-16, 0), (0, -64), (48, 16), (0, 512), (5, 3)])
def test_any_origin(device, origin):
    check(device, integers(2, 9, 7, 128), SAME, origin=origin)


def test_several_panels_and_boxes(device):
    """The last step's second panel lies past the matrix."""
    assert took(check(device, integers(3, 11, 13, 64), SAME, tile=(320, 16, 128)).path, "tma")


def test_images_with_gaps(device):
    assert took(check(device, integers(4, 12, 15, 80)[::2, 1:, ::2, 8:72], SAME).path, "tma")


@pytest.mark.parametrize("shape", [(2, 2, 9, 64), (2, 9, 1, 64), (2, 1, 1, 64)])
def test_images_smaller_than_the_filter_read_as_zeros(device, shape):
    assert took(check(device, integers(*shape), ((3, 3),)).path, "tma")


def test_transposed_matrix(device):
    assert took(check(device, integers(2, 9, 7, 64), SAME, layer=lambda a: a.T).path, "tma")


@pytest.mark.parametrize(
    ("shape", "geometry", "how", "path", "reason"),
    [
        ((2, 9, 7, 3), SAME, {}, "scalar", "multiple of only 2 bytes"),
        ((2, 20, 7, 64), ((2, 2), (9, 1)), {}, "async", "the stride is (9, 1)"),
        ((2, 3, 7, 64), ((1, 1), (8, 1), (128, 0)), {}, "async", "corners at (-128, 0) and (128, 0)"),
        ((2, 3, 7, 64), ((2, 1), (1, 1), (128, 0), (256, 1)), {}, "async", "last tap is (256, 0) pixels"),
        ((2, 9, 7, 64), SAME, {"fill": 2}, "vector", "the fill is not 0"),
        ((2, 9, 7, 64), SAME, {"layer": lambda a: a[:100]}, "async", "not a box"),
    ],
)
def test_what_tma_cannot_fetch(device, shape, geometry, how, path, reason):
    access = check(device, integers(*shape), geometry, **how)
    assert access.path == path and (reason in access.reason or not HAS_TMA)


@needs("clusters")
@pytest.mark.parametrize(("channels", "shared"), [(64, True), (72, False)])
def test_a_cluster_shares_images_that_have_no_edge_path(device, channels, shared):
    @ti.kernel
    def filters_first(x: ti.View, w: ti.View, c: ti.ViewMut):
        ti.assume(x.shape[3], multiple_of=channels)
        a, i, j = x.im2col(*SAME), ti.block_id(0) * 64, ti.block_id(1) * 128
        acc = ti.zeros((64, 128), ti.f32)
        for k in range(0, a.shape[1], 64):
            acc = ti.dot(w.read_checked((i, k), (64, 64)), a.read_checked((j, k), (128, 64)).T, acc)
        c.write_checked((i, j), acc)

    x, w, c = integers(3, 9, 8, channels), integers(128, 9 * channels), np.zeros((128, 216), np.float32)
    with ti.checking() if device.name == "cpu" else contextlib.nullcontext():
        device.run(filters_first[2, 2], x, w, c)
    np.testing.assert_array_equal(c, w.astype(np.float32) @ patch_matrix(x, *SAME).T)
    copies = [line for line in filters_first.compile(x, w, c).ptx.splitlines() if ".im2col" in line]
    assert copies and any("multicast" in line for line in copies) == shared


@pytest.mark.parametrize(("channels", "count"), [(128, 136), (72, 16)])
def test_the_library(device, channels, count):
    x, w = integers(2, 15, 12, channels), integers(count, 2, 3, channels)
    out = np.full((2, 8, 12, count), np.nan, np.float32)
    device.run(lambda x, w, out: ti.ops.conv2d(x, w, stride=(2, 1), padding=1, out=out), x, w, out)
    expected = patch_matrix(x, (2, 3), (2, 1), (1, 1)) @ w.reshape(count, -1).T.astype(np.float32)
    np.testing.assert_array_equal(out.reshape(-1, count), expected)


@needs("tma")
def test_whole_panels_leave_tma_alone(device):
    x, w, c = integers(2, 9, 13, 64), integers(576, 256), np.zeros((234, 256), np.float32)
    device.run(convolve[2], x, w, c)
    np.testing.assert_array_equal(c, patch_matrix(x, *SAME) @ w.astype(np.float32))
    compiled = convolve.compile(x, w, c)
    assert (compiled.accesses[0].path, compiled.accesses[0].edge_path) == ("tma", "tma")
    assert compiled.ptx.count(".im2col") == 1 and "cp.async.cg" not in compiled.ptx


def test_the_kernel_assembles_without_spills():
    report = assemble(
        convolve.compile(integers(2, 9, 13, 64), integers(576, 256), np.zeros((234, 256), np.float16)).ptx
    )
    assert not report.spilled_bytes and not report.serialised


def test_the_checker_finds_no_race():
    with ti.checking():
        for channels in (64, 96):
            x, w = integers(2, 7, 6, channels), integers(9 * channels, 32)
            c = np.zeros((84, 32), np.float32)
            matmul[2](ti.view(x).im2col(*SAME), w, c, 0, 0, bm=64, bn=32, bk=64, fill=0)
            np.testing.assert_array_equal(c, patch_matrix(x, *SAME) @ w.astype(np.float32))


@pytest.mark.parametrize(("dtype", "channels"), [(np.int8, 128), (np.float32, 32)])
def test_other_elements(device, dtype, channels):
    x, w = integers(2, 9, 7, channels).astype(dtype), integers(72, 3, 3, channels).astype(dtype)
    out = np.zeros((2, 9, 7, 72), np.int32 if dtype == np.int8 else dtype)
    device.run(lambda x, w, out: ti.ops.conv2d(x, w, padding=1, out=out), x, w, out)
    np.testing.assert_array_equal(out.reshape(-1, 72), patch_matrix(x, *SAME) @ w.reshape(72, -1).T)


def test_a_window_shares_the_asynchronous_edge_path(device):
    @ti.kernel
    def first_rows(a: ti.View, b: ti.View, c: ti.ViewMut, rows: int):
        part, i, acc = a.window((0, 0), (rows, a.shape[1])), ti.block_id(0) * 64, ti.zeros((64, 32), ti.f32)
        for k in range(0, a.shape[1], 64):
            acc = ti.dot(part.read_checked((i, k), (64, 64)), b.read_checked((k, 0), (64, 32)), acc)
        c.write_checked((i, 0), acc)

    a, b, c = integers(128, 192), integers(192, 32), np.full((128, 32), np.nan, np.float32)
    device.run(first_rows[2], a, b, c, 100)
    np.testing.assert_array_equal(c, np.pad(a[:100].astype(np.float32) @ b, ((0, 28), (0, 0))))
    access = first_rows.compile(a, b, c, 100).accesses[0]
    assert took((access.path, access.edge_path), "tma", "async")
