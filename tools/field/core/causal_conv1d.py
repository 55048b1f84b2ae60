"""Mamba's depthwise causal convolution of four taps, with bias and SiLU, on (batch, channel, time)."""

import torch.nn.functional as F

import tileir as ti
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("causal_conv1d")


@ti.kernel
def ti_causal_conv(
    x: ti.View, w: ti.View, bias: ti.View, out: ti.ViewMut, *, taps: int, bc: int = 4, bt: int = 512, fast: bool = False
):
    t, c, batch = ti.block_id(0) * bt, ti.block_id(1) * bc, ti.block_id(2)
    weights = w.read_checked((c, 0), (bc, taps)).astype(ti.f32)
    z = bias.read_checked((c,), (bc,)).astype(ti.f32)[:, None]
    for tap in ti.static_range(taps):
        z = z + weights[:, tap, None] * x[batch].read_checked((c, t + tap - (taps - 1)), (bc, bt))
    out[batch].write_checked((c, t), z * ti.fast.rcp(1 + ti.fast.exp(-z)) if fast else z / (1 + ti.exp(-z)))


@case
def causal_conv1d(dev: str, small: bool) -> Contest:
    batch, channels, length, taps = (2, 6, 1104, 4) if small else (8, 4096, 4096, 4)
    x, w, bias = (
        randn(shape, dev, half(small)) for shape in ((batch, channels, length), (channels, taps), (channels,))
    )

    def expected():
        padded = F.pad(x.float(), (taps - 1, 0))
        return F.silu(
            sum(padded[..., tap : tap + length] * w[:, tap, None].float() for tap in range(taps))
            + bias[:, None].float()
        )

    def ours(bc, bt, fast, **options):
        out, kernel = blank(x), ti_causal_conv.options(**options)

        def run():
            kernel[ti.cdiv(length, bt), ti.cdiv(channels, bc), batch](
                x, w, bias, out, taps=taps, bc=bc, bt=bt, fast=fast
            )
            return out

        return run

    def theirs(bc, bt, warps):
        out = blank(x)

        def run():
            twin.tl_causal_conv[(ti.cdiv(length, bt), ti.cdiv(channels, bc), batch)](
                x, w, bias, out, channels, length, taps, bc, bt, num_warps=warps
            )
            return out

        return run

    filters = w[:, None]
    return Contest(
        expected,
        ours={
            "4x512": ours(4, 512, False),
            "1x1024 fast w4": ours(1, 1024, True, warps=4),
            "1x4096 fast w4": ours(1, 4096, True, warps=4),
        },
        triton={"4x512 w4": theirs(4, 512, 4), "1x1024 w4": theirs(1, 1024, 4), "1x4096 w8": theirs(1, 4096, 8)},
        torch={"conv1d": lambda: F.silu(F.conv1d(x, filters, bias, padding=taps - 1, groups=channels)[..., :length])},
    )
