"""The twin of `field.core.swiglu_gate_up`."""

import triton
import triton.language as tl

from field.twins.common import tl_grouped_ids


@triton.jit
def tl_swiglu(
    X, Gate, Up, Out, M, N: tl.constexpr, K: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    row, column = tl_grouped_ids(tl.cdiv(M, BM), N // BN)
    m, n, k = row * BM + tl.arange(0, BM), column * BN + tl.arange(0, BN), tl.arange(0, BK)
    x_offset, w_offset = (m % M)[:, None] * K + k[None, :], n[None, :] * K + k[:, None]
    gate, up = tl.zeros((BM, BN), tl.float32), tl.zeros((BM, BN), tl.float32)
    for at in range(0, K, BK):
        rows = tl.load(X + at + x_offset)
        gate = tl.dot(rows, tl.load(Gate + at + w_offset), gate)
        up = tl.dot(rows, tl.load(Up + at + w_offset), up)
    tl.store(
        Out + m[:, None] * N + n[None, :], (gate * tl.sigmoid(gate) * up).to(Out.dtype.element_ty), mask=m[:, None] < M
    )
