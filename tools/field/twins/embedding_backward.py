"""The twin of `field.core.embedding_backward`."""

import triton
import triton.language as tl


@triton.jit
def tl_embedding_backward(DY, IDS, TABLE, n, dim, TOKENS: tl.constexpr, WIDTH: tl.constexpr):
    rows, cols = tl.program_id(0) * TOKENS + tl.arange(0, TOKENS), tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)
    ids, inside = tl.load(IDS + rows, mask=rows < n, other=0), (rows[:, None] < n) & (cols[None, :] < dim)
    grads = tl.load(DY + rows[:, None] * dim + cols[None, :], mask=inside).to(tl.float32)
    tl.atomic_add(TABLE + ids[:, None] * dim + cols[None, :], grads, mask=inside, sem="relaxed")
