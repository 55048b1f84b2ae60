"""The twin of `field.wider.mamba_chunk_scan`."""

import triton
import triton.language as tl


@triton.jit
def tl_chunk_scan(
    X,
    CB,
    C,
    States,
    Dt,
    Decay,
    Skip,
    Out,
    heads,
    L: tl.constexpr,
    D: tl.constexpr,
    N: tl.constexpr,
    BM: tl.constexpr,
    BK: tl.constexpr,
):
    i, head, chunk = tl.program_id(0) * BM, tl.program_id(1), tl.program_id(2)
    rows, ds, ns = i + tl.arange(0, BM), tl.arange(0, D)[None, :], tl.arange(0, N)
    pair, first = chunk * heads + head, (chunk * L * heads + head) * D
    here = tl.load(Decay + pair * L + rows)[:, None]
    c = tl.load(C + (chunk * L + rows[:, None]) * N + ns[None, :])
    acc = tl.dot(c, tl.load(States + (pair * D + ds) * N + ns[:, None])) * tl.exp(here)
    for k in range(0, i + BM, BK):
        ks = k + tl.arange(0, BK)
        weights = tl.load(CB + (chunk * L + rows[:, None]) * L + ks[None, :])
        weights *= tl.exp(here - tl.load(Decay + pair * L + ks)[None, :])
        weights *= tl.load(Dt + pair * L + ks)[None, :]
        weights = tl.where(rows[:, None] >= ks[None, :], weights, 0.0)
        acc = tl.dot(weights.to(X.dtype.element_ty), tl.load(X + first + ks[:, None] * heads * D + ds), acc)
    at = first + rows[:, None] * heads * D + ds
    tl.store(Out + at, (acc + tl.load(X + at).to(tl.float32) * tl.load(Skip + head)).to(Out.dtype.element_ty))
