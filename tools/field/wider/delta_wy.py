"""DeltaNet's WY form of each chunk: invert I + tril(beta K K') by squarings, and apply it to the keys and values."""

import torch
import torch.nn.functional as F

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("delta_wy")


@ti.kernel
def prepare(k: ti.View, v: ti.View, beta: ti.View, w: ti.ViewMut, u: ti.ViewMut, *, chunk: int, dim: int):
    t, head, batch = ti.block_id(0) * chunk, ti.block_id(1), ti.block_id(2)
    keys = k[batch, :, head].read((t, 0), (chunk, dim))
    strength, at = beta[batch, :, head].read((t,), (chunk,)), ti.arange(chunk)
    power = ti.where(at[:, None] > at, -strength[:, None] * ti.dot(keys, keys.T), 0.0)
    inverse = power + ti.where(at[:, None] == at, 1.0, 0.0)
    for _ in range(chunk.bit_length() - 2):
        power = ti.dot(power, power, tf32=True)
        inverse = ti.dot(inverse, power, inverse, tf32=True)
    mix = (inverse * strength).astype(k.dtype)
    w[batch, :, head].write((t, 0), ti.dot(mix, keys))
    u[batch, :, head].write((t, 0), ti.dot(mix, v[batch, :, head].read((t, 0), (chunk, dim))))


@case
def delta_wy(dev: str, small: bool) -> Contest:
    batch, tokens, heads = (2, 128, 2) if small else (4, 4096, 16)
    chunk, dim = 64, 128
    k = F.normalize(randn((batch, tokens, heads, dim), dev, torch.float32), dim=3).to(half(small))
    v, beta = randn(k.shape, dev, half(small)), torch.rand((batch, tokens, heads), device=dev)

    def expected():
        keys, values, strength = (
            t.float().reshape(batch, tokens // chunk, chunk, heads, -1).transpose(2, 3) for t in (k, v, beta)
        )
        lower = (strength * keys @ keys.mT).tril(-1) + torch.eye(chunk, device=dev)
        return [torch.linalg.solve_triangular(lower, strength * t, upper=False).transpose(2, 3) for t in (keys, values)]

    def outputs():
        return blank(k), blank(v)

    def ours(outs, **options):
        tuned(prepare, **options)[tokens // chunk, heads, batch](k, v, beta, *outs, chunk=chunk, dim=dim)
        return outs

    def theirs(outs, **options):
        twin.tl_prepare[tokens // chunk, heads, batch](
            k, v, beta, *outs, tokens, heads, chunk, dim, chunk.bit_length() - 2, **options
        )
        return outs

    return Contest(
        expected,
        each(ours, outputs, {"default": {}, "w8": dict(warps=8), "w2": dict(warps=2)}),
        each(theirs, outputs, {"w4": dict(num_warps=4), "w8": dict(num_warps=8), "w2": dict(num_warps=2)}),
    )
