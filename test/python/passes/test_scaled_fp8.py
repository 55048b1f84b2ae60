"""fp8 products whose sums are scaled or promoted. Small integers and powers of two keep every path exact."""

import os
import random

import ml_dtypes
import numpy as np
import pytest
from matmul import matmul

import tileir as ti

from support.access_paths import aligned_copy
from support.assembler import assemble

FORMATS = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}
SEEDS = int(os.environ.get("TILEIR_RANDOM_KERNELS", 12))


def quantised(rng, shape, block, format="e4m3", scale_dtype=np.float32):
    """Bytes, scales and their values. The scales have a spare row and column, of NaN."""
    codes = rng.integers(-3, 4, shape).astype(np.float32)
    blocks = [ti.cdiv(extent, step) for extent, step in zip(shape, block)]
    scales = np.full([count + 1 for count in blocks], np.nan, scale_dtype)
    scales[:-1, :-1] = 2.0 ** rng.integers(-1, 2, blocks)
    spread = scales.astype(np.float32).repeat(block[0], 0).repeat(block[1], 1)[: shape[0], : shape[1]]
    return codes.astype(FORMATS[format]).view(np.uint8), scales, codes * spread


def decoded(words, scales, block, format="e4m3", dtype=ti.bf16, **levels):
    return ti.packed(words, format).decoded(scales=ti.view(scales)[:-1, :-1], block=block, dtype=dtype, **levels)


def with_missing_blocks(words, scales, block):
    """The view takes in the spare scales, and refuses their words."""
    larger = words.window((0, 0), [extent + step for extent, step in zip(words.shape, block)])
    return ti.packed(larger, "e4m3").decoded(scales=scales, block=block, dtype=ti.bf16)


def blockwise(k=256, **changes):
    """The two operands of a 256×256 product, with a scale for each 1×128 of one and 128×128 of the other."""
    rng = np.random.default_rng(0)
    (a, a_scales, _), (w, w_scales, _) = (quantised(rng, (256, k), block) for block in ((1, 128), (128, 128)))
    return decoded(a, a_scales, (1, 128), **changes), decoded(w, w_scales, (128, 128), **changes).T


@ti.kernel
def whole_tiles(a: ti.View, b: ti.View, c: ti.ViewMut, trips: int, *, tile: tuple, form: str):
    """It may go past the end of K, and it keeps the sums of the rows and columns that pad its tiles."""
    (bm, bn, bk), i, j = tile, ti.block_id(0) * tile[0], ti.block_id(1) * tile[1]
    acc = ti.zeros((bm, bn), ti.f32)
    for k in range(0, trips * bk, bk):
        left = a.read_checked((i, k), (bm, bk))
        right = b.T.read_checked((j, k), (bn, bk)).T if form == "transposed" else b.read_checked((k, j), (bk, bn))
        acc = acc + ti.dot(left, right) if form == "added" else ti.dot(left, right, acc, fast_accum=form == "fast")
    c.write_checked((i, j), acc)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_scaled_products(device, seed):
    choose, rng = random.Random(seed).choice, np.random.default_rng(seed)
    tile = choose([(128, 256, 64), (128, 256, 128), (256, 128, 64), (64, 128, 128), (16, 64, 256), (64, 48, 32)])
    m, n, k = choose([40, 130]), choose([72, 300]), choose([192, 272, 200, 259])
    blocks = [(choose([1, 128, 48]), choose([128, 256, 256, 256, 32])) for _ in range(2)]
    format, scale_dtype, factor = choose(list(FORMATS)), choose([np.float32, np.float16]), choose([None, 0.5])
    (a, a_scales, left), (w, w_scales, right) = (
        quantised(rng, (rows, k), block, format, scale_dtype) for rows, block in zip((m, n), blocks)
    )
    grid = ti.cdiv(m, tile[0]), ti.cdiv(n, tile[1])
    c, expected = (np.full((grid[0] * tile[0], grid[1] * tile[1]), fill, np.float32) for fill in (np.nan, 0))
    expected[:m, :n] = left @ right.T * (factor or 1)
    dtype, form = choose([ti.bf16, ti.f16]), choose(["plain", "added", "transposed", "fast"])

    def launch(a, a_scales, w, w_scales, c):
        first = decoded(a, a_scales, blocks[0], format, dtype, global_scale=factor)
        second = decoded(w, w_scales, blocks[1], format, dtype).T
        whole_tiles[grid](first, second, c, ti.cdiv(k, tile[2]) + 2, tile=tile, form=form)

    with ti.checking():
        device.run(launch, a, a_scales, w, w_scales, c)
    np.testing.assert_array_equal(c, expected)


@ti.kernel
def past_the_words(a: ti.View, a_scales: ti.View, w: ti.View, w_scales: ti.View, c: ti.ViewMut):
    first = with_missing_blocks(a, a_scales, (1, 128))
    second = with_missing_blocks(w, w_scales, (128, 128)).T
    acc = ti.zeros((128, 256), ti.f32)
    for k in range(0, first.shape[1], 64):
        acc = ti.dot(first.read_checked((0, k), (128, 64)), second.read_checked((k, 0), (64, 256)), acc)
    c.write_checked((0, 0), acc)


def test_the_scales_of_blocks_without_words_reach_no_result(device):
    rng = np.random.default_rng(0)
    a, a_scales, left = quantised(rng, (90, 256), (1, 128))
    w, w_scales, right = quantised(rng, (128, 256), (128, 128))
    c = np.full((128, 256), np.nan, np.float32)
    device.run(past_the_words[1], a, a_scales, w, w_scales, c)
    np.testing.assert_array_equal(c, np.pad(left @ right.T, ((0, 38), (0, 128))))
    assert "e4m3.e4m3" in past_the_words.compile(a, a_scales, w, w_scales, c, target="sm_90a").ptx


@ti.kernel
def one_tile(a: ti.View, b: ti.View, c: ti.ViewMut):
    c.write_checked((0, 0), ti.dot(a.read_checked((0, 0), (64, 128)), b.read_checked((0, 0), (128, 64))))


@pytest.mark.parametrize(
    "dtype, stored, sums",
    [(ti.f64, np.float64, np.float64), (ti.i8, np.int8, np.int32), (ti.e4m3, FORMATS["e4m3"], np.float32)],
)
def test_values_are_rounded_to_any_other_dtype(device, dtype, stored, sums):
    """Each sum has one term, since fp8 tensor cores would round a longer one."""
    words, scales, values = quantised(np.random.default_rng(0), (64, 128), (1, 128))
    is_kept, c = np.eye(64, 128, dtype=bool), np.zeros((64, 64), sums)
    rounded = (values * 7).astype(stored).astype(sums)

    def launch(words, diagonal, scales, c):
        first, second = (decoded(x, scales, (1, 128), dtype=dtype, global_scale=7.0) for x in (words, diagonal))
        one_tile[1](first, second.T, c)

    device.run(launch, words, words * is_kept, scales, c)
    np.testing.assert_array_equal(c, rounded @ (rounded * is_kept).T)


@pytest.mark.parametrize("boundary", ["wrap", "clamp", "reflect"])
def test_a_window_with_a_boundary(device, boundary):
    words, scales, values = quantised(np.random.default_rng(0), (64, 128), (1, 128))
    c = np.zeros((64, 64), np.float32)

    def launch(words, scales, c):
        view = decoded(words, scales, (1, 128))
        one_tile[1](view.window((-5, 0), (64, 128), boundary=boundary), view.T, c)

    device.run(launch, words, scales, c)
    padded = np.pad(values, ((5, 0), (0, 0)), "edge" if boundary == "clamp" else boundary)
    np.testing.assert_array_equal(c, padded[:64] @ values.T)


@ti.kernel
def from_shared_words(words: ti.View, c: ti.ViewMut):
    stage = ti.shared((64, 128), ti.u8)
    stage.write((0, 0), words.read_checked((0, 0), (64, 128)))
    tile = ti.packed(stage, "e4m3").decoded(global_scale=2.0, dtype=ti.bf16).read((0, 0), (64, 128))
    c.write_checked((0, 0), ti.dot(tile, tile.T))


def test_words_in_shared_memory(device):
    words, c = quantised(np.random.default_rng(0), (64, 128), (1, 128))[0], np.zeros((64, 64), np.float32)
    with ti.checking():
        device.run(from_shared_words[1], words, c)
    values = 2 * words.view(FORMATS["e4m3"]).astype(np.float32)
    np.testing.assert_array_equal(c, values @ values.T)


@ti.kernel
def scaled_by_hand(a: ti.View, w: ti.View, a_scales: ti.View, w_scales: ti.View, c: ti.ViewMut):
    acc = ti.zeros((128, 256), ti.f32)
    for k in range(0, a.shape[1], 128):
        product = ti.dot(a.read_checked((0, k), (128, 128)), w.read_checked((0, k), (256, 128)).T)
        a_scale = a_scales.read_checked((0, k // 128), (128, 1))
        w_scale = w_scales.read_checked((0, k // 128), (256, 1))
        acc += product * a_scale * w_scale.T
    c.write_checked((0, 0), acc)


def test_halves_of_promoted_and_of_scaled_sums(device):
    rng = np.random.default_rng(0)
    (a, a_scales, left), (w, w_scales, right) = (quantised(rng, (rows, 400), (1, 128)) for rows in (100, 200))
    a, w, c = a.view(FORMATS["e4m3"]), w.view(FORMATS["e4m3"]), np.full((100, 200), np.nan, np.float32)
    with ti.checking():
        device.run(matmul[1, 1], a, w.T, c)
        np.testing.assert_array_equal(c, a.astype(np.float32) @ w.astype(np.float32).T)
        device.run(scaled_by_hand[1], a, w, a_scales, w_scales, c)
        np.testing.assert_array_equal(c, left @ right.T)
    assert "in two halves" in scaled_by_hand.compile(a, w, a_scales, w_scales, c, target="sm_90a").explain()


@pytest.mark.parametrize("is_scaled", [False, True])
def test_the_sample_matmul_multiplies_fp8_and_does_not_spill(is_scaled):
    plain = np.zeros((256, 256), FORMATS["e4m3"])
    operands = blockwise() if is_scaled else (plain, plain.T)
    compiled = matmul.compile(*operands, np.zeros((256, 256), np.float16), target="sm_90a")
    assert "m64n128k32.f32.e4m3.e4m3" in compiled.ptx and "bf16" not in compiled.ptx
    assert [access.path for access in compiled.accesses] == ["tma"] * 3
    report = assemble(compiled.ptx)
    assert (report.spilled_bytes, report.serialised) == (0, False), report.text


@pytest.mark.parametrize(
    "operands, constants, cause",
    [
        (lambda: blockwise(dtype=ti.f32), {"bm": 64, "bn": 64}, "fp8 sums have fewer bits than f32"),
        (blockwise, {"bk": 96}, "a scale may change within the tile's K"),
        (lambda: (blockwise()[0], blockwise(format="e5m2")[1]), {}, "their formats differ"),
        (lambda: (blockwise()[0], blockwise()[1].T), {}, "one is not stored along K"),
    ],
)
def test_explain_says_why_both_are_decoded(operands, constants, cause):
    compiled = matmul.compile(*operands(), np.zeros((256, 256), np.float16), target="sm_90a", **constants)
    assert f"threads decode both fp8 operands, as {cause}" in compiled.explain()
    assert "e4m3.e4m3" not in compiled.ptx


def test_the_columns_of_a_block_share_one_product_of_scales():
    compiled = matmul.compile(*blockwise(), np.zeros((256, 256), np.float16), bn=192, bk=128, target="sm_90a")
    assert compiled.ptx.count("mul.rn.f32") < compiled.ptx.count("fma.rn.f32") / 8


@ti.kernel
def scaled_rows(a: ti.View, w: ti.View, scales: ti.View, c: ti.ViewMut):
    acc = ti.zeros((128, 128), ti.f32)
    for k in range(0, a.shape[1], 128):
        product = ti.dot(a.read_checked((0, k), (128, 128)), w.read_checked((0, k), (128, 128)).T, fast_accum=True)
        acc = ti.fma(product, scales.read_checked((0, k // 128), (128, 1)), acc)
    c.write_checked((0, 0), acc)


def test_scales_are_fenced_under_the_dot_before_their_stage_is_refilled(checker, device):
    rng = np.random.default_rng(0)
    a, w = (rng.integers(-3, 4, (128, 1024)).astype(FORMATS["e4m3"]) for _ in "aw")
    scales = aligned_copy(rng.integers(1, 4, (8, 128)), np.float32).T  # by columns, so that TMA fetches them
    kernel, c = scaled_rows.options(stages=2), np.zeros((128, 128), np.float32)
    device.run(kernel[1], a, w, scales, c)
    np.testing.assert_array_equal(c, (a.astype(np.float32) * scales.repeat(128, 1)) @ w.astype(np.float32).T)
    trip = kernel.compile(a, w, scales, c, target="sm_90a").ptx.partition("wgmma.commit_group")[2]
    assert trip.index("fence.proxy.async") < trip.index("wgmma.wait_group")
