"""The twin of `field.core.layer_norm_backward`."""

import triton
import triton.language as tl


@triton.jit
def tl_layer_norm_backward(X, DY, W, MEAN, RSTD, DX, PARTS, rows, width, BLOCK: tl.constexpr):
    block, cols = tl.program_id(0), tl.arange(0, BLOCK)
    inside = cols < width
    weight = tl.load(W + cols, mask=inside, other=0.0).to(tl.float32)
    dw, db = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for row in range(block, rows, tl.num_programs(0)):
        at = row * width + cols
        g, r = tl.load(DY + at, mask=inside, other=0.0).to(tl.float32), tl.load(RSTD + row)
        xhat = (tl.load(X + at, mask=inside, other=0.0).to(tl.float32) - tl.load(MEAN + row)) * r
        wg = weight * g
        c1, c2 = tl.sum(xhat * wg) / width, tl.sum(wg) / width
        tl.store(DX + at, ((wg - (xhat * c1 + c2)) * r).to(DX.dtype.element_ty), mask=inside)
        dw += g * xhat
        db += g
    tl.store(PARTS + block * 2 * width + cols, dw, mask=inside)
    tl.store(PARTS + (block * 2 + 1) * width + cols, db, mask=inside)
