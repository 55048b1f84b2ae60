"""fp8 for training: codes with 1x128 scales along the rows, and a transposed copy with scales along the columns."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import FP8, half, randn, zeros
from field.twins import Twin

twin = Twin("quant_transpose")


@ti.kernel
def quantise(
    x: ti.View, codes: ti.ViewMut, scales: ti.ViewMut, codes_t: ti.ViewMut, scales_t: ti.ViewMut, *, reciprocal: bool
):
    i, j = ti.block_id(1), ti.block_id(0)
    v = x.read((i * 128, j * 128), (128, 128)).astype(ti.f32)
    by_row = ti.maximum(ti.max(ti.abs(v), axis=1, keepdims=True), 1e-10) / 448
    codes.write((i * 128, j * 128), v * (1 / by_row) if reciprocal else v / by_row)
    scales.write((j, i * 128), by_row[:, 0])
    by_column = ti.maximum(ti.max(ti.abs(v), axis=0), 1e-10) / 448
    codes_t.write((j * 128, i * 128), (v * (1 / by_column) if reciprocal else v / by_column).T)
    scales_t.write((i, j * 128), by_column)


@case
def quant_transpose(dev: str, small: bool) -> Contest:
    m, n = (256, 384) if small else (16384, 7168)
    x = randn((m, n), dev, half(small))

    def along_rows(v):
        blocks = v.float().reshape(len(v), -1, 128)
        scale = blocks.abs().amax(2, keepdim=True).clamp_min(1e-10) / 448
        return (blocks / scale).clamp(-448, 448).to(FP8).reshape(v.shape), scale[..., 0].T

    def expected():
        return *along_rows(x), *along_rows(x.T)

    def outputs():
        codes, codes_t = zeros((m, n), dev, torch.uint8).view(FP8), zeros((n, m), dev, torch.uint8).view(FP8)
        return codes, zeros((n // 128, m), dev, torch.float32), codes_t, zeros((m // 128, n), dev, torch.float32)

    def ours(outs, reciprocal=False, **options):
        tuned(quantise, **options)[n // 128, m // 128](x, *outs, reciprocal=reciprocal)
        return outs

    def theirs(outs, **options):
        twin.tl_quantise[n // 128, m // 128](x, *outs, m, n, **options)
        return outs

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {"default": {}, "reciprocal": dict(reciprocal=True), "fast": dict(fast_math=True)},
        ),
        each(theirs, outputs, {"w8": dict(num_warps=8), "w4": dict(num_warps=4), "w16": dict(num_warps=16)}),
        tolerance=0.1 if small else 2e-2,  # Triton's interpreter is 7% off in this cast to fp8
    )
