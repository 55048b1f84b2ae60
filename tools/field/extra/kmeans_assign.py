"""The assignment step of k-means: a dot with each tile of centroids, and a running argmin."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, randn, zeros
from field.twins import Twin

twin = Twin("kmeans_assign")


@ti.kernel
def nearest(
    points: ti.View,
    centroids: ti.View,
    norms: ti.View,
    labels: ti.ViewMut,
    costs: ti.ViewMut,
    *,
    dim: int,
    bm: int,
    bn: int,
):
    first = ti.block_id(0) * bm
    own = points.read_checked((first, 0), (bm, dim))
    least, label = ti.full((bm,), ti.inf, ti.f32), ti.zeros((bm,), ti.i64)
    for at in range(0, centroids.shape[0], bn):
        dots = ti.dot(own, centroids.read_checked((at, 0), (bn, dim)).T)
        cost = norms.read_masked((at,), (bn,), fill=ti.inf) - 2 * dots  # the squared distance, less the point's norm
        lowest = ti.min(cost, axis=1)
        label = ti.where(lowest < least, at + ti.argmin(cost, axis=1), label)
        least = ti.minimum(least, lowest)
    labels.write_checked((first,), label)
    costs.write_checked((first,), least)


@case
def kmeans_assign(dev: str, small: bool) -> Contest:
    n, count, dim = (150, 200, 128) if small else (262144, 1024, 128)
    points, centroids = randn((n, dim), dev, half(small)), randn((count, dim), dev, half(small))
    norms = centroids.float().square().sum(1)

    def expected():
        parts = [(norms - 2 * part.float() @ centroids.float().T).min(1) for part in points.split(32768)]
        return torch.cat([part.indices for part in parts]), torch.cat([part.values for part in parts])

    def outputs():
        return zeros((n,), dev, torch.int32), zeros((n,), dev, torch.float32)

    def ours(outs, bm, bn, **options):
        tuned(nearest, **options)[ti.cdiv(n, bm)](points, centroids, norms, *outs, dim=dim, bm=bm, bn=bn)
        return outs

    def theirs(outs, bm, bn, **options):
        twin.tl_nearest[(ti.cdiv(n, bm),)](points, centroids, norms, *outs, n, count, dim, bm, bn, **options)
        return outs

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "128x128": dict(bm=128, bn=128),
                "128x256 fast": dict(bm=128, bn=256, fast_math=True),
                "64x128 w4 s2": dict(bm=64, bn=128, warps=4, stages=2),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "128x128 w8 s2": dict(bm=128, bn=128, num_warps=8, num_stages=2),
                "128x64 w4 s2": dict(bm=128, bn=64, num_warps=4, num_stages=2),
                "64x64 w4 s3": dict(bm=64, bn=64, num_warps=4, num_stages=3),
            },
        ),
    )
