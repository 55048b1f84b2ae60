"""Scaled dot-product attention. The backward pass finds the weights again, from each softmax's denominator."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import tileir as ti
from tileir.nn import autocast
from tileir.nn.tensors import refusal, require_floats
from tileir.ops.attention_backward import attention_backward
from tileir.ops.attention_operands import HEAD_DIMS


def _empty_heads(like: Tensor, dim: int) -> Tensor:
    """If the heads of `like` were split from one row by strides, those of the result can be joined that way."""
    order = (0, 2, 1, 3) if like.stride(1) < like.stride(2) else (0, 1, 2, 3)
    return torch.empty_permuted((*like.shape[:3], dim), order, dtype=like.dtype, device=like.device)


def _empty_results(q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: float | None) -> tuple[Tensor, Tensor]:
    return _empty_heads(q, v.shape[3]), q.new_empty(q.shape[:3], dtype=torch.float32)


def _empty_gradients(q: Tensor, k: Tensor, v: Tensor, *others: object) -> tuple[Tensor, ...]:
    return tuple(_empty_heads(x, x.shape[3]) for x in (q, k, v))


@ti.torch_op(fake=_empty_results)
def _attention(q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: float | None) -> tuple[Tensor, Tensor]:
    out, lse = _empty_results(q, k, v, causal, scale)
    ti.ops.attention(q, k, v, causal=causal, scale=scale, lse=lse, out=out)
    return out, lse


@ti.torch_op(fake=_empty_gradients)
def _attention_gradients(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, grad: Tensor, causal: bool, scale: float | None
) -> tuple[Tensor, Tensor, Tensor]:
    return attention_backward(q, k, v, out, lse, grad, *_empty_gradients(q, k, v), causal=causal, scale=scale)


def _keep_results(ctx: Any, inputs: tuple, output: tuple[Tensor, Tensor]) -> None:
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs[:3], *output)
    ctx.settings = inputs[3:]


def _gradients(ctx: Any, grad: Tensor | None, unused: None) -> tuple[Tensor | None, ...]:
    if grad is None:
        return (None,) * 5
    return *_attention_gradients(*ctx.saved_tensors, grad, *ctx.settings), None, None


_attention.register_autograd(_gradients, setup_context=_keep_results)


def _broken_rule(q: torch.Size, k: torch.Size, v: torch.Size) -> str | None:
    if not len(q) == len(k) == len(v) >= 3:
        return "each must be (..., heads, tokens, dim)"
    if q[:-3] != k[:-3] or q[-1] != k[-1] or k[:-1] != v[:-1]:
        return "`k` must agree with `q` in batch and dim, and with `v` in all but dim"
    if q[-3] % k[-3] if k[-3] else q[-3]:
        return "the heads of `q` must be a multiple of those of `k`"
    if max(q[-1], v[-1]) > HEAD_DIMS[-1]:
        return f"a head dimension is at most {HEAD_DIMS[-1]}"
    return None


def attention(q: Tensor, k: Tensor, v: Tensor, *, causal: bool = False, scale: float | None = None) -> Tensor:
    """`softmax(scale * q @ k.T) @ v` on `(..., heads, tokens, dim)`. Consecutive heads of `q` may share one of `k`.

    With `causal`, query `i` sees the keys up to `i`, as in PyTorch. `ti.ops.attention` aligns the last ones instead.
    """
    require_floats("attention", q=q, k=k, v=v)
    if broken := _broken_rule(q.shape, k.shape, v.shape):
        shapes = f"{tuple(q.shape)}, {tuple(k.shape)} and {tuple(v.shape)}"
        raise refusal("attention", f"`q`, `k` and `v` have the shapes {shapes}, and {broken}")
    q, k, v = autocast.narrowed(q), autocast.narrowed(k), autocast.narrowed(v)
    if not q.dtype == k.dtype == v.dtype != torch.float64:
        dtypes = f"{q.dtype}, {k.dtype} and {v.dtype}"
        raise refusal("attention", f"`q`, `k` and `v` need one type of up to 32 bits, and are {dtypes}")
    shape, queries, keys = (*q.shape[:-1], v.shape[-1]), q.shape[-2], k.shape[-2]
    q, k, v = (x[None] if x.ndim == 3 else x.flatten(0, -4) for x in (q, k, v))
    if causal and queries > keys:  # the later queries see every key
        parts = _attention(q[:, :, :keys], k, v, True, scale), _attention(q[:, :, keys:], k, v, False, scale)
        return torch.cat([out for out, _ in parts], dim=2).view(shape)
    if causal and queries < keys:  # no query sees the later keys
        k, v = k[:, :, :queries], v[:, :, :queries]
    return _attention(q, k, v, bool(causal), scale)[0].view(shape)
