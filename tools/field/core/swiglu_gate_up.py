"""The gate and up projections with SwiGLU: two accumulators in one loop."""

import torch.nn.functional as F

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, randn, zeros
from field.twins import Twin

twin = Twin("swiglu_gate_up")


@ti.kernel
def swiglu(
    x: ti.View, w_gate: ti.View, w_up: ti.View, out: ti.ViewMut, *, bm: int, bn: int, bk: int, fast: bool, reread: bool
):
    i, j = ti.block_id(0) * bm, ti.block_id(1) * bn
    gate, up = ti.zeros((bm, bn), ti.f32), ti.zeros((bm, bn), ti.f32)
    for k in range(0, x.shape[1], bk):
        rows = x.read_checked((i, k), (bm, bk))
        gate = ti.dot(rows, w_gate.read_checked((j, k), (bn, bk)).T, gate)
        if reread:  # a workaround by hand, which should gain nothing
            rows = x.read_checked((i, k), (bm, bk))
        up = ti.dot(rows, w_up.read_checked((j, k), (bn, bk)).T, up)
    silu = gate * ti.fast.rcp(1 + ti.fast.exp(-gate)) if fast else gate / (1 + ti.exp(-gate))
    out.write_checked((i, j), silu * up)


@case
def swiglu_gate_up(dev: str, small: bool) -> Contest:
    m, n, k = (140, 256, 192) if small else (2048, 14336, 4096)
    x, w = randn((m, k), dev, half(small)), randn((2 * n, k), dev, half(small), k**-0.5)
    w_gate, w_up = w[:n], w[n:]

    def eager(x, w):
        both = x @ w.T
        return F.silu(both[:, :n]) * both[:, n:]

    def ours(out, bm, bn, fast=False, reread=False, **options):
        tuned(swiglu, **options)[ti.cdiv(m, bm), n // bn](
            x, w_gate, w_up, out, bm=bm, bn=bn, bk=64, fast=fast, reread=reread
        )
        return out

    def theirs(out, bm, bn, **options):
        twin.tl_swiglu[(ti.cdiv(m, bm) * (n // bn),)](x, w_gate, w_up, out, m, n, k, bm, bn, 64, **options)
        return out

    def outputs():
        return zeros((m, n), dev, half(small))

    return Contest(
        lambda: eager(x.float(), w.float()),
        each(
            ours,
            outputs,
            {
                "128x128": dict(bm=128, bn=128),
                "128x128 fast": dict(bm=128, bn=128, fast=True),
                "128x128 fast, x read twice": dict(bm=128, bn=128, fast=True, reread=True),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "128x128 w8 s3": dict(bm=128, bn=128, num_warps=8, num_stages=3),
                "128x128 w8 s4": dict(bm=128, bn=128, num_warps=8, num_stages=4),
                "128x64 w4 s3": dict(bm=128, bn=64, num_warps=4, num_stages=3),
            },
        ),
        {"eager": lambda: eager(x, w)},
    )
