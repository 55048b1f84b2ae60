"""Functions of each element, run over whole ranges and measured in units of the last place."""

import os

import ml_dtypes
import numpy as np

import tileir as ti

WIDTH = 512
COUNT = int(os.environ.get("TILEIR_TEST_FLOATS", "4096"))


@ti.kernel
def map_rows(a: ti.View, b: ti.View, out: ti.ViewMut, *, functions):
    at = ti.block_id(0) * WIDTH
    x, y = a.read_checked((at,), (WIDTH,)), b.read_checked((at,), (WIDTH,))
    for row, function in enumerate(functions):
        out.write_checked((row, at), function(x, y))


def results(device, functions, a, b=None, dtype=None, **options):
    """A row for each function of `a` and `b`."""
    out = np.zeros((len(functions), len(a)), dtype or a.dtype)
    kernel = map_rows.options(warps=2, **options)
    device.run(kernel[ti.cdiv(len(a), WIDTH)], a, a if b is None else b, out, functions=tuple(functions))
    return out


def special_values(dtype):
    info = ml_dtypes.finfo(dtype)
    tiny, normal, largest = float(info.smallest_subnormal), float(info.smallest_normal), float(info.max)
    sizes = np.array([0, tiny, 3 * tiny, normal, 0.5, 1, 1.5, 2, 2.5, 3, largest / 3, largest, np.inf, np.nan])
    return np.concatenate([sizes, -sizes]).astype(dtype)


def whole_range(dtype, *spans, count=COUNT, seed=0):
    """The special values, random bits, and `count` values spread over each span."""
    rng = np.random.default_rng(seed)
    random_bits = rng.integers(0, 256, count * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    spread = [rng.uniform(low, high, count).astype(dtype) for low, high in spans]
    return np.concatenate([special_values(dtype), random_bits, *spread])


def assert_within_ulp(name, actual, exact, limit, operands, slack=0.0):
    """`exact` is in a wider type. NaN, infinities and the signs of zeros must match. `slack` is absolute."""
    info = ml_dtypes.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        rounded, wide = exact.astype(actual.dtype).astype(exact.dtype), actual.astype(exact.dtype)
        exponents = np.frexp(np.maximum(abs(exact), float(info.smallest_normal)))[1]
        errors = (abs(wide - exact) - slack) / np.ldexp(exact.dtype.type(float(info.eps)), exponents - 1)
    errors[(wide == rounded) | (np.isnan(wide) & np.isnan(exact))] = 0
    errors[(wide == 0) & (rounded == 0) & (np.signbit(wide) != np.signbit(rounded))] = np.inf
    errors[(exact == 0) & (wide != 0) & (slack == 0)] = np.inf
    worst = np.argmax(np.nan_to_num(errors, nan=np.inf))
    assert errors[worst] <= limit, (
        f"{name} of {operands[worst]!r} is {actual[worst]!r}, not {exact[worst]!r}: {errors[worst]:.2f} ulp"
    )
