"""The twin of `field.core.flash_backward_d128`."""

import triton
import triton.language as tl


@triton.jit
def tl_delta(OUT, DO, DELTA, D: tl.constexpr):
    rows = tl.program_id(0) * 32 + tl.arange(0, 32)
    at = rows[:, None] * D + tl.arange(0, D)[None, :]
    tl.store(DELTA + rows, tl.sum(tl.load(OUT + at).to(tl.float32) * tl.load(DO + at).to(tl.float32), 1))


@triton.jit
def tl_dkdv_walk(
    dk,
    dv,
    k,
    v,
    Q,
    DO,
    LSE,
    DELTA,
    key_ids,
    begin,
    end,
    n,
    scale2,
    D: tl.constexpr,
    STEP: tl.constexpr,
    MASKED: tl.constexpr,
):
    for start in range(begin, end, STEP):
        rows = start + tl.arange(0, STEP)
        at = rows[:, None] * D + tl.arange(0, D)[None, :]
        q = tl.load(Q + at, mask=rows[:, None] < n, other=0.0)
        do = tl.load(DO + at, mask=rows[:, None] < n, other=0.0)
        lse = tl.load(LSE + rows, mask=rows < n, other=0.0)
        p = tl.exp2(tl.dot(k, tl.trans(q)) * scale2 - lse[None, :] * 1.4426950408889634)
        if MASKED:
            p = tl.where(key_ids[:, None] <= rows[None, :], p, 0.0)
        dv = tl.dot(p.to(q.dtype), do, dv)
        ds = p * (tl.dot(v, tl.trans(do)) - tl.load(DELTA + rows, mask=rows < n, other=0.0)[None, :])
        dk = tl.dot(ds.to(q.dtype), q, dk)
    return dk, dv


@triton.jit
def tl_dkdv(Q, K, V, DO, LSE, DELTA, DK, DV, n, scale, D: tl.constexpr, OWN: tl.constexpr, STEP: tl.constexpr):
    base, first = tl.program_id(1) * n, tl.program_id(0) * OWN
    ids = first + tl.arange(0, OWN)
    at, inside = (base + ids[:, None]) * D + tl.arange(0, D)[None, :], ids[:, None] < n
    k, v = tl.load(K + at, mask=inside, other=0.0), tl.load(V + at, mask=inside, other=0.0)
    dk, dv = tl.zeros((OWN, D), tl.float32), tl.zeros((OWN, D), tl.float32)
    Q, DO, LSE, DELTA, scale2 = Q + base * D, DO + base * D, LSE + base, DELTA + base, scale * 1.4426950408889634
    dk, dv = tl_dkdv_walk(dk, dv, k, v, Q, DO, LSE, DELTA, ids, first, first + OWN, n, scale2, D, STEP, True)
    dk, dv = tl_dkdv_walk(dk, dv, k, v, Q, DO, LSE, DELTA, ids, first + OWN, n, n, scale2, D, STEP, False)
    tl.store(DK + at, (dk * scale).to(k.dtype), mask=inside)
    tl.store(DV + at, dv.to(k.dtype), mask=inside)


@triton.jit
def tl_dq_walk(
    dq,
    q,
    do,
    lse,
    delta,
    K,
    V,
    query_ids,
    begin,
    end,
    n,
    scale2,
    D: tl.constexpr,
    STEP: tl.constexpr,
    MASKED: tl.constexpr,
):
    for start in range(begin, end, STEP):
        rows = start + tl.arange(0, STEP)
        at = rows[:, None] * D + tl.arange(0, D)[None, :]
        k = tl.load(K + at, mask=rows[:, None] < n, other=0.0)
        v = tl.load(V + at, mask=rows[:, None] < n, other=0.0)
        p = tl.exp2(tl.dot(q, tl.trans(k)) * scale2 - lse[:, None])
        if MASKED:
            p = tl.where(rows[None, :] <= query_ids[:, None], p, 0.0)
        ds = p * (tl.dot(do, tl.trans(v)) - delta[:, None])
        dq = tl.dot(ds.to(q.dtype), k, dq)
    return dq


@triton.jit
def tl_dq(Q, K, V, DO, LSE, DELTA, DQ, n, scale, D: tl.constexpr, OWN: tl.constexpr, STEP: tl.constexpr):
    base, first = tl.program_id(1) * n, tl.program_id(0) * OWN
    ids = first + tl.arange(0, OWN)
    at, inside = (base + ids[:, None]) * D + tl.arange(0, D)[None, :], ids[:, None] < n
    q, do = tl.load(Q + at, mask=inside, other=0.0), tl.load(DO + at, mask=inside, other=0.0)
    lse = tl.load(LSE + base + ids, mask=ids < n, other=0.0) * 1.4426950408889634
    delta = tl.load(DELTA + base + ids, mask=ids < n, other=0.0)
    K, V, scale2 = K + base * D, V + base * D, scale * 1.4426950408889634
    dq = tl_dq_walk(tl.zeros((OWN, D), tl.float32), q, do, lse, delta, K, V, ids, 0, first, n, scale2, D, STEP, False)
    dq = tl_dq_walk(dq, q, do, lse, delta, K, V, ids, first, first + OWN, n, scale2, D, STEP, True)
    tl.store(DQ + at, (dq * scale).to(q.dtype), mask=inside)
