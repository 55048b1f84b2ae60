"""The twin of `field.wider.min_p_sample`."""

import triton
import triton.language as tl


@triton.jit
def tl_sample(Logits, Noise, Temperatures, Tokens, Logprobs, min_p, n, BLOCK: tl.constexpr):
    row, lanes = tl.program_id(0), tl.arange(0, BLOCK)
    heat, peak = 1 / tl.load(Temperatures + row), -float("inf")
    for at in range(0, n, BLOCK):
        z = tl.load(Logits + row * n + at + lanes, mask=at + lanes < n, other=-float("inf")).to(tl.float32)
        peak = tl.maximum(peak, tl.max(z, 0))
    total, best, token = 0.0, -1.0, 0
    for at in range(0, n, BLOCK):
        z = tl.load(Logits + row * n + at + lanes, mask=at + lanes < n, other=-float("inf")).to(tl.float32)
        noise = tl.load(Noise + row * n + at + lanes, mask=at + lanes < n, other=1.0)
        p = tl.exp((z - peak) * heat)
        total += tl.sum(p, 0)
        top, lane = tl.max(tl.where(p >= min_p, p / noise, 0.0), 0, return_indices=True)
        token = tl.where(top > best, at + lane, token)
        best = tl.maximum(best, top)
    tl.store(Tokens + row, token)
    tl.store(Logprobs + row, (tl.load(Logits + row * n + token).to(tl.float32) - peak) * heat - tl.log(total))
