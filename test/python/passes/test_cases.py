"""Small cases with known answers, each a kind of fault that tile compilers are prone to, on every path."""

import ml_dtypes
import numpy as np
import pytest
from matmul import matmul
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import tileir as ti

from support.access_paths import (
    OPERAND_ASYNC,
    OPERAND_REGISTERS,
    OPERAND_TMA,
    ROUTES,
    SCALAR,
    TENSOR_MAP,
    VECTOR,
    aligned_empty,
    pitched,
    read_as_operand,
    read_by_tensor_map,
    read_plainly,
    read_tile,
    write_as_product,
    write_by_tensor_map,
    write_plainly,
    write_tile,
)
from support.chips import took
from support.matmuls import paths

A, B = 0xFEDCBA98, 0x76543210


def on_routes(*routes):
    return pytest.mark.parametrize("route", routes, ids=lambda route: route.name)


every_route = on_routes(*ROUTES)
routes_with_a_fill = on_routes(SCALAR, VECTOR, OPERAND_TMA, OPERAND_REGISTERS)
"""`cp.async` and tensor maps fill only with zeros."""


def iota(*shape):
    return np.arange(np.prod(shape)).reshape(shape)


def padded(values, shape, fill=0):
    values = np.atleast_2d(values)
    return np.pad(values, [(0, want - have) for want, have in zip(shape, values.shape)], constant_values=fill)


@ti.kernel
def copy(src: ti.View, dst: ti.ViewMut):
    dst.copy_from(src)


# Arrays as people bring them


@pytest.mark.parametrize(
    ("kernel", "skew", "path"),
    [
        (read_plainly, 1, "scalar"),
        (read_plainly, 0, "vector"),
        (read_as_operand, 0, "tma"),
        (read_as_operand, 4, "async"),
        (read_as_operand, 1, "scalar"),
        (read_by_tensor_map, 0, "tma"),
    ],
    ids=["scalar", "vector", "operand_tma", "operand_async", "operand_registers", "tensor_map"],
)
def test_offsets_past_two_gibibytes(device, kernel, skew, path):
    memory = np.zeros(2**31 + 256, np.int8)  # only the three pages that are written come to exist
    rows = as_strided(memory[-memory.ctypes.data % 16 + skew :], (3, 16), (2**30, 1))
    rows[...] = [[1], [2], [3]]
    memory.flags.writeable = False  # so that it is not copied back from a GPU
    tile, taken = read_tile(device, kernel, rows, (0, 0), (4, 32))
    assert_array_equal(tile, padded([[1] * 16, [2] * 16, [3] * 16], (4, 32)))
    assert took(taken, path)


@pytest.mark.parametrize("padded_rows", [False, True])
def test_product_over_an_odd_depth(device, padded_rows):
    a, b = np.ones((128, 511), ml_dtypes.bfloat16), pitched(np.ones((511, 128)), ml_dtypes.bfloat16)
    a = pitched(a, a.dtype) if padded_rows else a
    c = np.zeros((128, 128), np.float32)
    device.run(matmul[1], a, b, c, bn=128)
    assert_array_equal(c, np.full_like(c, 511))
    assert took(paths(matmul, a, b, c, bn=128)[:2], "tma" if padded_rows else "async", "tma")


@pytest.mark.parametrize(
    ("kernel", "skew", "width", "path"),
    [
        (write_plainly, 1, 256, "scalar"),
        (write_plainly, 1, 512, "vector"),
        (write_plainly, 0, 512, "vector"),
        (write_by_tensor_map, 0, 512, "tma"),
    ],
    ids=["scalar", "shifted", "vector", "tensor_map"],
)
def test_write_stops_at_a_row_end_off_sixteen_bytes(device, kernel, skew, width, path):
    x = pitched(np.full((32, 512), 7), np.int8, skew)
    for column in range(0, 512, width):
        assert took(write_tile(device, kernel, x[:, :466], (0, column), np.ones((32, width), np.int8)), path)
    assert_array_equal(x, padded(np.ones((32, 466)), (32, 512), 7))


def test_product_stops_at_a_row_end_off_sixteen_bytes(device):
    x = pitched(np.full((32, 512), 7), np.int8)
    assert write_tile(device, write_as_product, x[:, :466], (0, 448), np.ones((64, 64), np.int8)) == "vector"
    assert_array_equal(x[:, 448:], padded(np.ones((32, 18)), (32, 64), 7))


@pytest.mark.parametrize(("kernel", "path"), [(write_plainly, "scalar"), (write_as_product, "tma")])
def test_write_at_a_column_off_sixteen_bytes(device, kernel, path):
    x, tile = pitched(np.zeros((64, 64)), np.int32), np.ones((32, 32), np.int32)
    if kernel is write_as_product:  # only products of 64 rows or more are stored by TMA
        tile = padded(tile, (64, 32))
    assert took(write_tile(device, kernel, x, (0, 1), tile), path)
    assert_array_equal(x, np.pad(np.ones((32, 32)), ((0, 32), (1, 31))))


def test_tensor_map_store_at_a_column_off_sixteen_bytes_is_reported(device):
    x = pitched(np.zeros((64, 64)), np.int32)
    with pytest.raises(ti.OutOfBoundsError, match=r"starts at \(0, 1\).*multiple of 4"):
        write_tile(device, write_by_tensor_map, x, (0, 1), np.ones((32, 32), np.int32))
    assert not x.any()


def test_product_over_no_depth_is_zero(device):
    c = np.full((128, 128), np.nan, np.float32)
    device.run(matmul[1], np.empty((128, 0), np.float16), np.empty((0, 128), np.float16), c, bn=128)
    assert_array_equal(c, np.zeros_like(c))


def test_copy_of_an_empty_array_does_nothing(device):
    src, dst = np.ones((4, 2, 3), np.float32), np.full((4, 2, 3), 7, np.float32)
    device.run(copy[1], src[:, :0], dst[:, :0])
    assert_array_equal(dst, np.full_like(dst, 7))
    device.run(copy[1], src, dst)
    assert_array_equal(dst, src)


@pytest.mark.parametrize(("kernel", "path"), [(read_plainly, "scalar"), (read_as_operand, "async")])
def test_negative_stride(device, kernel, path):
    x = np.arange(1024, dtype=np.float32)
    tile, taken = read_tile(device, kernel, x[::-1].reshape(32, 32), (0, 0), (32, 32))
    assert_array_equal(tile.ravel(), np.arange(1023, -1, -1))
    assert took(taken, path)


def test_copy_of_a_reversed_vector(device):
    x, y = np.arange(1024, dtype=np.float32), np.zeros(1024, np.float32)
    device.run(copy[1], x[::-1], y)
    assert_array_equal(y, np.arange(1023, -1, -1))


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [(read_plainly, ["vector", "vector", "scalar"]), (read_as_operand, ["tma", "async", "async"])],
    ids=["plain", "operand"],
)
def test_one_kernel_on_arrays_of_less_and_less_alignment(device, kernel, expected):
    for (pitch, skew), path in zip([(128, 0), (130, 0), (130, 4)], expected):
        x = aligned_empty(64 * pitch, np.float32, skew).reshape(64, pitch)[:, :128]
        x[...] = iota(64, 128)
        tile, taken = read_tile(device, kernel, x, (0, 0), (64, 128))
        assert_array_equal(tile, iota(64, 128))
        assert took(taken, path)


@pytest.mark.parametrize("kernel", [read_plainly, read_as_operand], ids=["plain", "operand"])
def test_elements_that_are_not_aligned_to_their_size(device, kernel):
    tile, taken = read_tile(device, kernel, pitched(iota(16, 16), np.float32, skew=1), (0, 0), (16, 16))
    assert_array_equal(tile, iota(16, 16))
    assert taken == "scalar"


@pytest.mark.parametrize(("kernel", "path"), [(read_plainly, "scalar"), (read_as_operand, "async")])
def test_rows_that_overlap(device, kernel, path):
    x = as_strided(np.arange(12, dtype=np.float32), (9, 4), (4, 4))
    tile, taken = read_tile(device, kernel, x, (0, 0), (16, 16))
    assert_array_equal(tile[1, :4], [1, 2, 3, 4])
    assert_array_equal(tile, padded(x, (16, 16)))
    assert took(taken, path)


@every_route
def test_length_that_is_no_multiple_of_a_vector(device, route):
    x = ti.view(device.put(route.store(np.arange(1, 64))))
    assert_array_equal(route.read(device, x[None], (0, 0), (1, 64)), [[*range(1, 64), 0]])


def test_copy_of_a_length_that_is_no_multiple_of_a_vector(device):
    x, y = pitched(np.arange(63), np.float32), pitched(np.full(64, -1), np.float32)
    device.run(copy[1], x, y[:63])
    assert_array_equal(y, [*range(63), -1])
    assert paths(copy, x, y[:63]) == ["vector", "vector"]


# Bounds and views


@pytest.mark.parametrize(
    ("kernel", "skew", "path"),
    [
        (read_plainly, 4, "scalar"),
        (read_plainly, 0, "vector"),
        (read_as_operand, 0, "tma"),
        (read_as_operand, 4, "scalar"),
    ],
    ids=["scalar", "vector", "operand_tma", "operand_registers"],
)
def test_fill_covers_the_overhang(device, kernel, skew, path):
    tile, taken = read_tile(device, kernel, pitched(iota(60, 60), np.int32, skew), (0, 0), (64, 64), fill=-99)
    assert (tile == -99).sum() == 496
    assert_array_equal(tile, padded(iota(60, 60), (64, 64), -99))
    assert took(taken, path)


@routes_with_a_fill
def test_read_from_an_odd_start_past_the_end(device, route):
    x = ti.view(device.put(route.store(np.arange(8))))
    tile = route.read(device, x[None], (0, 3), (1, 16), fill=-1, path="scalar" if route is VECTOR else None)
    assert_array_equal(tile[0, :8], [3, 4, 5, 6, 7, -1, -1, -1])


@routes_with_a_fill
def test_refusal_by_an_inner_layer_gives_the_fill(device, route):
    x = ti.view(device.put(route.store([10, 20, 30])))
    tile = route.read(device, x[None].window((0, 0), (1, 4)), (0, 0), (1, 64), fill=-1)
    assert_array_equal(tile, padded([10, 20, 30], (1, 64), -1))


@pytest.mark.parametrize(
    ("boundary", "expected"),
    [
        (None, [-1, 10, 20, 30, -1]),
        ("zero", [0, 10, 20, 30, 0]),
        ("clamp", [10, 10, 20, 30, 30]),
        ("wrap", [30, 10, 20, 30, 10]),
        ("reflect", [20, 10, 20, 30, 20]),
    ],
)
@on_routes(SCALAR, OPERAND_REGISTERS, OPERAND_ASYNC)
def test_window_boundaries(device, route, boundary, expected):
    x = ti.view(device.put(route.store([10, 20, 30])))[None].window((0, -1), (1, 5), (None, boundary))
    fill = 0 if route is OPERAND_ASYNC else -1
    expected = [fill if cell == -1 else cell for cell in expected]
    assert_array_equal(route.read(device, x, (0, 0), (1, 16), fill), padded(expected, (1, 16), fill))


@on_routes(OPERAND_TMA, TENSOR_MAP)
def test_tma_under_a_window_that_starts_outside(device, route):
    x = ti.view(device.put(route.store([10, 20, 30])))[None].window((0, -1), (1, 5), (None, "zero"))
    assert_array_equal(route.read(device, x, (0, 0), (1, 16)), padded([0, 10, 20, 30, 0], (1, 16)))


@on_routes(SCALAR, OPERAND_REGISTERS, OPERAND_ASYNC)
def test_flat_keeps_refused_cells_refused(device, route):
    x = ti.view(device.put(route.store(iota(3, 3)))).window((2, 1), (2, 3)).flat()
    assert_array_equal(route.read(device, x[None], (0, 0), (1, 16)), padded([7, 8, 0, 0, 0, 0], (1, 16)))


@on_routes(SCALAR, OPERAND_TMA, OPERAND_ASYNC, OPERAND_REGISTERS)
def test_negative_column_is_not_the_row_above(device, route):
    x = aligned_empty(32, route.dtype, route.skew).reshape(4, 8)
    x[...] = iota(4, 8)
    assert_array_equal(route.read(device, x, (1, -1), (4, 16)), padded(np.pad(x[1:], ((0, 0), (1, 0))), (4, 16)))


def test_negative_column_of_one_cell(device):
    @ti.kernel
    def read_one(x: ti.View, out: ti.ViewMut, column):
        out.write((0,), x.read_checked((1, column)))
        out.write((1,), x.read_checked((1, -1)))

    out = np.full(2, 99)
    device.run(read_one[1], iota(4, 4), out, -1)
    assert_array_equal(out, [0, 0])


@on_routes(SCALAR, OPERAND_REGISTERS, OPERAND_ASYNC)
def test_im2col_pads_with_zeros(device, route):
    image = ti.view(device.put(route.store(iota(1, 3, 3, 1) + 1)))
    tile = route.read(device, image.im2col(2, padding=1), (0, 0), (16, 16))
    assert_array_equal(tile[:, 0], [0, 0, 0, 0, 0, 1, 2, 3, 0, 4, 5, 6, 0, 7, 8, 9])
    assert_array_equal(tile[:, 3], [1, 2, 3, 0, 4, 5, 6, 0, 7, 8, 9, 0, 0, 0, 0, 0])


@pytest.mark.parametrize("kernel", [read_by_tensor_map, read_as_operand], ids=["tensor_map", "operand"])
def test_tma_box_at_a_column_inside_a_swizzle_period(device, kernel):
    tile, taken = read_tile(device, kernel, pitched(iota(64, 64), np.float32), (0, 8), (16, 32))
    assert_array_equal(tile, 64 * np.arange(16)[:, None] + np.arange(32) + 8)
    assert took(taken, "tma")


def test_tma_destination_after_a_buffer_of_three_bytes(device):
    @ti.kernel
    def load(x: ti.View, out: ti.ViewMut, small_out: ti.ViewMut):
        small, stage, ready = ti.shared(3, ti.u8), ti.shared((16, 32), ti.f32), ti.barrier()
        small.write((0,), ti.arange(3) + 1)
        x.tensor_map_load(ready, stage, (0, 0))
        ready.wait()
        out.write((0, 0), stage.read())
        small_out.write((0,), small.read())

    x, out, small = pitched(iota(16, 32), np.float32), np.zeros((16, 32), np.float32), np.zeros(3, np.uint8)
    device.run(load[1], x, out, small)
    assert_array_equal(out, x)
    assert_array_equal(small, [1, 2, 3])


@pytest.mark.parametrize(
    "make", [lambda: ti.shared((8,), ti.f16), lambda: ti.computed((8,), ti.f16, lambda i: i)], ids=["buffer", "call"]
)
def test_erased_value_named_as_another_element_is_refused(device, make):
    @ti.kernel
    def misname(out: ti.ViewMut):
        out.write((0,), make().erased().named(ti.f32).read())

    with pytest.raises(ti.CompileError, match="holds f16, not f32"):
        device.run(misname[1], np.zeros(8, np.float32))


# Packed values

plain_and_operand = pytest.mark.parametrize("kernel", [read_plainly, read_as_operand], ids=["plain", "operand"])


def read_decoded(device, kernel, view, shape):
    tile, taken = read_tile(device, kernel, view, (0, 0), shape)
    assert taken in ("scalar", "vector"), "decoding needs registers"
    return tile


def words(device, *values):
    return device.put(np.array([values], np.uint32))


@plain_and_operand
def test_int4_with_a_global_scale(device, kernel):
    view = ti.packed(words(device, A, B), "i4").decoded(global_scale=3.4)
    assert_array_equal(read_decoded(device, kernel, view, (1, 16))[0], np.float32(3.4) * np.arange(-8, 8, dtype="f4"))


@plain_and_operand
def test_every_e2m1_code(device, kernel):
    view = ti.packed(words(device, B, A), "e2m1").decoded()
    magnitudes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    assert_array_equal(read_decoded(device, kernel, view, (1, 16))[0], [*magnitudes, *-magnitudes])


@plain_and_operand
def test_scales_beyond_the_range_of_the_result(device, kernel):
    scales = device.put(np.array([[2**18, 2**19]], np.float32))
    view = ti.packed(words(device, A, B), "i4").decoded(scales, (1, 8), global_scale=2.0**-20, dtype=ti.f16)
    assert_array_equal(read_decoded(device, kernel, view, (1, 16))[0], [*np.arange(-8, 0) / 4, *np.arange(8) / 2])


@plain_and_operand
def test_transpose_of_a_decoded_view_keeps_its_scales(device, kernel):
    random = np.random.default_rng(0)
    codes, scales = random.integers(-128, 128, (32, 64), np.int8), random.random((32, 2), np.float32)
    view = ti.packed(device.put(codes), "i8").decoded(device.put(scales), (1, 32)).T
    assert_array_equal(read_decoded(device, kernel, view, (64, 32)), (codes * scales.repeat(32, axis=1)).T)


# Numbers and loops


def test_integer_division_floors(device):
    @ti.kernel
    def divide(out: ti.ViewMut, a, five, b, two):
        for row, (x, y, z, w) in enumerate([(a, five, b, two), (-36, 5, -7, 2), (a, 5, b, 2), (-36, five, -7, two)]):
            for column, value in enumerate([ti.cdiv(x, y), z // w, z % w, -z // -w]):
                out.write((row, column), value)

    out = np.zeros((4, 4), np.int64)
    device.run(divide[1], out, -36, 5, -7, 2)
    assert_array_equal(out, [[-7, -4, 1, -4]] * 4)


def test_every_f16_to_e5m2(device):
    x, y = np.arange(2**16, dtype=np.uint16).view(np.float16), np.zeros(2**16, ml_dtypes.float8_e5m2)
    device.run(copy[1], x, y)
    finite = ~np.isnan(x)
    expected = np.clip(x[finite], -57344, 57344).astype(y.dtype)
    assert_array_equal(y[finite].view(np.uint8), expected.view(np.uint8))
    assert_array_equal(y[~finite].view(np.uint8), 0x7F)  # the NaN that the hardware's conversion gives
    assert [float(y[x == tie][0]) for tie in (1.125, 1.375, np.inf)] == [1.0, 1.5, 57344]


def test_fill_that_the_element_cannot_hold_is_refused(device):
    with pytest.raises(ti.CompileError, match="e4m3 has no infinity"):
        read_tile(device, read_plainly, np.zeros((4, 4), ml_dtypes.float8_e4m3fn), (0, 0), (8, 8), fill=-ti.inf)


@pytest.mark.parametrize(
    ("skew", "a_path", "b_path"), [(0, "tma", "tma"), (4, "async", "async"), (2, "async", "scalar")]
)
def test_pipelined_loop_of_few_trips(device, skew, a_path, b_path):
    """Of unaligned operands, the larger is fetched raw. The smaller is not worth a stage of its own."""

    @ti.kernel
    def product(a: ti.View, b: ti.View, c: ti.ViewMut, trips):
        acc = ti.zeros((64, 32), ti.f32)
        for k in range(trips):
            acc = ti.dot(a.read_checked((0, k * 16), (64, 16)), b.read_checked((k * 16, 0), (16, 32)), acc)
        c.write_checked((0, 0), acc)

    stages, random = 3, np.random.default_rng(0)
    kernel = product.options(stages=stages)
    a, b = (pitched(random.integers(-4, 5, shape), np.float16, skew) for shape in ((64, 64), (64, 32)))
    for trips in range(stages + 2):
        c = np.full((64, 32), np.nan, np.float32)
        device.run(kernel[1], a, b, c, trips)
        assert_array_equal(c, a[:, : trips * 16].astype(np.float32) @ b[: trips * 16])
    assert took(paths(kernel, a, b, c, 1)[:2], a_path, b_path)
