"""Tiles: shapes, reductions, scans, products and printing, against NumPy."""

import numpy as np
import pytest

import tileir as ti

from support.tile_cases import check


def test_shapes(device):
    cases = [
        lambda m, t: t.T,
        lambda m, t: t.reshape(2, -1),
        (lambda m, t: t.reshape((3, 2, 10)).permute(2, 0, 1), lambda m, t: t.reshape(3, 2, 10).transpose(2, 0, 1)),
        lambda m, t: t[:, :4],
        lambda m, t: t[1::2, ::-3],
        lambda m, t: t[-1],
        lambda m, t: t[2, 3],
        lambda m, t: t[..., None, 5],
        lambda m, t: t[:, 0][:, None] * t[0],
        lambda m, t: m.concatenate([t, t[:1], t[:2] * 2]),
        lambda m, t: m.concatenate([t[:, :3], t], axis=-1),
        lambda m, t: m.stack([t[0], t[1], t[2]], axis=1),
        lambda m, t: m.stack([t[0, 0], t[1, 1]]),
        lambda m, t: m.where(m.arange(10) % 3 == 0, t, -1),
        lambda m, t: m.arange(7, -5, -3),
        lambda m, t: m.full((2, 3), 2.5) + m.zeros((3,)),
    ]
    check(device, np.arange(60, dtype=np.int32).reshape(6, 10), cases)


def test_reductions_and_running_sums(device):
    x = np.random.default_rng(0).integers(-9, 9, (5, 3, 37)).astype(np.float32)
    cases = [
        lambda m, t: m.sum(t),
        lambda m, t: m.sum(t, axis=(0, 2), keepdims=True),
        lambda m, t: m.sum(t > 0, axis=1),
        lambda m, t: m.max(t, axis=-1),
        lambda m, t: m.min(t, axis=0, keepdims=True),
        lambda m, t: m.max(t > 7, axis=0),
        lambda m, t: m.argmax(t, axis=2),
        lambda m, t: m.argmin(t, axis=0, keepdims=True),
        lambda m, t: m.argmin(t),
        lambda m, t: m.cumsum(t, axis=2),
        lambda m, t: m.cumsum(t, axis=0),
        lambda m, t: m.cumsum(t[0]),
    ]
    check(device, x, cases)


def test_nan_wins_a_maximum_and_its_index(device):
    x = np.array([[1, np.nan, 5, np.nan], [2, 7, 7, -np.inf]], np.float16)
    check(
        device, x, [lambda m, t, name=name: getattr(m, name)(t, axis=1) for name in ("max", "min", "argmax", "argmin")]
    )


def test_narrow_types_do_not_overflow_their_sums(device):
    wide = (lambda m, t: m.sum(t.astype(ti.f16) * 100), lambda m, t: t.sum() * 100.0)
    check(device, np.array([200, 240, 16, 128] * 25, np.uint8), [lambda m, t: m.sum(t), lambda m, t: m.max(t), wide])


@ti.function
def larger(a, b):
    if a[0] > b[0] or (a[0] == b[0] and a[1] < b[1]):
        return a
    return b


def recurrence(steps):
    states = [0.0]
    for step in steps:
        states.append(states[-1] * -1 + step)
    return states[1:]


def test_reduce_and_scan_with_a_function(device):
    x = np.random.default_rng(1).integers(-50, 50, (3, 45)).astype(np.float32)

    def best(m, t):
        value, place = ti.reduce((t, ti.arange(45, dtype=ti.i32).broadcast_to(t.shape)), larger, axis=1)
        return ti.stack([value, place])

    def states(m, t):
        return ti.scan((ti.full(t.shape, -1.0), t), lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), axis=1)[1]

    cases = [
        (best, lambda m, t: [t.max(1), t.argmax(1)]),
        (states, lambda m, t: list(map(recurrence, t))),
        (lambda m, t: ti.scan(t, ti.maximum, axis=0), lambda m, t: np.maximum.accumulate(t)),
        (
            lambda m, t: ti.reduce(t.astype(ti.i32), lambda a, b: a ^ b),
            lambda m, t: np.bitwise_xor.reduce(t.astype(np.int32), axis=None),
        ),
    ]
    check(device, x, cases)


def test_dot(device):
    def from_shared(m, t):
        buffer = ti.shared(t.shape, ti.f16)
        buffer.write(t)
        return ti.dot(buffer, buffer.T)

    cases = [
        lambda m, t: t @ t.T,
        (lambda m, t: ti.dot(t.astype(ti.i8), t.T.astype(ti.i8), 5), lambda m, t: t @ t.T + 5),
        (from_shared, lambda m, t: t @ t.T),
    ]
    check(device, np.random.default_rng(2).integers(-9, 9, (5, 19)).astype(np.float32), cases)


def test_print(device, capfd):
    @ti.kernel
    def run(x: ti.View):
        ti.print("100% of {é}", x.shape, x.read((1,)) > 0, ti.full((), 2**63, ti.u64))
        ti.print("cell", x.read((0,), (2,)))

    device.run(run[1], np.array([-4, 5], np.int8))
    assert capfd.readouterr().out.splitlines() == [f"100% of {{é}} (2,) 1 {2**63}", "[0] cell -4", "[1] cell 5"]


def test_assume_gives_the_value_and_the_fact(device):
    @ti.kernel
    def run(x: ti.View, out: ti.ViewMut, starts: ti.View):
        start = starts.read((0,))
        out.write((0,), x[start:].vector_size)
        part = x[ti.assume(start, multiple_of=4) :]
        out.write((1,), part.vector_size)
        out.write((2,), part.read((0,), (4,)))

    memory, out = np.arange(64, dtype=np.int32), np.zeros(6, np.int32)
    x = memory[-memory.ctypes.data % 16 // 4 :][:32]
    device.run(run[1], x, out, np.array([8]))
    assert out.tolist() == [1, 4, *x[8:12]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda t: t + ti.arange(5), r"shapes \(3, 4\) and \(5,\) do not broadcast"),
        (lambda t: ti.zeros((2**20, 2**20)), "the limit is 262144"),
        (lambda t: ti.arange(1024)[:, None] + ti.arange(1024), "the limit is 262144"),
        (lambda t: ti.zeros((1,) * 13), "at most 12 axes"),
        (lambda t: ti.zeros((0, 4)), "must be positive"),
        (lambda t: ti.zeros((ti.block_id(0),)), "known at compile time, not a run-time i64"),
        (lambda t: t.reshape(5, -1), r"cannot take the shape \(5, -1\)"),
        (lambda t: t.permute(0, 0), "each of the 2 axes once"),
        (lambda t: t[3], "index 3 is outside axis 0"),
        (lambda t: t[:, 4:], "leaves nothing of axis 1"),
        (lambda t: t[: ti.block_id(0)], "known at compile time"),
        (lambda t: ti.sum(t, axis=2), "no axis 2"),
        (lambda t: ti.concatenate([t, t.T]), "may differ only on axis 0"),
        (lambda t: ti.dot(t, t), r"cannot multiply \(3, 4\) by \(3, 4\)"),
        (lambda t: ti.dot(t, t.T.astype(ti.f16)), "one type, got f32 and f16"),
        (lambda t: ti.dot(t, t.T, ti.zeros((3, 3), ti.f16)), "`acc` must be a tile of f32"),
        (lambda t: ti.reduce(t, lambda a, b: a + t[0, 0]), "uses a run-time value from outside"),
        (lambda t: ti.reduce(t, lambda a, b: a > b), "takes f32 and returns bool"),
        (lambda t: ti.block_id(3), "0, 1 or 2, got 3"),
        (lambda t: ti.assume(6, multiple_of=4), "6 is not a multiple of 4"),
    ],
)
def test_refusals(body, message):
    @ti.kernel
    def run():
        body(ti.zeros((3, 4), ti.f32))

    with pytest.raises(ti.CompileError, match=message) as refusal:
        run.compile()
    assert refusal.value.where == (__file__, body.__code__.co_firstlineno)


def test_tiles_exist_only_in_their_kernel():
    kept = []

    @ti.kernel
    def run(*, trace: int):
        kept.append(kept[-1] + 1 if kept else ti.block_id(0))

    run.compile(trace=0)
    with pytest.raises(ti.CompileError, match="another kernel"):
        run.compile(trace=1)
    with pytest.raises(ti.CompileError, match="only inside a kernel"):
        ti.zeros((4,), ti.f32)


def test_every_public_name_loads():
    assert all(getattr(ti, name) is not None for name in ti.__all__)
    assert not hasattr(ti, "zeroes")
