"""The twin of `field.wider.weight_grad`."""

import triton
import triton.language as tl

from field.twins.common import tl_grouped_ids


@triton.jit
def tl_gradients(Dy, X, Dw, Db, tokens, m, n, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    i, j = tl_grouped_ids(m // BM, n // BN)
    rows, columns = i * BM + tl.arange(0, BM), j * BN + tl.arange(0, BN)
    acc, sums = tl.zeros((BM, BN), tl.float32), tl.zeros((BM,), tl.float32)
    for token in range(0, tokens, BK):
        ids = token + tl.arange(0, BK)[:, None]
        grads = tl.load(Dy + ids * m + rows[None, :], mask=ids < tokens, other=0.0)
        acc = tl.dot(tl.trans(grads), tl.load(X + ids * n + columns[None, :], mask=ids < tokens, other=0.0), acc)
        sums += tl.sum(grads.to(tl.float32), 0)
    tl.store(Dw + rows[:, None] * n + columns[None, :], acc.to(Dw.dtype.element_ty))
    if j == 0:
        tl.store(Db + rows, sums)
