"""A pair-transition block in one kernel: layer norm, a linear layer, ReLU, a second linear layer and the residual."""

import torch.nn.functional as F

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("fused_mlp")


@ti.kernel
def transition(
    x: ti.View,
    gain: ti.View,
    w1: ti.View,
    b1: ti.View,
    w2: ti.View,
    b2: ti.View,
    out: ti.ViewMut,
    *,
    dim: int,
    bm: int,
    bh: int,
):
    i = ti.block_id(0) * bm
    rows = x.read_checked((i, 0), (bm, dim)).astype(ti.f32)
    centred = rows - ti.mean(rows, axis=1, keepdims=True)
    rstd = ti.rsqrt(ti.mean(centred * centred, axis=1, keepdims=True) + 1e-5)
    normed = (centred * rstd * gain.read((0,), (dim,))).astype(x.dtype)
    acc = ti.zeros((bm, dim), ti.f32)
    for h in range(0, w1.shape[0], bh):
        hidden = ti.dot(normed, w1.read((h, 0), (bh, dim)).T) + b1.read((h,), (bh,))
        acc = ti.dot(ti.maximum(hidden, 0).astype(x.dtype), w2.read((0, h), (dim, bh)).T, acc)
    out.write_checked((i, 0), acc + b2.read((0,), (dim,)) + rows)


@case
def fused_mlp(dev: str, small: bool) -> Contest:
    m, dim, hidden, dtype = 200 if small else 640 * 640, 128, 512, half(small)
    x, gain = randn((m, dim), dev, dtype), randn((dim,), dev, dtype)
    w1, b1 = randn((hidden, dim), dev, dtype, dim**-0.5), randn((hidden,), dev, dtype)
    w2, b2 = randn((dim, hidden), dev, dtype, hidden**-0.5), randn((dim,), dev, dtype)

    def expected():
        inner = F.linear(F.layer_norm(x.float(), (dim,), gain.float()), w1.float(), b1.float()).relu()
        return F.linear(inner, w2.float(), b2.float()) + x

    def outputs():
        return blank(x)

    def ours(out, bm, bh, **options):
        tuned(transition, **options)[ti.cdiv(m, bm)](x, gain, w1, b1, w2, b2, out, dim=dim, bm=bm, bh=bh)
        return out

    def theirs(out, bm, bh, **options):
        twin.tl_transition[(ti.cdiv(m, bm),)](x, gain, w1, b1, w2, b2, out, m, hidden, dim, bm, bh, **options)
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {"128x64": dict(bm=128, bh=64), "128x128 w8": dict(bm=128, bh=128, warps=8), "64x64": dict(bm=64, bh=64)},
        ),
        each(
            theirs,
            outputs,
            {
                "128x64 w8 s3": dict(bm=128, bh=64, num_warps=8, num_stages=3),
                "128x128 w8 s2": dict(bm=128, bh=128, num_warps=8, num_stages=2),
                "64x32 w4 s3": dict(bm=64, bh=32, num_warps=4, num_stages=3),
            },
        ),
    )
