"""The twin of `field.extra.attention_backward_fused`."""

import triton
import triton.language as tl


@triton.jit
def tl_backward_walk(
    dk,
    dv,
    k,
    v,
    Q,
    DO,
    Lse,
    Delta,
    DQ,
    key_ids,
    begin,
    end,
    scale,
    D: tl.constexpr,
    STEP: tl.constexpr,
    MASKED: tl.constexpr,
):
    for at in range(begin, end, STEP):
        rows = at + tl.arange(0, STEP)
        offsets = rows[:, None] * D + tl.arange(0, D)[None, :]
        q, do = tl.load(Q + offsets), tl.load(DO + offsets)
        lse = tl.load(Lse + rows) * 1.4426950408889634
        p = tl.exp2(tl.dot(k, tl.trans(q)) * (scale * 1.4426950408889634) - lse[None, :])
        if MASKED:
            p = tl.where(key_ids[:, None] <= rows[None, :], p, 0.0)
        dv = tl.dot(p.to(q.dtype), do, dv)
        ds = (p * (tl.dot(v, tl.trans(do)) - tl.load(Delta + rows)[None, :]) * scale).to(q.dtype)
        dk = tl.dot(ds, q, dk)
        tl.atomic_add(DQ + offsets, tl.dot(tl.trans(ds), k), sem="relaxed")
    return dk, dv


@triton.jit
def tl_backward(Q, K, V, DO, Lse, Delta, DQ, DK, DV, n, scale, D: tl.constexpr, OWN: tl.constexpr, STEP: tl.constexpr):
    first, base = tl.program_id(0) * OWN, tl.program_id(1) * n
    ids = first + tl.arange(0, OWN)
    offsets = (base + ids[:, None]) * D + tl.arange(0, D)[None, :]
    k, v = tl.load(K + offsets), tl.load(V + offsets)
    dk, dv = tl.zeros((OWN, D), tl.float32), tl.zeros((OWN, D), tl.float32)
    Q, DO, DQ, Lse, Delta = Q + base * D, DO + base * D, DQ + base * D, Lse + base, Delta + base
    dk, dv = tl_backward_walk(dk, dv, k, v, Q, DO, Lse, Delta, DQ, ids, first, first + OWN, scale, D, STEP, True)
    dk, dv = tl_backward_walk(dk, dv, k, v, Q, DO, Lse, Delta, DQ, ids, first + OWN, n, scale, D, STEP, False)
    tl.store(DK + offsets, dk.to(k.dtype))
    tl.store(DV + offsets, dv.to(k.dtype))
