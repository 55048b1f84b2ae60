"""Registers that no tile shows: the addresses of a loop's stores, and what an exact division keeps."""

import numpy as np

import tileir as ti

from support.assembler import assemble
from support.matmuls import bf16


@ti.kernel
def softmax_rows(x: ti.View, out: ti.ViewMut):
    for row in range(ti.block_id(0), x.shape[0], ti.grid_size(0)):
        scores = x.read_masked((row, 0), (4096,), fill=-np.inf).astype(ti.f32)
        weights = ti.exp(scores - ti.max(scores))
        out.write_checked((row, 0), weights / ti.sum(weights))


def test_a_loop_leaves_room_to_divide(device, checker):
    x = np.random.default_rng(0).normal(size=(5, 4096)).astype(bf16)
    device.run(softmax_rows[2], x, out := np.zeros_like(x))
    weights = np.exp(x.astype(float))
    np.testing.assert_allclose(out.astype(float), weights / weights.sum(1, keepdims=True), rtol=2**-7)
    assert not assemble(softmax_rows.compile(x, out, target="sm_90a").ptx).spilled_bytes


@ti.kernel
def chunk_states(k: ti.View, w: ti.View, u: ti.View, gates: ti.View, states: ti.ViewMut, news: ti.ViewMut):
    j, head, state = ti.block_id(0) * 64, ti.block_id(1), ti.zeros((128, 64))
    for t in range(ti.cdiv(k.shape[1], 64)):
        states.write_checked((head, t, 0, j), state)
        new = u[head].read_checked((t * 64, j), (64, 64))
        new = new - ti.dot(w[head].read_checked((t * 64, 0), (64, 128)), state.astype(ti.bf16))
        news[head].write_checked((t * 64, j), new)
        new = (new * gates[:, head].read_checked((t * 64,), (64,))[:, None]).astype(ti.bf16)
        state *= gates.read_checked((t * 64 + 63, head))
        state += ti.dot(k[head].read_checked((t * 64, 0), (64, 128)).T, new)


def test_stores_between_dots_get_registers_for_their_addresses(device, checker):
    random = np.random.default_rng(0)
    k, w, u = (random.choice([-1, 0, 1], (2, 128, 128), p=[0.05, 0.9, 0.05]).astype(bf16) for _ in range(3))
    gates, states, news = np.full((128, 2), 2, np.float32), np.ones((2, 2, 128, 128), bf16), np.ones_like(u)
    device.run(chunk_states[2, 2], k, w, u, gates, states, news)
    second = 2 * k[:, :64].astype(float).swapaxes(1, 2) @ u[:, :64].astype(float)
    np.testing.assert_array_equal(states.astype(float), np.stack([0 * second, second], 1))
    np.testing.assert_array_equal(news[:, 64:].astype(float), (u.astype(float) - w.astype(float) @ second)[:, 64:])
    compiled = chunk_states.compile(k, w, u, gates, states, news, target="sm_90a")
    assert "2 blocks on an SM" in compiled.explain() and "of 216 registers" in compiled.explain()
    assert assemble(compiled.ptx).spilled_bytes < 128  # some addresses still spill


@ti.kernel
def gated(a: ti.View, b: ti.View, c: ti.ViewMut, *, columns: int):
    sums = ti.zeros((128, columns))
    for k in range(0, a.shape[1], 64):
        sums += ti.dot(a.read_checked((0, k), (128, 64)), b.read_checked((k, 0), (64, columns)))
    pairs = sums.reshape(128, columns // 2, 2)
    gates = pairs[..., 0] * ti.sigmoid(pairs[..., 0]) * pairs[..., 1]
    c.write_checked((0, 0), gates / ti.max(ti.abs(gates), 1)[:, None])


def test_a_division_that_spills_is_explained():
    a, b, c = np.zeros((128, 256), bf16), np.zeros((256, 256), bf16), np.zeros((128, 128), np.float32)
    for columns in (128, 256):
        compiled = gated.compile(a, b, c, columns=columns, target="sm_90a")
        assert ("may spill" in compiled.explain()) == bool(assemble(compiled.ptx).spilled_bytes) == (columns == 256)
