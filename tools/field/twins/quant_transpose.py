"""The twin of `field.wider.quant_transpose`."""

import triton
import triton.language as tl


@triton.jit
def tl_quantise(X, Codes, Scales, CodesT, ScalesT, m, n):
    i, j = tl.program_id(1), tl.program_id(0)
    rows, columns = i * 128 + tl.arange(0, 128), j * 128 + tl.arange(0, 128)
    at = rows[:, None] * n + columns[None, :]
    v = tl.load(X + at).to(tl.float32)
    by_row = tl.maximum(tl.max(tl.abs(v), 1), 1e-10) / 448
    tl.store(Codes + at, (v / by_row[:, None]).to(tl.float8e4nv))
    tl.store(Scales + j * m + rows, by_row)
    by_column = tl.maximum(tl.max(tl.abs(v), 0), 1e-10) / 448
    tl.store(CodesT + columns[:, None] * m + rows[None, :], tl.trans((v / by_column[None, :]).to(tl.float8e4nv)))
    tl.store(ScalesT + i * n + columns, by_column)
