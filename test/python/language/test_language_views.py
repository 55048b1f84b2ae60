"""Every way of building a view, on the host and in a kernel, against a NumPy array of what each cell should read."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest

import tileir as ti
from tileir import language

FILL = -1
IOTA = np.arange(1, 61, dtype=np.int32).reshape(6, 10)


def read_all(view, shape, out, row):
    """The shape, then every cell, with one more on each side of the last axis."""
    for axis, extent in enumerate(view.shape):
        out.write((row, axis), extent)
    corner = (*[0] * (len(shape) - 1), -1)
    out.write((row, 6), view.read_masked(corner, (*shape[:-1], shape[-1] + 2), fill=FILL).reshape(-1))


def check(device, place, arrays, cases):
    """Each case is a function that builds a view of `arrays`, and the cells that the view should have."""
    expected = [np.asarray(cells) for _, cells in cases]
    padded = [np.pad(cells, [(0, 0)] * (cells.ndim - 1) + [(1, 1)], constant_values=FILL) for cells in expected]
    out = np.zeros((len(cases), 6 + max(cells.size for cells in padded)))
    views = [ti.view(device.put(array)) for array in arrays]
    if place == "host":
        given = [build(*views) for build, _ in cases]
        assert [view.shape for view in given] == [cells.shape for cells in expected]
    else:
        given = views

    @ti.kernel
    def run(out: ti.ViewMut, a=None, b=None, c=None, d=None, e=None, f=None, g=None, h=None, *, first: int):
        arguments = [view for view in (a, b, c, d, e, f, g, h) if view is not None]
        built = arguments if place == "host" else [build(*arguments) for build, _ in cases]
        for row, view in enumerate(built, first):
            read_all(view, expected[row].shape, out, row)

    for first in range(0, len(given), 8):
        device.run(run[1], out, *given[first : first + 8], first=first)
    for row, cells in enumerate(padded):
        assert out[row, : cells.ndim].tolist() == list(expected[row].shape), f"case {row}"
        np.testing.assert_array_equal(out[row, 6 : 6 + cells.size].reshape(cells.shape), cells, err_msg=f"case {row}")


def padded(x, widths):
    return np.pad(x, widths, constant_values=FILL)


both_places = pytest.mark.parametrize("place", ["host", "kernel"])


@both_places
def test_numpys_layouts(device, place):
    builds = [
        lambda v: v[1:-1, 8:2:-2],
        lambda v: v[::-1, -20:20:3],
        lambda v: v[-2, None, ..., 4:],
        lambda v: v.T.reshape((4, 15)),
        lambda v: v[:, :8].reshape(-1, 2, 4),
        lambda v: v[:, ::2].reshape(3, -1)[1:],
    ]
    cases = [(build, build(IOTA)) for build in builds]
    cases += [
        (lambda v: v[:1].broadcast_to((2, 3, 10)), np.broadcast_to(IOTA[:1], (2, 3, 10))),
        (lambda v: v.reshape(2, 3, 10).permute(2, 0, 1).flat(), IOTA.reshape(2, 3, 10).transpose(2, 0, 1).ravel()),
    ]
    check(device, place, [IOTA], cases)


@both_places
def test_windows_and_tiles(device, place):
    border = padded(IOTA, 2)
    modes = {"zero": "constant", "clamp": "edge", "wrap": "wrap", "reflect": "reflect"}
    cases = [
        (lambda v, rule=rule: v.window((-2, -12), (9, 25), rule), np.pad(IOTA, ((2, 1), (12, 3)), mode))
        for rule, mode in modes.items()
    ]
    cases += [
        (lambda v: v.window((1, 2), (3, 4)), IOTA[1:4, 2:6]),
        (lambda v: v.window((4, -2), (4, 5)).flat(), border[6:, :5].ravel()),
        (lambda v: v.window((9, 0), (2, 3), "zero"), np.zeros((2, 3))),
        (lambda v: v.window((-1, -1), (3, 3), (None, "clamp")), [[FILL] * 3, [1, 1, 2], [11, 11, 12]]),
        (lambda v: v.window((-2, -2), (10, 14))[1::2, ::-3], border[1::2, ::-3]),
        (lambda v: v.window((-2, -2), (10, 14)).T[-3], border.T[-3]),
        (lambda v: v[0].window((8,), (3,)).window((1,), (4,), "clamp"), [10, FILL, FILL, FILL]),
        (lambda v: v.tiled((4, 4)), padded(IOTA, ((0, 2), (0, 2))).reshape(2, 4, 3, 4).transpose(0, 2, 1, 3)),
        (lambda v: v[2:4].as_linear_slice(), IOTA[2:4].ravel()),
        (lambda v: v.as_linear_slice((1, 0), (2, 10)), IOTA[1:3].ravel()),
        (lambda v: v.as_linear_slice((1, 3), (4,)), IOTA[1, 3:7]),
    ]
    check(device, place, [IOTA], cases)


def im2col(x, kernel, stride, padding, dilation):
    x = padded(x, [(0, 0), *[(p, p) for p in padding], (0, 0)])
    reach = [d * (k - 1) + 1 for k, d in zip(kernel, dilation)]
    patches = np.lib.stride_tricks.sliding_window_view(x, reach, axis=(1, 2))
    patches = patches[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]].transpose(0, 1, 2, 4, 5, 3)
    return patches.reshape(np.prod(patches.shape[:3]), -1)


@dataclass(frozen=True)
class Paged(ti.Layout):
    table: ti.View
    tokens: int
    page: ti.Static[int]

    def shape(self):
        return (self.tokens, 5)

    def to_source(self, token, d):
        assert isinstance(self.page, int)
        return self.table.read_masked((token // self.page,), fill=-1), token % self.page, d


@dataclass(frozen=True)
class LowerTriangle(ti.Layout):
    size: int

    def shape(self):
        return (self.size, self.size)

    def to_source(self, row, column):
        return row * (row + 1) // 2 + column

    def is_in_bounds(self, row, column):
        return column <= row


@both_places
def test_im2col_and_users_layouts(device, place):
    images, pool = IOTA.reshape(2, 5, 3, 2), IOTA.reshape(6, 2, 5)
    triangle = np.full((4, 4), FILL)
    triangle[np.tril_indices(4)] = IOTA[0]
    cases = [
        (lambda v, _: v.reshape(images.shape).im2col(2, padding=1), im2col(images, (2, 2), (1, 1), (1, 1), (1, 1))),
        (
            lambda v, _: v.reshape(images.shape).im2col((2, 3), stride=(2, 1), padding=(0, 1), dilation=(2, 1)),
            im2col(images, (2, 3), (2, 1), (0, 1), (2, 1)),
        ),
        (
            lambda v, table: v.reshape(pool.shape).with_layout(Paged(table, 7, 2)),
            padded(pool[[4, 0, 3]].reshape(6, 5), ((0, 1), (0, 0))),
        ),
        (lambda v, _: v.flat().with_layout(LowerTriangle(4)), triangle),
    ]
    check(device, place, [IOTA, np.array([4, 0, 3], np.int32)], cases)


@ti.function
def leaky(value, slope):
    if value < 30:
        value = value * slope
    return value


@both_places
def test_views_backed_by_a_call(device, place):
    bias = np.arange(10, dtype=np.float32) / 4
    rows, columns = np.indices((3, 4))
    cases = [
        (lambda v, b: v.map(lambda x, bias, scale: x * scale + bias, b, 0.5), IOTA * 0.5 + bias),
        (lambda v, b: v.map(lambda x, first: x - first, v[:, :1]).T, (IOTA - IOTA[:, :1]).T),
        (lambda v, b: v.window((5, 8), (2, 3)).map(lambda x: x + 100), [[159, 160, FILL], [FILL] * 3]),
        (lambda v, b: v.map(leaky, 3).map(ti.minimum, 70), np.minimum(np.where(IOTA < 30, IOTA * 3, IOTA), 70)),
        (lambda v, b: ti.computed((3, 4), ti.f16, lambda i, j: i - j * 0.5), rows - columns * 0.5),
        (lambda v, b: ti.computed(b.shape, ti.f32, lambda i: b.read((9 - i,)) * 2), bias[::-1] * 2),
    ]
    check(device, place, [IOTA, bias], cases)


def test_a_mapped_view_has_the_type_of_its_function():
    view = ti.view(IOTA)
    assert [view.map(fn).dtype for fn in (lambda x: x > 0, lambda x: x / 2, abs)] == [ti.bool, ti.f32, ti.i32]


@both_places
def test_packed_values(device, place):
    words = np.array([[0xFEDCBA98, 0x76543210], [0x76543210, 0xFEDCBA98]], np.uint32)
    nibbles = np.array([[*range(8, 16), *range(8)], range(16)])
    signed, halves = (nibbles + 8) % 16 - 8, np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    scales, table = np.array([[2.0**18, 2.0**19], [1, 3]], np.float32), np.linspace(-2, 2, 16, dtype=np.float32)
    per_value = np.repeat(scales, 8, axis=1)
    cases = [
        (lambda w, s, t: ti.packed(w, "i4").decoded(global_scale=3.4), np.float32(3.4) * signed.astype(np.float32)),
        (lambda w, s, t: ti.packed(w, "e2m1").decoded(), np.concatenate([halves, -halves])[nibbles]),
        (
            lambda w, s, t: ti.packed(w, "i4").decoded(s, (1, 8), 2.0**-20, dtype=ti.f16),
            (signed * per_value * 2.0**-20).astype(np.float16),
        ),
        (lambda w, s, t: ti.packed(w, "u4").decoded(s, 8, zeros=8).T, ((nibbles - 8) * per_value).T),
        (
            lambda w, s, t: ti.packed(w, "u4").decoded(zeros=s, block=(1, 9)),
            nibbles - np.repeat(scales, 9, axis=1)[:, :16],
        ),
        (lambda w, s, t: ti.packed(w, "u4").decoded(table=t, global_scale=s[1, 1]), table[nibbles] * np.float32(3)),
        (lambda w, s, t: ti.packed(w.T, "i8", axis=0).decoded(), words.view(np.int8).T),
        (lambda w, s, t: ti.packed(w, "bf16").decoded(), words.view(ml_dtypes.bfloat16).astype(np.float32)),
    ]
    check(device, place, [words, scales, table], cases)


def test_run_time_indices_never_wrap(device):
    def at(n):
        return ti.block_id(0) + n

    cases = [
        (lambda v: v[at(-1)], [FILL] * 10),
        (lambda v: v[0, at(-2) : at(3)], [FILL, FILL, 1, 2, 3]),
        (lambda v: v[0, at(8) :], [9, 10]),
        (lambda v: v[0, 8 : at(12)], [9, 10, FILL, FILL]),
        (lambda v: v[0, :: at(-4)], [10, 6, 2]),
        (lambda v: v[0, at(1) : -2 : at(3)], [2, 5, 8]),
        (lambda v: v.window((at(5), at(-1)), (at(2), 3)), [[FILL, 51, 52], [FILL] * 3]),
    ]
    check(device, "kernel", [IOTA], cases)


@ti.kernel
def write_tile(x: ti.View, out: ti.ViewMut, *, wrap=None):
    (wrap(out) if wrap else out).write_checked((0, 0), x.read_checked((0, 0), (8, 16)))


@both_places
def test_on_write_sees_the_value_before_it_is_converted(device, place):
    def wrap(view):
        return view.on_write(lambda value: value * 2).on_write(lambda value, last: value + last, 0.25)[:, :8]

    x, out = IOTA.astype(np.float32) / 4, np.full((6, 10), 99, np.int8)
    if place == "host":
        device.run(write_tile[1], x, wrap(ti.view(device.put(out))))
    else:
        device.run(write_tile[1], x, out, wrap=wrap)
    np.testing.assert_array_equal(out, np.where(np.arange(10) < 8, ((x + 0.25) * 2).astype(np.int8), 99))


def test_side_inputs_may_be_read_only(device):
    def consume(value, coords, sums, weights):
        sums.atomic_add((coords[0],), value * weights.read((coords[1],)))

    weights, sums, out = np.arange(10, dtype=np.int32), np.zeros(6, np.int32), np.zeros((6, 10), np.int32)
    weights.flags.writeable = False
    device.run(write_tile[1], IOTA, ti.sink((5, 10), ti.i32, consume, device.put(sums), device.put(weights)))
    np.testing.assert_array_equal(sums, [*IOTA[:5] @ weights, 0])
    device.run(write_tile[1], IOTA, ti.view(device.put(out)).on_write(ti.maximum, device.put(weights)))
    np.testing.assert_array_equal(out, np.maximum(IOTA, weights))


def test_writes_past_a_boundary_are_dropped(device):
    out = np.zeros((4, 4), np.int32)
    device.run(write_tile[1], IOTA, ti.view(device.put(out))[1:3].window((-1, -1), (4, 6), "wrap"))
    np.testing.assert_array_equal(out, np.pad(IOTA[1:3, 1:5], ((1, 1), (0, 0))))


def test_gathers_scatters_and_atomics(device):
    @ti.kernel
    def run(x: ti.View, picks: ti.View, out: ti.ViewMut, counts: ti.ViewMut):
        rows, columns = picks.read((0,), (4,)), ti.arange(4) * 3
        out[0].write((0, 0), x.read_masked((rows[:, None], columns), fill=FILL))
        out[1].write((0, 0), x.read_masked((rows, 2), (4,), fill=FILL))
        out[2].write((0, 0), x.read_masked((1, rows), (4,), fill=FILL))
        out[3].write_checked((rows, 0), x.read((0, 0), (4, 4)))
        out[4].write_checked((rows, ti.arange(4)), 7)
        out[5].write((0, 0), x.is_in_bounds((rows, columns)))
        out[5].write((1, 0), counts.atomic_add((rows,), 5, order="acq_rel"))
        out[5].write((2, 0), counts.atomic_max((0,), ti.arange(4) * 7))
        out[5].write((3, 0), counts.atomic_cas((0,), 10, 3) * 100 + counts.atomic_exchange((0,), 4))
        counts.atomic_min((3,), -2)

    picks, out, counts = (
        np.array([3, -1, 0, 6], np.int32),
        np.zeros((6, 4, 4), np.int32),
        np.arange(5, 9, dtype=np.int32),
    )
    device.run(run[1], IOTA, picks, out, counts)
    border = padded(IOTA, 1)
    np.testing.assert_array_equal(out[0], border[picks + 1, 1:11:3])
    np.testing.assert_array_equal(out[1], border[picks + 1, 3:7])
    np.testing.assert_array_equal(out[2], border[2:6, picks + 1])
    np.testing.assert_array_equal(out[3], [IOTA[2, :4], [0] * 4, [0] * 4, IOTA[0, :4]])
    assert np.argwhere(out[4] == 7).tolist() == [[0, 2], [3, 0]]
    assert out[5].tolist() == [[1, 0, 1, 0], [8, 0, 5, 0], [10, 6, 7, 13], [1003, 0, 0, 0]]
    assert counts.tolist() == [4, 7, 14, -2]


def test_whole_views_and_copies(device):
    @ti.kernel
    def run(x: ti.View, out: ti.ViewMut, large: ti.View, large_copy: ti.ViewMut):
        first = ti.block_id(0) * 2
        buffer = ti.shared((2, 4), ti.f32)
        buffer.copy_from(x.window((4, 8), (2, 4)))
        out.window((0, 0), (2, 4)).write(buffer.read() + x[first : first + 2, first + 1 : first + 5].read())
        large_copy.copy_from(large.T)

    large = np.arange(150 * 70, dtype=np.int16).reshape(150, 70)
    out, large_copy = np.zeros((2, 4), np.int32), np.zeros((70, 150), np.float32)
    device.run(run[1], IOTA, out, large, large_copy)
    np.testing.assert_array_equal(out, np.pad(IOTA[4:, 8:], ((0, 0), (0, 2))) + IOTA[:2, 1:5])
    np.testing.assert_array_equal(large_copy, large.T)


def aligned(shape, dtype):
    memory = np.zeros(np.prod(shape) * np.dtype(dtype).itemsize + 16, np.uint8)
    return memory[-memory.ctypes.data % 16 :][: len(memory) - 16].view(dtype).reshape(shape)


@pytest.mark.parametrize(
    ("shape", "build", "vector_size", "has_tensor_map"),
    [
        ((8, 64), lambda v: v, 8, True),
        ((8, 66), lambda v: v, 2, False),
        ((8, 64), lambda v: v[1:, 8:40], 8, True),
        ((8, 64), lambda v: v[:, ::2], 1, False),
        ((8, 64), lambda v: v.T, 1, False),
        ((8, 64), lambda v: v.window((-1, 0), (4, 80), "zero"), 8, True),
        ((8, 64), lambda v: v.window((0, -4), (4, 80), "clamp"), 1, True),
        ((8, 64), lambda v: v.map(abs), 8, False),
    ],
)
def test_what_the_hardware_can_serve(shape, build, vector_size, has_tensor_map):
    answers = []

    def ask(view):
        answers.append((view.vector_size, view.as_tensor_map() is not None))

    @ti.kernel
    def run(x: ti.View, built: ti.View):
        ask(build(x))
        ask(built)

    x = aligned(shape, np.float16)
    ask(build(ti.view(x)))
    run.compile(x, build(ti.view(x)))
    assert answers == [(vector_size, has_tensor_map)] * 3


def structure_of(view):
    return language.flatten((view,))[0]


def test_sizes_and_origins_are_not_compiled_in_and_constants_are():
    def paged(tokens, page):
        return ti.view(IOTA.reshape(6, 2, 5)).with_layout(Paged(ti.view(np.zeros(3, np.int32)), tokens, page))

    def scaled(factor):
        return ti.view(IOTA).map(lambda x: x * factor)

    view = ti.view(IOTA)
    assert structure_of(view.window((-1, 2), (9, 3))) == structure_of(view.window((2, -5), (30, 30)))
    assert structure_of(view[::-1].T[2:].window((0, 0), (2, 2))) == structure_of(IOTA)
    assert structure_of(view.map(max, 1.0)) == structure_of(view.map(max, 2.0))
    assert structure_of(paged(7, 2)) == structure_of(paged(9, 2)) != structure_of(paged(7, 1))
    assert structure_of(scaled(2)) == structure_of(scaled(2))
    assert len({structure_of(scaled(factor)) for factor in (2, 2.0, 3, 0.0, -0.0)}) == 5


def test_a_host_reshape_finds_the_strides_that_numpy_does():
    rng = np.random.default_rng(0)
    for _ in range(300):
        x = np.zeros(rng.integers(1, 5, 4), np.int16).transpose(rng.permutation(4) if rng.random() < 0.3 else range(4))
        x = x[tuple(slice(None, None, step) for step in rng.choice([1, 1, 1, -1, 2], 4))]
        first = rng.choice([n for n in range(1, x.size + 1) if x.size % n == 0])
        expected = x.reshape(first, 1, -1)
        structure, (leaf, *_), _ = language.flatten((ti.view(x).reshape(first, 1, -1),))
        assert (structure == structure_of(x)) == np.shares_memory(x, expected)
        if np.shares_memory(x, expected):
            assert all(a == b for a, b, n in zip(leaf.strides, expected.strides, expected.shape) if n > 1)
