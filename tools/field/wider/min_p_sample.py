"""Min-p sampling with a temperature for each row, by a race of exponential noise, and the token's log-probability."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, randn, zeros
from field.twins import Twin

twin = Twin("min_p_sample")


@ti.kernel
def sample(
    logits: ti.View,
    noise: ti.View,
    temperatures: ti.View,
    tokens: ti.ViewMut,
    logprobs: ti.ViewMut,
    min_p: float,
    *,
    block: int,
):
    row = ti.block_id(0)
    heat, peak = 1 / temperatures.read((row,)), -ti.inf
    for at in range(0, logits.shape[1], block):
        z = logits.read_masked((row, at), (block,), fill=-ti.inf).astype(ti.f32)
        peak = ti.maximum(peak, ti.max(z))
    total, best, token = 0.0, -1.0, 0
    for at in range(0, logits.shape[1], block):
        p = ti.exp((logits.read_masked((row, at), (block,), fill=-ti.inf).astype(ti.f32) - peak) * heat)
        total += ti.sum(p)
        race = ti.where(p >= min_p, p / noise.read_masked((row, at), (block,), fill=1), 0.0)
        top = ti.max(race)
        token = ti.where(top > best, at + ti.argmax(race), token)
        best = ti.maximum(best, top)
    tokens.write((row,), token)
    logprobs.write((row,), (logits.read((row, token)).astype(ti.f32) - peak) * heat - ti.log(total))


@case
def min_p_sample(dev: str, small: bool) -> Contest:
    rows, vocabulary, min_p = (3, 20000, 0.05) if small else (512, 151936, 0.05)
    logits = randn((rows, vocabulary), dev, half(small), 2.0)
    noise = 1e-6 - (1 - torch.rand((rows, vocabulary), device=dev)).log()
    temperatures = 0.6 + 0.6 * torch.rand(rows, device=dev)

    def expected():
        z = (logits.float() - logits.float().amax(1, keepdim=True)) * (1 / temperatures[:, None])
        tokens = torch.where(z.exp() >= min_p, z.exp() / noise, 0).argmax(1, keepdim=True)
        return tokens, z.log_softmax(1).gather(1, tokens)

    def outputs():
        return zeros((rows,), dev, torch.int32), zeros((rows,), dev, torch.float32)

    def ours(outs, block, **options):
        tuned(sample, **options)[rows](logits, noise, temperatures, *outs, min_p, block=block)
        return outs

    def theirs(outs, block, **options):
        twin.tl_sample[(rows,)](logits, noise, temperatures, *outs, min_p, vocabulary, block, **options)
        return outs

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "4096": dict(block=4096),
                "16384 fast w8": dict(block=16384, fast_math=True, warps=8),
                "4096 fast": dict(block=4096, fast_math=True),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "4096 w8": dict(block=4096, num_warps=8),
                "8192 w8": dict(block=8192, num_warps=8),
                "8192 w16": dict(block=8192, num_warps=16),
            },
        ),
    )
