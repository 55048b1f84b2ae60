"""The twin of the kernel in `field.warm_up`."""

import triton
import triton.language as tl


@triton.jit
def tl_gram(X, Out, depth):
    rows, acc = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for k in range(0, depth, 64):
        tile = tl.load(X + rows[:, None] * depth + k + rows[None, :])
        acc = tl.dot(tile, tl.trans(tile), acc)
    tl.store(Out + rows[:, None] * 64 + rows[None, :], acc)
