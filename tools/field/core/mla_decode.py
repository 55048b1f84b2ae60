"""MLA decode: every head shares one paged cache of 512 latent and 64 rotary columns. The latent part is also V."""

import torch

import tileir as ti
from field.attention import LOG2E, softmax_start, softmax_step
from field.forms import each, tuned
from field.harness import Contest, case
from field.paging import combine, page_table
from field.tensors import half, randn, zeros
from field.twins import Twin

twin, common = Twin("mla_decode"), Twin("common")


@ti.kernel
def mla_split(
    q: ti.View,
    cache: ti.View,
    table: ti.View,
    lens: ti.View,
    part: ti.ViewMut,
    lse: ti.ViewMut,
    scale: float,
    *,
    page: int,
    bh: int,
    bn: int,
    reread: bool,
):
    head, seq, split = ti.block_id(0) * bh, ti.block_id(1), ti.block_id(2)
    length = lens.read((seq,))
    span = ti.cdiv(ti.cdiv(length, ti.grid_size(2)), bn) * bn
    q_latent, q_rope = q[seq].read_checked((head, 0), (bh, 512)), q[seq].read_checked((head, 512), (bh, 64))
    peak, total, acc = softmax_start(bh, 512)
    for at in range(split * span, min(split * span + span, length), bn):
        rows = cache[table.read_checked((seq, at // page))]  # a tile lies within one page
        latent, rope = rows.read_checked((at % page, 0), (bn, 512)), rows.read_checked((at % page, 512), (bn, 64))
        scores = ti.dot(q_rope, rope.T, ti.dot(q_latent, latent.T)) * scale
        scores = ti.where(at + ti.arange(bn) < length, scores, -ti.inf)
        if reread:  # a workaround by hand, which should gain nothing
            latent = rows.read_checked((at % page, 0), (bn, 512))
        peak, total, acc = softmax_step(scores, latent, peak, total, acc)
    total = ti.maximum(total, 1e-30)
    part[seq, :, split].write_checked((head, 0), acc / total)
    lse[seq, :, split].write_checked((head,), (peak + ti.log2(total))[:, 0])


@case
def mla_decode(dev: str, small: bool) -> Contest:
    heads, page, splits = (64, 64, 2) if small else (128, 64, 4)
    lens = [20, 150] if small else torch.randint(1024, 4097, (64,)).tolist()
    batch, dtype, scale = len(lens), half(small), 192**-0.5
    table, pages = page_table(lens, page, dev)
    lengths = torch.tensor(lens, dtype=torch.int32, device=dev)
    q, cache = randn((batch, heads, 576), dev, dtype), randn((pages, page, 576), dev, dtype)

    def expected():
        rows = []
        for seq, n in enumerate(lens):
            kv = cache[table[seq].long()].flatten(0, 1)[:n].float()
            rows.append((q[seq].float() @ kv.T * scale).softmax(-1) @ kv[:, :512])
        return torch.stack(rows)

    def outputs():
        return (
            zeros((batch, heads, 512), dev, dtype),
            zeros((batch, heads, splits, 512), dev, torch.float32),
            zeros((batch, heads, splits), dev, torch.float32),
        )

    def ours(outs, bh, bn, reread=False, **options):
        out, part, lse = outs
        tuned(mla_split, **options)[heads // bh, batch, splits](
            q, cache, table, lengths, part, lse, scale * LOG2E, page=page, bh=bh, bn=bn, reread=reread
        )
        combine[heads, batch](part, lse, out, splits=splits, dim=512)
        return out

    def theirs(outs, bh, bn, **options):
        out, part, lse = outs
        twin.tl_mla_split[(heads // bh, batch, splits)](
            q, cache, table, lengths, part, lse, scale * LOG2E, table.stride(0), heads, page, splits, bh, bn, **options
        )
        common.tl_combine[(batch * heads,)](part, lse, out, splits, 512, num_warps=4)
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "64x64": dict(bh=64, bn=64),
                "64x32 w8": dict(bh=64, bn=32, warps=8),
                "64x32, latent read twice": dict(bh=64, bn=32, reread=True),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "64x64 w8 s2": dict(bh=64, bn=64, num_warps=8, num_stages=2),
                "64x32 w8 s3": dict(bh=64, bn=32, num_warps=8, num_stages=3),
                "32x64 w8 s2": dict(bh=32, bn=64, num_warps=8, num_stages=2),
            },
        ),
    )
