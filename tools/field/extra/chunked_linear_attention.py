"""Linear attention with a decay for each head, by chunks. The state is an accumulator and an operand."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("chunked_linear_attention")


@ti.kernel
def retention(
    q: ti.View, k: ti.View, v: ti.View, log_decays: ti.View, out: ti.ViewMut, *, dim: int, chunk: int, bv: int
):
    column, head = ti.block_id(0) * bv, ti.block_id(1)
    rate, rows = log_decays.read((head,)), ti.arange(chunk).astype(ti.f32)[:, None]
    within = ti.where(rows >= rows.T, ti.exp((rows - rows.T) * rate), 0.0)
    since_start, until_end = ti.exp((rows + 1) * rate), ti.exp((chunk - 1 - rows) * rate)
    state = ti.zeros((dim, bv))
    for at in range(0, q.shape[1], chunk):
        queries, keys = q[head].read_checked((at, 0), (chunk, dim)), k[head].read_checked((at, 0), (chunk, dim))
        values = v[head].read_checked((at, column), (chunk, bv))
        scores = ti.dot(queries, keys.T) * within
        earlier = ti.dot(queries, state.astype(q.dtype)) * since_start
        out[head].write_checked((at, column), ti.dot(scores.astype(v.dtype), values, earlier))
        state = ti.dot(keys.T, (values * until_end).astype(v.dtype), state * ti.exp(chunk * rate))


@case
def chunked_linear_attention(dev: str, small: bool) -> Contest:
    heads, n, dim = (2, 256, 128) if small else (128, 4096, 128)
    q, k, v = (randn((heads, n, dim), dev, half(small), scale) for scale in (dim**-0.5, 1, 1))
    log_decays = torch.log1p(-(2 ** -torch.linspace(5, 10, heads))).to(dev)

    def expected():
        age = torch.arange(n, device=dev)[:, None] - torch.arange(n, device=dev).float()
        weights = ((q[h].float() @ k[h].float().T * (age * log_decays[h]).exp()).tril() for h in range(heads))
        return torch.stack([each_head @ values.float() for each_head, values in zip(weights, v)])

    def outputs():
        return blank(v)

    def ours(out, chunk, bv, **options):
        tuned(retention, **options)[dim // bv, heads](q, k, v, log_decays, out, dim=dim, chunk=chunk, bv=bv)
        return out

    def theirs(out, chunk, bv, **options):
        twin.tl_retention[dim // bv, heads](q, k, v, log_decays, out, n, dim, chunk, bv, **options)
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "64x64": dict(chunk=64, bv=64),
                "64x64 fast s3": dict(chunk=64, bv=64, fast_math=True, stages=3),
                "64x128 w8": dict(chunk=64, bv=128, warps=8),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "64x64 w4 s4": dict(chunk=64, bv=64, num_warps=4, num_stages=4),
                "64x64 w4 s3": dict(chunk=64, bv=64, num_warps=4, num_stages=3),
                "64x128 w8 s3": dict(chunk=64, bv=128, num_warps=8, num_stages=3),
            },
        ),
    )
