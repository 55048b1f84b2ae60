"""A dot on a view that is chosen at run time fetches only the chosen one."""

import numpy as np
import pytest

import tileir as ti

pytestmark = pytest.mark.usefixtures("checker")


def integers(*shapes):
    random = np.random.default_rng(0)
    return [random.integers(-3, 4, shape).astype(np.float16) for shape in shapes]


@ti.kernel
def project(x: ti.View, wq: ti.View, wk: ti.View, wv: ti.View, out: ti.ViewMut, *, form: str):
    i, part = ti.block_id(0) * 128, ti.block_id(1)
    w, acc = wq if part == 0 else wk if part == 1 else wv, ti.zeros((128, 128))
    for k in range(0, x.shape[1], 64):
        if form == "turned view":
            weights = w.T.read_checked((k, 0), (64, 128))
        elif form == "masked":
            weights = w.read_masked((0, k), (128, 64), fill=2, mask=ti.arange(128)[:, None] < 100).T
        elif form == "mapped":
            weights = w.map(lambda value: value * 2).read_checked((0, k), (128, 64)).T
        else:
            weights = w.read_checked((0, k), (128, 64)).T
        acc += ti.dot(x.read_checked((i, k), (128, 64)), weights)
    out.write_checked((part, i, 0), acc)


@pytest.mark.parametrize("form", ["turned tile", "turned view", "masked", "mapped"])
def test_three_weights(device, form):
    x, *weights = integers((200, 328), (128, 328), (104, 328), (72, 328))
    device.run(project[2, 3], x, *weights, out := np.zeros((3, 200, 128), np.float32), form=form)
    stacked = np.stack(
        [np.pad(w, ((0, 128 - len(w)), (0, 0)), constant_values=2 * (form == "masked")) for w in weights]
    )
    if form == "masked":
        stacked[:, 100:] = 2
    expected = x.astype(np.float32) @ stacked.astype(np.float32).swapaxes(1, 2)
    np.testing.assert_array_equal(out, expected * (2 if form == "mapped" else 1))
    if form.startswith("turned"):
        compiled = project.compile(x, *weights, out, form=form, target="sm_90a")
        assert [access.path for access in compiled.accesses] == ["tma"] * 5
        assert "stores deferred" in compiled.explain() and "cp.async.cg" not in compiled.ptx


@ti.kernel
def pairs(a0: ti.View, a1: ti.View, b0: ti.View, b1: ti.View, c: ti.ViewMut, *, together: bool):
    acc = ti.zeros((64, 64))
    for k in range(4):
        a, b = (a0, b0) if k % 2 == 0 else (a1, b1)
        if not together:
            b = b0 if k < 2 else b1
        acc = ti.dot(a.read((0, k * 32), (64, 32)), b.read((k * 32, 0), (32, 64)), acc)
    c.write((0, 0), acc)


@pytest.mark.parametrize("together", [True, False])
def test_both_operands_are_chosen_in_each_trip(device, together):
    a0, a1, b0, b1 = integers((64, 128), (64, 128), (128, 64), (128, 64))
    device.run(pairs[1], a0, a1, b0, b1, c := np.zeros((64, 64), np.float32), together=together)
    trip = np.arange(128) // 32
    a, b = np.where(trip % 2, a1, a0), np.where((trip % 2 if together else trip // 2)[:, None], b1, b0)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))


def test_only_the_chosen_view_reports(device):
    a0, a1, b0, short = integers((64, 128), (64, 128), (128, 64), (64, 64))
    device.run(pairs[1], a0, a1, short, b0, c := np.zeros((64, 64), np.float32), together=False)
    with pytest.raises(ti.OutOfBoundsError):
        device.run(pairs[1], a0, a1, b0, short, c, together=False)


@ti.kernel
def powers(x: ti.View, m: ti.View, out: ti.ViewMut, steps: int, *, overwrites: bool):
    old, new = ti.shared((64, 64), ti.f16), ti.shared((80, 64), ti.f16)
    old.write((0, 0), x.read((0, 0), (64, 64)))
    for _ in range(steps):
        tile = old.map(lambda value: -value).read((0, 0), (64, 64))
        if overwrites:
            old.write((0, 0), ti.zeros((64, 64), ti.f16))
        new.write((0, 0), ti.dot(tile, m.read((0, 0), (64, 64))))
        old, new = new, old
    out.write((0, 0), old.read((0, 0), (64, 64)))


@pytest.mark.parametrize("overwrites", [False, True])
def test_swapped_buffers_and_a_write_between_the_read_and_the_dot(device, overwrites):
    (x,), shift = integers((64, 64)), np.roll(np.eye(64, dtype=np.float16), 1, 1)
    device.run(powers[1], x, shift, out := np.zeros_like(x), 3, overwrites=overwrites)
    np.testing.assert_array_equal(out, -np.roll(x, 3, 1))
