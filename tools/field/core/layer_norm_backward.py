"""LayerNorm backward: dx, and partial sums of dw and db for each block, which torch adds for both sides."""

import torch
import torch.nn.functional as F

import tileir as ti
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("layer_norm_backward")


@ti.kernel
def ti_layer_norm_backward(
    x: ti.View, dy: ti.View, w: ti.View, mean: ti.View, rstd: ti.View, dx: ti.ViewMut, parts: ti.ViewMut, *, width: int
):
    block = ti.block_id(0)
    weight = w.read_checked((0,), (width,)).astype(ti.f32)
    dw, db = ti.zeros((width,)), ti.zeros((width,))
    for row in range(block, x.shape[0], ti.grid_size(0)):
        g, r = dy.read_checked((row, 0), (width,)).astype(ti.f32), rstd.read((row,))
        xhat = (x.read_checked((row, 0), (width,)).astype(ti.f32) - mean.read((row,))) * r
        wg = weight * g
        c1, c2 = ti.sum(xhat * wg) / width, ti.sum(wg) / width
        dx.write_checked((row, 0), (wg - (xhat * c1 + c2)) * r)
        dw, db = dw + g * xhat, db + g
    parts.write_checked((block, 0, 0), dw)
    parts.write_checked((block, 1, 0), db)


@case
def layer_norm_backward(dev: str, small: bool) -> Contest:
    rows, width = (21, 4096) if small else (32768, 4096)
    x, dy, w = (
        randn((rows, width), dev, half(small)),
        randn((rows, width), dev, half(small)),
        randn((width,), dev, half(small)),
    )
    mean, rstd = x.float().mean(1), (x.float().var(1, correction=0) + 1e-5).rsqrt()

    def expected():
        leaves = [t.float().requires_grad_() for t in (x, w, blank(w))]
        return torch.autograd.grad(F.layer_norm(leaves[0], (width,), leaves[1], leaves[2]), leaves, dy.float())

    def contender(per_sm, launch):
        blocks = per_sm * (1 if small else 132)
        dx, parts, sums = blank(x), torch.zeros(blocks, 2, width, device=dev), torch.zeros(2, width, device=dev)
        results = dx, sums[0], sums[1]

        def run():
            launch(blocks, dx, parts)
            torch.sum(parts, 0, out=sums)
            return results

        return run

    def ours(per_sm, **options):
        kernel = ti_layer_norm_backward.options(**options)
        return contender(per_sm, lambda blocks, dx, parts: kernel[blocks](x, dy, w, mean, rstd, dx, parts, width=width))

    def theirs(per_sm, warps):
        return contender(
            per_sm,
            lambda blocks, dx, parts: twin.tl_layer_norm_backward[(blocks,)](
                x, dy, w, mean, rstd, dx, parts, rows, width, width, num_warps=warps
            ),
        )

    mean2, rstd2, bias = mean[:, None], rstd[:, None], blank(w)
    return Contest(
        expected,
        ours={"2 per SM": ours(2), "2 per SM w16": ours(2, warps=16), "4 per SM w8": ours(4, warps=8)},
        triton={"2 per SM w8": theirs(2, 8), "2 per SM w16": theirs(2, 16), "4 per SM w8": theirs(4, 8)},
        torch={}
        if small
        else {
            "native": lambda: torch.ops.aten.native_layer_norm_backward(
                dy, x, [width], mean2, rstd2, w, bias, [True] * 3
            )
        },
    )
