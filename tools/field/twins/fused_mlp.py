"""The twin of `field.wider.fused_mlp`."""

import triton
import triton.language as tl


@triton.jit
def tl_transition(X, Gain, W1, B1, W2, B2, Out, m, n, D: tl.constexpr, BM: tl.constexpr, BH: tl.constexpr):
    ids, ds = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.arange(0, D)
    at = ids * D + ds[None, :]
    rows = tl.load(X + at, mask=ids < m, other=0.0).to(tl.float32)
    centred = rows - tl.sum(rows, 1)[:, None] / D
    rstd = tl.rsqrt(tl.sum(centred * centred, 1)[:, None] / D + 1e-5)
    normed = (centred * rstd * tl.load(Gain + ds)[None, :]).to(X.dtype.element_ty)
    acc = tl.zeros((BM, D), tl.float32)
    for h in range(0, n, BH):
        hs = h + tl.arange(0, BH)
        hidden = tl.dot(normed, tl.load(W1 + hs[None, :] * D + ds[:, None])) + tl.load(B1 + hs)[None, :]
        acc = tl.dot(tl.maximum(hidden, 0.0).to(X.dtype.element_ty), tl.load(W2 + ds[None, :] * n + hs[:, None]), acc)
    tl.store(Out + at, (acc + tl.load(B2 + ds)[None, :] + rows).to(Out.dtype.element_ty), mask=ids < m)
