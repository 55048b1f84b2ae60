"""The ops that docs/language.md calls the same to the bit: each device against NumPy, and the GPU against the CPU."""

import operator
import re

import ml_dtypes
import numpy as np
import pytest

import tileir as ti

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
WIDTH = 128
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@ti.kernel
def apply_each(a: ti.View, b: ti.View, out: ti.ViewMut, *, functions):
    at = ti.block_id(0) * WIDTH
    x, y = a.read_checked((at,), (WIDTH,)), b.read_checked((at,), (WIDTH,))
    for row, function in enumerate(functions):
        out.write_checked((row, at), function(x, y))


def results(run, functions, a, b):
    out = np.zeros((len(functions), len(a)), a.dtype)
    run(apply_each[ti.cdiv(len(a), WIDTH)], a, b, out, functions=tuple(functions))
    return out


def operands(dtype):
    """Every pair of special values, then pairs of random bits, then pairs of like size."""
    info, rng = ml_dtypes.finfo(dtype), np.random.default_rng(0)
    tiny, normal = float(info.smallest_subnormal), float(info.smallest_normal)
    special = np.array([0, tiny, 3 * tiny, normal, 1.5 * normal, 0.1, 0.5, 1, 2.5, 7, float(info.max), np.inf, np.nan])
    pairs = np.meshgrid(*[np.concatenate([special, -special]).astype(dtype)] * 2)
    random_bits = rng.integers(0, 256, (2, 4096 * info.bits // 8), np.uint8).view(dtype)
    alike = rng.normal(0, 10, (2, 4096)).astype(dtype)
    return [np.concatenate([pairs[side].ravel(), random_bits[side], alike[side]]) for side in range(2)]


def assert_same_bits(names, actual, expected, a, b):
    bits = f"u{actual.itemsize}"
    differs = (actual.view(bits) != expected.view(bits)) & ~(np.isnan(actual) & np.isnan(expected))
    lines = [
        f"{name} of {a[at]} and {b[at]}: {actual[row, at]}, not {expected[row, at]} ({differs[row].sum()} differ)"
        for row, name in enumerate(names)
        for at in np.flatnonzero(differs[row])[:3]
    ]
    assert not lines, "\n".join(lines)


def signed_maximum(x, y):
    """NumPy's leaves the sign of a zero to the order of the operands."""
    return np.where((x == 0) & (y == 0), x + y, np.maximum(x, y))


# Each as tileir and as NumPy spell it.
WITH_ORACLE = {
    **{name: (getattr(operator, name),) * 2 for name in ("add", "sub", "mul", "truediv", "lt", "le", "eq", "ne")},
    "neg": (lambda x, y: -x,) * 2,
    "abs": (lambda x, y: abs(x),) * 2,
    "reciprocal": (lambda x, y: 1 / x,) * 2,
    "square": (lambda x, y: x**2, lambda x, y: x * x),
    "x * y + x": (lambda x, y: x * y + x,) * 2,
    "sqrt": (lambda x, y: ti.sqrt(x), lambda x, y: np.sqrt(x)),
    "y / sqrt": (lambda x, y: y / ti.sqrt(x), lambda x, y: y / np.sqrt(x)),
    "floor": (lambda x, y: ti.floor(x), lambda x, y: np.floor(x)),
    "where": (lambda x, y: ti.where(x > y, x, y), lambda x, y: np.where(x > y, x, y)),
    "maximum": (ti.maximum, signed_maximum),
    "minimum": (ti.minimum, lambda x, y: -signed_maximum(-x, -y)),
}
WITHOUT_ORACLE = {"floordiv": operator.floordiv, "mod": operator.mod, "fma": lambda x, y: ti.fma(x, y, x)}


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_have_numpys_bits(device, dtype):
    a, b = operands(dtype)
    out = results(device.run, [ours for ours, _ in WITH_ORACLE.values()], a, b)
    expected = np.array([oracle(a, b).astype(dtype) for _, oracle in WITH_ORACLE.values()])
    assert_same_bits(WITH_ORACLE, out, expected, a, b)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("dtype", [*FLOATS, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_the_gpu_has_the_cpus_bits(device, dtype):
    a, b = operands(dtype)
    functions = {name: ours for name, (ours, _) in WITH_ORACLE.items()} | WITHOUT_ORACLE
    on_cpu = results(operator.call, functions.values(), a, b)
    assert_same_bits(functions, results(device.run, functions.values(), a, b), on_cpu, a, b)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_exact_ops_use_no_approximate_instruction(dtype):
    x, functions = np.zeros(WIDTH, dtype), tuple(ours for ours, _ in WITH_ORACLE.values())
    ptx = apply_each.compile(x, x, np.zeros((len(functions), WIDTH), dtype), functions=functions).ptx
    # A division and a root start from the hardware's guess, as `div.rn` and `sqrt.rn` themselves do, and correct it.
    guesses = {"rcp.approx.ftz.f32", "rsqrt.approx.ftz.f32"}
    assert "sqrt.rn.f32" in ptx and set(re.findall(r"\S+\.(?:approx|full|ftz)\S*", ptx)) <= guesses


def test_fast_functions_flush_subnormals(device):
    x = np.float32([1e-40, -1e-40, -140, 3e38])
    functions = [lambda x, y, name=name: getattr(ti.fast, name)(x) for name in ("sqrt", "rsqrt", "log2", "rcp", "exp2")]
    sqrt, rsqrt, log2, rcp, exp2 = results(device.run, functions, x, x)
    assert (sqrt[0], rsqrt[0], log2[0], log2[1], exp2[2]) == (0, np.inf, -np.inf, -np.inf, 0)
    assert rcp[[0, 1, 3]].tolist() == [np.inf, -np.inf, 0]


@ti.kernel
def add_atomically(cells: ti.ViewMut, terms: ti.View, old: ti.ViewMut, *, in_shared: bool):
    at = ti.block_id(0) * WIDTH
    term = terms.read_checked((at,), (WIDTH,))
    if in_shared:
        buffer = ti.shared((WIDTH,), cells.dtype)
        buffer.write((0,), cells.read_checked((at,), (WIDTH,)))
        old.write_checked((at,), buffer.atomic_add((0,), term))
        cells.write_checked((at,), buffer.read((0,), (WIDTH,)))
    else:
        old.write_checked((at,), cells.atomic_add((at,), term))


@pytest.mark.parametrize("in_shared", [False, True])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_atomic_add_flushes_only_f32_in_global_memory(device, dtype, in_shared):
    def flush(x):
        flushes = dtype == np.float32 and not in_shared
        return np.where(abs(x) < np.finfo(dtype).smallest_normal, np.copysign(0, x), x) if flushes else x

    a, b = operands(dtype)
    cells, old = a.copy(), np.zeros_like(a)
    device.run(add_atomically[ti.cdiv(len(a), WIDTH)], cells, b, old, in_shared=in_shared)
    assert_same_bits(["sum", "old value"], np.array([cells, old]), np.array([flush(flush(a) + flush(b)), a]), a, b)
