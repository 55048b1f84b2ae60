"""The twin of `field.core.add_rmsnorm_fp8_quant`."""

import triton
import triton.language as tl


@triton.jit
def tl_add_norm_quant(X, Residual, Weight, Codes, Scales, Summed, eps, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    row, n = tl.program_id(0), tl.arange(0, BLOCK)
    offset, inside = row * WIDTH + n, n < WIDTH
    h = tl.load(X + offset, mask=inside, other=0.0).to(tl.float32) + tl.load(
        Residual + offset, mask=inside, other=0.0
    ).to(tl.float32)
    tl.store(Summed + offset, h.to(Summed.dtype.element_ty), mask=inside)
    y = h * tl.rsqrt(tl.sum(h * h, 0) / WIDTH + eps) * tl.load(Weight + n, mask=inside, other=0.0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(y), 0), 1e-10) / 448
    tl.store(Codes + offset, (y / scale).to(Codes.dtype.element_ty), mask=inside)
    tl.store(Scales + row, scale)
