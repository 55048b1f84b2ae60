"""An AdamW step in place, whose moments are 8-bit codes with a scale for each 256; the second is kept as its root."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, randn
from field.twins import Twin

twin = Twin("adam_8bit")


@ti.kernel
def step(
    grad: ti.View,
    param: ti.ViewMut,
    m_codes: ti.ViewMut,
    m_scales: ti.ViewMut,
    v_codes: ti.ViewMut,
    v_scales: ti.ViewMut,
    lr: float,
    beta1: float,
    beta2: float,
    decay: float,
    *,
    rows: int,
):
    i, shape = ti.block_id(0) * rows, (rows, 256)
    g = grad.read_checked((i, 0), shape).astype(ti.f32)
    m = m_codes.read_checked((i, 0), shape) * m_scales.read_checked((i,), (rows,))[:, None]
    root = v_codes.read_checked((i, 0), shape) * v_scales.read_checked((i,), (rows,))[:, None]
    m, root = beta1 * m + (1 - beta1) * g, ti.sqrt(beta2 * root * root + (1 - beta2) * g * g)
    p = param.read_checked((i, 0), shape).astype(ti.f32)
    param.write_checked((i, 0), p * (1 - lr * decay) - lr * m / (root + 1e-8))
    m_scale = ti.maximum(ti.max(ti.abs(m), axis=1), 1e-20) / 127
    v_scale = ti.maximum(ti.max(root, axis=1), 1e-20) / 255
    m_codes.write_checked((i, 0), ti.round(m / m_scale[:, None]))
    v_codes.write_checked((i, 0), ti.round(root / v_scale[:, None]))
    m_scales.write_checked((i,), m_scale)
    v_scales.write_checked((i,), v_scale)


@case
def adam_8bit(dev: str, small: bool) -> Contest:
    n = 37 if small else 4096 * 14336 // 256
    lr, beta1, beta2, decay = 0.01, 0.9, 0.95, 0.1
    grad, param = randn((n, 256), dev, half(small)), randn((n, 256), dev, half(small), 0.02)
    m_codes = torch.randint(-127, 128, (n, 256), device=dev, dtype=torch.int8)
    v_codes = torch.randint(16, 256, (n, 256), device=dev, dtype=torch.uint8)
    m_scales, v_scales = ((torch.rand(n, device=dev) + 0.5) / 200 for _ in range(2))

    def expected():
        m = beta1 * m_codes * m_scales[:, None] + (1 - beta1) * grad.float()
        root = (beta2 * (v_codes * v_scales[:, None]) ** 2 + (1 - beta2) * grad.float() ** 2).sqrt()
        m_scale, v_scale = m.abs().amax(1, keepdim=True) / 127, root.amax(1, keepdim=True) / 255
        stepped = param.float() * (1 - lr * decay) - lr * m / (root + 1e-8)
        return stepped, (m / m_scale).round(), m_scale, (root / v_scale).round(), v_scale

    def outputs():
        return [t.clone() for t in (param, m_codes, m_scales, v_codes, v_scales)]

    def ours(outs, rows, **options):
        tuned(step, **options)[ti.cdiv(n, rows)](grad, *outs, lr, beta1, beta2, decay, rows=rows)
        return outs

    def theirs(outs, rows, **options):
        twin.tl_step[(ti.cdiv(n, rows),)](grad, *outs, lr, beta1, beta2, decay, n, rows, **options)
        return outs

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "8": dict(rows=8),
                "8 fast": dict(rows=8, fast_math=True),
                "16 fast w8": dict(rows=16, fast_math=True, warps=8),
            },
        ),
        each(
            theirs,
            outputs,
            {"8 w4": dict(rows=8, num_warps=4), "4 w4": dict(rows=4, num_warps=4), "16 w8": dict(rows=16, num_warps=8)},
        ),
    )
