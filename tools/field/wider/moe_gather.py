"""vLLM's fused MoE matmul: rows gathered by sorted slots, one expert to a block, and weighted rows scattered back."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, randn, zeros
from field.twins import Twin

twin = Twin("moe_gather")


@ti.kernel
def experts_matmul(
    x: ti.View,
    w: ti.View,
    slots: ti.View,
    owners: ti.View,
    gates: ti.View,
    out: ti.ViewMut,
    *,
    top: int,
    bm: int,
    bn: int,
    bk: int,
):
    block, j = ti.block_id(1), ti.block_id(0) * bn
    expert = owners.read((block,))
    if expert < 0:
        return
    rows = slots.read((block * bm,), (bm,))  # padding lies past the last row
    acc = ti.zeros((bm, bn), ti.f32)
    for k in range(0, x.shape[1], bk):
        acc = ti.dot(x.read_checked((rows // top, k), (bk,)), w[expert].read_checked((j, k), (bn, bk)).T, acc)
    out.write_checked((rows, j), acc * gates.read_checked((rows,))[:, None])


def aligned(choices: torch.Tensor, experts: int, bm: int) -> tuple[torch.Tensor, torch.Tensor]:
    blocks = len(choices) // bm + experts
    slots, owners, at = torch.full((blocks * bm,), len(choices)), torch.full((blocks,), -1), 0
    for expert in range(experts):
        mine = (choices == expert).nonzero()[:, 0]
        slots[at * bm : at * bm + len(mine)] = mine
        owners[at : at + ti.cdiv(len(mine), bm)] = expert
        at += ti.cdiv(len(mine), bm)
    return slots.int(), owners.int()


@case
def moe_gather(dev: str, small: bool) -> Contest:
    tokens, experts, top, n, k = (150, 3, 2, 256, 192) if small else (4096, 64, 8, 1536, 2048)
    bm = 128
    x, w = randn((tokens, k), dev, half(small)), randn((experts, n, k), dev, half(small), k**-0.5)
    choices, gates = torch.rand(tokens, experts).topk(top).indices.flatten(), torch.rand(tokens * top, device=dev)
    slots, owners = (table.to(dev) for table in aligned(choices, experts, bm))

    def expected():
        out = zeros((tokens * top, n), dev, torch.float32)
        for expert in range(experts):
            mine = (choices == expert).nonzero()[:, 0].to(dev)
            out[mine] = x[mine // top].float() @ w[expert].float().T * gates[mine, None]
        return out

    def outputs():
        return zeros((tokens * top, n), dev, half(small))

    def ours(out, bn, bk, **options):
        tuned(experts_matmul, **options)[n // bn, len(owners)](
            x, w, slots, owners, gates, out, top=top, bm=bm, bn=bn, bk=bk
        )
        return out

    def theirs(out, bn, bk, **options):
        twin.tl_experts_matmul[n // bn, len(owners)](
            x, w, slots, owners, gates, out, tokens * top, n, k, top, bm, bn, bk, **options
        )
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "128x128x64": dict(bn=128, bk=64),
                "128x256x64": dict(bn=256, bk=64),
                "128x128x64 w4 s3": dict(bn=128, bk=64, warps=4, stages=3),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "128x128x64 w4 s3": dict(bn=128, bk=64, num_warps=4, num_stages=3),
                "128x256x64 w8 s4": dict(bn=256, bk=64, num_warps=8, num_stages=4),
                "128x128x64 w8 s3": dict(bn=128, bk=64, num_warps=8, num_stages=3),
            },
        ),
    )
