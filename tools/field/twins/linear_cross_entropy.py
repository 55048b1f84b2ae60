"""The twin of `field.wider.linear_cross_entropy`."""

import triton
import triton.language as tl


@triton.jit
def tl_project(X, W, Labels, Lse, Picked, m, n, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    j = tl.program_id(1) * BN
    rows, columns = tl.program_id(0) * BM + tl.arange(0, BM), j + tl.arange(0, BN)[None, :]
    logits = tl.zeros((BM, BN), tl.float32)
    for k in range(0, D, BK):
        ks = k + tl.arange(0, BK)
        a = tl.load(X + rows[:, None] * D + ks[None, :], mask=rows[:, None] < m, other=0.0)
        logits = tl.dot(a, tl.load(W + columns * D + ks[:, None], mask=columns < n, other=0.0), logits)
    label = tl.load(Labels + rows, mask=rows < m, other=-1)
    logits = tl.where(columns < n, logits, -float("inf"))
    peak = tl.max(logits, 1)
    tl.store(Lse + tl.program_id(1) * m + rows, peak + tl.log(tl.sum(tl.exp(logits - peak[:, None]), 1)), mask=rows < m)
    target = tl.sum(tl.where(columns == label[:, None], logits, 0.0), 1)
    tl.store(Picked + rows, target, mask=(label >= j) & (label < j + BN))


@triton.jit
def tl_finish(Lse, Picked, Loss, m, parts, P: tl.constexpr):
    rows, ps = tl.program_id(0) * 16 + tl.arange(0, 16), tl.arange(0, P)[:, None]
    logs = tl.load(Lse + ps * m + rows[None, :], mask=(ps < parts) & (rows[None, :] < m), other=-float("inf"))
    peak = tl.max(logs, 0)
    total = peak + tl.log(tl.sum(tl.exp(logs - peak[None, :]), 0))
    tl.store(Loss + rows, total - tl.load(Picked + rows, mask=rows < m), mask=rows < m)
