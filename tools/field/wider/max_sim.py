"""ColBERT's late interaction: each query token's best match among a document's tokens, summed over the query."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, randn, zeros
from field.twins import Twin

twin = Twin("max_sim")


@ti.kernel
def best_matches(
    queries: ti.View,
    documents: ti.View,
    lengths: ti.View,
    scores: ti.ViewMut,
    *,
    tokens: int,
    dim: int,
    bq: int,
    bn: int,
):
    first, document = ti.block_id(0) * bq, ti.block_id(1)
    q = queries.read_checked((first, 0, 0), (bq, tokens, dim)).reshape(bq * tokens, dim)
    length, best = lengths.read((document,)), ti.full((bq * tokens,), -ti.inf, ti.f32)
    for at in range(0, length, bn):
        matches = ti.dot(q, documents[document].read_checked((at, 0), (bn, dim)).T)
        best = ti.maximum(best, ti.max(ti.where(at + ti.arange(bn) < length, matches, -ti.inf), axis=1))
    scores.write_checked((document, first), ti.sum(best.reshape(bq, tokens), axis=1))


@case
def max_sim(dev: str, small: bool) -> Contest:
    m, n, longest = (10, 3, 300) if small else (32, 1024, 1030)
    tokens, dim = 32, 128
    queries, documents = (
        randn((m, tokens, dim), dev, half(small)),
        randn((n, longest, dim), dev, half(small), dim**-0.5),
    )
    lengths = torch.randint(longest // 4, longest + 1, (n,), device=dev, dtype=torch.int32)

    def expected():
        padding = torch.arange(longest, device=dev) >= lengths[:, None]
        keys = documents.float()
        return torch.stack(
            [(keys @ q.T).masked_fill(padding[..., None], -torch.inf).amax(1).sum(1) for q in queries.float()], 1
        )

    def outputs():
        return zeros((n, m), dev, torch.float32)

    def ours(out, bq, bn, **options):
        tuned(best_matches, **options)[ti.cdiv(m, bq), n](
            queries, documents, lengths, out, tokens=tokens, dim=dim, bq=bq, bn=bn
        )
        return out

    def theirs(out, bq, bn, **options):
        twin.tl_max_sim[ti.cdiv(m, bq), n](queries, documents, lengths, out, m, longest, tokens, dim, bq, bn, **options)
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "4x64": dict(bq=4, bn=64),
                "8x64 w8 s2": dict(bq=8, bn=64, warps=8, stages=2),
                "8x64 w8": dict(bq=8, bn=64, warps=8),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "4x64 w4 s3": dict(bq=4, bn=64, num_warps=4, num_stages=3),
                "4x128 w8 s2": dict(bq=4, bn=128, num_warps=8, num_stages=2),
                "8x64 w8 s3": dict(bq=8, bn=64, num_warps=8, num_stages=3),
            },
        ),
        tolerance=1e-3,
    )
