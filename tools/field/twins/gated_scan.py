"""The twin of `field.wider.gated_scan`."""

import triton
import triton.language as tl


@triton.jit
def tl_then(a1, h1, a2, h2):
    return a1 * a2, h1 * a2 + h2


@triton.jit
def tl_recurrence(X, Gates, Out, n, channels, BT: tl.constexpr, BC: tl.constexpr):
    ts, cs = tl.arange(0, BT)[:, None], tl.program_id(0) * BC + tl.arange(0, BC)[None, :]
    state = tl.zeros((BC,), tl.float32)
    for t in tl.range(0, n, BT, num_stages=3):
        at, inside = (tl.program_id(1) * n + t + ts) * channels + cs, t + ts < n
        a = tl.sigmoid(tl.load(Gates + at, mask=inside, other=0.0).to(tl.float32))
        decay, h = tl.associative_scan((a, (1 - a) * tl.load(X + at, mask=inside, other=0.0)), 0, tl_then)
        h += decay * state[None, :]
        tl.store(Out + at, h.to(Out.dtype.element_ty), mask=inside)
        state = tl.sum(tl.where(ts == BT - 1, h, 0.0), 0)
