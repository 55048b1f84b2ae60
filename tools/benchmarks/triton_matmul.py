"""The sample matmul in Triton, with the same tiles and with TMA."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def _kernel(a, b, c, depth, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    i = tl.program_id(0) * BM
    j = tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for k in range(0, depth, BK):
        acc = tl.dot(a.load([i, k]), b.load([k, j]), acc)
    c.store([i, j], acc.to(tl.bfloat16))


def multiply(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
    bm, bn, bk = 128, 256, 64
    maps = [TensorDescriptor.from_tensor(x, box) for x, box in ((a, [bm, bk]), (b, [bk, bn]), (c, [bm, bn]))]
    grid = triton.cdiv(c.shape[0], bm), triton.cdiv(c.shape[1], bn)
    _kernel[grid](*maps, a.shape[1], BM=bm, BN=bn, BK=bk, num_warps=8, num_stages=3)
