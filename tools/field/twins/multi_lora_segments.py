"""The twin of `field.core.multi_lora_segments`."""

import triton
import triton.language as tl


@triton.jit
def tl_lora(
    X,
    A,
    B,
    Base,
    Starts,
    Adapters,
    Ranks,
    Out,
    N: tl.constexpr,
    K: tl.constexpr,
    R: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    segment = tl.program_id(1)
    first, end = tl.load(Starts + segment) + tl.program_id(0) * BM, tl.load(Starts + segment + 1)
    if first >= end:
        return
    adapter = tl.load(Adapters + segment)
    used = tl.load(Ranks + adapter, mask=adapter >= 0, other=0)
    adapter = tl.maximum(adapter, 0)
    m, r, k, n = first + tl.arange(0, BM)[:, None], tl.arange(0, R), tl.arange(0, BK), tl.arange(0, BN)
    low = tl.zeros((BM, R), tl.float32)
    for at in range(0, K, BK):
        down = tl.load(A + (adapter * R + r[None, :]) * K + at + k[:, None], mask=r[None, :] < used, other=0.0)
        low = tl.dot(tl.load(X + m * K + at + k[None, :], mask=m < end, other=0.0), down, low)
    narrow = low.to(X.dtype.element_ty)
    for at in range(0, N, BN):
        delta = tl.dot(narrow, tl.load(B + (adapter * N + at + n[None, :]) * R + r[:, None]))
        offset = m * N + at + n[None, :]
        tl.store(
            Out + offset,
            (delta + tl.load(Base + offset, mask=m < end, other=0.0)).to(Out.dtype.element_ty),
            mask=m < end,
        )
