"""The twin of `field.extra.chunked_linear_attention`."""

import triton
import triton.language as tl


@triton.jit
def tl_retention(Q, K, V, LogDecays, Out, n, D: tl.constexpr, CHUNK: tl.constexpr, BV: tl.constexpr):
    columns, head = tl.program_id(0) * BV + tl.arange(0, BV), tl.program_id(1)
    rate, rows = tl.load(LogDecays + head), tl.arange(0, CHUNK)
    age = rows[:, None] - rows[None, :]
    within = tl.where(age >= 0, tl.exp(age * rate), 0.0)
    since_start, until_end = tl.exp((rows + 1) * rate)[:, None], tl.exp((CHUNK - 1 - rows) * rate)[:, None]
    state = tl.zeros((D, BV), tl.float32)
    for at in range(0, n, CHUNK):
        starts = (head * n + at + rows[:, None]) * D
        q, k = tl.load(Q + starts + tl.arange(0, D)[None, :]), tl.load(K + starts + tl.arange(0, D)[None, :])
        v = tl.load(V + starts + columns[None, :])
        scores = tl.dot(q, tl.trans(k)) * within
        earlier = tl.dot(q, state.to(q.dtype)) * since_start
        tl.store(Out + starts + columns[None, :], tl.dot(scores.to(v.dtype), v, earlier).to(v.dtype))
        state = tl.dot(tl.trans(k), (v * until_end).to(v.dtype), state * tl.exp(CHUNK * rate))
