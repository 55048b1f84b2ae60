"""The twin of `field.wider.block_sparse`."""

import triton
import triton.language as tl


@triton.jit
def tl_sparse_matmul(Starts, Columns, Blocks, B, C, n, S: tl.constexpr, BN: tl.constexpr):
    row, s, js = tl.program_id(0), tl.arange(0, S), tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((S, BN), tl.float32)
    for at in range(tl.load(Starts + row), tl.load(Starts + row + 1)):
        dense = tl.load(B + (tl.load(Columns + at) * S + s[:, None]) * n + js[None, :])
        acc = tl.dot(tl.load(Blocks + at * S * S + s[:, None] * S + s[None, :]), dense, acc)
    tl.store(C + (row * S + s[:, None]) * n + js[None, :], acc.to(C.dtype.element_ty))
