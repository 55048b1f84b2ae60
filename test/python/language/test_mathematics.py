"""The elementwise functions, over their whole ranges and at their special values."""

import ctypes
import ctypes.util

import ml_dtypes
import numpy as np
import pytest

import tileir as ti

from support.accuracy import WIDTH, assert_within_ulp, map_rows, results, special_values, whole_range
from support.assembler import assemble

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class LongDouble(ctypes.c_longdouble):
    """ctypes would round its own class to a Python float."""


def from_c(name):
    """The C library's function on long doubles, for those that NumPy lacks."""
    function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), f"{name}l")
    function.argtypes, function.restype = [ctypes.c_longdouble], LongDouble
    return lambda x: np.frombuffer(b"".join(bytes(function(float(value))) for value in x), np.longdouble)


ORACLES = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log1p", "sqrt", "sin", "cos")},
    **{name: getattr(np, name) for name in ("tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": from_c("erf"),
    "lgamma": from_c("lgamma"),
}


def of_first(names):
    return [lambda x, y, name=name: getattr(ti, name)(x) for name in names]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_are_within_four_ulp_everywhere(device, dtype):
    reach = -np.log(np.finfo(dtype).smallest_subnormal) + 1
    x = whole_range(dtype, (-reach, reach), (-12, 12), (-1.01, 1.01), (-1e-5, 1e-5))
    out = results(device, of_first(ORACLES), x)
    for row, (name, oracle) in zip(out, ORACLES.items()):
        # Between -11 and -2 the logarithm of the gamma function crosses zero at numbers that no float is.
        slack = np.where((x > -11) & (x < -2), 2.0**-46, 0) if name == "lgamma" else 0.0
        assert_within_ulp(name, row, oracle(x.astype(np.longdouble)), 4, x, slack)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_of_two_are_within_four_ulp_everywhere(device, dtype):
    pairs = [grid.ravel() for grid in np.meshgrid(*[special_values(dtype)] * 2)]
    x, y = (np.concatenate([pairs[n], whole_range(dtype, (-30, 30), (0, 2), seed=n)]) for n in range(2))
    x, y = (np.where(np.isnan(values), np.nan, values) for values in (x, y))  # a signalling NaN to the 0 is not 1
    angle, power = results(device, [ti.atan2, lambda x, y: x**y], x, y)
    wide, operands = (x.astype(np.longdouble), y.astype(np.longdouble)), np.stack([x, y], 1)
    assert_within_ulp("atan2", angle, np.atan2(*wide), 4, operands)
    assert_within_ulp("**", power, np.power(*wide), 4, operands)


def test_every_bf16_is_within_an_ulp(device):
    x, names = np.arange(2**16, dtype=np.uint16).view(ml_dtypes.bfloat16), ("sigmoid", "expm1", "log1p", "tanh")
    for row, name in zip(results(device, of_first(names), x), names):
        assert_within_ulp(name, row, ORACLES[name](x.astype(np.float64)), 0.52, x)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, ml_dtypes.float8_e4m3fn])
def test_exact_functions_have_numpys_values(device, dtype):
    edges = [np.nextafter(np.float32(0.5), np.float32(0)), 2.0**23 + 1, -3.5, -0.25]
    x = np.concatenate([np.array(edges).astype(dtype), whole_range(dtype, (-4, 4), count=256)])
    y = np.roll(np.where(np.isnan(x), dtype(-0.0), x), 7)
    names = ("round", "ceil", "trunc", "floor", "isnan", "isinf", "isfinite")
    others = [lambda x, y: ti.clip(x, -1, 2), lambda x, y: ti.clip(x, max=y), lambda x, y: ti.clip(x, 3, 1)]
    out = results(device, [*of_first(names), ti.copysign, *others], x, y, np.float64)
    x, y = x.astype(np.float64), y.astype(np.float64)
    signed = np.array([*(getattr(np, name)(x) for name in names), np.copysign(x, y)])
    np.testing.assert_array_equal(out, [*signed, np.clip(x, -1, 2), np.clip(x, None, y), np.clip(x, 3, 1)])
    assert (np.signbit(out[: len(signed)]) == np.signbit(signed))[~np.isnan(signed)].all()


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_functions_of_integers(device, dtype):
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    edges = np.array([0, 1, info.max, info.min, info.max // 2 + 1, -1 if info.min else 2], dtype)
    spread = rng.integers(info.min, info.max, (2, 200), dtype) >> (np.arange(200) % info.bits).astype(dtype)
    x, y = np.concatenate([np.reshape(np.meshgrid(edges, edges), (2, -1)), spread], axis=1)
    out = results(device, [*of_first(["popcount", "clz", "round", "isfinite"]), ti.mulhi], x, y).tolist()
    patterns = [value % 2**info.bits for value in x.tolist()]
    assert out[0] == [bits.bit_count() for bits in patterns]
    assert out[1] == [info.bits - bits.bit_length() for bits in patterns]
    assert out[2] == x.tolist() and set(out[3]) == {1}
    assert out[4] == [a * b >> info.bits for a, b in zip(x.tolist(), y.tolist())]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_function_assembles(dtype):
    functions = [*of_first([*ORACLES, "round", "ceil", "trunc"]), ti.atan2, ti.copysign]
    functions += [lambda x, y: ti.popcount(x.astype(ti.i8)) + ti.clz(x.astype(ti.u16)) + ti.clz(x.astype(ti.i64))]
    x, out = np.zeros(WIDTH, dtype), np.zeros((len(functions), WIDTH), dtype)
    ptx = map_rows.options(warps=16).compile(x, x, out, functions=tuple(functions)).ptx
    assert ".extern .func" not in ptx and not assemble(ptx).spilled_bytes


def test_types_follow_the_operands(device):
    @ti.kernel
    def run(out: ti.ViewMut, n: int, scale: float):
        half, ids = ti.full((3, 5), 2, ti.f16), ti.arange(5, dtype=ti.i32)
        assert (ti.zeros_like(half).shape, ti.zeros_like(half).dtype) == ((3, 5), ti.f16)
        assert ti.sigmoid(half).dtype == ti.lgamma(half).dtype == (half * ti.sigmoid(scale)).dtype == ti.f16
        assert ti.sigmoid(ids).dtype == ti.atan2(ids, 1).dtype == ti.zeros_like(scale).dtype == ti.f32
        assert (ids + ti.popcount(n)).dtype == ti.mulhi(ids, 3).dtype == ti.i32 and ti.clip(7, 0, 5) == 5
        made = ti.full_like(ids, n)[4], ti.full_like(ids, 0.5, ti.f64)[0], ti.zeros_like(half)[2, 4], ti.sigmoid(scale)
        weak = ti.sigmoid(ti.where(ids > 0, 0.1, 0.2)).astype(ti.f64)[1]
        for place, value in enumerate([*made, weak, ti.mulhi(n, -(2**62))]):
            out.write((place,), value)

    device.run(run[1], out := np.ones(6), 7, 0.1)
    np.testing.assert_allclose(out, [7, 0.5, 0, *[1 / (1 + np.exp(-0.1))] * 2, -2], rtol=1e-15)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda t: ti.popcount(t), "popcount takes integers, not a tile of f32"),
        (lambda t: ti.clz(t > 0), "clz takes integers, not a tile of bool"),
        (lambda t: ti.mulhi(ti.arange(4), 0.5), "mulhi takes integers, not a tile of i64 .* and 0.5"),
        (lambda t: ti.clip(t, "0"), "clip takes tiles and numbers, not a str"),
        (lambda t: ti.atan2(t, ti.zeros(3)), r"atan2: the shapes \(4,\) and \(3,\)"),
        (lambda t: ti.zeros_like([1]), "zeros_like takes tiles and numbers, not a list"),
        (lambda t: ti.full_like(ti.arange(4), 0.5), "i64 cannot hold 0.5"),
        (lambda t: ti.rand(0, t), "rand: `offsets` must hold integers"),
        (lambda t: ti.randn(1.5, 0), "randn: `seed` must hold integers"),
    ],
)
def test_refusals(body, message):
    @ti.kernel
    def run():
        body(ti.zeros(4))

    with pytest.raises(ti.CompileError, match=message) as refusal:
        run[1]()
    assert refusal.value.where == (__file__, body.__code__.co_firstlineno)
