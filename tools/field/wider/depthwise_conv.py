"""A depthwise 3x3 convolution with a bias and ReLU6, on NHWC images, as in MobileNet."""

import torch.nn.functional as F

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("depthwise_conv")


@ti.kernel
def depthwise(x: ti.View, w: ti.View, bias: ti.View, out: ti.ViewMut, *, bh: int, bw: int, bc: int):
    c, image = ti.block_id(0) * bc, ti.block_id(2)
    row, column = divmod(ti.block_id(1), ti.cdiv(x.shape[2], bw))
    i, j = row * bh, column * bw
    acc = ti.zeros((bh, bw, bc), ti.f32) + bias.read((c,), (bc,))
    for r in ti.static_range(3):
        for s in ti.static_range(3):
            pixels = x[image].read_checked((i + r - 1, j + s - 1, c), (bh, bw, bc))
            acc += pixels.astype(ti.f32) * w.read((r, s, c), (bc,))
    out[image].write_checked((i, j, c), ti.clip(acc, 0, 6))


@case
def depthwise_conv(dev: str, small: bool) -> Contest:
    images, side, channels = (2, 19, 128) if small else (64, 56, 384)
    x = randn((images, side, side, channels), dev, half(small))
    w, bias = randn((3, 3, channels), dev, half(small), 0.5), randn((channels,), dev, half(small))

    def expected():
        filters = w.float().permute(2, 0, 1)[:, None]
        y = F.conv2d(x.float().permute(0, 3, 1, 2), filters, bias.float(), padding=1, groups=channels)
        return y.clamp(0, 6).permute(0, 2, 3, 1)

    def outputs():
        return blank(x)

    def grid(bh, bw, bc):
        return channels // bc, ti.cdiv(side, bh) * ti.cdiv(side, bw), images

    def ours(out, bh, bw, bc, **options):
        tuned(depthwise, **options)[grid(bh, bw, bc)](x, w, bias, out, bh=bh, bw=bw, bc=bc)
        return out

    def theirs(out, bh, bw, bc, **options):
        twin.tl_depthwise[grid(bh, bw, bc)](x, w, bias, out, side, side, channels, bh, bw, bc, **options)
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "8x8x64": dict(bh=8, bw=8, bc=64),
                "4x8x128 w4": dict(bh=4, bw=8, bc=128, warps=4),
                "4x4x128 fast w2": dict(bh=4, bw=4, bc=128, fast_math=True, warps=2),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "8x8x64 w4": dict(bh=8, bw=8, bc=64, num_warps=4),
                "4x8x128 w4": dict(bh=4, bw=8, bc=128, num_warps=4),
                "4x8x64 w4": dict(bh=4, bw=8, bc=64, num_warps=4),
            },
        ),
    )
