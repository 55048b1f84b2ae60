"""Views backed by calls, packed values, scatters, atomics, reporting accesses, and the order of accesses."""

import inspect
import itertools
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tileir as ti

from support.access_paths import (
    pitched,
    read_as_operand,
    read_plainly,
    read_tile,
    write_as_product,
    write_plainly,
    write_tile,
)
from support.chips import took

MIN, MAX = -(2**63), 2**63 - 1
plain_and_operand = pytest.mark.parametrize("kernel", [read_plainly, read_as_operand], ids=["plain", "operand"])


def iota(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def framed(values, corner, shape, fill=0):
    """`values` at `corner` of an array full of `fill`."""
    return np.pad(
        values, [(at, n - at - have) for at, n, have in zip(corner, shape, values.shape)], constant_values=fill
    )


def read_around(device, kernel, view, fill=-1):
    """A 16 x 16 tile in which the view starts at (1, 2)."""
    return read_tile(device, kernel, view, (-1, -2), (16, 16), fill)[0]


def around(values, fill=-1):
    return framed(values, (1, 2), (16, 16), fill)


# Views backed by a call


@plain_and_operand
def test_computed_under_a_window(device, kernel):
    view = ti.computed((5, 6), ti.f32, lambda i, j: 10 * i + j)
    table = 10 * np.arange(5)[:, None] + np.arange(6)
    expected = np.pad(np.pad(table, ((2, 1), (0, 0)), "reflect"), ((0, 0), (1, 2)))
    assert_array_equal(
        read_around(device, kernel, view.window((-2, -1), (8, 9), ("reflect", "zero"))), around(expected)
    )


@plain_and_operand
def test_map_broadcasts_its_other_arguments_and_leaves_the_fill_alone(device, kernel):
    x, row, column = iota(5, 7), iota(7) + 1, iota(5, 1) * 100
    view = ti.view(device.put(x)).map(lambda v, r, c, s: v * r + c + s, device.put(row), device.put(column), 0.5)
    assert_array_equal(read_around(device, kernel, view), around(x * row + column + 0.5))
    assert_array_equal(read_around(device, kernel, view, fill=0), around(x * row + column + 0.5, 0))


@pytest.mark.parametrize("boundary", [None, "zero", "clamp"])
def test_map_under_and_over_a_window(device, boundary):
    x = iota(3, 4)
    view, place = ti.view(device.put(x)), ((-1, -2), (6, 8), boundary)

    def padded(values, zero):
        if boundary == "clamp":
            return np.pad(values, ((1, 2), (2, 2)), "edge")
        return np.pad(values, ((1, 2), (2, 2)), constant_values=zero if boundary else -1)

    under, over = view.map(lambda v: v + 5).window(*place), view.window(*place).map(lambda v: v + 5)
    assert_array_equal(read_around(device, read_plainly, under), around(padded(x + 5, zero=0)))
    assert_array_equal(read_around(device, read_plainly, over), around(padded(x + 5, zero=5)))


def test_corner_is_refused_if_one_axis_has_no_boundary(device):
    view = ti.view(device.put(iota(2, 2) + 1)).window((-1, -1), (3, 3), (None, "zero"))
    assert_array_equal(read_around(device, read_plainly, view), around(np.array([[-1, -1, -1], [0, 1, 2], [0, 3, 4]])))


def test_calls_made_in_the_kernel_nest_and_capture_run_time_values(device):
    @ti.kernel
    def kernel(x: ti.View, order: ti.View, out: ti.ViewMut, known: ti.ViewMut, scale, count):
        picked = ti.computed((count,), ti.f32, lambda i: x.read_masked((order.read_checked((i,)),), fill=1000))
        view = picked.map(lambda v: v * scale).map(lambda v, w: (v + w).astype(ti.i32), picked[::-1])
        out.write((0,), view.read_masked((-1,), (8,), fill=-1))
        known.write((0,), view.is_in_bounds((ti.arange(8) - 1,)))

    x, order, out, known = iota(6) * 10, np.array([5, 0, 9, 2, -1, 3]), np.zeros(8, np.int32), np.zeros(8, bool)
    device.run(kernel[1], x, order, out, known, 2.0, 5)
    assert_array_equal(out, [-1, 1100, 20, 3000, 40, 2050, -1, -1])
    assert_array_equal(known, out != -1)


@pytest.mark.parametrize("kernel", [write_plainly, write_as_product], ids=["plain", "product"])
def test_on_write_gets_the_value_before_it_is_converted(device, kernel):
    out, bias, values = pitched(np.full((70, 48), 7), np.int8), iota(48) - 20, iota(64, 32) % 50 * 16
    view = ti.view(device.put(out)).on_write(lambda v, b: v / 16 + b, device.put(bias))
    write_tile(device, kernel, view, (8, 32), values)
    assert_array_equal(out, framed(values[:62, :16] / 16 + bias[32:], (8, 32), out.shape, 7))


def test_on_write_under_and_over_a_window(device):
    values, place = iota(8, 8), ((-1, 2), (4, 5), "clamp")
    out = np.full((4, 5), -1, np.float32)
    view, beside = ti.view(device.put(out)), iota(4, 5) * 100
    write_tile(
        device, write_plainly, view.on_write(lambda v, b: v + b, device.put(beside)).window(*place), (0, 0), values
    )
    assert_array_equal(out, framed(values[1:4, :3] + beside[:3, 2:], (0, 2), (4, 5), -1))
    write_tile(
        device, write_plainly, view.window(*place).on_write(lambda v, b: v + b, device.put(beside)), (0, 0), values
    )
    assert_array_equal(out, framed(values[1:4, :3] + beside[1:, :3], (0, 2), (4, 5), -1))


def test_on_write_layers_apply_from_the_top_down(device):
    out = np.zeros((4, 4), np.float32)
    view = ti.view(device.put(out)).on_write(lambda v: v + 1).T.on_write(lambda v: v * 10)
    write_tile(device, write_plainly, view, (0, 0), iota(4, 4))
    assert_array_equal(out, iota(4, 4).T * 10 + 1)


@pytest.mark.parametrize("kernel", [write_plainly, write_as_product], ids=["plain", "product"])
def test_sink_is_called_once_for_each_cell_in_bounds(device, kernel):
    def consume(value, coords, transposed, row_sums, calls):
        transposed.write_checked(coords[::-1], value)
        row_sums.atomic_add((coords[0],), value)
        calls.atomic_add((0,), 1)

    transposed, row_sums, calls = np.zeros((16, 16), np.float32), np.zeros(16, np.float32), np.zeros(1, np.int32)
    sink, values = ti.sink((5, 6), ti.f32, consume, *map(device.put, (transposed, row_sums, calls))), iota(64, 16)
    device.run(kernel[1], sink.window((-1, 2), (9, 9), "wrap"), values, 0, 0, shape=values.shape)
    expected = framed(values[1:6, :4], (0, 2), (16, 16))
    assert_array_equal(transposed, expected.T)
    assert_array_equal(row_sums, expected.sum(axis=1))
    assert calls[0] == 20


def test_function_reports_only_in_lanes_that_are_in_bounds(device):
    x = ti.view(device.put(iota(3, 4)))
    assert_array_equal(
        read_around(device, read_plainly, ti.computed((3, 4), ti.f32, lambda i, j: x.read((i, j)))), around(iota(3, 4))
    )
    with pytest.raises(ti.OutOfBoundsError, match=r"position \(3, \d\)"):
        read_around(device, read_plainly, ti.computed((4, 4), ti.f32, lambda i, j: x.read((i, j))))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x: x.on_write(lambda v: v).atomic_add((0,), 1), "atomic_add needs cells that lie in memory"),
        (lambda x: x.map(lambda v: v).as_linear_slice(), "as_linear_slice needs cells that lie in memory"),
        (lambda x: x.map(lambda v: v).tensor_map_load(ti.barrier(), ti.shared(8, x.dtype), (0,)), "made by map"),
        (lambda x: x.map(lambda v: v).write_checked((0,), 1), "read-only"),
        (lambda x: ti.sink((4,), ti.i32, lambda value, coords: None).read_checked((0,)), "cannot be read"),
        (lambda x: ti.packed(x, "i4").flat(), r"\.decoded"),
        (lambda x: ti.packed(x, "i4").decoded().write_checked((0,), 1), "read-only"),
    ],
)
def test_what_needs_memory_is_refused_on_a_call(use, message):
    @ti.kernel
    def kernel(x: ti.ViewMut):
        use(x)

    with pytest.raises(ti.CompileError, match=message):
        kernel.compile(np.zeros(8, np.int32))


# Packed values

FLOAT_FORMATS = {
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e8m0": ml_dtypes.float8_e8m0fnu,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
}
FORMATS = ["i8", "i4", "i2", "u8", "u4", "u2", *FLOAT_FORMATS]


def bits_of(format):
    return ml_dtypes.finfo(FLOAT_FORMATS[format]).bits if format in FLOAT_FORMATS else int(format[1:])


def pack(codes, bits, word, axis):
    rows = np.moveaxis(codes, axis, -1)
    digits = (rows[..., None] >> np.arange(bits) & 1).reshape(*rows.shape[:-1], -1)
    words = np.ascontiguousarray(np.packbits(digits, axis=-1, bitorder="little")).view(word)
    return np.ascontiguousarray(np.moveaxis(words, -1, axis))


def meaning(codes, format):
    bits = bits_of(format)
    if format in FLOAT_FORMATS:
        return codes.astype(f"u{max(bits // 8, 1)}").view(FLOAT_FORMATS[format]).astype(np.float32)
    return (codes - (codes >> bits - 1 << bits) * (format[0] == "i")).astype(np.float32)


@ti.kernel
def read_two(first: ti.View, second: ti.View, out: ti.ViewMut):
    out[0].write_checked((0, 0), first.read_masked((-1, -2), (18, 20), fill=-1))
    out[1].write_checked((0, 0), second.read_masked((-1, -2), (18, 20), fill=-1))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("format", FORMATS)
def test_format_in_bytes_and_in_words(device, format):
    bits, random = bits_of(format), np.random.default_rng(0)
    codes = (random.permutation(256) % 2**bits if bits <= 8 else random.integers(0, 2**bits, 256)).reshape(16, 16)
    kinds = [(np.int8, 0), (np.uint32, 1)] if FORMATS.index(format) % 2 else [(np.uint8, 1), (np.int32, 0)]
    views = [ti.packed(device.put(pack(codes, bits, word, axis)), format, axis).decoded() for word, axis in kinds]
    out = np.zeros((2, 18, 20), np.float32)
    device.run(read_two[1], *views, out)
    expected = framed(meaning(codes, format), (1, 2), (18, 20), -1)
    assert_array_equal(out, [expected, expected])
    assert (np.signbit(out) == np.signbit(expected))[:, expected == 0].all()


@pytest.mark.parametrize(
    "levels", list(itertools.product([False, True], repeat=4)), ids=lambda on: "".join(map(str, map(int, on)))
)
def test_each_level_present_and_absent(device, levels):
    random, block = np.random.default_rng(0), (3, 5)
    codes = random.integers(0, 16, (7, 8))
    table, scales, zeros = (random.standard_normal(shape, np.float32) for shape in (16, (3, 2), (3, 2)))
    given = {"table": table, "zeros": zeros, "scales": scales, "global_scale": np.array([0.3], np.float32)}
    given = dict(itertools.compress(given.items(), levels))

    def spread(name, absent):
        return given[name].repeat(3, axis=0).repeat(5, axis=1)[:7, :8] if name in given else np.float32(absent)

    values = table[codes] if "table" in given else meaning(codes, "i4")
    expected = (values - spread("zeros", 0)) * spread("scales", 1) * given.get("global_scale", np.float32(1))
    view = ti.packed(device.put(pack(codes, 4, np.uint8, 1)), "i4").decoded(
        block=block, dtype=ti.f16, **{name: device.put(level) for name, level in given.items()}
    )
    assert_array_equal(read_around(device, read_plainly, view), around(expected.astype(np.float16)))


@plain_and_operand
def test_scales_and_zeros_that_are_packed_themselves(device, kernel):
    random = np.random.default_rng(0)
    codes, zeros, scales = (
        random.integers(0, 16, (8, 8)),
        random.integers(0, 16, (2, 8)),
        random.integers(120, 130, (2, 8)),
    )

    def decoded(codes, format, word, axis, **levels):
        return ti.packed(device.put(pack(codes, bits_of(format), word, axis)), format, axis).decoded(**levels)

    levels = {"zeros": decoded(zeros, "u4", np.int32, 1), "scales": decoded(scales, "e8m0", np.uint32, 1)}
    view = decoded(codes, "u4", np.int32, 0, block=(4, 1), **levels)
    expected = (codes - zeros.repeat(4, axis=0)) * 2.0 ** (scales.repeat(4, axis=0) - 127)
    assert_array_equal(read_around(device, kernel, view), around(expected))


def test_windows_under_and_over_packed_values(device):
    codes = np.random.default_rng(0).integers(1, 16, (4, 6))
    words = ti.view(device.put(pack(codes, 4, np.uint8, 1))).window((-1, -1), (5, 5), (None, "zero"))
    view = ti.packed(words, "u4").decoded(zeros=0.5, block=(1, 2)).window((0, -1), (6, 12), "zero")
    inner = np.pad(np.pad(codes, ((0, 0), (2, 2))) - 0.5, ((1, 0), (0, 0)), constant_values=-1)
    assert_array_equal(read_around(device, read_plainly, view), around(np.pad(inner, ((0, 1), (1, 1)))))


def test_copy_from_decodes_what_the_kernel_packs(device):
    @ti.kernel
    def dequantise(words: ti.View, scales: ti.View, out: ti.ViewMut, factor):
        out.copy_from(ti.packed(words, "e2m1").decoded(scales, (1, 16), global_scale=factor))

    random = np.random.default_rng(0)
    codes, scales = random.integers(0, 16, (5, 200)), random.uniform(1, 9, (5, 13)).astype(ml_dtypes.float8_e4m3fn)
    out = np.zeros((5, 200), np.float32)
    device.run(dequantise[1], pack(codes, 4, np.uint32, 1), scales, out, 0.25)
    assert_array_equal(out, meaning(codes, "e2m1") * scales.astype(np.float32).repeat(16, axis=1)[:, :200] / 4)


# Scatters and atomics


def test_scatters_of_elements_rows_and_columns(device):
    @ti.kernel
    def scatter(values: ti.View, places: ti.View, out: ti.ViewMut):
        tile, at = values.read((0, 0), (6, 8)), places.read((0,), (6,))
        out[0].write_checked((at[:, None], 7 - ti.arange(8)[None, :]), tile)
        out[1].write_checked((at, 0), tile)
        out[2].write_checked((0, at), tile.T)

    values, places, out = iota(6, 8) + 1, np.array([3, -1, 7, 8, 0, 2**40]), np.zeros((3, 8, 8), np.float32)
    device.run(scatter[1], values, places, out)
    rows = np.zeros((8, 8))
    rows[[3, 7, 0]] = values[[0, 2, 4]]
    assert_array_equal(out, [rows[:, ::-1], rows, rows.T])


ATOMIC_ELEMENTS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", ml_dtypes.bfloat16, "f4", "f8"]


@ti.kernel
def every_atomic(cells: ti.ViewMut, values: ti.View, guesses: ti.View, olds: ti.ViewMut):
    tile = values.read((0,), (24,))
    for row, kind in enumerate(["add", "max", "min", "exchange"]):
        olds.write((row, 0), getattr(cells, f"atomic_{kind}")((row, -2), tile))
    olds.write((4, 0), cells.atomic_cas((4, -2), guesses.read((0,), (24,)), tile))


@pytest.mark.parametrize("dtype", [np.dtype(element) for element in ATOMIC_ELEMENTS], ids=str)
def test_atomics_give_old_values_and_drop_what_is_outside(device, dtype):
    random = np.random.default_rng(0)

    def draw(*shape):
        if dtype.kind in "iu":
            return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
        return random.normal(0, 9, shape).astype(dtype)

    memory, values, guesses, olds = draw(5, 32), draw(24), draw(24), np.ones((5, 24), dtype)
    expected, inside = memory.copy(), slice(5, 24)
    old, new = memory[:, inside].copy(), values[2:21]
    guesses[2:21:2] = old[4, ::2]
    swapped = np.where(guesses[2:21] == old[4], new, old[4])
    expected[:, inside] = [old[0] + new, np.maximum(old[1], new), np.minimum(old[2], new), new, swapped]
    device.run(every_atomic[1], memory[:, inside], values, guesses, olds)
    assert memory.tobytes() == expected.tobytes()
    assert olds.tobytes() == np.pad(old, ((0, 0), (2, 3))).tobytes()


def test_atomic_extrema_propagate_nan(device):
    cells, values = np.ones((5, 24), np.float32), np.zeros(24, np.float32)
    cells[:, 0], values[3] = np.nan, np.nan
    device.run(every_atomic[1], cells, values, values, np.zeros_like(cells))
    assert_array_equal(cells[1:3, :3], [[np.nan, np.nan, 1], [np.nan, np.nan, 0]])


@pytest.mark.parametrize("dtype", [np.int32, np.uint8, np.float16])
def test_atomics_that_collide_each_count_once(device, dtype):
    @ti.kernel
    def histogram(samples: ti.View, counts: ti.ViewMut, tickets: ti.ViewMut, blocks: ti.ViewMut):
        start = ti.block_id(0) * 20
        tickets.write((start,), counts.atomic_add((samples.read((start,), (20,)),), 1))
        blocks.atomic_add((0,), 1, order="acq_rel")

    samples = np.random.default_rng(0).integers(-1, 8, 600)
    counts, tickets, blocks = np.zeros(7, dtype), np.zeros(600, dtype), np.zeros(1, np.int64)
    device.run(histogram[30], samples, counts, tickets, blocks)
    assert_array_equal(counts, np.bincount(samples + 1)[1:8])
    assert all(sorted(tickets[samples == bin]) == list(range(int(counts[bin]))) for bin in range(7))
    assert not tickets[(samples < 0) | (samples > 6)].any()
    assert blocks[0] == 30


def test_atomics_through_layers_and_in_shared_memory(device):
    @ti.kernel
    def kernel(cells: ti.ViewMut, olds: ti.ViewMut, counts: ti.ViewMut):
        olds.write((0,), cells.T.flat().window((-2,), (9,), "wrap").atomic_add((0,), ti.arange(10) * 10))
        bins = ti.shared(4, ti.i32)
        bins.write(0)
        bins.atomic_add((ti.arange(200) % 5,), 1)
        counts.write((0,), bins.read())

    cells, olds, counts = iota(2, 3, dtype=np.int32) + 1, np.full(10, -1, np.int32), np.zeros(4, np.int32)
    device.run(kernel[1], cells, olds, counts)
    assert_array_equal(cells, [[21, 42, 63], [34, 55, 76]])
    assert_array_equal(olds, [0, 0, 1, 4, 2, 5, 3, 6, 0, 0])
    assert_array_equal(counts, [40] * 4)


# Accesses that report


def shift(src: ti.View, dst: ti.ViewMut, read_at, write_at):
    tile = src.window((0,), (64,)).read((read_at,), (8,))
    dst.write((write_at,), tile)


@pytest.mark.parametrize(
    ("read_at", "write_at", "line", "message"),
    [
        (3, 0, 1, r"read: position \(10,\) is out of bounds"),
        (-1, 0, 1, r"read: position \(-1,\) is out of bounds of a view of shape \(64,\)"),
        (0, 5, 2, r"write: position \(12,\) is out of bounds of a view of shape \(12,\)"),
        (0, -1, 2, r"write: position \(-1,\)"),
    ],
)
def test_report_names_the_line_and_the_next_launch_works(device, read_at, write_at, line, message):
    kernel, src, memory = ti.kernel(shift), iota(10) + 1, np.zeros(20, np.float32)
    with pytest.raises(ti.OutOfBoundsError, match=message) as raised:
        device.run(kernel[1], src, memory[4:16], read_at, write_at)
    assert raised.value.where == (__file__, inspect.getsourcelines(shift)[1] + line)
    assert not memory[:4].any() and not memory[16:].any()
    device.run(kernel[1], src, memory[4:16], 2, 4)
    assert_array_equal(memory[8:16], src[2:])


def test_boundary_cells_are_not_reported(device):
    @ti.kernel
    def kernel(src: ti.View, dst: ti.ViewMut, rows):
        tile = src.window((0, -1), (3, 5), (None, "zero")).read((rows - 2, 0), (2, 5))
        dst.window((0, -2), (2, 6), "clamp").write((0, 0), tile + 1)

    src, dst = iota(2, 3) + 1, np.zeros((2, 3), np.float32)
    device.run(kernel[1], src, dst, 2)
    assert_array_equal(dst, [[3, 4, 1], [6, 7, 1]])
    with pytest.raises(ti.OutOfBoundsError, match=r"position \(2, \d\)"):
        device.run(kernel[1], src, dst, 3)


def test_unchecked_accesses_in_bounds_have_no_test(device):
    @ti.kernel
    def kernel(src: ti.View, dst: ti.ViewMut, at):
        dst.T.write_unchecked((0, 0), src.window((at, -1), (3, 6), (None, "clamp")).read_unchecked((0, 0), (3, 6)))

    src, dst = iota(5, 4), np.zeros((6, 3), np.float32)
    device.run(kernel[1], src, dst, 1)
    assert_array_equal(dst.T, np.pad(src[1:4], ((0, 0), (1, 1)), "edge"))
    assert all(access.proved for access in kernel.compile(src, dst, 1).accesses)


# Positions near the ends of 64 bits

FAR = [MAX, MAX - 3, MAX - 15, MIN, MIN + 3, MIN + 16, 2**62, -(2**62), 2**61, 2**32, 2**32 - 16, 2**31, -(2**32)]


@dataclass(frozen=True)
class Moved(ti.Layout):
    by: int

    def shape(self):
        return 16, 16

    def to_source(self, row, column):
        return row, column + self.by


@pytest.mark.parametrize(
    ("kernel", "skew", "path"),
    [(read_plainly, 0, "vector"), (read_as_operand, 0, "tma"), (read_as_operand, 4, "async")],
)
def test_far_positions_read_nothing(device, kernel, skew, path):
    x = pitched(np.ones((16, 16)), np.float32, skew)
    for far in [far for far in FAR if far % 16 == 0 or path == "tma"]:
        for pos in ((far, 0), (0, far), (far, far)):
            tile, taken = read_tile(device, kernel, x, pos, (16, 16))
            assert not tile.any(), pos
            assert took(taken, path)


@pytest.mark.parametrize("kernel", [write_plainly, write_as_product], ids=["plain", "product"])
def test_far_positions_write_nothing(device, kernel):
    x, ones = pitched(np.zeros((16, 16)), np.float32), np.ones((64, 16), np.float32)
    for far in FAR:
        for pos in ((far, 0), (0, far)):
            device.run(kernel[1], x, ones, *pos, shape=ones.shape)
    assert not x.any()


def test_far_positions_do_not_wrap_through_layers(device):
    @ti.kernel
    def kernel(x: ti.View, far: ti.View, out: ti.ViewMut):
        block = ti.block_id(0)
        at, row = far.read((block,)), x[0]
        reads = [
            (x.flat(), (at,)),
            (row[::4], (at,)),
            (row.tiled((4,)), (at, 0)),
            (row.window((at,), (16,)), (0,)),
            (row.window((at,), (16,)), (-at,)),
            (row.window((at,), (16,)), (at,)),
            (x[at], (0,)),
            (x.with_layout(Moved(at)), (0, 0)),
            (ti.packed(row, "f32").decoded(), (at,)),
            (ti.packed(row, "u2").decoded(), (at,)),
        ]
        for number, (view, pos) in enumerate(reads):
            out.write((block, number, 0), view.read_masked(pos, (16,), fill=7))

    out = np.zeros((len(FAR), 10, 16), np.float32)
    device.run(kernel[len(FAR)], np.ones((16, 16), np.uint8), np.array(FAR), out)
    assert_array_equal(out, np.full_like(out, 7))


def test_boundaries_at_far_origins(device):
    @ti.kernel
    def kernel(x: ti.View, far: ti.View, out: ti.ViewMut):
        block = ti.block_id(0)
        for number, boundary in enumerate(["zero", "clamp", "wrap", "reflect"]):
            out.write((block, number, 0), x.window((far.read((block,)),), (8,), boundary).read())

    x, out = np.array([10, 20, 30, 40, 50, 60, 70]), np.ones((len(FAR), 4, 8), np.int64)
    device.run(kernel[len(FAR)], x, np.array(FAR), out)
    there_and_back = np.pad(x, (0, 5), "reflect")
    for far, found in zip(FAR, out):
        cells = range(far, far + 8)
        wrapped, reflected = ([period[cell % len(period)] for cell in cells] for period in (x, there_and_back))
        assert_array_equal(found, [[0] * 8, [70 if far > 0 else 10] * 8, wrapped, reflected], str(far))


def test_unsigned_positions_do_not_wrap(device):
    @ti.kernel
    def gather(x: ti.View, places: ti.View, out: ti.ViewMut):
        out.write((0,), x.read_masked((places.read((0,), (4,)),), fill=-1))

    for dtype, last in [(np.uint8, 255), (np.uint32, -1), (np.uint64, -1)]:
        out = np.zeros(4, np.float32)
        device.run(gather[1], iota(300), np.array([0, 127, 200, np.iinfo(dtype).max], dtype), out)
        assert_array_equal(out, [0, 127, 200, last])


# Program order within a block


def test_accesses_to_overlapping_arguments_keep_their_order(device):
    @ti.kernel
    def kernel(src: ti.View, dst: ti.ViewMut, trips):
        for _ in range(trips):
            dst.write((0,), src.read((0,), (1024,)) + 1)

    for src, dst in [(np.s_[:1024], np.s_[37:1061]), (np.s_[37:1061], np.s_[:1024]), (np.s_[1023::-1], np.s_[:1024])]:
        memory, expected = iota(1100), iota(1100)
        device.run(kernel[1], memory[src], memory[dst], 3)
        for _ in range(3):
            expected[dst] = expected[src] + 1
        assert_array_equal(memory, expected)


def test_later_accesses_see_earlier_writes_through_any_view(device):
    @ti.kernel
    def kernel(x: ti.ViewMut, out: ti.ViewMut):
        x.write((0, 0), ti.arange(1024).reshape(32, 32))
        x.T[::-1].write((0, 0), ti.full((5, 32), -1, ti.i32))
        x.atomic_add((0, 0), x.T.read((0, 0), (32, 32)))
        out.write((0, 0), x[::-1].map(lambda v, w: v - 2 * w, x.T).read((0, 0), (32, 32)))
        x.write((0, 0), ti.zeros((32, 32), ti.i32))

    x, out, model = np.ones((32, 32), np.int32), np.zeros((32, 32), np.int32), iota(32, 32, dtype=np.int32)
    device.run(kernel[1], x, out)
    model[:, -5:] = -1
    model = model + model.T
    assert_array_equal(out, model[::-1] - 2 * model.T)
    assert not x.any()


def test_operand_that_the_loop_writes_is_not_read_ahead(device):
    @ti.kernel
    def kernel(a: ti.View, b: ti.View, c: ti.ViewMut):
        for k in range(0, c.shape[0], 64):
            c.write_checked((k, 0), ti.dot(a.read_checked((k, 0), (64, 16)), b.read_checked((0, 0), (16, 16))))

    chain, roll = pitched(np.zeros((256, 16)), np.float16), np.roll(np.eye(16, dtype=np.float16), 1, axis=1)
    chain[:64] = iota(64, 16)
    device.run(kernel[1], chain[:-64], roll, chain[64:])
    assert_array_equal(chain, np.concatenate([np.roll(iota(64, 16), turn, axis=1) for turn in range(4)]))


def test_layout_sees_the_table_that_the_block_wrote(device):
    @ti.kernel
    def kernel(x: ti.View, table: ti.ViewMut, out: ti.ViewMut):
        looked_up = ti.computed((256,), x.dtype, lambda i: x.read_checked((table.read_checked((255 - i,)),)))
        for step in range(2):
            table.write((0,), (ti.arange(256) * (2 * step + 3)) % 256)
            out.write((step, 0), looked_up.read())

    x, out = iota(256) * 2, np.zeros((2, 256), np.float32)
    device.run(kernel[1], x, np.zeros(256, np.int32), out)
    assert_array_equal(out, [x[np.arange(256)[::-1] * step % 256] for step in (3, 5)])
