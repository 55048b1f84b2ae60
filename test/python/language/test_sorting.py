"""sort, argsort and topk, against NumPy's stable sort."""

import ml_dtypes
import numpy as np
import pytest

import tileir as ti

pytestmark = pytest.mark.usefixtures("checker")


def sample(name, shape, seed=0):
    """Any bits at all, with many repeats, and with the values at which an order goes wrong."""
    rng, dtype = np.random.default_rng(seed), np.dtype(getattr(ml_dtypes, name, name))
    if name == "bool":
        return rng.random(shape) < 0.5
    size, top = int(np.prod(shape)), 1 << 8 * dtype.itemsize - 1
    anything = np.frombuffer(rng.bytes(size * dtype.itemsize), dtype)
    edges = np.array([0, 1, top - 1, top, top + 1, 2 * top - 1], f"u{dtype.itemsize}").view(dtype)
    special = np.array([np.inf, -np.inf, np.nan] if dtype.kind not in "iu" else [2]).astype(dtype)
    pool = np.concatenate([edges, special, anything[:3]])
    return np.where(rng.random(size) < 0.3, rng.choice(pool, size), anything).reshape(shape)


def stable_order(x, axis, descending):
    ranks = np.unique(exact(x), return_inverse=True)[1].reshape(x.shape)  # NaNs are equal, and the greatest
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


def exact(x):
    with np.errstate(invalid="ignore"):
        return x if x.dtype.kind in "iub" else x.astype(np.float64)


def assert_same(actual, expected):
    """Zeros keep their signs."""
    actual, expected = exact(actual), exact(expected)
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


@ti.kernel
def sort(x: ti.View, values: ti.ViewMut, *, shape, axis, descending):
    origin = (0,) * len(shape)
    values.write(origin, ti.sort(x.read(origin, shape), axis, descending))


@ti.kernel
def every_order(
    x: ti.View,
    values: ti.ViewMut,
    order: ti.ViewMut,
    top: ti.ViewMut,
    places: ti.ViewMut,
    *,
    shape,
    axis,
    descending,
    k,
):
    origin = (0,) * len(shape)
    tile = x.read(origin, shape)
    results = ti.sort(tile, axis, descending), ti.argsort(tile, axis, descending), *ti.topk(tile, k, axis)
    assert [result.dtype for result in results] == [x.dtype, ti.i64] * 2
    for view, result in zip((values, order, top, places), results):
        view.write(origin, result)


@ti.kernel
def topk(x: ti.View, top: ti.ViewMut, places: ti.ViewMut, *, shape, axis, k):
    origin = (0,) * len(shape)
    for view, result in zip((top, places), ti.topk(x.read(origin, shape), k, axis)):
        view.write(origin, result)


def greatest(x, k, axis):
    places = np.take(stable_order(x, axis, descending=True), range(k), axis)
    return np.take_along_axis(x, places, axis), places


@pytest.mark.parametrize(
    ("name", "shape", "axis", "descending", "k"),
    [
        ("float32", (3, 37), 1, False, 5),
        ("float64", (19, 2), 0, True, 19),
        ("float16", (2, 21, 3), -2, True, 1),
        ("bfloat16", (130,), 0, False, 8),
        ("float8_e4m3fn", (70,), 0, False, 40),
        ("float8_e5m2", (70,), 0, True, 33),
        ("float8_e8m0fnu", (30,), 0, False, 2),
        ("int8", (40, 5), 1, True, 2),
        ("int32", (33,), 0, True, 3),
        ("int64", (2, 17), 1, False, 4),
        ("uint16", (6, 1), 1, False, 1),
        ("uint64", (31,), 0, True, 7),
        ("bool", (3, 11), 1, True, 6),
    ],
)
def test_every_element(device, name, shape, axis, descending, k):
    x = sample(name, shape)
    order, (top, places) = stable_order(x, axis, descending), greatest(x, k, axis)
    got = [np.zeros_like(array) for array in (x, order, top, places)]
    device.run(every_order[1], x, *got, shape=shape, axis=axis, descending=descending, k=k)
    np.testing.assert_array_equal(exact(got[0]), exact(np.take_along_axis(x, order, axis)))
    assert sorted(got[0].view(f"u{x.itemsize}").flat) == sorted(x.view(f"u{x.itemsize}").flat)
    np.testing.assert_array_equal(got[1], order)
    assert_same(got[2], top)
    np.testing.assert_array_equal(got[3], places)


@pytest.mark.parametrize(
    ("name", "shape", "axis", "warps"),
    [("float32", (1024,), 0, None), ("int32", (1500,), 0, 8), ("int64", (300, 2), 0, 4)],
)
def test_long_rows(device, name, shape, axis, warps):
    x = sample(name, shape)
    values = np.zeros_like(x)
    device.run(sort.options(warps=warps)[1], x, values, shape=shape, axis=axis, descending=False)
    np.testing.assert_array_equal(values, np.sort(x, axis))


@pytest.mark.parametrize(
    ("name", "shape", "k", "warps"),
    [("float32", (4, 256), 8, None), ("bfloat16", (2500,), 50, 16), ("uint8", (600,), 300, 4)],
)
def test_the_greatest_of_long_rows(device, name, shape, k, warps):
    x = sample(name, shape)
    top, places = greatest(x, k, -1)
    got = np.zeros_like(top), np.zeros_like(places)
    device.run(topk.options(warps=warps)[1], x, *got, shape=shape, axis=-1, k=k)
    assert_same(got[0], top)
    np.testing.assert_array_equal(got[1], places)


@pytest.mark.parametrize(("shape", "threads"), [((1, 1024), 32), ((16, 256), 128)])
def test_by_default_a_row_stays_within_a_warp(shape, threads):
    x = np.zeros(shape, np.float32)
    explained = topk.compile(x, x.copy(), x.astype(int), shape=shape, axis=1, k=8).explain()
    assert explained.startswith(f"{threads} threads, 0 bytes of shared memory")


def test_a_router_picks_from_the_result_of_a_dot(device):
    @ti.kernel
    def route(x: ti.View, w: ti.View, experts: ti.ViewMut):
        experts.write((0, 0), ti.topk(x.read((0, 0), (64, 16)) @ w.read((0, 0), (16, 24)), 2)[1])

    rng = np.random.default_rng(0)
    x, w = (rng.integers(-3, 4, shape).astype(np.float16) for shape in ((64, 16), (16, 24)))
    experts = np.zeros((64, 2), np.int64)
    device.run(route[1], x, w, experts)
    np.testing.assert_array_equal(experts, greatest(x @ w, 2, 1)[1])


def test_flattened_computed_and_carried_tiles(device):
    @ti.kernel
    def run(x: ti.View, flat: ti.ViewMut, best: ti.ViewMut):
        flat.write((0,), ti.sort(ti.arange(15, dtype=ti.i32).reshape(3, 5) * 7 % 11, axis=None))
        kept = ti.full((5,), -ti.inf)
        for start in range(0, x.shape[0], 27):
            kept = ti.topk(ti.concatenate([kept, x.read_masked((start,), (27,), fill=-ti.inf)]), 5)[0]
        best.write((0,), kept)

    x, flat, best = np.random.default_rng(0).random(100, np.float32), np.zeros(15, np.int32), np.zeros(5, np.float32)
    device.run(run[1], x, flat, best)
    np.testing.assert_array_equal(flat, np.sort(np.arange(15) * 7 % 11))
    np.testing.assert_array_equal(best, np.sort(x)[:-6:-1])
