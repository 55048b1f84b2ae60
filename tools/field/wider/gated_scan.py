"""A gated linear recurrence along time, as in minGRU and HGRN: h = a h + (1 - a) x, on (batch, time, channels)."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("gated_scan")


def then(first, second):
    return first[0] * second[0], first[1] * second[0] + second[1]


@ti.kernel
def recurrence(x: ti.View, gates: ti.View, out: ti.ViewMut, *, bt: int, bc: int):
    channel, batch = ti.block_id(0) * bc, ti.block_id(1)
    state = ti.zeros((bc,), ti.f32)
    for t in range(0, x.shape[1], bt):
        a = ti.sigmoid(gates[batch].read_checked((t, channel), (bt, bc)).astype(ti.f32))
        decay, h = ti.scan((a, (1 - a) * x[batch].read_checked((t, channel), (bt, bc))), then, axis=0)
        h += decay * state
        out[batch].write_checked((t, channel), h)
        state = h[bt - 1]


@case
def gated_scan(dev: str, small: bool) -> Contest:
    batch, n, channels = (2, 150, 128) if small else (16, 2048, 2048)
    x, gates = randn((batch, n, channels), dev, half(small)), randn((batch, n, channels), dev, half(small)) + 2

    def expected():
        a, h = gates.float().sigmoid(), blank(x, torch.float32)
        state = torch.zeros_like(h[:, 0])
        for t in range(n):
            h[:, t] = state = a[:, t] * state + (1 - a[:, t]) * x[:, t]
        return h

    def outputs():
        return blank(x)

    def ours(out, bt, bc, **options):
        tuned(recurrence, **options)[channels // bc, batch](x, gates, out, bt=bt, bc=bc)
        return out

    def theirs(out, bt, bc, **options):
        twin.tl_recurrence[channels // bc, batch](x, gates, out, n, channels, bt, bc, **options)
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "64x64": dict(bt=64, bc=64),
                "64x128 fast": dict(bt=64, bc=128, fast_math=True),
                "64x64 fast w2": dict(bt=64, bc=64, fast_math=True, warps=2),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "64x64 w4": dict(bt=64, bc=64, num_warps=4),
                "32x32 w1": dict(bt=32, bc=32, num_warps=1),
                "16x32 w1": dict(bt=16, bc=32, num_warps=1),
            },
        ),
    )
