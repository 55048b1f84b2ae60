"""The prediction step of many Kalman filters of 32 states, in f32: the mean F m and the covariance F P F' + Q."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, randn
from field.twins import Twin

twin = Twin("kalman_predict")


@ti.kernel
def predict(
    f: ti.View, p: ti.View, q: ti.View, means: ti.View, new_p: ti.ViewMut, new_means: ti.ViewMut, *, n: int, batch: int
):
    first = ti.block_id(0) * batch
    step, spread = f.read_checked((first, 0, 0), (batch, n, n)), p.read_checked((first, 0, 0), (batch, n, n))
    moved = ti.dot(ti.dot(step, spread, tf32=True), step.permute(0, 2, 1), tf32=True)
    new_p.write_checked((first, 0, 0), moved + q.read((0, 0), (n, n)))
    new_means.write_checked((first, 0), ti.sum(step * means.read_checked((first, 0), (batch, n))[:, None], axis=2))


@case
def kalman_predict(dev: str, small: bool) -> Contest:
    filters, n = 11 if small else 50000, 32
    f, root = randn((filters, n, n), dev, torch.float32, n**-0.5), randn((filters, n, n), dev, torch.float32, n**-0.5)
    p, q, means = root @ root.mT, 0.1 * torch.eye(n, device=dev), randn((filters, n), dev, torch.float32)

    def expected():
        return f @ p @ f.mT + q, (f * means[:, None]).sum(2)

    def outputs():
        return blank(p), blank(means)

    def ours(outs, batch, **options):
        tuned(predict, **options)[ti.cdiv(filters, batch)](f, p, q, means, *outs, n=n, batch=batch)
        return outs

    def theirs(outs, batch, **options):
        twin.tl_predict[(ti.cdiv(filters, batch),)](f, p, q, means, *outs, filters, n, batch, **options)
        return outs

    return Contest(
        expected,
        each(ours, outputs, {"4": dict(batch=4), "2 w1": dict(batch=2, warps=1), "2 w4": dict(batch=2, warps=4)}),
        each(
            theirs,
            outputs,
            {
                "4 w4": dict(batch=4, num_warps=4),
                "1 w1": dict(batch=1, num_warps=1),
                "2 w1": dict(batch=2, num_warps=1),
            },
        ),
    )
