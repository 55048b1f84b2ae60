"""The twin of `field.wider.matern_product`."""

import triton
import triton.language as tl


@triton.jit
def tl_matern(X, Y, V, Out, rate, m, n, D: tl.constexpr, W: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    rows, ds, ws = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.arange(0, D)[None, :], tl.arange(0, W)[None, :]
    points = tl.load(X + rows * D + ds, mask=rows < m, other=0.0)
    norms, acc = tl.sum(points * points, 1)[:, None], tl.zeros((BM, W), tl.float32)
    for j in range(0, n, BN):
        js = j + tl.arange(0, BN)[:, None]
        others = tl.load(Y + js * D + ds, mask=js < n, other=0.0)
        squares = norms + tl.sum(others * others, 1)[None, :] - 2 * tl.dot(points, tl.trans(others))
        r = rate * tl.sqrt(tl.maximum(squares, 0.0))
        acc = tl.dot((1 + r) * tl.exp(-r), tl.load(V + js * W + ws, mask=js < n, other=0.0), acc)
    tl.store(Out + rows * W + ws, acc, mask=rows < m)
