"""Overlapping loads at constant distances from aligned vectors, and accesses of different widths."""

import numpy as np
import pytest

import tileir as ti

from support.access_paths import aligned_copy


@ti.kernel
def taps(x: ti.View, out: ti.ViewMut, *, distances: tuple, fill: int):
    row, column = ti.block_id(0) * 2, ti.block_id(1) * 512
    for plane, distance in enumerate(distances):
        out.write_checked((plane, row, column), x.read_masked((row, column + distance), (2, 512), fill=fill))


def shifted(x, distance, fill, shape):
    padded = np.pad(x, ((0, shape[0] - len(x)), (32, shape[1] - x.shape[1] + 32)), constant_values=fill)
    return padded[:, 32 + distance :][:, : shape[1]]


@pytest.mark.parametrize("dtype, fill", [(np.float16, 0), (np.float32, 7), (np.int8, 0)])
def test_taps_are_right_at_every_edge(device, checker, dtype, fill):
    x, distances = aligned_copy(np.random.default_rng(0).integers(1, 99, (3, 1040)), dtype), (-17, -3, 0, 2)
    out = aligned_copy(np.zeros((4, 4, 1056)), dtype)
    device.run(taps.options(warps=2)[2, 3], x, out, distances=distances, fill=fill)
    np.testing.assert_array_equal(out, [shifted(x, distance, fill, out.shape[1:]) for distance in distances])


def test_a_window_hides_what_the_vectors_around_it_hold(device, checker):
    @ti.kernel
    def windowed(x: ti.View, out: ti.ViewMut, length):
        out.write_checked((0,), x.window((1,), (length,)).read_checked((-3,), (1024,)))

    x, out = aligned_copy(np.arange(1, 1025), np.float16), aligned_copy(np.ones(1024), np.float16)
    device.run(windowed[1], x, out, 1001)
    np.testing.assert_array_equal(out, np.pad(x[1:1002], (3, 20)))


def test_overlapping_taps_share_their_vectors():
    x, out = aligned_copy(np.zeros((2, 512)), np.float16), aligned_copy(np.zeros((4, 2, 512)), np.float16)
    ptx = taps.options(warps=4).compile(x, out, distances=(0, -1, -2, -3), fill=0).ptx
    assert ptx.count("ld.global") == ptx.count("ld.global.v4") == 2


@pytest.mark.parametrize("source, result", [(np.float16, np.int8), (np.int8, np.float32), (np.float32, np.int8)])
def test_a_cast_between_widths_needs_no_shared_memory(source, result):
    @ti.kernel
    def cast(x: ti.View, out: ti.ViewMut):
        out.write_checked((0,), x.read_checked((0,), (4096,)))

    compiled = cast.compile(aligned_copy(np.zeros(4096), source), aligned_copy(np.zeros(4096), result))
    assert " 0 bytes of shared memory" in compiled.explain()
    assert [access.path for access in compiled.accesses] == ["vector", "vector"]


@pytest.mark.parametrize("boundary, mode", [("clamp", "edge"), ("wrap", "wrap"), ("reflect", "reflect")])
def test_inner_tiles_of_a_window_keep_vectors(device, checker, boundary, mode):
    @ti.kernel
    def padded(x: ti.View, out: ti.ViewMut):
        at = 0, ti.block_id(0) * 64
        out.write_checked(at, x.window((-1, -65), out.shape, boundary).read_checked(at, (4, 64)))

    x = aligned_copy(np.arange(2 * 192).reshape(2, 192), np.float16)
    out = aligned_copy(np.zeros((4, 448)), np.float16)
    device.run(padded[7], x, out)
    np.testing.assert_array_equal(out, np.pad(x, ((1, 1), (65, 191)), mode))
    assert padded.compile(x, out).accesses[0].path == "vector"
    margin = ti.view(x).window((-8, -8), (18, 208), boundary)
    assert taps.compile(margin, out[None], distances=(0,), fill=0).accesses[0].path == "vector"
