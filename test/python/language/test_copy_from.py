"""`copy_from` between views of one memory gives NumPy's result, or fails the launch."""

import inspect

import ml_dtypes
import numpy as np
import pytest

import tileir as ti

N = 10_000
OVERLAP = "copy_from: the source overlaps the destination"


@ti.kernel
def within(x: ti.ViewMut, *, sides):
    dst, src = sides(x)
    dst.copy_from(src)


@ti.kernel
def between(src: ti.View, dst: ti.ViewMut):
    dst.copy_from(src)


def cells(shape, dtype=np.int32):
    return np.random.default_rng(0).integers(0, 2 if dtype is bool else 16, shape).astype(dtype)


def copy_by(route, device, x, sides):
    if route == "one argument":
        device.run(within[1], x, sides=sides)
    else:
        device.run(between[1], *sides(x)[::-1])


ROUTES = pytest.mark.parametrize("route", ["one argument", "two arguments"])
HARMLESS = {
    "identical": ((N,), lambda x: (x, x)),
    "halves": ((N,), lambda x: (x[N // 2 :], x[: N // 2])),
    "interleaved": ((N,), lambda x: (x[1::2], x[::2])),
    "columns": ((70, 300), lambda x: (x[:, 150:], x[:, :150])),
    "shifted down": ((N,), lambda x: (x[:-1], x[1:])),
    "one piece": ((100,), lambda x: (x[1:], x[:-1])),
    "empty": ((1,), lambda x: (x[1:], x[:-1])),
}
HARMFUL = {
    "shifted up": ((N,), lambda x: (x[1:], x[:-1])),
    "reversed": ((N,), lambda x: (x, x[::-1])),
    "transposed": ((150, 150), lambda x: (x, x.T)),
    "rows shifted": ((70, 3, 40), lambda x: (x[1:], x[:-1])),
}


@ROUTES
@pytest.mark.parametrize("case", HARMLESS)
def test_a_harmless_overlap_is_copied(device, route, case):
    shape, sides = HARMLESS[case]
    x, expected = cells(shape), cells(shape)
    np.copyto(*sides(expected))
    copy_by(route, device, x, sides)
    np.testing.assert_array_equal(x, expected)


@ROUTES
@pytest.mark.parametrize("case", HARMFUL)
def test_a_harmful_overlap_fails_the_launch(device, route, case):
    shape, sides = HARMFUL[case]
    with pytest.raises(ti.OutOfBoundsError, match=OVERLAP) as caught:
        copy_by(route, device, cells(shape), sides)
    lines, first = inspect.getsourcelines(within if route == "one argument" else between)
    assert caught.value.where == (__file__, first + len(lines) - 1)
    assert f"shape {sides(cells(shape))[0].shape}" in caught.value.message


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float16, np.float64, ml_dtypes.float8_e4m3fn])
def test_overlaps_of_each_kind_of_element(device, dtype):
    x = cells(N, dtype)
    x[::7] = x[0] if np.dtype(dtype).kind in "biu" else np.nan
    expected = np.concatenate([x[1:], x[-1:]])
    device.run(between[1], x[1:], x[:-1])
    np.testing.assert_array_equal(x.astype(np.float64), expected.astype(np.float64))
    with pytest.raises(ti.OutOfBoundsError, match=OVERLAP):
        device.run(between[1], x[:-100], x[100:])


@pytest.mark.parametrize(
    "sides",
    [
        lambda x: (x, x.map(lambda _, other: other, x[::-1])),
        lambda x: (x, ti.computed(x.shape, ti.i32, lambda i: x.read_checked((N - 1 - i,)))),
        lambda x: (ti.sink(x.shape, ti.i32, lambda value, at: x.write((N - 1 - at[0],), value)), x),
    ],
    ids=["map", "computed", "sink"],
)
def test_an_overlap_through_a_function_fails_the_launch(device, sides):
    with pytest.raises(ti.OutOfBoundsError, match=OVERLAP):
        device.run(within[1], cells(N), sides=sides)


def test_a_view_is_mapped_in_place(device):
    x = cells(N)
    device.run(within[1], x, sides=lambda x: (x, x.map(lambda value: 3 * value + 1)))
    np.testing.assert_array_equal(x, 3 * cells(N) + 1)


def test_a_large_shared_buffer(device):
    @ti.kernel
    def shift(x: ti.ViewMut, to: int, start: int):
        buffer = ti.shared(40_000, ti.i8)
        buffer.copy_from(x)
        buffer.window((to,), (39_000,)).copy_from(buffer.window((start,), (39_000,)))
        x.copy_from(buffer)

    x, expected = cells(40_000, np.int8), cells(40_000, np.int8)
    expected[:39_000] = expected[1000:]
    device.run(shift[1], x, 0, 1000)
    np.testing.assert_array_equal(x, expected)
    with pytest.raises(ti.OutOfBoundsError, match=OVERLAP):
        device.run(shift[1], x, 1000, 0)


def test_separate_arrays_are_read_once():
    x = cells(N)
    apart, overlapping = (between.compile(x, dst).accesses for dst in (cells(N), x))
    assert (len(apart), len(overlapping)) == (2, 3)
