"""Paged GQA decode, split over the keys, at Llama-3-8B's shapes."""

from dataclasses import dataclass

import torch

import tileir as ti
from field.attention import LOG2E, softmax_start, softmax_step
from field.forms import each, tuned
from field.harness import Contest, case
from field.paging import combine, page_table
from field.tensors import half, randn, zeros
from field.twins import Twin

twin, common = Twin("paged_gqa_decode"), Twin("common")


@dataclass(frozen=True)
class Paged(ti.Layout):
    table: ti.View
    rows: int
    page: ti.Static[int]
    width: ti.Static[int]

    def shape(self):
        return self.rows, self.width

    def to_source(self, row, column):
        return self.table.read_masked((row // self.page,), fill=-1), row % self.page, column


@ti.kernel
def decode_split(
    q: ti.View,
    kc: ti.View,
    vc: ti.View,
    table: ti.View,
    lens: ti.View,
    part: ti.ViewMut,
    lse: ti.ViewMut,
    scale: float,
    *,
    group: int,
    dim: int,
    page: int,
    rows: int,
    bn: int,
):
    head, seq, split = ti.block_id(0), ti.block_id(1), ti.block_id(2)
    length = lens.read((seq,))
    span = ti.cdiv(ti.cdiv(length, ti.grid_size(2)), bn) * bn
    pages, heads = Paged(table[seq], length, page, dim), slice(head * group, head * group + group)
    keys, values = kc[:, :, head].with_layout(pages), vc[:, :, head].with_layout(pages)
    queries = q[seq, heads].read_checked((0, 0), (rows, dim))
    peak, total, acc = softmax_start(rows, dim)
    for at in range(split * span, min(split * span + span, length), bn):
        scores = ti.dot(queries, keys.read_checked((at, 0), (bn, dim)).T) * scale
        scores = ti.where(at + ti.arange(bn) < length, scores, -ti.inf)
        peak, total, acc = softmax_step(scores, values.read_checked((at, 0), (bn, dim)), peak, total, acc)
    total = ti.maximum(total, 1e-30)
    part[seq, heads, split].write_checked((0, 0), acc / total)
    lse[seq, heads, split].write_checked((0,), (peak + ti.log2(total))[:, 0])


@case
def paged_gqa_decode(dev: str, small: bool) -> Contest:
    hq, hkv, dim, page, splits = (8, 2, 128, 16, 2) if small else (32, 8, 128, 16, 4)
    lens = [5, 300] if small else torch.randint(512, 4097, (64,)).tolist()
    batch, dtype, scale = len(lens), half(small), dim**-0.5
    table, pages = page_table(lens, page, dev)
    lengths = torch.tensor(lens, dtype=torch.int32, device=dev)
    q, kc, vc = randn((batch, hq, dim), dev, dtype), *(randn((pages, page, hkv, dim), dev, dtype) for _ in "kv")

    def expected():
        rows = []
        for seq, n in enumerate(lens):
            k, v = (c[table[seq].long()].flatten(0, 1)[:n].float().transpose(0, 1) for c in (kc, vc))
            rows.append(((q[seq].float().view(hkv, -1, dim) @ k.mT * scale).softmax(-1) @ v).view(hq, dim))
        return torch.stack(rows)

    def outputs():
        return (
            torch.zeros_like(q),
            zeros((batch, hq, splits, dim), dev, torch.float32),
            zeros((batch, hq, splits), dev, torch.float32),
        )

    def ours(outs, rows, bn, **options):
        out, part, lse = outs
        tuned(decode_split, **options)[hkv, batch, splits](
            q, kc, vc, table, lengths, part, lse, scale * LOG2E, group=hq // hkv, dim=dim, page=page, rows=rows, bn=bn
        )
        combine[hq, batch](part, lse, out, splits=splits, dim=dim)
        return out

    def theirs(outs, bn, **options):
        out, part, lse = outs
        twin.tl_decode_split[(hkv, batch, splits)](
            q,
            kc,
            vc,
            table,
            lengths,
            part,
            lse,
            scale * LOG2E,
            table.stride(0),
            hq,
            hkv,
            dim,
            page,
            splits,
            bn,
            **options,
        )
        common.tl_combine[(batch * hq,)](part, lse, out, splits, dim, num_warps=1)
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "4 rows x64": dict(rows=4, bn=64),
                "4 rows x64 s2": dict(rows=4, bn=64, stages=2),
                "64 rows x128": dict(rows=64, bn=128),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "64 w4 s2": dict(bn=64, num_warps=4, num_stages=2),
                "64 w4 s3": dict(bn=64, num_warps=4, num_stages=3),
                "128 w4 s3": dict(bn=128, num_warps=4, num_stages=3),
            },
        ),
    )
