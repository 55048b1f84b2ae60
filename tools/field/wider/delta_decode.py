"""A decode step of the gated delta rule, as in Qwen3-Next: each f32 state is updated in its slot of a pool."""

import torch
import torch.nn.functional as F

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("delta_decode")


@ti.kernel
def recur(
    q: ti.View,
    k: ti.View,
    v: ti.View,
    gate: ti.View,
    beta: ti.View,
    slots: ti.View,
    pool: ti.ViewMut,
    out: ti.ViewMut,
    *,
    dim: int,
    bv: int,
):
    j, head, seq = ti.block_id(0) * bv, ti.block_id(1), ti.block_id(2)
    query, key = (t.read((seq, head // 2, 0), (dim,)).astype(ti.f32) for t in (q, k))
    query = query * (ti.rsqrt(ti.sum(query * query) + 1e-6) * dim**-0.5)
    key = key * ti.rsqrt(ti.sum(key * key) + 1e-6)
    memory = pool[slots.read((seq,)), head]
    state = memory.read((0, j), (dim, bv)) * ti.exp(gate.read((seq, head)))
    delta = (v.read((seq, head, j), (bv,)) - ti.sum(state * key[:, None], axis=0)) * ti.sigmoid(beta.read((seq, head)))
    state += key[:, None] * delta
    out.write((seq, head, j), ti.sum(state * query[:, None], axis=0))
    memory.write((0, j), state)


@case
def delta_decode(dev: str, small: bool) -> Contest:
    seqs, heads, dim = (2, 4, 128) if small else (128, 32, 128)
    q, k = (randn((seqs, heads // 2, dim), dev, half(small)) for _ in range(2))
    v, pool = randn((seqs, heads, dim), dev, half(small)), randn((seqs + 3, heads, dim, dim), dev, torch.float32, 0.3)
    gate, beta = -torch.rand((seqs, heads), device=dev) / 8, randn((seqs, heads), dev, torch.float32)
    slots = torch.randperm(seqs + 3, device=dev)[:seqs].int()

    def expected():
        query, key = (F.normalize(t.float(), dim=2).repeat_interleave(2, 1)[..., None] for t in (q, k))
        state = pool[slots] * gate.exp()[..., None, None]
        state += key * ((v - (state * key).sum(2)) * beta.sigmoid()[..., None])[:, :, None]
        return pool.index_copy(0, slots.long(), state), (state * query).sum(2) * dim**-0.5

    def outputs():
        return pool.clone(), blank(v)

    def ours(outs, bv, **options):
        tuned(recur, **options)[dim // bv, heads, seqs](q, k, v, gate, beta, slots, *outs, dim=dim, bv=bv)
        return outs

    def theirs(outs, bv, **options):
        twin.tl_recur[dim // bv, heads, seqs](q, k, v, gate, beta, slots, *outs, heads, dim, bv, **options)
        return outs

    return Contest(
        expected,
        each(ours, outputs, {"32": dict(bv=32), "64 w4": dict(bv=64, warps=4), "128 w8": dict(bv=128, warps=8)}),
        each(
            theirs,
            outputs,
            {"32 w4": dict(bv=32, num_warps=4), "64 w4": dict(bv=64, num_warps=4), "128 w8": dict(bv=128, num_warps=8)},
        ),
    )
