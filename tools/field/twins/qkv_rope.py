"""The twin of `field.wider.qkv_rope`."""

import triton
import triton.language as tl

from field.twins.common import tl_grouped_ids


@triton.jit
def tl_project(X, W, Bias, Positions, Cos, Sin, Out, m, n, k, D: tl.constexpr, BM: tl.constexpr, BK: tl.constexpr):
    i, j = tl_grouped_ids(tl.cdiv(m, BM), n // D)
    rows, columns, ks = i * BM + tl.arange(0, BM), j * D + tl.arange(0, D), tl.arange(0, BK)
    inside = rows[:, None] < m
    xs, ws = X + rows[:, None] * k + ks[None, :], W + columns[None, :] * k + ks[:, None]
    acc = tl.zeros((BM, D), tl.float32)
    for _ in range(0, k, BK):
        acc = tl.dot(tl.load(xs, mask=inside, other=0.0), tl.load(ws), acc)
        xs, ws = xs + BK, ws + BK
    even, odd = tl.split(tl.reshape(acc + tl.load(Bias + columns)[None, :], (BM, D // 2, 2)))
    at = tl.load(Positions + rows, mask=rows < m, other=0)[:, None] * (D // 2) + tl.arange(0, D // 2)[None, :]
    c, s = tl.load(Cos + at), tl.load(Sin + at)
    turned = tl.interleave(even * c - odd * s, even * s + odd * c)
    tl.store(Out + rows[:, None] * n + columns[None, :], turned.to(Out.dtype.element_ty), mask=inside)
