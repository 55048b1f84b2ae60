"""W4A16 in GPTQ's layout: words (K/8, N), scales (K/128, N), packed zeros (K/128, N/8)."""

import functools

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, randn, zeros
from field.twins import Twin

twin = Twin("w4a16_gptq_m64")


@ti.kernel
def w4a16(
    x: ti.View,
    words: ti.View,
    scales: ti.View,
    zero_words: ti.View,
    out: ti.ViewMut,
    *,
    bm: int,
    bn: int,
    bk: int,
    swap: bool,
):
    i, j = ti.block_id(1) * bm, ti.block_id(0) * bn
    zero_points = ti.packed(zero_words, "u4").decoded()
    w = ti.packed(words, "u4", axis=0).decoded(scales, block=(128, 1), zeros=zero_points, dtype=x.dtype)
    acc = ti.zeros((bn, bm) if swap else (bm, bn), ti.f32)
    for k in range(0, x.shape[1], bk):
        rows, weights = x.read_checked((i, k), (bm, bk)), w.read_checked((k, j), (bk, bn))
        acc = ti.dot(weights.T, rows.T, acc) if swap else ti.dot(rows, weights, acc)
    out.write_checked((i, j), acc.T if swap else acc)


@case
def w4a16_gptq_m64(dev: str, small: bool) -> Contest:
    m, n, k = (64, 256, 256) if small else (64, 28672, 4096)
    dtype = half(small)
    words, zero_words = (
        torch.randint(-(2**31), 2**31 - 1, shape, dtype=torch.int32, device=dev)
        for shape in ((k // 8, n), (k // 128, n // 8))
    )
    x, scales = randn((m, k), dev, dtype), ((torch.rand(k // 128, n, device=dev) + 0.5) * 0.01).to(dtype)

    @functools.cache
    def dense():
        shifts = torch.arange(0, 32, 4, dtype=torch.int32, device=dev)
        codes = ((words[:, None] >> shifts[:, None]) & 15).view(k // 128, 128, n)
        zero_points = ((zero_words[..., None] >> shifts) & 15).view(k // 128, 1, n)
        return ((codes - zero_points) * scales[:, None].float()).view(k, n).to(dtype)

    def ours(out, bn, bk, swap=False, **options):
        tuned(w4a16, **options)[n // bn, ti.cdiv(m, 64)](
            x, words, scales, zero_words, out, bm=64, bn=bn, bk=bk, swap=swap
        )
        return out

    def theirs(out, bn, bk, swap=False, **options):
        twin.tl_w4a16[(n // bn, ti.cdiv(m, 64))](
            x, words, scales, zero_words, out, m, n, k, 64, bn, bk, swap, **options
        )
        return out

    def outputs():
        return zeros((m, n), dev, dtype)

    return Contest(
        lambda: x.float() @ dense().float(),
        each(
            ours,
            outputs,
            {
                "64x128x64": dict(bn=128, bk=64),
                "64x64x128": dict(bn=64, bk=128),
                "swapped 128x64x128": dict(bn=128, bk=128, swap=True),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "64x128x64 w4 s4": dict(bn=128, bk=64, num_warps=4, num_stages=4),
                "64x64x128 w4 s3": dict(bn=64, bk=128, num_warps=4, num_stages=3),
                "swapped 64x64x128 w4 s3": dict(bn=64, bk=128, swap=True, num_warps=4, num_stages=3),
            },
        ),
        {"dense 16-bit matmul": lambda: x @ dense()},
    )
