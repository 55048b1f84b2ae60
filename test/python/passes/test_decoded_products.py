"""Products whose first operand is decoded in registers, with warpgroups sharing out K."""

import numpy as np
import pytest

import tileir as ti

from support.access_paths import pitched
from support.assembler import assemble
from support.matmuls import bf16


@ti.kernel
def multiply(weights: ti.View, x: ti.View, out: ti.ViewMut, start: float, *, tile: tuple[int, int, int]):
    bm, bn, bk = tile
    i, acc = ti.block_id(0) * bm, ti.full((bm, bn), start, ti.f32)
    for k in range(0, x.shape[0], bk):
        acc = ti.dot(weights.read_checked((i, k), (bm, bk)), x.read_checked((k, 0), (bk, bn)), acc)
    out.write_checked((i, 0), acc)


def problem(depth, group, columns, order, dtype=bf16):
    """Small integers and powers of two, so that every order of summing gives the same."""
    random = np.random.default_rng(0)
    words = random.integers(-(2**31), 2**31, (200, depth // 8), np.int32)
    scales = (2.0 ** random.integers(-2, 3, (200, -(-depth // group)))).astype(dtype)
    x = random.integers(-3, 4, (depth, columns)).astype(dtype, order=order)
    codes = ((words[..., None] >> np.arange(0, 32, 4) & 15 ^ 8) - 8).reshape(200, depth)
    weights = codes * np.repeat(scales.astype(np.float64), group, axis=1)[:, :depth]
    return words, scales, x, np.full((200, columns), np.nan, np.float32), weights @ x.astype(np.float64)


def decoded(words, scales, group):
    return ti.packed(words, "i4").decoded(scales, (1, group), dtype=ti.view(scales).dtype)


@pytest.mark.parametrize(
    ("tile", "depth", "group", "order", "dtype"),
    [
        ((64, 16, 512), 3072, 128, "F", bf16),
        ((64, 8, 512), 1312, 32, "F", np.float16),  # the last step is ragged, and the scales' rows are unaligned
        ((64, 16, 256), 4096, 512, "C", bf16),  # a scale outlasts a step
        ((128, 24, 128), 512, 64, "C", bf16),
        ((64, 5, 128), 1024, 128, "F", bf16),
    ],
)
def test_parts_of_k_add_up(device, tile, depth, group, order, dtype):
    words, scales, x, out, expected = problem(depth, group, tile[1], order, dtype)

    def launch(words, scales, x, out):
        multiply[ti.cdiv(200, tile[0])](decoded(words, scales, group), x, out, 0.5, tile=tile)

    with ti.checking():
        device.run(launch, words, scales, x, out)
    np.testing.assert_array_equal(out, expected + 0.5)


@pytest.mark.parametrize("tile", [(64, 16, 256), (256, 64, 64)])
@pytest.mark.parametrize("word", [np.int32, np.uint8])
def test_words_whose_rows_start_off_16_bytes_arrive_asynchronously(checker, device, tile, word):
    words, scales, x, out, expected = problem(1032, 128, tile[1], "F")
    words = pitched(words.view(word), word, skew=np.dtype(word).itemsize)

    def launch(words, scales, x, out):
        multiply[ti.cdiv(200, tile[0])](decoded(words, scales, 128), x, out, 0.0, tile=tile)

    device.run(launch, words, scales, x, out)
    np.testing.assert_array_equal(out, expected)
    compiled = multiply.compile(decoded(words, scales, 128), x, out, 0.0, tile=tile, target="sm_90a")
    assert "async" in [access.path for access in compiled.accesses]


def test_four_warpgroups_decode_and_nothing_waits_for_memory():
    words, scales, x, out, _ = problem(2048, 128, 16, "F")
    ptx = multiply.compile(decoded(words, scales, 128), x, out, 0.0, tile=(64, 16, 512), target="sm_90a").ptx
    assert ptx.count("wgmma.mma_async") == 512 // 16 // 4
    assert "ld.global" not in ptx
    report = assemble(ptx)
    assert (report.spilled_bytes, report.serialised) == (0, False), report.text


@pytest.mark.parametrize(("tile", "stages"), [((64, 64, 256), 3), ((128, 64, 128), 4), ((64, 64, 768), None)])
def test_k_stays_whole_where_its_parts_would_not_fit(tile, stages):
    random = np.random.default_rng(0)
    weights, x = (random.integers(-3, 4, shape).astype(bf16) for shape in ((200, 1000), (1000, 64)))
    out, doubled = np.full((200, 64), np.nan, np.float32), ti.view(weights).map(lambda value: value + value)
    multiply.options(stages=stages)[ti.cdiv(200, tile[0])](doubled, x, out, 0.0, tile=tile)
    np.testing.assert_array_equal(out, 2 * weights.astype(np.float32) @ x.astype(np.float32))


def test_packed_operands_leave_room_for_parts_in_a_fixed_ring():
    words, scales, x, out, _ = problem(2048, 128, 16, "F")
    arguments = decoded(words, scales, 128), x, out, 0.0
    ptx = multiply.options(stages=5).compile(*arguments, tile=(64, 16, 512), target="sm_90a").ptx
    assert ptx.count("wgmma.mma_async") == 512 // 16 // 4


@pytest.mark.parametrize(("target", "stages"), [("sm_90a", 7), ("sm_86", 3)])
def test_scales_are_not_widened_into_a_full_ring(target, stages):
    @ti.kernel
    def scaled(weights: ti.View, scales: ti.View, x: ti.View, out: ti.ViewMut):
        acc = ti.zeros((128, 128), ti.f32)
        for k in range(0, x.shape[0], 64):
            left = weights.read_checked((0, k), (128, 64)) * scales.read_checked((0, k // 64), (128, 1))
            acc = ti.dot(left, x.read_checked((k, 0), (64, 128)), acc)
        out.write_checked((0, 0), acc)

    random = np.random.default_rng(0)
    weights, scales, x = (random.integers(-3, 4, shape).astype(bf16) for shape in ((128, 512), (128, 8), (512, 128)))
    out = np.full((128, 128), np.nan, np.float32)
    scaled.options(target=target, stages=stages)[1](weights, scales, x, out)
    np.testing.assert_array_equal(out, (weights * scales.repeat(64, 1)).astype(np.float32) @ x.astype(np.float32))
