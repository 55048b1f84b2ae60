"""The twin of `field.wider.adam_8bit`."""

import triton
import triton.language as tl


@triton.jit
def tl_step(Grad, Param, MCodes, MScales, VCodes, VScales, lr, beta1, beta2, decay, n, ROWS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    at, inside = rows[:, None] * 256 + tl.arange(0, 256)[None, :], rows[:, None] < n
    g = tl.load(Grad + at, mask=inside).to(tl.float32)
    m = tl.load(MCodes + at, mask=inside).to(tl.float32) * tl.load(MScales + rows, mask=rows < n)[:, None]
    root = tl.load(VCodes + at, mask=inside).to(tl.float32) * tl.load(VScales + rows, mask=rows < n)[:, None]
    m, root = beta1 * m + (1 - beta1) * g, tl.sqrt(beta2 * root * root + (1 - beta2) * g * g)
    p = tl.load(Param + at, mask=inside).to(tl.float32)
    tl.store(Param + at, p * (1 - lr * decay) - lr * m / (root + 1e-8), mask=inside)
    m_scale, v_scale = tl.maximum(tl.max(tl.abs(m), 1), 1e-20) / 127, tl.maximum(tl.max(root, 1), 1e-20) / 255
    tl.store(MCodes + at, tl.floor(m / m_scale[:, None] + 0.5).to(tl.int8), mask=inside)
    tl.store(VCodes + at, (root / v_scale[:, None] + 0.5).to(tl.uint8), mask=inside)
    tl.store(MScales + rows, m_scale, mask=rows < n)
    tl.store(VScales + rows, v_scale, mask=rows < n)
