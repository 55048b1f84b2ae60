"""The vocabulary projection fused with cross-entropy, at GPT-2's sizes: the logits never reach memory."""

import math

import torch
import torch.nn.functional as F

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, randn, zeros
from field.twins import Twin

twin = Twin("linear_cross_entropy")


@ti.kernel
def project(x: ti.View, w: ti.View, labels: ti.View, lse: ti.ViewMut, picked: ti.ViewMut, *, bm: int, bn: int, bk: int):
    i, j = ti.block_id(0) * bm, ti.block_id(1) * bn
    logits = ti.zeros((bm, bn))
    for k in range(0, x.shape[1], bk):
        logits = ti.dot(x.read_checked((i, k), (bm, bk)), w.read_checked((j, k), (bn, bk)).T, logits)
    columns, label = j + ti.arange(bn), labels.read_checked((i,), (bm,))
    logits = ti.where(columns < w.shape[0], logits, -math.inf)
    peak = ti.max(logits, axis=1)
    lse.write_checked((ti.block_id(1), i), peak + ti.log(ti.sum(ti.exp(logits - peak[:, None]), axis=1)))
    target = ti.sum(ti.where(columns == label[:, None], logits, 0.0), axis=1)
    picked.write_checked((i,), target, mask=(label >= j) & (label < j + bn))


@ti.kernel
def finish(lse: ti.View, picked: ti.View, loss: ti.ViewMut, *, parts: int):
    i = ti.block_id(0) * 16
    logs = lse.read_masked((0, i), (parts, 16), fill=-math.inf)
    peak = ti.max(logs, axis=0)
    loss.write_checked((i,), peak + ti.log(ti.sum(ti.exp(logs - peak), axis=0)) - picked.read_checked((i,), (16,)))


@case
def linear_cross_entropy(dev: str, small: bool) -> Contest:
    m, vocab, dim = (144, 601, 128) if small else (4096, 50257, 768)
    x, w = randn((m, dim), dev, half(small)), randn((vocab, dim), dev, half(small), 2 * dim**-0.5)
    labels = torch.randint(vocab, (m,), device=dev)

    def expected():
        return F.cross_entropy(x.float() @ w.float().T, labels, reduction="none")

    def outputs():
        return [zeros(shape, dev, torch.float32) for shape in ((m,), (ti.cdiv(vocab, 128), m), (m,))]

    def ours(outs, bm, bn, **options):
        (loss, lse, picked), parts = outs, ti.cdiv(vocab, bn)
        tuned(project, **options)[ti.cdiv(m, bm), parts](x, w, labels, lse, picked, bm=bm, bn=bn, bk=64)
        finish[ti.cdiv(m, 16)](lse, picked, loss, parts=parts)
        return loss

    def theirs(outs, bm, bn, **options):
        (loss, lse, picked), parts = outs, ti.cdiv(vocab, bn)
        twin.tl_project[ti.cdiv(m, bm), parts](x, w, labels, lse, picked, m, vocab, dim, bm, bn, 64, **options)
        twin.tl_finish[(ti.cdiv(m, 16),)](lse, picked, loss, m, parts, 1 << (parts - 1).bit_length())
        return loss

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "128x128": dict(bm=128, bn=128),
                "128x256 fast": dict(bm=128, bn=256, fast_math=True),
                "256x128 w8": dict(bm=256, bn=128, warps=8),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "128x128 w4 s3": dict(bm=128, bn=128, num_warps=4, num_stages=3),
                "128x128 w8 s3": dict(bm=128, bn=128, num_warps=8, num_stages=3),
                "128x256 w8 s3": dict(bm=128, bn=256, num_warps=8, num_stages=3),
            },
        ),
        tolerance=1e-3,
    )
