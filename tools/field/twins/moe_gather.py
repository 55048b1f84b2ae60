"""The twin of `field.wider.moe_gather`."""

import triton
import triton.language as tl


@triton.jit
def tl_experts_matmul(
    X, W, Slots, Owners, Gates, Out, m, n, k, TOP: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    block, columns, ks = tl.program_id(1), tl.program_id(0) * BN + tl.arange(0, BN), tl.arange(0, BK)
    expert = tl.load(Owners + block)
    if expert < 0:
        return
    rows = tl.load(Slots + block * BM + tl.arange(0, BM))
    inside = rows[:, None] < m
    xs, ws = X + rows[:, None] // TOP * k + ks[None, :], W + (expert * n + columns[None, :]) * k + ks[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, k, BK):
        acc = tl.dot(tl.load(xs, mask=inside, other=0.0), tl.load(ws), acc)
        xs, ws = xs + BK, ws + BK
    acc *= tl.load(Gates + rows, mask=rows < m, other=0.0)[:, None]
    tl.store(Out + rows[:, None] * n + columns[None, :], acc.to(Out.dtype.element_ty), mask=inside)
