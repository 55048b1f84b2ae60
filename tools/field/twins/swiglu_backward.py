"""The twin of `field.wider.swiglu_backward`."""

import triton
import triton.language as tl


@triton.jit
def tl_backward(Joined, Grad, DJoined, Hidden, n, BLOCK: tl.constexpr):
    js, row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1)
    at, inside = row * 2 * n + js, js < n
    gate, up = tl.load(Joined + at, mask=inside).to(tl.float32), tl.load(Joined + at + n, mask=inside).to(tl.float32)
    dy = tl.load(Grad + row * n + js, mask=inside).to(tl.float32)
    sigmoid = tl.sigmoid(gate)
    silu = gate * sigmoid
    tl.store(DJoined + at, dy * up * (sigmoid + silu * (1 - sigmoid)), mask=inside)
    tl.store(DJoined + at + n, dy * silu, mask=inside)
    tl.store(Hidden + row * n + js, silu * up, mask=inside)
