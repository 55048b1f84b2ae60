"""The gradients of attention. One kernel keeps a tile of keys and another of queries, so neither needs atomics."""

from __future__ import annotations

import functools
import math
from typing import Any

import tileir as ti
from tileir.frameworks import replay
from tileir.frameworks.operands import Call, Shape
from tileir.ops.attention_operands import HEAD_DIMS, check_inputs, checked_scale, operand_type
from tileir.ops.tiling import cdiv, covering, unravel

_LOG2_E = math.log2(math.e)
_DELTA_ROWS = 32
_MOST_ACCUMULATED_COLUMNS = 256  # of 64 rows, which is half of a warpgroup's registers


@replay.kernel
def row_deltas(out: ti.View, d_out: ti.View, delta: ti.ViewMut, *, value_dim: int) -> None:
    """The mean of the weights' gradients under each query's softmax, which is `sum(out * d_out)`."""
    pos = (*unravel(ti.block_id(1), out.shape[:2]), ti.block_id(0) * _DELTA_ROWS)
    a, b = (x.read_checked((*pos, 0), (_DELTA_ROWS, value_dim)).astype(ti.f32) for x in (out, d_out))
    delta.write_checked(pos, ti.sum(a * b, axis=1))


@replay.kernel
def key_gradients(
    q: ti.View,
    k: ti.View,
    v: ti.View,
    d_out: ti.View,
    lse: ti.View,
    delta: ti.View,
    dk: ti.ViewMut,
    dv: ti.ViewMut,
    scale: Any,
    *,
    causal: bool,
    grouped: bool,
    tile: Shape,
) -> None:
    """Either of `dk` and `dv` may be `None`. Queries past the last add nothing, since their `d_out` reads as 0."""
    bn, bm, dim, value_dim = tile
    dtype = operand_type(q.dtype, k.dtype, v.dtype)
    batch, kv_head = unravel(ti.block_id(1), k.shape[:2])
    j, group = ti.block_id(0) * bn, q.shape[1] // k.shape[1] if grouped else 1
    diagonal = j + q.shape[2] - k.shape[2]  # the first query that sees key j
    first = ti.maximum(diagonal, 0) // bm * bm if causal else 0
    factor = (scale * _LOG2_E).astype(ti.f32)

    keys = k.read_checked((batch, kv_head, j, 0), (bn, dim)).astype(dtype)
    values = v.read_checked((batch, kv_head, j, 0), (bn, value_dim)).astype(dtype)
    d_keys, d_values = ti.zeros((bn, dim), ti.f32), ti.zeros((bn, value_dim), ti.f32)
    for head in range(kv_head * group, (kv_head + 1) * group):
        for i in range(first, q.shape[2], bm):
            queries = q.read_checked((batch, head, i, 0), (bm, dim)).astype(dtype)
            d_rows = d_out.read_checked((batch, head, i, 0), (bm, value_dim)).astype(dtype)
            base = lse.read_checked((batch, head, i), (bm,)).astype(ti.f32) * -_LOG2_E
            weights = ti.fast.exp2(ti.fma(ti.dot(keys, queries.T), factor, base))
            if causal:
                weights = ti.where(diagonal + ti.arange(bn)[:, None] <= i + ti.arange(bm), weights, 0.0)
            if dv is not None:
                d_values = ti.dot(weights.astype(dtype), d_rows, d_values)
            if dk is not None:
                d_scores = weights * (ti.dot(values, d_rows.T) - delta.read_checked((batch, head, i), (bm,)))
                d_keys = ti.dot(d_scores.astype(dtype), queries, d_keys)
    if dk is not None:
        dk.write_checked((batch, kv_head, j, 0), d_keys * scale)
    if dv is not None:
        dv.write_checked((batch, kv_head, j, 0), d_values)


@replay.kernel
def query_gradients(
    q: ti.View,
    k: ti.View,
    v: ti.View,
    d_out: ti.View,
    lse: ti.View,
    delta: ti.View,
    dq: ti.ViewMut,
    scale: Any,
    *,
    causal: bool,
    tile: Shape,
) -> None:
    bm, bn, dim, value_dim = tile
    dtype = operand_type(q.dtype, k.dtype, v.dtype)
    batch, head = unravel(ti.block_id(1), q.shape[:2])
    kv_head = head // (q.shape[1] // k.shape[1])
    i = ti.block_id(0) * bm
    diagonal = i + k.shape[2] - q.shape[2]
    end = ti.minimum(diagonal + bm, k.shape[2]) if causal else k.shape[2]
    last_seen = diagonal + ti.arange(bm)[:, None] if causal else k.shape[2] - 1
    factor = (scale * _LOG2_E).astype(ti.f32)

    queries = q.read_checked((batch, head, i, 0), (bm, dim)).astype(dtype)
    d_rows = d_out.read_checked((batch, head, i, 0), (bm, value_dim)).astype(dtype)
    base = lse.read_checked((batch, head, i), (bm,)).astype(ti.f32)[:, None] * -_LOG2_E
    deltas = delta.read_checked((batch, head, i), (bm,))[:, None]
    d_queries = ti.zeros((bm, dim), ti.f32)
    for j in range(0, end, bn):
        keys = k.read_checked((batch, kv_head, j, 0), (bn, dim)).astype(dtype)
        values = v.read_checked((batch, kv_head, j, 0), (bn, value_dim)).astype(dtype)
        weights = ti.fast.exp2(ti.fma(ti.dot(queries, keys.T), factor, base))
        weights = ti.where(j + ti.arange(bn) <= last_seen, weights, 0.0)
        d_scores = weights * (ti.dot(d_rows, values.T) - deltas)
        d_queries = ti.dot(d_scores.astype(dtype), keys, d_queries)
    dq.write_checked((batch, head, i, 0), d_queries * scale)


def _choose_tile(dim: int, value_dim: int, dtype: ti.DType, has_wgmma: bool, is_of_keys: bool) -> Shape:
    """The tokens that a block keeps, those of a step, and the padded head dimensions. `is_of_keys` means for `dk`."""
    dim, value_dim = covering(dim, HEAD_DIMS), covering(value_dim, HEAD_DIMS)
    is_wide = max(dim, value_dim) > 128
    if dtype == ti.f32:
        return 16 if is_wide else 32, 16 if is_wide else 32, dim, value_dim
    if not has_wgmma:  # a block may have only 99 KiB there
        return 32 if is_wide else 64, 16 if is_wide else 32, dim, value_dim
    if min(dim, value_dim) > 128:  # an SM holds one such block, which needs two warpgroups to keep it busy
        return 128, 32 if is_of_keys else 48, dim, value_dim
    return 64, 64, dim, value_dim


@replay.op
def attention_backward(
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    lse: Any,
    d_out: Any,
    dq: Any = None,
    dk: Any = None,
    dv: Any = None,
    *,
    causal: bool = False,
    scale: float | None = None,
) -> tuple[Any, Any, Any]:
    """The gradients of `q`, `k` and `v`: in `dq`, `dk` and `dv`, which must overlap nothing, or in new dense arrays.

    `out` and `lse` are what `attention(q, k, v, causal=causal, scale=scale, lse=lse)` gave.
    """
    call = Call("attention_backward")
    inputs = call.input("q", q), call.input("k", k), call.input("v", v)
    dtype = check_inputs(call, *inputs)
    (batch, heads, queries, dim), (_, kv_heads, keys, value_dim) = inputs[0].shape, inputs[2].shape
    scale, causal, rows = checked_scale(call, scale, dim), bool(causal), (batch, heads, queries)
    saved = ("out", out, (*rows, value_dim)), ("lse", lse, rows), ("d_out", d_out, (*rows, value_dim))
    for name, value, shape in saved:
        if (found := call.input(name, value).shape) != shape:
            raise call.refusal(f"`{name}` has the shape {found}, and `q` and `v` call for {shape}")
    dq, dk, dv = (
        call.output(given, x.shape, x.dtype, f"d{name}").value for name, given, x in zip("qkv", (dq, dk, dv), inputs)
    )

    choose_tile = functools.partial(_choose_tile, dim, value_dim, dtype, call.target.has_wgmma)
    tile = choose_tile(is_of_keys=False)
    delta = call.scratch(rows, ti.f32).value
    call.on_stream(row_deltas)[cdiv(queries, _DELTA_ROWS), batch * heads](out, d_out, delta, value_dim=tile[3])
    read = q, k, v, d_out, lse, delta
    for written in [(dk, dv)] if tile[2] + tile[3] <= _MOST_ACCUMULATED_COLUMNS else [(dk, None), (None, dv)]:
        own_tile = choose_tile(is_of_keys=written[0] is not None)
        call.on_stream(key_gradients)[cdiv(keys, own_tile[0]), batch * kv_heads](
            *read, *written, scale, causal=causal, grouped=heads != kv_heads, tile=own_tile
        )
    call.on_stream(query_gradients)[cdiv(queries, tile[0]), batch * heads](*read, dq, scale, causal=causal, tile=tile)
    return call.results()
