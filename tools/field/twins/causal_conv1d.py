"""The twin of `field.core.causal_conv1d`."""

import triton
import triton.language as tl


@triton.jit
def tl_causal_conv(X, W, BIAS, OUT, channels, length, TAPS: tl.constexpr, BC: tl.constexpr, BT: tl.constexpr):
    t, c = (tl.program_id(0) * BT + tl.arange(0, BT))[None, :], (tl.program_id(1) * BC + tl.arange(0, BC))[:, None]
    rows, inside = (tl.program_id(2) * channels + c) * length, (c < channels) & (t < length)
    z = tl.zeros((BC, BT), tl.float32) + tl.load(BIAS + c, mask=c < channels).to(tl.float32)
    for tap in tl.static_range(TAPS):
        source = t + (tap - (TAPS - 1))
        x = tl.load(X + rows + source, mask=inside & (source >= 0), other=0.0)
        z += tl.load(W + c * TAPS + tap, mask=c < channels).to(tl.float32) * x.to(tl.float32)
    tl.store(OUT + rows + t, (z * tl.sigmoid(z)).to(OUT.dtype.element_ty), mask=inside)
