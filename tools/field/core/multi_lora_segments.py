"""Multi-LoRA: out = base + (x A') B', with an adapter (or -1 for none) and a rank for each segment of tokens."""

import itertools

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, randn
from field.twins import Twin

twin = Twin("multi_lora_segments")


@ti.kernel
def lora(
    x: ti.View,
    a: ti.View,
    b: ti.View,
    base: ti.View,
    starts: ti.View,
    adapters: ti.View,
    ranks: ti.View,
    out: ti.ViewMut,
    *,
    rank: int,
    bm: int,
    bn: int,
    bk: int,
):
    segment = ti.block_id(1)
    first, end = starts.read((segment,)) + ti.block_id(0) * bm, starts.read((segment + 1,))
    if first >= end:
        return
    adapter = adapters.read((segment,))
    used = ranks.read_checked((adapter,))
    low = ti.zeros((bm, rank), ti.f32)
    for k in range(0, x.shape[1], bk):
        low = ti.dot(
            x[:end].read_checked((first, k), (bm, bk)), a[adapter, :used].read_checked((0, k), (rank, bk)).T, low
        )
    low = low.astype(x.dtype)
    for j in range(0, out.shape[1], bn):
        delta = ti.dot(low, b[adapter].read_checked((j, 0), (bn, rank)).T)
        out[:end].write_checked((first, j), delta + base[:end].read_checked((first, j), (bm, bn)))


@case
def multi_lora_segments(dev: str, small: bool) -> Contest:
    n, k, rank, count = (256, 256, 32, 2) if small else (4096, 4096, 32, 16)
    lens = [70, 9, 30] if small else torch.randint(32, 993, (32,)).tolist()
    owners, sizes = [i % (count + 1) - 1 for i in range(len(lens))], [(8, 32, 16)[i % 3] for i in range(count)]
    edges, dtype = [0, *itertools.accumulate(lens)], half(small)
    starts, adapters, ranks = (torch.tensor(items, dtype=torch.int32, device=dev) for items in (edges, owners, sizes))
    x, base = randn((edges[-1], k), dev, dtype), randn((edges[-1], n), dev, dtype)
    a, b = randn((count, rank, k), dev, dtype, k**-0.5), randn((count, n, rank), dev, dtype, rank**-0.5)

    def expected():
        out = base.float()
        for (lo, hi), e in zip(itertools.pairwise(edges), owners):
            if e >= 0:
                out[lo:hi] += x[lo:hi].float() @ a[e, : sizes[e]].float().T @ b[e, :, : sizes[e]].float().T
        return out

    def ours(out, bm, bn, bk, **options):
        tuned(lora, **options)[ti.cdiv(max(lens), bm), len(lens)](
            x, a, b, base, starts, adapters, ranks, out, rank=rank, bm=bm, bn=bn, bk=bk
        )
        return out

    def theirs(out, bm, bn, bk, **options):
        twin.tl_lora[(ti.cdiv(max(lens), bm), len(lens))](
            x, a, b, base, starts, adapters, ranks, out, n, k, rank, bm, bn, bk, **options
        )
        return out

    def outputs():
        return torch.zeros_like(base)

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "64x128x128": dict(bm=64, bn=128, bk=128),
                "64x64x64": dict(bm=64, bn=64, bk=64),
                "32x128x128": dict(bm=32, bn=128, bk=128),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "64x128x128 w4 s3": dict(bm=64, bn=128, bk=128, num_warps=4, num_stages=3),
                "32x128x128 w4 s4": dict(bm=32, bn=128, bk=128, num_warps=4, num_stages=4),
                "32x256x256 w4 s3": dict(bm=32, bn=256, bk=256, num_warps=4, num_stages=3),
            },
        ),
    )
