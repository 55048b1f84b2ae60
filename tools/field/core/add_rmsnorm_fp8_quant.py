"""Residual add, RMSNorm, and fp8 with a scale for each token."""

import torch
import torch.nn.functional as F

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import FP8, half, randn, zeros
from field.twins import Twin

twin = Twin("add_rmsnorm_fp8_quant")


@ti.kernel
def add_norm_quant(
    x: ti.View,
    residual: ti.View,
    weight: ti.View,
    codes: ti.ViewMut,
    scales: ti.ViewMut,
    summed: ti.ViewMut,
    eps: float,
    *,
    width: int,
    reciprocal: bool,
):
    row = ti.block_id(0)
    h = x.read((row, 0), (width,)).astype(ti.f32) + residual.read((row, 0), (width,))
    summed.write((row, 0), h)
    y = h * ti.rsqrt(ti.sum(h * h) / width + eps) * weight.read((0,), (width,))
    scale = ti.maximum(ti.max(ti.abs(y)), 1e-10) / 448
    codes.write((row, 0), y * (1 / scale) if reciprocal else y / scale)
    scales.write((row,), scale)


@case
def add_rmsnorm_fp8_quant(dev: str, small: bool) -> Contest:
    tokens, width, dtype, eps = 3 if small else 8192, 7168, half(small), 1e-6
    x, residual, weight = (
        randn((tokens, width), dev, dtype),
        randn((tokens, width), dev, dtype),
        randn((width,), dev, dtype),
    )

    def eager():
        h = x.float() + residual
        y = F.rms_norm(h, (width,), weight.float(), eps)
        scale = y.abs().amax(1).clamp_min(1e-10) / 448
        return (y / scale[:, None]).clamp(-448, 448).to(FP8), scale, h.to(dtype)

    def ours(outs, reciprocal=False, **options):
        tuned(add_norm_quant, **options)[tokens](x, residual, weight, *outs, eps, width=width, reciprocal=reciprocal)
        return outs

    def theirs(outs, **options):
        twin.tl_add_norm_quant[(tokens,)](
            x, residual, weight, *outs, eps, width, 1 << (width - 1).bit_length(), **options
        )
        return outs

    def outputs():
        return (
            zeros((tokens, width), dev, torch.uint8).view(FP8),
            zeros((tokens,), dev, torch.float32),
            torch.zeros_like(x),
        )

    return Contest(
        eager,
        each(
            ours,
            outputs,
            {"default": {}, "reciprocal": dict(reciprocal=True), "reciprocal w4": dict(reciprocal=True, warps=4)},
        ),
        each(theirs, outputs, {f"w{warps}": dict(num_warps=warps) for warps in (8, 4, 16)}),
        {"eager": eager},
        tolerance=0.1 if small else 2e-2,  # Triton's interpreter is 7% off in this cast to fp8
    )
