"""Group norm and SiLU on NHWC images, as in a diffusion model's decoder: partial sums, and then the scaling."""

import torch
import torch.nn.functional as F

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, half, randn, zeros
from field.twins import Twin

twin = Twin("group_norm")


@ti.kernel
def moments(x: ti.View, partial: ti.ViewMut, *, channels: int, groups: int, span: int, bp: int):
    part, image = ti.block_id(0), ti.block_id(1)
    total, squares = ti.zeros((channels,), ti.f32), ti.zeros((channels,), ti.f32)
    for p in range(part * span, (part + 1) * span, bp):
        v = x[image].read_checked((p, 0), (bp, channels)).astype(ti.f32)
        total += ti.sum(v, axis=0)
        squares += ti.sum(v * v, axis=0)
    partial.write((image, part, 0, 0), ti.sum(total.reshape(groups, -1), axis=1))
    partial.write((image, part, 1, 0), ti.sum(squares.reshape(groups, -1), axis=1))


@ti.kernel
def normalise(
    x: ti.View,
    partial: ti.View,
    weight: ti.View,
    bias: ti.View,
    out: ti.ViewMut,
    *,
    channels: int,
    groups: int,
    parts: int,
    span: int,
    bp: int,
):
    part, image = ti.block_id(0), ti.block_id(1)
    sums = ti.sum(partial[image].read((0, 0, 0), (parts, 2, groups)), axis=0) / (x.shape[1] * (channels // groups))
    mean, rstd = sums[0], ti.rsqrt(sums[1] - sums[0] * sums[0] + 1e-5)
    scale = weight.read((0,), (channels,)).reshape(groups, -1) * rstd[:, None]
    shift = bias.read((0,), (channels,)).reshape(groups, -1) - mean[:, None] * scale
    for p in range(part * span, (part + 1) * span, bp):
        y = x[image].read_checked((p, 0), (bp, channels)) * scale.reshape(channels) + shift.reshape(channels)
        out[image].write_checked((p, 0), y * ti.sigmoid(y))


@case
def group_norm(dev: str, small: bool) -> Contest:
    images, pixels, channels = (2, 900, 512) if small else (8, 128 * 128, 512)
    groups, span = 32, 256
    parts = ti.cdiv(pixels, span)
    x = randn((images, pixels, channels), dev, half(small)) + randn((channels,), dev, half(small))
    weight, bias = randn((channels,), dev, half(small)), randn((channels,), dev, half(small))

    def expected():
        return F.silu(F.group_norm(x.float().mT, groups, weight.float(), bias.float())).mT

    def outputs():
        return blank(x), zeros((images, parts, 2, groups), dev, torch.float32)

    def ours(outs, bp, **options):
        out, partial = outs
        sizes = dict(channels=channels, groups=groups, span=span, bp=bp)
        tuned(moments, **options)[parts, images](x, partial, **sizes)
        tuned(normalise, **options)[parts, images](x, partial, weight, bias, out, parts=parts, **sizes)
        return out

    def theirs(outs, bp, **options):
        out, partial = outs
        twin.tl_moments[parts, images](x, partial, pixels, channels, groups, parts, span, bp, **options)
        twin.tl_normalise[parts, images](
            x, partial, weight, bias, out, pixels, channels, groups, parts, span, bp, **options
        )
        return out

    return Contest(
        expected,
        each(ours, outputs, {"16": dict(bp=16), "8 w4": dict(bp=8, warps=4), "8 w8": dict(bp=8, warps=8)}),
        each(
            theirs,
            outputs,
            {"16 w8": dict(bp=16, num_warps=8), "8 w4": dict(bp=8, num_warps=4), "32 w16": dict(bp=32, num_warps=16)},
        ),
    )
