"""An integer that a loop only advances gets a closed form, with the same values, and its accesses stay fast."""

import numpy as np
import pytest

import tileir as ti

from support.access_paths import aligned_copy, aligned_empty

INT64_MAX = 2**63 - 1


def wrapped(numbers, dtype=np.int64):
    return (np.array(numbers, object) % 2**64).astype(np.uint64).astype(dtype)


def carries_nothing(compiled):
    loops = [line for line in compiled.ir("gpu").splitlines() if "scf.for" in line]
    return bool(loops) and not any("iter_args" in line for line in loops)


ADVANCES = {
    "constant": lambda p, a, b: p + 128,
    "argument": lambda p, a, b: a + p,
    "down": lambda p, a, b: p - a,
    "several": lambda p, a, b: p + a - 3 - (b - a),
    "twice negated": lambda p, a, b: b - (a - p),
    "multiple of the step": lambda p, a, b: p + 64 * a * b,
    "no polynomial": lambda p, a, b: p + (a ^ b) + a // b,
}
OTHERS = {
    "doubled": lambda p, a, b: p + p + a,
    "negated": lambda p, a, b: a - p,
    "scaled": lambda p, a, b: p * 3 + a,
    "by itself": lambda p, a, b: p + (p & 3) + 1,
}


@ti.kernel
def advancing(out: ti.ViewMut, first: int, end: int, a: int, b: int, *, step: int, advance):
    p, row = a * 5, 0
    for _ in range(first, end, step):
        out.write_checked((row,), p)
        p = advance(p, a, b)
        row += 1
    out.write_checked((row,), p)


def check_advancing(device, first, end, a, b, step, advance):
    expected = [a * 5]
    for _ in range(first, end, step):
        expected.append(advance(expected[-1], a, b))
    out = np.zeros(len(expected) + 1, np.int64)
    device.run(advancing[1], out, first, end, a, b, step=step, advance=advance)
    np.testing.assert_array_equal(out, wrapped([*expected, 0]))
    return advancing.compile(out, first, end, a, b, step=step, advance=advance)


@pytest.mark.parametrize("step", [1, 64, -7])
@pytest.mark.parametrize("form", ADVANCES)
def test_each_trip_and_the_end_see_what_python_gives(device, form, step):
    for first, end in [(3, 3), (-99, 130), (130, -99), (5, 5 + 3 * step), (5, 6), (2**31 - 99, 2**31 - 1)]:
        compiled = check_advancing(device, first, end, INT64_MAX - 2, -3, step, ADVANCES[form])
    assert carries_nothing(compiled)


@pytest.mark.parametrize("form", OTHERS)
def test_other_changes_stay_in_the_loop(device, form):
    assert not carries_nothing(check_advancing(device, 1, 70, 11, 3, 1, OTHERS[form]))


@pytest.mark.parametrize(("first", "end"), [(-INT64_MAX, 2**62 + 1), (2**62 + 1, -INT64_MAX), (-INT64_MAX, -INT64_MAX)])
@pytest.mark.parametrize("step", [2**60, 2**60 + 1])
def test_ends_that_are_further_apart_than_an_i64_can_say(device, first, end, step):
    assert carries_nothing(check_advancing(device, first, end, 7, 3, step, ADVANCES["argument"]))


@ti.kernel
def advancing_a_tile(out: ti.ViewMut, table: ti.View, end: int, *, step: int, by_table: bool):
    p, amounts, row = table.read((0, 0), (8,)), table.read((1, 0), (8,)), 0
    for _ in range(2, end, step):
        out.write_checked((row, 0), p)
        p = p - amounts * 2 if by_table else p + 96
        row += 1
    out.write_checked((row, 0), p)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32, np.int64])
@pytest.mark.parametrize(("step", "by_table"), [(2, True), (5, True), (32, False)])
def test_tiles_of_any_width_wrap_as_they_did(device, dtype, step, by_table):
    table = np.random.default_rng(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (2, 8), dtype)
    starts, amounts = table.astype(object)
    for end in (-3, 3, 1501):
        trips = np.arange(len(range(2, end, step)) + 1).astype(object)[:, None]
        out = np.zeros((len(trips), 8), dtype)
        device.run(advancing_a_tile[1], out, table, end, step=step, by_table=by_table)
        np.testing.assert_array_equal(out, wrapped(starts + trips * (amounts * -2 if by_table else 96), dtype))
    assert carries_nothing(advancing_a_tile.compile(out, table, end, step=step, by_table=by_table))


def nest(note, rows, columns, stride, is_triangle):
    p, q = 1, 0
    for row in range(rows):
        for _ in range(0, row if is_triangle else columns, 3):
            note(row, p, q)
            p += stride
            q -= row
        p += 1000
    note(-1, p, q)


traced_nest = ti.function(nest)


@ti.kernel
def nested(out: ti.ViewMut, rows: int, columns: int, stride: int, *, is_triangle: bool):
    def note(row, p, q):
        out.write((row + 1,), out.read((row + 1,)) * 31 + p * 7 + q)

    traced_nest(note, rows, columns, stride, is_triangle)


@pytest.mark.parametrize("is_triangle", [False, True])
@pytest.mark.parametrize(("rows", "columns"), [(9, 7), (4, 6), (3, -5), (-1, 4)])
def test_nested_loops(device, rows, columns, is_triangle):
    out, expected = np.zeros(10, np.int64), [0] * 10

    def note(row, p, q):
        expected[row + 1] = expected[row + 1] * 31 + p * 7 + q

    nest(note, rows, columns, -13, is_triangle)
    device.run(nested[1], out, rows, columns, -13, is_triangle=is_triangle)
    assert out.tolist() == expected


@ti.kernel
def doubling(x: ti.View, y: ti.ViewMut, rows: int, columns: int, *, form: str):
    p = ti.block_id(0) * 1024 + (0 if form in ("scalar", "assumed") else ti.arange(1024, dtype=getattr(ti, form)))
    for _row in range(rows):
        for _ in range(0, columns, 1024):
            if form == "assumed":
                p = ti.assume(p, multiple_of=16)
            y.write_checked((p,), (x.read_checked((p,)) if form[0] == "i" else x.read_checked((p,), (1024,))) * 2)
            p += 1024
        p += 2048


@pytest.mark.parametrize("form", ["scalar", "assumed", "i64", "i32"])
def test_advanced_positions_load_vectors(device, form):
    x = aligned_copy(np.arange(3 * 4096).reshape(3, 4096), np.float32)
    y = aligned_copy(np.zeros_like(x), np.float32)
    device.run(doubling[1], x.ravel(), y.ravel(), 3, 2000, form=form)
    np.testing.assert_array_equal(y, np.where(np.arange(4096) < 2048, 2 * x, 0))
    compiled = doubling.compile(x.ravel(), y.ravel(), 3, 2000, form=form)
    assert [access.path for access in compiled.accesses] == ["vector", "vector"]


@ti.kernel
def product(a: ti.View, b: ti.View, c: ti.ViewMut):
    rows, columns, inner = ti.block_id(0) * 64 + ti.arange(64), ti.block_id(1) * 64 + ti.arange(64), ti.arange(64)
    total = ti.zeros((64, 64))
    for _ in range(0, a.shape[1], 64):
        total += ti.dot(a.read_checked((rows[:, None], inner[None, :])), b.read_checked((inner[:, None], columns)))
        inner += 64
    c.write_checked((rows[:, None], columns), total)


def test_a_product_with_advanced_index_tiles_goes_by_tma(device):
    rng = np.random.default_rng(0)
    a, b = (aligned_copy(rng.integers(-3, 4, shape), np.float16) for shape in ((100, 200), (200, 64)))
    c = aligned_empty(6400, np.float32).reshape(100, 64)
    device.run(product[2, 1], a, b, c)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    assert [access.path for access in product.compile(a, b, c, target="sm_90a").accesses][:2] == ["tma", "tma"]


@ti.kernel
def striding(out: ti.ViewMut, stride: int):
    p = 0
    for row in range(ti.block_id(0), out.shape[0], ti.grid_size(0)):
        out.write((row,), p)
        p += ti.grid_size(0) * stride


def test_a_step_that_divides_the_advance_leaves_no_division(device):
    out = np.zeros(11, np.int64)
    device.run(striding[3], out, -5)
    np.testing.assert_array_equal(out, np.arange(11) // 3 * -15)
    compiled = striding.compile(out, -5)
    assert carries_nothing(compiled)
    assert not any(name in compiled.ir("gpu") for name in ("arith.div", "arith.mului_extended"))


@ti.kernel
def one_after_another(out: ti.ViewMut, rows: int, counts: int, columns: int):
    p = 0
    for _row in range(0, rows, 2):
        stride = 0
        for _ in range(counts):
            stride += 2
        for _ in range(0, columns, 2):
            p += 2 * stride
    out.write((0,), p)


@pytest.mark.parametrize(("rows", "counts", "columns"), [(5, 3, 7), (0, 3, 7), (4, -1, 2)])
def test_an_amount_that_an_earlier_loop_advanced(device, rows, counts, columns):
    out = np.ones(1, np.int64)
    device.run(one_after_another[1], out, rows, counts, columns)
    assert out[0] == len(range(0, rows, 2)) * len(range(0, columns, 2)) * 4 * len(range(counts))
