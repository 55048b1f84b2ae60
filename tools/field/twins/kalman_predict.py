"""The twin of `field.wider.kalman_predict`."""

import triton
import triton.language as tl


@triton.jit
def tl_predict(F, P, Q, Means, NewP, NewMeans, filters, N: tl.constexpr, BATCH: tl.constexpr):
    ids, ns = tl.program_id(0) * BATCH + tl.arange(0, BATCH), tl.arange(0, N)
    cells, vectors = ns[None, :, None] * N + ns[None, None, :], ids[:, None] * N + ns[None, :]
    at, inside = ids[:, None, None] * N * N + cells, ids[:, None, None] < filters
    step, spread = tl.load(F + at, mask=inside, other=0.0), tl.load(P + at, mask=inside, other=0.0)
    moved = tl.dot(tl.dot(step, spread, input_precision="tf32"), tl.permute(step, (0, 2, 1)), input_precision="tf32")
    tl.store(NewP + at, moved + tl.load(Q + cells), mask=inside)
    means = tl.load(Means + vectors, mask=ids[:, None] < filters, other=0.0)
    tl.store(NewMeans + vectors, tl.sum(step * means[:, None, :], 2), mask=ids[:, None] < filters)
