"""The twin of `field.core.tf32_matmul`."""

import triton
import triton.language as tl


@triton.jit
def tl_tf32(A, B, C, m, n, depth, b_k, b_n, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    band = 8 * tl.cdiv(n, BN)
    top = tl.program_id(0) // band * 8
    height, within = tl.minimum(tl.cdiv(m, BM) - top, 8), tl.program_id(0) % band
    rows, cols = (top + within % height) * BM + tl.arange(0, BM), within // height * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, depth, BK):
        ks = k + tl.arange(0, BK)
        a = tl.load(
            A + rows[:, None] * depth + ks[None, :], mask=(rows[:, None] < m) & (ks[None, :] < depth), other=0.0
        )
        b = tl.load(
            B + ks[:, None] * b_k + cols[None, :] * b_n, mask=(ks[:, None] < depth) & (cols[None, :] < n), other=0.0
        )
        acc = tl.dot(a, b, acc, input_precision="tf32")
    tl.store(C + rows[:, None] * n + cols[None, :], acc, mask=(rows[:, None] < m) & (cols[None, :] < n))
