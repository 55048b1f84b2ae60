"""The gradients of attention against NumPy in f64."""

import ml_dtypes
import numpy as np
import pytest

from tileir.ops.attention_backward import attention_backward

from support.ops_support import assert_close, bf16, f16, f32, random, refused, run, wide
from support.ops_support import checked_on_a_small_card as checked_on_a_small_card


def reference(q, k, v, d_out, causal, scale):
    """The result, the logarithm of each denominator, and the three gradients."""
    group, shared = q.shape[1] // k.shape[1], k.shape[:2]
    q, d_out, k, v = wide(q), wide(d_out), wide(k).repeat(group, 1), wide(v).repeat(group, 1)
    seen = np.tri(q.shape[2], k.shape[2], k.shape[2] - q.shape[2] if causal else k.shape[2], bool)
    scores = np.where(seen, q @ k.swapaxes(2, 3) * scale, -np.inf)
    lse = np.logaddexp.reduce(scores, -1)
    weights = np.exp(scores - np.where(np.isinf(lse), 0, lse)[..., None])
    d_weights = d_out @ v.swapaxes(2, 3)
    d_scores = weights * (d_weights - (weights * d_weights).sum(-1, keepdims=True)) * scale
    dk, dv = d_scores.swapaxes(2, 3) @ q, weights.swapaxes(2, 3) @ d_out
    return weights @ v, lse, (d_scores @ k, *(x.reshape(*shared, group, *x.shape[2:]).sum(2) for x in (dk, dv)))


@pytest.mark.parametrize(
    ("heads", "kv_heads", "queries", "keys", "dim", "value_dim", "causal", "scale", "dtype"),
    [
        (4, 2, 150, 70, 128, 128, True, 0.1, bf16),  # the first queries see no key
        (1, 1, 67, 130, 180, 128, False, -0.1, f16),
        (2, 1, 200, 150, 256, 256, True, 0.1, bf16),
        (1, 1, 70, 140, 255, 251, False, 0.1, f16),  # the widest tiles, on rows that TMA cannot serve
        (3, 1, 40, 75, 24, 40, True, 0.3, f32),
    ],
)
def test_gradients(device, heads, kv_heads, queries, keys, dim, value_dim, causal, scale, dtype):
    q, d_out = random((2, heads, queries, dim), dtype), random((2, heads, queries, value_dim), dtype, 3)
    k, v = random((2, kv_heads, keys, dim), dtype, 1), random((2, kv_heads, keys, value_dim), dtype, 2)
    out, lse, expected = reference(q, k, v, d_out, causal, scale)
    results = run(
        device, attention_backward, q, k, v, out.astype(dtype), lse.astype(f32), d_out, causal=causal, scale=scale
    )
    for result, gradient in zip(results, expected, strict=True):
        assert result.dtype == dtype
        assert_close(result, gradient, slack=max(float(ml_dtypes.finfo(dtype).eps), 1e-5))


def test_saved_arrays_of_another_shape():
    x = np.ones((1, 2, 3, 32), f16)
    with refused("`lse`", (1, 2), (1, 2, 3)):
        attention_backward(x, x, x, x, np.ones((1, 2), f32), x)
