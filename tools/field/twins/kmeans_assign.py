"""The twin of `field.extra.kmeans_assign`."""

import triton
import triton.language as tl


@triton.jit
def tl_nearest(Points, Centroids, Norms, Labels, Costs, n, count, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    rows, d = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, D)
    own = tl.load(Points + rows[:, None] * D + d[None, :], mask=rows[:, None] < n, other=0.0)
    least, label = tl.full((BM,), float("inf"), tl.float32), tl.zeros((BM,), tl.int32)
    for at in range(0, count, BN):
        ids = at + tl.arange(0, BN)
        centroids = tl.load(Centroids + ids[None, :] * D + d[:, None], mask=ids[None, :] < count, other=0.0)
        cost = tl.load(Norms + ids, mask=ids < count, other=float("inf"))[None, :] - 2 * tl.dot(own, centroids)
        lowest, index = tl.min(cost, 1, return_indices=True)
        label = tl.where(lowest < least, at + index, label)
        least = tl.minimum(least, lowest)
    tl.store(Labels + rows, label, mask=rows < n)
    tl.store(Costs + rows, least, mask=rows < n)
