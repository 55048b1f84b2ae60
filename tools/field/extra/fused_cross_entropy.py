"""Cross-entropy and its gradient in one kernel: two walks over a row of Llama 3's vocabulary."""

import torch
import torch.nn.functional as F

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, half, randn, zeros
from field.twins import Twin

twin = Twin("fused_cross_entropy")


@ti.kernel
def cross_entropy(logits: ti.View, targets: ti.View, losses: ti.ViewMut, grads: ti.ViewMut, *, block: int, fast: bool):
    exp, row = ti.fast.exp if fast else ti.exp, ti.block_id(0)
    target = targets.read((row,))
    peak, total = ti.full((), -ti.inf, ti.f32), ti.zeros(())
    for at in range(0, logits.shape[1], block):
        x = logits.read_masked((row, at), (block,), fill=-ti.inf).astype(ti.f32)
        new_peak = ti.maximum(peak, ti.max(x))
        peak, total = new_peak, total * exp(peak - new_peak) + ti.sum(exp(x - new_peak))
    lse = peak + ti.log(total)
    losses.write((row,), lse - logits.read((row, target)))
    for at in range(0, logits.shape[1], block):
        p = exp(logits.read_checked((row, at), (block,)).astype(ti.f32) - lse)
        grads.write_checked((row, at), ti.where(at + ti.arange(block) == target, p - 1, p))


@case
def fused_cross_entropy(dev: str, small: bool) -> Contest:
    rows, vocabulary = (3, 40000) if small else (1024, 128256)
    logits, targets = randn((rows, vocabulary), dev, half(small), 4), torch.randint(vocabulary, (rows,), device=dev)

    def expected():
        losses, grads = [], []
        for part, wanted in zip(logits.split(128), targets.split(128)):
            leaf = part.float().requires_grad_()
            losses.append(F.cross_entropy(leaf, wanted, reduction="none"))
            grads.append(torch.autograd.grad(losses[-1].sum(), leaf)[0].to(logits.dtype))
        return torch.cat(losses).detach(), torch.cat(grads)

    def outputs():
        return zeros((rows,), dev, torch.float32), blank(logits)

    def ours(outs, block, fast=False, **options):
        tuned(cross_entropy, **options)[rows](logits, targets, *outs, block=block, fast=fast)
        return outs

    def theirs(outs, block, **options):
        twin.tl_cross_entropy[(rows,)](logits, targets, *outs, vocabulary, block, **options)
        return outs

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "4096": dict(block=4096),
                "8192 fast w8": dict(block=8192, fast=True, warps=8),
                "32768 fast w32": dict(block=32768, fast=True, warps=32),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "4096 w8": dict(block=4096, num_warps=8),
                "16384 w16": dict(block=16384, num_warps=16),
                "32768 w32": dict(block=32768, num_warps=32),
            },
        ),
    )
