"""The README's matmul on decoded int4 weights, against a dense matmul."""

import torch

import tileir as ti
from field.harness import Contest, case
from field.tensors import backed, randn
from field.views.matmul import matmul_contest


def int4(dev, m, n, k, tiles):
    a, c, scales = (
        randn((m, k), dev, torch.bfloat16),
        randn((m, n), dev, torch.bfloat16),
        randn((n, k // 128), dev, torch.bfloat16),
    )
    codes = torch.randint(0, 16, (n, k), device=dev, dtype=torch.uint8)
    dense = (codes.float() * scales.float().repeat_interleave(128, 1)).bfloat16()
    words = backed(codes[:, ::2] | codes[:, 1::2] << 4)
    w = ti.packed(words, "u4").decoded(scales=backed(scales), block=(1, 128), dtype=ti.bf16).T
    return matmul_contest(a, w, c, lambda: a @ dense.T, tiles=tiles)


@case
def view_int4_few_rows(dev: str, small: bool) -> Contest:
    return int4(dev, *((16, 64, 256) if small else (16, 8192, 8192)), ((16, 64, 256), (64, 64, 128)))


@case
def view_int4_many_rows(dev: str, small: bool) -> Contest:
    return int4(
        dev, *((64, 64, 256) if small else (4096, 4096, 4096)), ((128, 256, 64), (256, 128, 64), (128, 128, 128))
    )
