"""The twin of `field.wider.symmetric_product`."""

import triton
import triton.language as tl

from field.twins.common import tl_grouped_ids


@triton.jit
def tl_symmetric(A, Out, b, c, n, BM: tl.constexpr, BK: tl.constexpr):
    i, j = tl_grouped_ids(tl.cdiv(n, BM), tl.cdiv(n, BM))
    if j > i:
        return
    A, Out = A + tl.program_id(1) * n * n, Out + tl.program_id(1) * n * n
    rows, columns = i * BM + tl.arange(0, BM)[:, None], j * BM + tl.arange(0, BM)[None, :]
    acc = tl.zeros((BM, BM), tl.float32)
    for k in range(0, n, BK):
        ks = k + tl.arange(0, BK)
        left = tl.load(A + rows * n + ks[None, :], mask=rows < n, other=0.0)
        acc = tl.dot(left, tl.load(A + columns * n + ks[:, None], mask=columns < n, other=0.0), acc)
    inside = (rows < n) & (columns < n)
    result = (c * acc + b * tl.load(A + rows * n + columns, mask=inside).to(tl.float32)).to(Out.dtype.element_ty)
    tl.store(Out + rows * n + columns, result, mask=inside)
    if i != j:
        tl.store(Out + columns * n + rows, result, mask=inside)
