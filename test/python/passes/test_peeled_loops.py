"""The whole trips of a loop with many bounds tests run in a copy that has none."""

import re

import numpy as np
import pytest

import tileir as ti

from support.access_paths import aligned_copy

WIDTH = 1024


@ti.kernel
def combine(a: ti.View, b: ti.View, c: ti.View, out: ti.ViewMut, total: ti.ViewMut, first, end, shift):
    running = ti.zeros((WIDTH,))
    for at in range(first, end, WIDTH):
        value = a.read_masked((at,), (WIDTH,), fill=5) * b.read_checked((at + shift,), (WIDTH,))
        value += c.read_checked((at // 2,), (WIDTH,))
        running += value
        out.write_checked((at,), value)
    total.write((0,), running)


def taken(array, start, fill=0):
    places = start + np.arange(WIDTH)
    return np.where((places >= 0) & (places < len(array)), array[places.clip(0, len(array) - 1)], fill)


def arrays(lengths):
    rng = np.random.default_rng(0)
    return [aligned_copy(rng.integers(-9, 10, length), np.float32) for length in (*lengths, WIDTH)]


@pytest.mark.parametrize(
    ("first", "end", "shift", "lengths"),
    [
        (0, 3072, 0, (3072,) * 4),
        (0, 3100, 0, (3100,) * 4),
        (7, 3100, 1, (3100,) * 4),
        (0, 100, 0, (100,) * 4),
        (2048, 0, 0, (3072,) * 4),
        (-1, 3072, 1, (3072,) * 4),
        (0, 3072, -1, (3072,) * 4),
        (0, 3072, 1, (3072,) * 4),
        (0, 3072, 0, (3071, 3072, 3072, 3072)),
        (0, 3072, 0, (3072, 3072, 2047, 3072)),
        (0, 3072, 0, (3072, 3072, 2048, 3068)),
    ],
)
def test_any_trip_may_meet_a_boundary(device, checker, first, end, shift, lengths):
    a, b, c, out, total = arrays(lengths)
    expected, expected_total = out.copy(), np.zeros(WIDTH)
    for at in range(first, end, WIDTH):
        value, places = taken(a, at, 5) * taken(b, at + shift) + taken(c, at // 2), at + np.arange(WIDTH)
        kept = (places >= 0) & (places < len(out))
        expected[places[kept]], expected_total = value[kept], expected_total + value
    device.run(combine.options(warps=1)[1], a, b, c, out, total, first, end, shift)
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(total, expected_total)


def test_the_first_loop_tests_no_bounds():
    compiled = combine.options(warps=1).compile(*arrays((3100,) * 4), 0, 3100, 0)
    loops = re.findall(r"^( *)(%[^\n]* scf\.for .*?^\1})", compiled.ir("gpu"), re.MULTILINE | re.DOTALL)
    assert ["_if " in body for _, body in loops] == [False, True]
    assert all(access.edge_path for access in compiled.accesses)


def test_a_report_still_names_its_position(device):
    @ti.kernel
    def add(a: ti.View, b: ti.View, out: ti.ViewMut, end):
        for at in range(0, end, WIDTH):
            out.write((at,), a.read((at,), (WIDTH,)) + b.read((at,), (WIDTH,)))

    a, b, out, _ = arrays((3072, 3071, 3072))
    with pytest.raises(ti.OutOfBoundsError, match=r"position \(3071,\)"):
        device.run(add.options(warps=1)[1], a, b, out, 3072)


def test_each_array_of_a_list_has_its_own_bounds(device):
    @ti.kernel
    def running(xs: list[ti.View], a: ti.View, out: ti.ViewMut):
        total = ti.zeros((WIDTH,))
        for i in range(len(xs)):
            row = a.read_checked((i * WIDTH,), (WIDTH,))
            total += xs[i].read_checked((0,), (WIDTH,)) * row + a.read_checked((i,), (WIDTH,))
            out.write_checked((i * WIDTH,), total)

    *xs, a, out, _ = arrays((1024, 512, 256, 3072, 3072))
    device.run(running.options(warps=1)[1], xs, a, out)
    parts = [taken(x, 0) * taken(a, i * WIDTH) + taken(a, i) for i, x in enumerate(xs)]
    np.testing.assert_array_equal(out, np.cumsum(parts, axis=0).ravel())
