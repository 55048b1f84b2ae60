"""One token times int4 weights with a scale and a zero for each 128, without dots, at Llama-70B's gate and up sizes."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, randn, zeros
from field.twins import Twin

twin = Twin("int4_gemv")


@ti.kernel
def gemv(x: ti.View, words: ti.View, scales: ti.View, offsets: ti.View, out: ti.ViewMut, *, bn: int, bk: int):
    weight = ti.packed(words, "u4").decoded(scales, 128, zeros=offsets)
    i, acc = ti.block_id(0) * bn, ti.zeros((bn,))
    for k in range(0, x.shape[0], bk):
        acc += ti.sum(weight.read_checked((i, k), (bn, bk)) * x.read_checked((k,), (bk,)), axis=1)
    out.write_checked((i,), acc)


@case
def int4_gemv(dev: str, small: bool) -> Contest:
    n, k = (64, 2048) if small else (57344, 8192)
    x, words = randn((k,), dev, half(small)), torch.randint(-(2**31), 2**31, (n, k // 8), device=dev, dtype=torch.int32)
    scales = randn((n, k // 128), dev, half(small), 0.01)
    offsets = torch.randint(6, 10, (n, k // 128), device=dev).to(half(small))

    def expected():
        codes = words[:, :, None] >> torch.arange(0, 32, 4, device=dev, dtype=torch.int32) & 15
        weight = (codes.reshape(n, -1, 128) - offsets.float()[..., None]) * scales[..., None]
        return weight.reshape(n, k) @ x.float()

    def outputs():
        return zeros((n,), dev, half(small))

    def ours(out, bn, bk, **options):
        tuned(gemv, **options)[ti.cdiv(n, bn)](x, words, scales, offsets, out, bn=bn, bk=bk)
        return out

    def theirs(out, bn, bk, **options):
        twin.tl_gemv[(n // bn,)](x, words, scales, offsets, out, k, bn, bk, **options)
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "16x512": dict(bn=16, bk=512),
                "4x512 fast w1": dict(bn=4, bk=512, fast_math=True, warps=1),
                "16x512 fast w4": dict(bn=16, bk=512, fast_math=True, warps=4),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "8x2048 w4": dict(bn=8, bk=2048, num_warps=4),
                "16x1024 w4": dict(bn=16, bk=1024, num_warps=4),
                "8x1024 w2": dict(bn=8, bk=1024, num_warps=2),
            },
        ),
    )
