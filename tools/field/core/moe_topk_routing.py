"""MoE routing: softmax over the experts, and the top k. Both sides take k argmaxes."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import randn, zeros
from field.twins import Twin

twin = Twin("moe_topk_routing")


@ti.kernel
def route(logits: ti.View, weights: ti.ViewMut, ids: ti.ViewMut, *, experts: int, top_k: int, rows: int):
    first = ti.block_id(0) * rows
    x = logits.read_checked((first, 0), (rows, experts))
    p = ti.exp(x - ti.max(x, axis=1, keepdims=True))
    total, best, chosen = ti.sum(p, axis=1, keepdims=True), [], []
    for _ in ti.static_range(top_k):
        best.append(ti.max(p, axis=1, keepdims=True))
        chosen.append(ti.argmax(p, axis=1, keepdims=True))
        p = ti.where(ti.arange(experts) == chosen[-1], -1.0, p)
    weights.write_checked((first, 0), ti.concatenate(best, axis=1) / total)
    ids.write_checked((first, 0), ti.concatenate(chosen, axis=1))


@case
def moe_topk_routing(dev: str, small: bool) -> Contest:
    tokens, experts, top_k = 21 if small else 32768, 256, 8
    logits = randn((tokens, experts), dev, torch.float32)

    def ours(outs, rows, **options):
        tuned(route, **options)[ti.cdiv(tokens, rows)](logits, *outs, experts=experts, top_k=top_k, rows=rows)
        return outs

    def theirs(outs, rows, **options):
        twin.tl_route[(ti.cdiv(tokens, rows),)](logits, *outs, tokens, experts, top_k, rows, **options)
        return outs

    def eager():
        return tuple(logits.softmax(-1).topk(top_k))

    def outputs():
        return (zeros((tokens, top_k), dev, torch.float32), zeros((tokens, top_k), dev, torch.int32))

    return Contest(
        eager,
        each(
            ours,
            outputs,
            {"16 rows": dict(rows=16), "4 rows w4": dict(rows=4, warps=4), "1 row w1": dict(rows=1, warps=1)},
        ),
        each(
            theirs,
            outputs,
            {
                "16 rows w4": dict(rows=16, num_warps=4),
                "4 rows w1": dict(rows=4, num_warps=1),
                "1 row w1": dict(rows=1, num_warps=1),
            },
        ),
        {"softmax, topk": eager},
    )
