"""The cheap forms of exp, tanh and division keep their accuracy, and are chosen only where they may be."""

import re

import ml_dtypes
import numpy as np
import pytest

import tileir as ti

from support.accuracy import WIDTH, assert_within_ulp, map_rows, results, special_values, whole_range
from support.assembler import assemble

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
EXPONENTS = [(-110, 92), (-104.5, -86), (88.7, 88.73), (-1, 1), (-0.02, 0.02)]
# Each as tileir and as NumPy spell it. No two share an exponential, since its uses decide its form.
FUNCTIONS = {
    "exp": (lambda x, y: ti.exp(x), np.exp),
    "exp2": (lambda x, y: ti.exp2(x), np.exp2),
    "tanh": (lambda x, y: ti.tanh(x), np.tanh),
    "exp of a nonpositive": (lambda x, y: ti.exp(-abs(x)), lambda x: np.exp(-abs(x))),
    "1 + exp": (lambda x, y: 1 + ti.exp(y), lambda x: 1 + np.exp(x)),
    "2**-90 + exp2": (lambda x, y: 2.0**-90 + ti.exp2(y), lambda x: 2.0**-90 + np.exp2(x)),
    "2**-90 + exp": (lambda x, y: 2.0**-90 + ti.exp(-y), lambda x: 2.0**-90 + np.exp(-x)),
}


def ptx_of(function, dtype=np.float32, **options):
    x, out = np.zeros(WIDTH, np.float32), np.zeros((1, WIDTH), dtype)
    return map_rows.options(warps=2, **options).compile(x, x, out, functions=(function,)).ptx


def test_f32_is_within_four_ulp_everywhere(device):
    x = whole_range(np.float32, *EXPONENTS)
    out = results(device, [ours for ours, _ in FUNCTIONS.values()], x)
    for row, (name, (_, oracle)) in zip(out, FUNCTIONS.items()):
        assert_within_ulp(name, row, oracle(x.astype(np.float64)), 4, x)
    assert (out[[0, 1, 3]][:, x == 0] == 1).all()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrowed_results_are_within_half_an_ulp_and_a_little(device, dtype):
    x = whole_range(np.float32, *EXPONENTS)
    silu = (lambda x, y: x / (1 + ti.exp(-x)), lambda x: x / (1 + np.exp(-x)).astype(np.float32))
    functions = {name: FUNCTIONS[name] for name in ("exp", "exp2", "tanh")} | {"silu": silu}
    out = results(device, [*(ours for ours, _ in functions.values()), lambda x, y: 1 + ti.tanh(y)], x, dtype=dtype)
    wide = x.astype(np.float64)
    for row, (name, (_, oracle)) in zip(out, functions.items()):
        assert_within_ulp(name, row, oracle(wide), 0.5 + 2.0**-14 / float(ml_dtypes.finfo(dtype).eps) * 2, x)
    assert_within_ulp("1 + tanh", out[-1], 1 + np.tanh(wide), 0.51, x, slack=2.0**-22)


@ti.kernel
def shifted_exps(a: ti.View, out: ti.ViewMut, *, shifts):
    x = a.read((0, 0), (16, 16))
    for number, shift in enumerate(shifts):
        out.write((number, 0, 0), ti.exp(x - shift(ti, x)))


BOUNDS = [
    lambda m, x: m.max(x),
    lambda m, x: m.max(x, axis=0),
    lambda m, x: m.max(x, axis=1)[:, None],
    lambda m, x: m.maximum(-50.0, m.max(x, axis=1, keepdims=True)),
    lambda m, x: m.where((peak := m.max(x, axis=1, keepdims=True)) == -np.inf, 0.0, peak),
]
NO_BOUNDS = [
    lambda m, x: m.max(x, axis=1),  # each row's greatest, taken from a column
    lambda m, x: m.max(x, axis=0)[:, None],
    lambda m, x: m.min(x, axis=1, keepdims=True),
    lambda m, x: m.minimum(0.0, m.max(x)),
    lambda m, x: m.where((peak := m.max(x, axis=1, keepdims=True)) == 84.0, 0.0, peak),
]


def test_only_a_true_bound_makes_an_exponent_nonpositive(device):
    x = np.random.default_rng(0).uniform(-4, 4, (16, 16)).astype(np.float32)
    x[2, 5], x[7] = 84, -np.inf  # the nonpositive form overflows from 72
    out = np.zeros((10, 16, 16), np.float32)
    device.run(shifted_exps[1], x, out, shifts=(*BOUNDS, *NO_BOUNDS))
    for number, shift in enumerate([*BOUNDS, *NO_BOUNDS]):
        exact = np.exp((x - shift(np, x)).astype(np.float64))
        assert_within_ulp(f"shift {number}", out[number].ravel(), exact.ravel(), 4, x.ravel())
    lowered = shifted_exps.options(warps=8).compile(x, out, shifts=(*BOUNDS, *NO_BOUNDS)).ir("gpu")
    assert (lowered.count("tile.thread_saturate"), len(re.findall(r"math\.exp ", lowered))) == (5, 5)


@ti.kernel
def divide_rows(a: ti.View, b: ti.View, wide: ti.ViewMut, half: ti.ViewMut, own: ti.ViewMut):
    row = ti.block_id(0)
    x, y = a.read((row, 0), (256,)), b.read((row,))
    wide.write((row, 0), x / y)
    half.write((row, 0), -x / y)
    own.write((row, 0), x / b.read((row,), (256,)))


def test_division_has_numpys_bits(device):
    rng, special = np.random.default_rng(0), special_values(np.float32)
    mantissas = np.concatenate([rng.uniform(1, 2, 500), 2 - np.arange(1, 13) * 2.0**-23])
    divisors = np.concatenate([special, np.ldexp(mantissas, rng.integers(-70, 70, 512)), mantissas, -mantissas[:256]])
    b = divisors.astype(np.float32)
    rows = len(b) - 255
    # Each row has dividends of like size, so that its threads take the short way wherever they may.
    sizes = np.where(rng.random(rows) < 0.5, rng.integers(-150, 127, rows), rng.integers(-20, 20, rows))
    a = np.ldexp(rng.uniform(-2, 2, (rows, 256)), sizes[:, None]).astype(np.float32)
    a[:, 8 : 8 * len(special) + 8 : 8][::3] = special
    a[:, 250:252] = 0.0, -0.0
    wide, half, own = np.zeros_like(a), np.zeros(a.shape, np.float16), np.zeros_like(a)
    device.run(divide_rows.options(warps=1)[rows], a, b, wide, half, own)
    windows = np.lib.stride_tricks.sliding_window_view(b, 256)
    for actual, expected in ((wide, a / b[:rows, None]), (half, -a / b[:rows, None]), (own, a / windows)):
        expected, bits = expected.astype(actual.dtype), f"u{actual.itemsize}"
        assert ((actual.view(bits) == expected.view(bits)) | (np.isnan(actual) & np.isnan(expected))).all()


@ti.kernel
def roots(x: ti.View, out: ti.ViewMut):
    at = ti.block_id(0) * 2048
    out.write_checked((at,), ti.sqrt(x.read_masked((at,), (2048,), fill=1)))


def test_square_roots_have_numpys_bits(device):
    """Of every mantissa under an even and an odd exponent, and of floats of all sizes, in order and among others."""
    mantissas = np.arange(127 << 23, 129 << 23, dtype=np.uint32).view(np.float32)
    sizes = np.arange(0, 2**32, 4099, dtype=np.uint32).view(np.float32)
    mixed = mantissas[: 64 * len(special := special_values(np.float32))].copy()
    mixed[::64] = special
    x = np.concatenate([mantissas, sizes, mixed])
    device.run(roots.options(warps=2)[ti.cdiv(len(x), 2048)], x, out := np.zeros_like(x))
    with np.errstate(invalid="ignore"):
        expected = np.sqrt(x)
    assert ((out.view("u4") == expected.view("u4")) | (np.isnan(out) & np.isnan(expected))).all()


@ti.kernel
def rounded(x: ti.View, out: ti.ViewMut, *, rounding):
    out.write_checked((0,), rounding(x.read_checked((0,), (1024,))))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32])
@pytest.mark.parametrize("name", ["round", "floor", "ceil", "trunc"])
def test_one_instruction_rounds_to_an_integer_and_saturates(device, name, dtype):
    limits = np.iinfo(dtype)
    near = np.add.outer([limits.min, 0, limits.max], np.arange(-12, 13) / 4).ravel()
    x = np.concatenate([special_values(np.float32), near]).astype(np.float32)
    device.run(rounded[1], x, out := np.ones(len(x), dtype), rounding=getattr(ti, name))
    expected = np.nan_to_num(getattr(np, name)(x.astype(np.float64))).clip(limits.min, limits.max)
    np.testing.assert_array_equal(out, expected.astype(dtype))
    assert "max." not in rounded.compile(x, out, rounding=getattr(ti, name)).ptx.replace("max.s64", "")


@ti.kernel
def weighted(x: ti.View, v: ti.View, out: ti.ViewMut, *, tf32):
    out.write((0, 0), ti.dot(ti.exp(x.read((0, 0), (64, 32))), v.read((0, 0), (32, 16)), tf32=tf32))


@pytest.mark.parametrize("tf32", [True, False, "x3"])
def test_an_exponential_takes_the_short_way_only_into_plain_tf32(tf32):
    arrays = (np.zeros(shape, np.float32) for shape in ((64, 32), (32, 16), (64, 16)))
    half_of_log2_e = "0f3F38AA3B"
    assert (half_of_log2_e in weighted.compile(*arrays, tf32=tf32).ptx) == (tf32 is True)


def test_a_repeated_divisor_has_one_reciprocal():
    assert ptx_of(lambda x, y: x / ti.max(y)).count("rcp.approx") == 1


def test_a_narrowed_silu_has_no_slow_path():
    assert "div." not in ptx_of(lambda x, y: x / (1 + ti.exp(-x)), ml_dtypes.bfloat16)


def test_fp8_widens_in_pairs():
    assert ptx_of(lambda x, y: x.astype(ti.e4m3).astype(ti.f32)).count("cvt.rn.f16x2.e4m3x2") == WIDTH // 64 // 2


def test_fast_math_takes_the_hardwares_forms(device):
    names = ("exp", "exp2", "log", "log2", "sqrt", "sin", "cos", "tanh")
    functions = [lambda x, y, name=name: getattr(ti, name)(x) for name in names]
    functions += [lambda x, y: ti.rsqrt(x), lambda x, y: x / y, lambda x, y: x * x - y, lambda x, y: y - x * (x + 1)]
    x = np.linspace(0.05, 3, 1000, dtype=np.float32)
    y, wide = x * x, x.astype(np.float64)
    out = results(device, functions, x, y, fast_math=True)
    expected = {name: getattr(np, name)(wide) for name in names} | {"rsqrt": wide**-0.5, "/": wide / y}
    for row, name in zip(out, expected):
        np.testing.assert_allclose(row, expected[name], rtol=2e-6, atol=2.0**-10 if name == "tanh" else 2e-6)
    np.testing.assert_array_equal(out[-2:], np.float32([wide * wide - y, y - wide * (x + 1)]))  # rounded once
    ptx = ptx_of(lambda x, y: ti.tanh(ti.log(x) / ti.sqrt(y)), fast_math=True)
    assert set(re.findall(r"(\w+)\.approx", ptx)) == {"tanh", "lg2", "rcp", "sqrt"} and "div." not in ptx


def test_fast_math_is_a_bool_and_can_be_turned_off():
    with pytest.raises(ti.LaunchError, match="fast_math is 1, and must be True or False"):
        map_rows.options(fast_math=1)
    x, out = np.zeros(WIDTH, np.float32), np.zeros((1, WIDTH), np.float32)
    exact = map_rows.options(fast_math=True).options(fast_math=False)
    assert "sqrt.rn" in exact.compile(x, x, out, functions=(lambda x, y: ti.sqrt(x),)).ptx


@ti.kernel
def matmul_then(a: ti.View, b: ti.View, c: ti.ViewMut, *, finish):
    row, column, acc = ti.block_id(0) * 128, ti.block_id(1) * 256, ti.zeros((128, 256))
    for k in range(0, a.shape[1], 64):
        acc = ti.dot(a.read_checked((row, k), (128, 64)), b.read_checked((k, column), (64, 256)), acc)
    c.write_checked((row, column), finish(acc))


@pytest.mark.parametrize("finish", [lambda x: x / 3, lambda x: x / (1 + ti.exp(-x))], ids=["scale", "silu"])
def test_a_deferred_epilogue_neither_spills_nor_serialises(finish):
    a = np.zeros((256, 256), ml_dtypes.bfloat16)
    compiled = matmul_then.compile(a, a, a.copy(), finish=finish)
    report = assemble(compiled.ptx)
    assert (report.spilled_bytes, report.serialised) == (0, False), report.text


def test_a_deferred_quotient_has_its_value(device):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, shape).astype(np.float16) for shape in ((128 * 12, 64), (64, 256)))
    c, finish = np.zeros((len(a), 256), np.float16), lambda x: x / 3
    assert "tile.anchor" in matmul_then.compile(a, b, c, finish=finish).ir("gpu")
    device.run(matmul_then[12, 1], a, b, c, finish=finish)
    np.testing.assert_array_equal(c, finish(a.astype(np.float32) @ b.astype(np.float32)).astype(np.float16))


@ti.kernel
def one_hot(labels: ti.View, first: ti.View, out: ti.ViewMut):
    columns = (first.read_checked((0, 0), (1, 1)) + ti.arange(256)).astype(labels.dtype)
    out.write_checked((0, 0), (ti.arange(256) == labels.read_checked((0, 0), (8, 1))).astype(ti.i8))
    out.write_checked((8, 0), (columns != labels.read_checked((0, 0), (8, 1))).astype(ti.i8))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_indices_are_equal_only_in_all_their_bits(device, dtype):
    limits = np.iinfo(dtype)
    labels = np.array([[0, 255, 256, -1, limits.min, limits.min + 5, limits.max, 2**32 + 5]]).T.astype(dtype)
    first, out = np.array([[limits.max - 255]], dtype), np.zeros((16, 256), np.int8)
    device.run(one_hot[1], labels, first, out)
    np.testing.assert_array_equal(out, np.vstack([np.arange(256) == labels, first + np.arange(256) != labels]))


def test_an_index_meets_an_i32_in_32_bits():
    labels, out = np.zeros((8, 1), np.int32), np.zeros((16, 256), np.int8)
    ptx = one_hot.compile(labels, labels, out, target="sm_90a").ptx
    assert re.search(r"setp\.(eq|ne)\.b32", ptx) and not re.search(r"setp\.(eq|ne)\.b64", ptx)
