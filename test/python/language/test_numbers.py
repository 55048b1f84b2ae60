"""Operators, promotion, literals and casts, against NumPy."""

import math
import operator

import ml_dtypes
import numpy as np
import pytest

import tileir as ti


@ti.kernel
def apply_each(a: ti.View, b: ti.View, out: ti.ViewMut, *, functions, width: int):
    x, y = a.read((0,), (width,)), b.read((0,), (width,))
    for row, function in enumerate(functions):
        out.write((row, 0), function(x, y))


def results(device, functions, a, b, dtype):
    out = np.zeros((len(functions), len(a)), dtype)
    device.run(apply_each[1], a, b, out, functions=tuple(functions), width=len(a))
    return out


def every_pair(values, dtype):
    return (grid.ravel() for grid in np.meshgrid(*[np.array(values, dtype)] * 2))


COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
BITWISE = [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift]


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint64])
def test_integer_operators(device, dtype):
    info = np.iinfo(dtype)
    values = [0, 1, 2, 7, info.bits - 1, info.bits, 100, info.max, *([-1, -2, -7, info.min] if info.min else [])]
    a, b = every_pair(values, dtype)
    unary = [lambda x, y: -x, lambda x, y: ~x, lambda x, y: abs(x), lambda x, y: x**3, lambda x, y: 100 - x]
    unary += [lambda x, y: x << 3, lambda x, y: x >> 70, lambda x, y: x << 70]
    shared = COMPARISONS + ARITHMETIC + BITWISE + unary
    out = results(device, [*shared, ti.minimum, ti.maximum], a, b, dtype)
    with np.errstate(all="ignore"):
        for row, function in enumerate([*shared, np.minimum, np.maximum]):
            np.testing.assert_array_equal(out[row], function(a, b), err_msg=f"row {row}")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_float_operators(device, dtype):
    a, b = every_pair([0, 0.1, 1, -1.5, 7, -7, 1000, np.inf, -np.inf, np.nan], dtype)
    shared = [*COMPARISONS, *ARITHMETIC, operator.truediv, lambda x, y: -x, lambda x, y: abs(x), lambda x, y: x**2]
    out = results(device, [*shared, ti.minimum, ti.maximum], a, b, dtype)
    with np.errstate(all="ignore"):
        for row, function in enumerate([*shared, np.minimum, np.maximum]):
            np.testing.assert_array_equal(out[row], function(a, b), err_msg=f"row {row}")


def test_bool_operators(device):
    a, b = every_pair([False, True], bool)
    functions = [*COMPARISONS, *BITWISE[:3], operator.add, operator.mul, lambda x, y: ~x, lambda x, y: x + y * 2]
    out = results(device, functions, a, b, np.int32)
    np.testing.assert_array_equal(out, [function(a, b) for function in functions])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_math_functions_are_within_four_ulp(device, dtype):
    x = np.geomspace(1e-3, 80, 500).astype(dtype)
    exact, powers = x.astype(np.float64), np.linspace(-3, 3, 500, dtype=dtype)
    names = ("exp", "exp2", "log", "log2", "sqrt", "tanh", "sin", "cos", "floor")
    expected = {name: getattr(np, name)(exact) for name in names}
    expected |= {"rsqrt": exact**-0.5, "erf": np.array([math.erf(value) for value in exact])}
    functions = [lambda x, y, name=name: getattr(ti, name)(x) for name in expected] + [operator.pow]
    out = results(device, functions, x, powers, dtype)
    np.testing.assert_array_max_ulp(out, np.array([*expected.values(), exact**powers], dtype), maxulp=4)


def test_fast_functions(device):
    x = np.linspace(0.05, 3, 50, dtype=np.float32)
    expected = {name: getattr(np, name)(x) for name in ["exp", "exp2", "log", "log2", "sqrt", "sin", "cos", "tanh"]}
    expected |= {"rsqrt": x**-0.5, "rcp": 1 / x}
    out = results(device, [lambda x, y, name=name: getattr(ti.fast, name)(x) for name in expected], x, x, np.float32)
    np.testing.assert_allclose(out[list(expected).index("tanh")], expected["tanh"], rtol=2**-10)
    for row, name in enumerate(expected):
        if name != "tanh":
            np.testing.assert_allclose(out[row], expected[name], rtol=2e-6, atol=2e-6, err_msg=name)


def test_division_floors_at_run_time_and_in_constants(device):
    @ti.kernel
    def divide(out: ti.ViewMut, a: int, b: int, five: int, two: int, zero: int):
        at_run_time = [ti.cdiv(a, five), b // two, b % two, -b // -two, ti.cdiv(a, 5), ti.cdiv(a, -five)]
        by_zero = [a // zero, a % zero, ti.cdiv(a, zero)]
        for place, value in enumerate([*at_run_time, *by_zero, ti.cdiv(-36, 5), -7 // 2, -7 % 2, 7 // -2]):
            out.write((place,), value)

    out = np.ones(13, np.int64)
    device.run(divide[1], out, -36, -7, 5, 2, 0)
    assert out.tolist() == [-7, -4, 1, -4, -7, 8, 0, 0, 0, -7, -4, 1, -4]


def test_indices_are_64_bit(device):
    @ti.kernel
    def large(narrow: ti.View, out: ti.ViewMut, n: int):
        out.write((0,), n * n)
        out.write((1,), (ti.block_id(0) + 1) << 40)
        out.write((2,), narrow.read((0,)) * n * n)
        out.write((3,), ti.arange(2) * 2**35)
        out.write((5,), narrow.read((0,), (1,)) < n)

    out = np.zeros(6, np.int64)
    device.run(large[1], np.array([3], np.int8), out, 2**20)
    assert out.tolist() == [2**40, 2**40, 3 * 2**40, 0, 2**35, 1]


def test_promotion_is_pytorchs():
    found = []

    @ti.kernel
    def promote(n: int, scale: float):
        def tile(dtype):
            return ti.full((2,), 1, dtype)

        def scalar(dtype):
            return ti.full((), 1, dtype)

        found.extend(
            (value.dtype, expected)
            for value, expected in [
                (tile(ti.i8) + 1, ti.i8),
                (tile(ti.i8) + n, ti.i8),
                (tile(ti.i8) + tile(ti.u8), ti.i16),
                (tile(ti.i16) + tile(ti.i64), ti.i64),
                (tile(ti.i64) * 0.5, ti.f32),
                (tile(ti.i32) * scale, ti.f32),
                (tile(ti.i32) / tile(ti.i32), ti.f32),
                (tile(ti.i64) + tile(ti.f16), ti.f16),
                (tile(ti.f16) * scale, ti.f16),
                (tile(ti.f16) * np.float32(2), ti.f16),
                (np.float64(2) * tile(ti.bf16), ti.bf16),
                (tile(ti.f16) + tile(ti.bf16), ti.f32),
                (tile(ti.f16) + scalar(ti.f32), ti.f16),
                (tile(ti.i32) + scalar(ti.f64), ti.f64),
                (scalar(ti.f16) + scalar(ti.f32), ti.f32),
                (tile(ti.bool) + 1, ti.i64),
                (tile(ti.bool) + tile(ti.u8), ti.u8),
                (ti.where(tile(ti.bool), 1.0, 0), ti.f32),
                (ti.exp(tile(ti.i32)), ti.f32),
                (ti.sum(tile(ti.bf16)), ti.f32),
                (ti.sum(tile(ti.i8)), ti.i64),
                (ti.max(tile(ti.f16)), ti.f16),
                (n / 2, ti.f64),
            ]
        )

    promote.compile(1, 1.0)
    assert [actual for actual, _ in found] == [expected for _, expected in found] != []


def test_every_f16_to_e5m2(device):
    @ti.kernel
    def cast(x: ti.View, out: ti.ViewMut):
        pos = (ti.block_id(0) * 1024,)
        out.write(pos, x.read(pos, (1024,)).astype(ti.e5m2))

    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    out = np.zeros(2**16, ml_dtypes.float8_e5m2)
    device.run(cast[64], x, out)
    is_nan = np.isnan(x)
    expected = np.clip(x[~is_nan], -57344, 57344).astype(ml_dtypes.float8_e5m2)
    np.testing.assert_array_equal(out[~is_nan].view(np.uint8), expected.view(np.uint8))
    assert np.isnan(out[is_nan].astype(np.float32)).all()


def test_casts_saturate_and_integers_wrap(device):
    x = np.array([np.nan, np.inf, -np.inf, 300.7, -300.7, 2.9, -2.9, 0], np.float32)
    n = np.array([-1, 255, 256, -129, 2**31 - 1, 1, 0, 7], np.int32)
    cases = {
        (lambda x, n: x.astype(ti.i8)): [0, 127, -128, 127, -128, 2, -2, 0],
        (lambda x, n: x.astype(ti.u8)): [0, 255, 0, 255, 0, 2, 0, 0],
        (lambda x, n: x.astype(ti.e4m3)): [np.nan, 448, -448, 288, -288, 3, -3, 0],
        (lambda x, n: x.astype(ti.bool)): x != 0,
        (lambda x, n: x.bitcast(ti.u32)): x.view(np.uint32),
        (lambda x, n: n.astype(ti.i8)): n.astype(np.int8),
        (lambda x, n: n.astype(ti.u32)): n.astype(np.uint32),
        (lambda x, n: n.astype(ti.u8).astype(ti.i64)): n.astype(np.uint8),
        (lambda x, n: (n > 0).astype(ti.f16)): n > 0,
    }
    np.testing.assert_array_equal(results(device, list(cases), x, n, np.float64), list(cases.values()))


def philox(seed, offset):
    counter, key = [offset % 2**32, offset >> 32, 0, 0], [seed % 2**32, seed >> 32]
    for _ in range(10):
        (high0, low0), (high1, low1) = divmod(0xD2511F53 * counter[0], 2**32), divmod(0xCD9E8D57 * counter[2], 2**32)
        counter = [high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return counter[0]


def test_random_bits_are_philox(device):
    seeds, offsets = every_pair([0, 1, 2**32 + 5, 2**63 - 1], np.int64)
    (out,) = results(device, [lambda seed, offset: ti.random_bits(seed, offset)], seeds, offsets, np.uint32)
    assert out[0] == 0x6627E8D5  # Random123's known answer for a zero key and counter
    assert out.tolist() == list(map(philox, seeds.tolist(), offsets.tolist()))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: ti.zeros((2,), ti.i8) + 300, "i8 cannot hold 300"),
        (lambda x: ti.zeros((2,), ti.u8) + (-1), "u8 cannot hold -1"),
        (lambda x: ti.full((2,), 1.5, ti.i32), "i32 cannot hold 1.5"),
        (lambda x: ti.full((2,), 1e6, ti.f16), "f16 cannot hold 1000000.0"),
        (lambda x: ti.arange(2) + 2**64, "cannot hold 18446744073709551616"),
        (lambda x: x.read_masked((0,), (4,), fill=-ti.inf), "e4m3 has no infinity"),
        (lambda x: ti.zeros((2,), ti.e8m0), "only positive powers of two"),
        (lambda x: ti.zeros((2,), ti.u64) + ti.arange(2), "no integer type holds both"),
        (lambda x: ti.zeros((2,), ti.f32) & 1, "`&` does not work on f32"),
        (lambda x: ti.zeros((2,), ti.f32).bitcast(ti.i16), "f32 has 32 bits, and i16 has 16"),
        (lambda x: ti.zeros((2,), np.float32), "such as ti.f32"),
        (lambda x: ti.arange(2) ** ti.arange(2), "compile-time exponent"),
        (lambda x: ti.fast.exp(ti.zeros((2,), ti.f64)), "no f64 form"),
        (lambda x: math.sqrt(ti.block_id(0)), "Python cannot compute"),
        (lambda x: x.read((0,)) + x, "Read a tile from it first"),
    ],
)
def test_refusals(body, message):
    @ti.kernel
    def run(x: ti.View):
        body(x)

    with pytest.raises(ti.CompileError, match=message) as refusal:
        run.compile(np.zeros(4, ml_dtypes.float8_e4m3fn))
    assert refusal.value.where == (__file__, body.__code__.co_firstlineno)


@ti.kernel
def square_minus_one(x: ti.View, out: ti.ViewMut):
    value = x.read((0,), (2,))
    out.write((0, 0), ti.stack([ti.fma(value, value, -1), value * value - 1]))


def test_fma_rounds_once_and_the_operators_twice(device):
    x, out = np.float32([1 + 2**-13, 3]), np.zeros((2, 2), np.float32)
    device.run(square_minus_one[1], x, out)
    np.testing.assert_array_equal(out, [[2**-12 + 2**-26, 8], [2**-12, 8]])
