"""Small tiles that are broadcast into a large one are loaded by vectors, and the large one stays where it is."""

import re

import numpy as np
import pytest

import tileir as ti

from support.assembler import assemble
from support.matmuls import bf16

pytestmark = pytest.mark.usefixtures("checker")


def integers(*shapes, dtype=np.float32):
    random = np.random.default_rng(0)
    return [random.integers(-3, 4, shape).astype(dtype) for shape in shapes]


def loop_of(compiled):
    return re.search(r"^( *)[^\n]*scf\.for .*?^\1}", compiled.ir("gpu"), re.MULTILINE | re.DOTALL)[0]


def assert_loads_vectors(compiled, most):
    assert compiled.ptx.count("ld.global") <= most and "ld.global.nc.b16" not in compiled.ptx
    assert "ptr<3>" not in loop_of(compiled), "a trip goes through shared memory"
    assert not assemble(compiled.ptx).spilled_bytes and "spill" not in compiled.explain()


@ti.kernel
def recur(q: ti.View, k: ti.View, v: ti.View, out: ti.ViewMut, last: ti.ViewMut, *, tile: tuple, form: str):
    state = last.read_checked((0, 0), tile) if form == "kept" else ti.zeros(tile[::-1] if form == "turned" else tile)
    for t in range(q.shape[0]):
        query, key = (x.read_checked((t, 0), tile[:1]).astype(ti.f32) for x in (q, k))
        value = v.read_checked((t, 0), tile[1:]).astype(ti.f32)
        if form == "turned":
            state += value[:, None] * key
            out.write_checked((t, 0), ti.sum(state * query, 1))
        else:
            state += key[:, None] * value
            out.write_checked((t, 0), ti.sum(state * query[:, None], 0))
    if form == "kept":
        last.write_checked((0, 0), state)


def recurrence(steps, keys, values, dtype=bf16):
    q, k, v = integers((steps, keys), (steps, keys), (steps, values), dtype=dtype)
    return q, k, v, *integers((steps, values), (keys, values))


@pytest.mark.parametrize("form", ["plain", "turned", "kept"])
@pytest.mark.parametrize(
    ("tile", "shape"), [((128, 32), (128, 32)), ((64, 64), (56, 40)), ((96, 24), (96, 24)), ((128, 8), (101, 7))]
)
def test_a_recurrence(device, tile, shape, form):
    for steps in (1, 5):
        q, k, v, out, last = args = recurrence(steps, *shape)
        states = np.cumsum(k.astype(float)[:, :, None] * v.astype(float)[:, None], 0) + (form == "kept") * last
        device.run(recur[1], *args, tile=tile, form=form)
        np.testing.assert_array_equal(out, np.einsum("tkv,tk->tv", states, q.astype(float)))
        if form == "kept":
            np.testing.assert_array_equal(last, states[-1])


@pytest.mark.parametrize("form", ["plain", "turned", "kept"])
@pytest.mark.parametrize("dtype", [bf16, np.float32])
def test_a_recurrence_loads_vectors_a_step_ahead(dtype, form):
    compiled = recur.compile(*recurrence(8, 128, 32, dtype), tile=(128, 32), form=form, target="sm_90a")
    assert_loads_vectors(compiled, 10 * np.dtype(dtype).itemsize // 2 + 32 * (form == "kept"))
    assert "loads run ahead in registers" in compiled.explain()


@ti.kernel
def contract(a: ti.View, b: ti.View, c: ti.ViewMut, *, tile: tuple, form: str):
    (m, k, n), is_path = tile, form == "shortest"
    i, j = ti.block_id(0) * m, ti.block_id(1) * n
    total = ti.full((m, n), 99.0 if is_path else 0.0)
    for at in range(0, a.shape[1], k):
        x = a.read_masked((i, at), (m, k), fill=99 if is_path else 0).astype(ti.f32)
        y = b.read_checked((j, at), (n, k)).T if form == "turned" else b.read_checked((at, j), (k, n))
        if is_path:
            total = ti.minimum(total, ti.min(x[:, :, None] + y.astype(ti.f32), 1))
        elif form == "distance":
            total += ti.sum(ti.abs(x[:, :, None] - y.astype(ti.f32)), 1)
        else:
            total += ti.sum(x[:, :, None] * y.astype(ti.f32), 1)
    c.write_checked((i, j), total)


def contraction(m, k, n, form, dtype=np.float32):
    return *integers((m, k), (n, k) if form == "turned" else (k, n), dtype=dtype), np.zeros((m, n), np.float32)


@pytest.mark.parametrize("form", ["shortest", "distance", "product", "turned"])
@pytest.mark.parametrize(
    ("tile", "shape"), [((64, 16, 64), (70, 40, 68)), ((8, 64, 64), (9, 131, 65)), ((12, 20, 24), (24, 44, 28))]
)
def test_a_contraction(device, tile, shape, form):
    a, b, c = contraction(*shape, form)
    a *= np.arange(shape[1]) % 5  # so that few minima are equal
    device.run(contract[2, 2], a, b, c, tile=tile, form=form)
    x, y = a[:, :, None], b.T if form == "turned" else b
    expected = (x + y).min(1) if form == "shortest" else (abs(x - y) if form == "distance" else x * y).sum(1)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize(
    ("tile", "form", "dtype", "loads"),
    [
        ((64, 16, 64), "shortest", np.float32, 32),
        ((32, 32, 32), "shortest", np.float32, 40),
        ((64, 16, 64), "distance", np.float32, 32),
        ((8, 64, 64), "product", bf16, 16),
    ],
)
def test_a_contraction_gives_each_thread_a_block(tile, form, dtype, loads):
    compiled = contract.compile(*contraction(256, 256, 256, form, dtype), tile=tile, form=form, target="sm_90a")
    assert_loads_vectors(compiled, loads)
    assert "256 threads" in compiled.explain()
