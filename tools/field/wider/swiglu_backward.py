"""SwiGLU's backward pass on a joined gate and up projection, which also recomputes the activation."""

import torch
import torch.nn.functional as F

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("swiglu_backward")


@ti.kernel
def backward(joined: ti.View, grad: ti.View, d_joined: ti.ViewMut, hidden: ti.ViewMut, *, block: int):
    j, row, n = ti.block_id(0) * block, ti.block_id(1), grad.shape[1]
    gate = joined[row, :n].read_checked((j,), (block,)).astype(ti.f32)
    up = joined[row, n:].read_checked((j,), (block,)).astype(ti.f32)
    dy = grad.read_checked((row, j), (block,)).astype(ti.f32)
    sigmoid = ti.sigmoid(gate)
    silu = gate * sigmoid
    d_joined[row, :n].write_checked((j,), dy * up * (sigmoid + silu * (1 - sigmoid)))
    d_joined[row, n:].write_checked((j,), dy * silu)
    hidden.write_checked((row, j), silu * up)


@case
def swiglu_backward(dev: str, small: bool) -> Contest:
    m, n = (5, 2752) if small else (4096, 11008)
    joined, grad = randn((m, 2 * n), dev, half(small)), randn((m, n), dev, half(small))

    def expected():
        leaf = joined.float().requires_grad_()
        hidden = F.silu(leaf[:, :n]) * leaf[:, n:]
        return torch.autograd.grad(hidden, leaf, grad.float())[0], hidden.detach()

    def outputs():
        return blank(joined), blank(grad)

    def ours(outs, block, **options):
        tuned(backward, **options)[ti.cdiv(n, block), m](joined, grad, *outs, block=block)
        return outs

    def theirs(outs, block, **options):
        twin.tl_backward[ti.cdiv(n, block), m](joined, grad, *outs, n, block, **options)
        return outs

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {"1024": dict(block=1024), "2048 w8": dict(block=2048, warps=8), "4096 w8": dict(block=4096, warps=8)},
        ),
        each(
            theirs,
            outputs,
            {
                "1024 w4": dict(block=1024, num_warps=4),
                "2048 w8": dict(block=2048, num_warps=8),
                "4096 w8": dict(block=4096, num_warps=8),
            },
        ),
    )
