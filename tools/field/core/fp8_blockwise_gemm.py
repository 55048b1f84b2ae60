"""DeepSeek's fp8 GEMM: a scale for each 1x128 of the activations and each 128x128 of the weights."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import FP8, half, randn, zeros
from field.twins import Twin

twin = Twin("fp8_blockwise_gemm")


@ti.kernel
def blockwise_fp8(
    a: ti.View, w: ti.View, a_scales: ti.View, w_scales: ti.View, out: ti.ViewMut, *, bm: int, fast_accum: bool
):
    i, j = ti.block_id(0) * bm, ti.block_id(1) * 128
    acc = ti.zeros((bm, 128), ti.f32)
    for k in range(0, a.shape[1], 128):
        product = ti.dot(a.read_checked((i, k), (bm, 128)), w.read_checked((j, k), (128, 128)).T, fast_accum=fast_accum)
        scale = a_scales.read_checked((i, k // 128), (bm, 1)) * w_scales.read_checked((j // 128, k // 128))
        acc = ti.fma(product, scale, acc) if fast_accum else acc + product * scale
    out.write_checked((i, j), acc)


@case
def fp8_blockwise_gemm(dev: str, small: bool) -> Contest:
    m, n, k = (140, 256, 384) if small else (4096, 4096, 7168)
    a, w = randn((m, k), dev, FP8), randn((n, k), dev, FP8)
    a_scales = (torch.rand(k // 128, m, device=dev) + 0.5).T  # tokens are adjacent, as cuBLAS and DeepGEMM want them
    w_scales = (torch.rand(n // 128, k // 128, device=dev) + 0.5) * k**-0.5

    def expected():
        return (a.float() * a_scales.repeat_interleave(128, 1)) @ (
            w.float() * w_scales.repeat_interleave(128, 0).repeat_interleave(128, 1)
        ).T

    def ours(out, bm, fast_accum=False, **options):
        tuned(blockwise_fp8, **options)[ti.cdiv(m, bm), n // 128](
            a, w, a_scales, w_scales, out, bm=bm, fast_accum=fast_accum
        )
        return out

    def theirs(out, bm, **options):
        twin.tl_blockwise_fp8[(ti.cdiv(m, bm) * (n // 128),)](a, w, a_scales, w_scales, out, m, n, k, bm, **options)
        return out

    def outputs():
        return zeros((m, n), dev, half(small))

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "128x128": dict(bm=128),
                "128x128 fma": dict(bm=128, fast_accum=True),
                "64x128 fma": dict(bm=64, fast_accum=True),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "64x128 w4 s3": dict(bm=64, num_warps=4, num_stages=3),
                "64x128 w4 s4": dict(bm=64, num_warps=4, num_stages=4),
                "128x128 w8 s4": dict(bm=128, num_warps=8, num_stages=4),
            },
        ),
        {}
        if small
        else {"_scaled_mm": lambda: torch._scaled_mm(a, w.T, a_scales, w_scales.T, out_dtype=torch.bfloat16)},
    )
