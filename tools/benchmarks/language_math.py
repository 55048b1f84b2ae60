"""Seeded dropout with default options against Triton's, each at its best block. Both draw the same numbers."""

from __future__ import annotations

from functools import partial

import torch

import tileir as ti
from benchmarks.contest import DEVICE, SMOKE, Contender, Contest, Rows, errors, fastest, traffic

_P, _SEED, _TOLERANCE = 0.1, 1234, 1e-6


@ti.kernel
def dropout(x: ti.View, y: ti.ViewMut, p: float, seed: int, *, words: int, block: int):
    """One run of Philox serves a column of `words` rows."""
    first = ti.block_id(0) * block
    offsets = first + ti.arange(block)
    uniform = ti.stack(ti.rand4x(seed, offsets)) if words == 4 else ti.rand(seed, offsets)
    values = x.read_checked((0, first), (words, block))
    y.write_checked((0, first), ti.where(uniform > p, values / (1 - p), 0.0))


def seeded_dropout(words: int) -> Contest:
    from benchmarks import triton_dropout as twin

    x = torch.randn(words, (8192 if SMOKE else 2**27) // words, device=DEVICE)
    y, expected, n = torch.empty_like(x), torch.empty_like(x), x.shape[1]
    kernel = twin.dropout4x if words == 4 else twin.dropout

    def theirs(block: int, warps: int) -> Contender:
        return lambda _: kernel[(ti.cdiv(n, block),)](x, expected, n, _P, _SEED, block, num_warps=warps)

    forms = [(512, 4), (1024, 4), (1024, 8), (2048, 4), (4096, 8), (2048, 8)][-1 if SMOKE else 0 :]
    twins = {f"{block} on {warps} warps": theirs(block, warps) for block, warps in forms}
    best = fastest(twins)
    kept = expected != 0
    if abs(kept.float().mean() - (1 - _P)) > 0.02 or errors(expected, kept * x / (1 - _P))[0] > _TOLERANCE:
        raise ValueError("Triton gives a wrong result")

    def by(block: int) -> Contender:
        return lambda _: dropout[ti.cdiv(n, block)](x, y, _P, _SEED, words=words, block=block)

    ours = by(fastest({block: by(block) for block, _ in forms}))
    return Contest(ours, f"Triton, {best}", twins[best], y, expected, _TOLERANCE, 1.0, **traffic(2 * x.nbytes))


def dropout_rows() -> Rows:
    yield "dropout of 2²⁷ f32, one word of Philox", partial(seeded_dropout, 1)
    yield "dropout of 2²⁷ f32, four words of Philox", partial(seeded_dropout, 4)
