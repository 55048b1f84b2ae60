"""The twin of `field.wider.sink_attention`."""

import triton
import triton.language as tl

from field.twins.common import tl_softmax_step


@triton.jit
def tl_attend(
    Q,
    K,
    V,
    Slopes,
    Sinks,
    Out,
    n,
    H: tl.constexpr,
    G: tl.constexpr,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
):
    i, head, batch = tl.program_id(0) * BM, tl.program_id(1), tl.program_id(2)
    rows, ds = i + tl.arange(0, BM)[:, None], tl.arange(0, D)[None, :]
    at = ((batch * n + rows) * H + head) * D + ds
    queries, slope = tl.load(Q + at, mask=rows < n, other=0.0), tl.load(Slopes + head) * 1.44269504
    peak = tl.zeros((BM,), tl.float32) + tl.load(Sinks + head) * 1.44269504
    total, acc = tl.full((BM,), 1.0, tl.float32), tl.zeros((BM, D), tl.float32)
    for j in range(0, i + BM, BN):
        js = j + tl.arange(0, BN)
        kv, distance = ((batch * n + js[:, None]) * (H // G) + head // G) * D + ds, rows - js[None, :]
        keys, values = (
            tl.load(K + kv, mask=js[:, None] < n, other=0.0),
            tl.load(V + kv, mask=js[:, None] < n, other=0.0),
        )
        scores = tl.dot(queries, tl.trans(keys)) * (D**-0.5 * 1.44269504) - slope * distance
        peak, total, acc = tl_softmax_step(tl.where(distance >= 0, scores, -float("inf")), values, peak, total, acc)
    tl.store(Out + at, (acc / total[:, None]).to(Out.dtype.element_ty), mask=rows < n)
