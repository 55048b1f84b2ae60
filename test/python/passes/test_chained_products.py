"""Tiles that meet a dot's result in its own layout: as a tf32 operand, or as a bias and a mask."""

import numpy as np
import pytest

import tileir as ti

from support.access_paths import aligned_copy
from support.assembler import assemble
from support.chips import needs_hopper


def integers(*shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [aligned_copy(rng.integers(-2, 3, shape), dtype) for shape in shapes]


SECOND_OPERANDS = {
    "stored across K": (lambda v, at, depth: v.read_checked((at, 0), (depth, 32)), False),
    "stored along K": (lambda v, at, depth: v.read_checked((0, at), (32, depth)).T, True),
    "computed": (lambda v, at, depth: (v.read_checked((0, at), (32, depth)) + 0).T * 1, True),
}


@ti.kernel
def twice(q: ti.View, k: ti.View, v: ti.View, out: ti.ViewMut, *, rows: int, depth: int, second):
    queries, total = q.read_checked((0, 0), (rows, 32)), ti.zeros((rows, 32))
    for at in range(0, k.shape[0], depth):
        scores = ti.dot(queries, k.read_checked((at, 0), (depth, 32)).T, tf32=True)
        total = ti.dot(ti.maximum(scores, 0.0), second(v, at, depth), total, tf32=True)
    out.write_checked((0, 0), total)


@pytest.mark.parametrize("name", SECOND_OPERANDS)
@pytest.mark.parametrize(("rows", "depth", "warps"), [(64, 64, 4), (128, 40, 4), (128, 32, 8), (64, 128, 8)])
def test_a_result_as_the_next_tf32_operand(device, checker, name, rows, depth, warps):
    (second, is_turned), (q, k, v, out) = SECOND_OPERANDS[name], integers((60, 32), (140, 32), (140, 32), (60, 32))
    stored = aligned_copy(v.T, np.float32) if is_turned else v
    device.run(twice.options(warps=warps)[1], q, k, stored, out, rows=rows, depth=depth, second=second)
    np.testing.assert_array_equal(out, np.maximum(q @ k.T, 0) @ v)


@needs_hopper("wgmma takes the operand from registers")
def test_it_stays_in_registers_if_threads_write_the_other():
    arguments = integers((64, 32), (128, 32), (128, 32), (64, 32))
    compiled = twice.compile(*arguments, rows=64, depth=64, second=SECOND_OPERANDS["stored across K"][0])
    assert "m64n32k8, from registers" in compiled.explain() and not assemble(compiled.ptx).serialised


@ti.kernel
def powers(x: ti.View, out: ti.ViewMut, steps):
    power = total = ti.dot(x.read((0, 0), (64, 64)), x.read((0, 0), (64, 64)).T, tf32=True)
    for _ in range(steps):
        power = ti.dot(power, power, tf32=True)
        total = ti.dot(total, power, total, tf32=True)
    out.write((0, 0), total)


def test_a_result_as_both_operands_and_the_sum(device, checker):
    x, out = integers((64, 64), (64, 64))
    x *= np.random.default_rng(1).random((64, 64)) < 0.03
    power = x @ x.T
    assert 8 < abs(power @ power).max() < 2048  # so that tf32 holds it exactly
    device.run(powers[1], x, out, 1)
    np.testing.assert_array_equal(out, power @ power @ power + power)
    assert not assemble(powers.compile(x, out, 1).ptx).serialised


@ti.kernel
def biased(q: ti.View, k: ti.View, bias: ti.View, keep: ti.View, out: ti.ViewMut, *, width: int):
    queries, total = q.read_checked((0, 0), (64, 32)), ti.zeros((64, width))
    for at in range(0, k.shape[0], width):
        scores = ti.dot(queries, k.read_checked((at, 0), (width, 32)).T) + bias.read_checked((0, at), (64, width))
        total += ti.where(keep.read_checked((at,), (width,)), scores, 0.0)
    out.write_checked((0, 0), total)


@pytest.mark.parametrize("width", [16, 64])
@pytest.mark.parametrize("by_columns", [False, True])
def test_a_bias_and_a_mask_of_keys(device, checker, width, by_columns):
    q, k, bias = integers((56, 32), (144, 32), (144, 56) if by_columns else (56, 144), dtype=np.float16)
    bias, keep = bias.T if by_columns else bias, aligned_copy(np.arange(144) % 3 > 0, bool)
    (out,) = integers((56, width))
    device.run(biased[1], q, k, bias, keep, out, width=width)
    expected = np.pad((q.astype(float) @ k.T + bias) * keep, ((0, 0), (0, 48)))
    np.testing.assert_array_equal(out, expected.reshape(56, -1, width).sum(axis=1))


@needs_hopper("TMA fetches both")
def test_both_come_through_stages():
    q, k, bias = integers((64, 32), (128, 32), (64, 128), dtype=np.float16)
    compiled = biased.compile(q, k, bias, aligned_copy(np.ones(128), bool), *integers((64, 64)), width=64)
    assert {access.path for access in compiled.accesses[:4]} == {"tma"} and compiled.ptx.count("ldmatrix") == 4


@pytest.mark.parametrize(("rows", "depth"), [(80, 64), (64, 128), (128, 64)])
def test_the_copy_of_an_operand_has_room(rows, depth):
    arguments, second = integers((64, 32), (128, 32), (128, 32), (64, 32)), SECOND_OPERANDS["stored across K"][0]
    report = assemble(twice.compile(*arguments, rows=rows, depth=depth, second=second).ptx)
    assert (report.spilled_bytes, report.serialised) == (0, False)


@ti.kernel
def two_results(a: ti.View, b: ti.View, first: ti.ViewMut, second: ti.ViewMut):
    product = ti.dot(a.read((0, 0), (64, 32)), b.read((0, 0), (32, 192)))
    first.write((0, 0), product)
    second.write((0, 0), -2 * product)


def test_results_take_turns_at_the_same_buffers(device, checker):
    a, b, first, second = integers((64, 32), (32, 192), (64, 192), (64, 192), dtype=np.float16)
    device.run(two_results[1], a, b, first, second)
    np.testing.assert_array_equal([first, second], [a @ b, -2 * (a @ b)])
    one_result_and_the_operands = 64 * 192 * 2 + (64 + 192) * 32 * 2
    plan = two_results.compile(a, b, first, second, target="sm_90a").explain()
    assert int(plan.split()[2]) < one_result_and_the_operands + 1024


@ti.kernel
def chunks(x: ti.View, w: ti.View, out: ti.ViewMut):
    i, head = ti.block_id(0) * 64, ti.block_id(1)
    acc = ti.dot(x.read((i, 0), (64, 64)), w[head].read((0, 0), (64, 64)))
    for k in range(0, i + 64, 64):
        acc = ti.dot(ti.maximum(x.read((i, k), (64, 64)), 0), w[head].read((k, 0), (64, 64)), acc)
    out[head].write((i, 0), acc)


def test_two_uneven_blocks_with_a_dot_before_their_loop_persist(device, checker):
    x, w, out = integers((192, 192), (5, 192, 64), (5, 192, 64), dtype=np.float16)
    kernel = chunks.options(stages=5)  # which leave room for two
    device.run(kernel[3, 5], x, w, out)
    is_taken = np.arange(192)[:, None] // 64 >= np.arange(192) // 64
    np.testing.assert_array_equal(out, x[:, :64] @ w[:, :64] + np.maximum(x, 0) * is_taken @ w)
    head, blocks = kernel.compile(x, w, out, target="sm_90a").explain().splitlines()[:2]
    assert "persistent" in head and "2 blocks on" in blocks


@ti.kernel
def backward(q: ti.View, k: ti.View, dq: ti.ViewMut, dk: ti.ViewMut):
    keys, first, second = k.read((0, 0), (64, 128)), ti.zeros((64, 128)), ti.zeros((64, 128))
    for i in range(0, q.shape[0], 64):
        queries = q.read((i, 0), (64, 128))
        scores = ti.clip(ti.dot(keys, queries.T), -1, 1).astype(q.dtype)
        first, second = ti.dot(scores, queries, first), ti.dot(ti.abs(scores), queries, second)
        dq.atomic_add((i, 0), ti.dot(scores.T, keys))
    dk.write((0, 0), first * second)


def test_three_wide_sums_of_few_rows(device, checker):
    q, k = integers((128, 128), (64, 128), dtype=np.float16)
    dq, dk = (aligned_copy(np.zeros(x.shape), np.float32) for x in (q, k))
    device.run(backward[1], q, k, dq, dk)
    scores = np.clip(k.astype(float) @ q.T, -1, 1)
    np.testing.assert_array_equal(dq, scores.T @ k)
    np.testing.assert_array_equal(dk, (scores @ q) * (abs(scores) @ q))
    report = assemble(backward.compile(q, k, dq, dk, target="sm_90a").ptx)
    assert (report.spilled_bytes, report.serialised) == (0, False)
