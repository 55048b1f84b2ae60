"""The twin of `field.extra.fused_cross_entropy`."""

import triton
import triton.language as tl


@triton.jit
def tl_cross_entropy(Logits, Targets, Losses, Grads, vocabulary, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    Logits, Grads = Logits + row * vocabulary, Grads + row * vocabulary
    target = tl.load(Targets + row).to(tl.int32)
    peak, total = float("-inf"), 0.0
    for at in range(0, vocabulary, BLOCK):
        ids = at + tl.arange(0, BLOCK)
        x = tl.load(Logits + ids, mask=ids < vocabulary, other=float("-inf")).to(tl.float32)
        new_peak = tl.maximum(peak, tl.max(x, 0))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(x - new_peak), 0)
        peak = new_peak
    lse = peak + tl.log(total)
    tl.store(Losses + row, lse - tl.load(Logits + target).to(tl.float32))
    for at in range(0, vocabulary, BLOCK):
        ids = at + tl.arange(0, BLOCK)
        p = tl.exp(tl.load(Logits + ids, mask=ids < vocabulary, other=0.0).to(tl.float32) - lse)
        tl.store(Grads + ids, tl.where(ids == target, p - 1, p).to(Grads.dtype.element_ty), mask=ids < vocabulary)
