"""Flash attention: a block keeps a tile of queries, and streams the keys and values past it."""

from __future__ import annotations

import functools
import math
from typing import Any

import tileir as ti
from tileir.frameworks import replay
from tileir.frameworks.operands import Call, Shape, overlaps
from tileir.ops.attention_operands import HEAD_DIMS, check_inputs, checked_scale, operand_type
from tileir.ops.copy import apart
from tileir.ops.tiling import cdiv, covering, unravel

_MANY_KEYS = 2048
_LEAST_FACTOR = 2.0**-126  # a masked score is -inf, and must stay so when scaled


@replay.kernel
def attend(
    q: ti.View,
    k: ti.View,
    v: ti.View,
    out: ti.ViewMut,
    lse: ti.ViewMut,
    kv_lens: ti.View,
    scale: Any,
    *,
    causal: bool,
    negative_scale: bool,
    tile: Shape,
) -> None:
    bm, bn, dim, value_dim = tile
    dtype = operand_type(q.dtype, k.dtype, v.dtype)
    batch, head = unravel(ti.block_id(1), q.shape[:2])
    kv_head = head // (q.shape[1] // k.shape[1])
    i = (ti.grid_size(0) - 1 - ti.block_id(0) if causal else ti.block_id(0)) * bm  # the longest rows start first
    keys, values, length = k[batch, kv_head], v[batch, kv_head], k.shape[2]
    if kv_lens is not None:
        length = ti.minimum(ti.maximum(kv_lens.read_checked((batch,)).astype(ti.i64), 0), length)
        values = values.window((0, 0), (length, v.shape[3]))  # a weight of 0 would not hide a NaN

    # Every query of the tile sees the keys before `unmasked`, and none sees those from `end` on.
    diagonal = i + length - q.shape[2]
    end = ti.minimum(diagonal + bm, length) if causal else length
    unmasked = (ti.maximum(diagonal + 1, 0) if causal else length) // bn * bn
    last_seen = diagonal + ti.arange(bm)[:, None] if causal else length - 1
    factor = ti.maximum((ti.abs(scale) * math.log2(math.e)).astype(ti.f32), _LEAST_FACTOR)

    queries = q.read_checked((batch, head, i, 0), (bm, dim)).astype(dtype)
    # For each query: the greatest scaled score so far, the sum of the weights under it, and the weighted values.
    peak, total, acc = ti.full((bm, 1), -ti.inf, ti.f32), ti.zeros((bm, 1), ti.f32), ti.zeros((bm, value_dim), ti.f32)
    for j in range(0, end, bn):
        scores = ti.dot(queries, keys.read_checked((j, 0), (bn, dim)).astype(dtype).T)
        if negative_scale:
            scores = -scores
        if j >= unmasked:  # a loop of its own for these tiles would need its own stages of shared memory
            scores = ti.where(j + ti.arange(bn)[None, :] <= last_seen, scores, -ti.inf)
        new_peak = ti.maximum(peak, ti.max(scores, axis=1, keepdims=True) * factor)
        base = ti.where(new_peak == -ti.inf, 0.0, new_peak)  # a query may have seen no key yet
        weights, decay = ti.fast.exp2(ti.fma(scores, factor, -base)), ti.fast.exp2(peak - base)
        peak, total = new_peak, total * decay + ti.sum(weights, axis=1, keepdims=True)
        acc = ti.dot(weights.astype(dtype), values.read_checked((j, 0), (bn, value_dim)).astype(dtype), acc * decay)

    out.write_checked((batch, head, i, 0), acc * ti.where(total == 0, 0.0, ti.fast.rcp(total)))
    if lse is not None:
        lse[..., None].write_checked((batch, head, i, 0), (peak + ti.log2(total)) * math.log(2))


@functools.lru_cache(maxsize=1024)
def choose_tile(
    heads: int,
    queries: int,
    has_many_keys: bool,
    dim: int,
    value_dim: int,
    dtype: ti.DType,
    sm_count: int,
    has_wgmma: bool,
) -> Shape:
    """The queries and keys of a step, and the padded head dimensions. `heads` counts those of the whole batch."""
    dim, value_dim = covering(dim, HEAD_DIMS), covering(value_dim, HEAD_DIMS)
    is_wide = max(dim, value_dim) > 128
    if dtype == ti.f32:
        return 32 if is_wide else 64, 16 if is_wide and not has_wgmma else 32, dim, value_dim
    fills_the_card = queries > 64 and 2 * heads * cdiv(queries, 128) > sm_count
    if not has_wgmma:  # a thread has fewer registers there, and a block may have only 99 KiB
        return 128 if fills_the_card and not is_wide else 64, 32 if is_wide else 64, dim, value_dim
    # Longer steps spread each one's waits over more work, but waste more of the last step.
    return 128 if fills_the_card else 64, 64 if is_wide else 160 if has_many_keys else 128, dim, value_dim


@replay.op
def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: bool = False,
    scale: float | None = None,
    kv_lens: Any = None,
    lse: Any = None,
    out: Any = None,
) -> Any:
    """`softmax(scale * q @ k.T) @ v` on `(batch, heads, tokens, dim)`. A query that sees no key gives zeros.

    Consecutive heads of `q` share a head of `k` and `v`. `causal` aligns the last query with the last key. `kv_lens`
    gives the number of keys of each batch entry. `lse`, of shape `(batch, heads, queries)`, is an output: it gets the
    logarithm of each softmax's denominator.
    """
    call = Call("attention")
    inputs = [call.input("q", q), call.input("k", k), call.input("v", v)]
    dtype = check_inputs(call, *inputs)
    (batch, heads, queries, dim), value_dim = inputs[0].shape, inputs[2].shape[3]
    scale = checked_scale(call, scale, dim)
    if kv_lens is not None:
        inputs.append(lengths := call.input("kv_lens", kv_lens))
        if lengths.shape != (batch,) or not lengths.dtype.is_integer:
            raise call.refusal(
                f"`q` of shape {inputs[0].shape} needs `kv_lens` to be integers of shape {(batch,)}, "
                f"and it is {lengths.dtype} of shape {lengths.shape}"
            )
    outputs = [call.output(out, (batch, heads, queries, value_dim), inputs[0].dtype)]
    if lse is not None:
        outputs.append(call.writable("lse", lse, (batch, heads, queries)))
        if overlaps(*outputs):
            raise call.refusal("`lse` overlaps `out`. Give each its own memory.")
    for output in outputs:
        inputs = [apart(call, operand, output) for operand in inputs]

    q, k, v, *rest = (operand.value for operand in inputs)
    tile = choose_tile(
        batch * heads,
        queries,
        inputs[1].shape[2] >= _MANY_KEYS,
        dim,
        value_dim,
        dtype,
        call.sm_count,
        call.target.has_wgmma,
    )
    arguments = q, k, v, outputs[0].value, lse, rest[0] if rest else None, scale
    call.on_stream(attend)[cdiv(queries, tile[0]), batch * heads](
        *arguments, causal=bool(causal), negative_scale=scale < 0, tile=tile
    )
    return call.result()
