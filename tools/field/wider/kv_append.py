"""Appends to a paged int8 cache: RMSNorm and rotary embedding of the keys, and a scale for each token and head."""

import math

import torch
import torch.nn.functional as F

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, randn, zeros
from field.twins import Twin

twin = Twin("kv_append")


@ti.kernel
def append(
    k: ti.View,
    v: ti.View,
    gain: ti.View,
    rotary: ti.View,
    positions: ti.View,
    slots: ti.View,
    cache: ti.ViewMut,
    scales: ti.ViewMut,
    *,
    heads: int,
    dim: int,
    page: int,
):
    token = ti.block_id(0)
    slot = slots.read((token,))
    if slot < 0:
        return
    keys = k.read((token, 0, 0), (heads, dim)).astype(ti.f32)
    keys = keys * ti.rsqrt(ti.mean(keys * keys, axis=1, keepdims=True) + 1e-6) * gain.read((0,), (dim,))
    position, mid = positions.read((token,)), dim // 2
    cos, sin = rotary.read((position, 0), (mid,)), rotary.read((position, mid), (mid,))
    low, high = keys[:, :mid], keys[:, mid:]
    keys = ti.concatenate([low * cos - high * sin, high * cos + low * sin], axis=1)
    for side, tile in enumerate((keys, v.read((token, 0, 0), (heads, dim)).astype(ti.f32))):
        scale = ti.maximum(ti.max(ti.abs(tile), axis=1), 1e-10) / 127
        cache[side, slot // page, :, slot % page].write((0, 0), ti.round(tile / scale[:, None]))
        scales[side, slot // page, :, slot % page].write((0,), scale)


@case
def kv_append(dev: str, small: bool) -> Contest:
    tokens, heads, dim, page = 48 if small else 32768, 8, 128, 16
    pages = 2 * tokens // page
    qkv = randn((tokens, 6 * heads, dim), dev, half(small))
    k, v, gain = qkv[:, 4 * heads : 5 * heads], qkv[:, 5 * heads :], randn((dim,), dev, half(small))
    angles = torch.rand((4096, dim // 2), device=dev) * math.tau
    rotary, at = torch.cat([angles.cos(), angles.sin()], 1), torch.arange(tokens, device=dev)
    positions = at % 4096
    slots = torch.where(at < tokens - 5, torch.randperm(pages, device=dev)[at // page] * page + at % page, -1)

    def expected():
        low, high = F.rms_norm(k.float(), (dim,), gain.float(), 1e-6).chunk(2, 2)
        cos, sin = rotary[positions, None].chunk(2, 2)
        both = torch.stack([torch.cat([low * cos - high * sin, high * cos + low * sin], 2), v.float()], 1)[slots >= 0]
        (cache, scales), scale, kept = outputs(), both.abs().amax(3) / 127, slots[slots >= 0]
        cache[:, kept // page, :, kept % page] = (both / scale[..., None]).round().to(torch.int8)
        scales[:, kept // page, :, kept % page] = scale
        return cache, scales

    def outputs():
        return zeros((2, pages, heads, page, dim), dev, torch.int8), zeros((2, pages, heads, page), dev, torch.float32)

    def ours(outs, **options):
        tuned(append, **options)[tokens](k, v, gain, rotary, positions, slots, *outs, heads=heads, dim=dim, page=page)
        return outs

    def theirs(outs, **options):
        twin.tl_append[(tokens,)](
            k, v, gain, rotary, positions, slots, *outs, k.stride(0), pages, heads, dim, page, **options
        )
        return outs

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {"default": {}, "fast w2": dict(fast_math=True, warps=2), "fast w1": dict(fast_math=True, warps=1)},
        ),
        each(theirs, outputs, {"w4": dict(num_warps=4), "w2": dict(num_warps=2), "w1": dict(num_warps=1)}),
    )
