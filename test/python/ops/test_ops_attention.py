"""ti.ops.attention against NumPy in f64."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest

import tileir as ti
from tileir.ops.attention_plans import Problem, choose_plan

from support.ops_support import assert_close, bf16, f16, f32, random, refused, run, wide
from support.ops_support import checked_on_a_small_card as checked_on_a_small_card


def reference(q, k, v, causal=False, scale=None, kv_lens=None):
    """The result, and the logarithm of each denominator."""
    out, lse = np.zeros((*q.shape[:3], v.shape[3])), np.full(q.shape[:3], -np.inf)
    for batch, head, query in np.ndindex(q.shape[:3]):
        length = k.shape[2] if kv_lens is None else int(np.clip(kv_lens[batch], 0, k.shape[2]))
        seen = length - (q.shape[2] - 1 - query) if causal else length
        if seen > 0:
            keys, values = (wide(x[batch, head * k.shape[1] // q.shape[1], :seen]) for x in (k, v))
            scores = keys @ wide(q[batch, head, query]) * (q.shape[3] ** -0.5 if scale is None else scale)
            lse[batch, head, query] = total = np.logaddexp.reduce(scores)
            out[batch, head, query] = np.exp(scores - total) @ values
    return out, lse


def assert_attended(result, expected):
    """The weights are rounded to the operands' type before they meet the values."""
    assert_close(result, expected, slack=max(float(ml_dtypes.finfo(result.dtype).eps), 1e-5))


def before_nans(array):
    """The same values, in memory that holds NaN just past each head's last token."""
    memory = np.full((*array.shape[:2], array.shape[2] + 130, array.shape[3]), np.nan, array.dtype)
    memory[:, :, : array.shape[2]] = array
    return memory[:, :, : array.shape[2]]


@pytest.mark.parametrize(
    ("heads", "kv_heads", "queries", "keys", "dim", "causal", "dtype"),
    [
        (2, 2, 260, 300, 128, True, bf16),
        (4, 2, 200, 130, 64, False, f16),
        (6, 2, 130, 500, 64, False, bf16),  # steps of 256 keys
        (6, 2, 130, 380, 64, False, bf16),  # and of 192
        (6, 3, 1, 700, 128, False, bf16),  # decoding in one share
        (2, 1, 150, 70, 80, True, f16),  # the first queries see no key
        (5, 1, 70, 150, 256, False, bf16),
        (3, 3, 1, 257, 32, True, bf16),
        (2, 1, 70, 45, 40, True, f32),
        (1, 1, 33, 40, 256, False, f32),
    ],
)
def test_attention(device, heads, kv_heads, queries, keys, dim, causal, dtype):
    q = random((1, heads, queries, dim), dtype)
    k, v = (before_nans(random((1, kv_heads, keys, dim), dtype, seed)) for seed in (1, 2))
    result = run(device, ti.ops.attention, q, k, v, causal=causal)
    assert result.dtype == dtype
    assert_attended(result, reference(q, k, v, causal)[0])


@pytest.mark.parametrize("causal", [False, True])
def test_lengths_hide_what_lies_past_them(device, causal):
    lengths = np.array([131, 0, 3, 128, 999, -5], np.int32)
    q, k, v = random((6, 2, 5, 64), f16), random((6, 1, 140, 64), f16, 1), random((6, 1, 140, 32), f16, 2)
    for batch, length in enumerate(lengths):
        k[batch, :, max(length, 0) :] = v[batch, :, max(length, 0) :] = np.nan
    lse = device.put(np.full((6, 2, 5), np.nan, f32))
    result = run(device, ti.ops.attention, q, k, v, causal=causal, kv_lens=lengths, lse=lse)
    expected, expected_lse = reference(q, k, v, causal, kv_lens=lengths)
    assert_attended(result, expected)
    assert_close(device.get(lse), expected_lse)


@pytest.mark.parametrize("scale", [0, 30.0, -0.5])
def test_scale_on_token_major_memory(device, scale):
    q, k, v = (random((2, 40, 2, 32), f16, seed).transpose(0, 2, 1, 3) for seed in range(3))
    assert_attended(
        run(device, ti.ops.attention, q, k, v, causal=True, scale=scale), reference(q, k, v, True, scale)[0]
    )


@dataclass(frozen=True)
class Paged(ti.Layout):
    table: ti.View
    tokens: int

    def shape(self):
        return self.table.shape[0], 1, self.tokens, 64

    def to_source(self, batch, head, token, d):
        return self.table.read_masked((batch, token // 16), fill=-1), token % 16, d


def test_paged_keys_and_values(device):
    q, pools = random((2, 2, 3, 64), bf16), [random((9, 16, 64), bf16, seed) for seed in (1, 2)]
    table = np.array([[7, 0, 3], [2, 8, 5]], np.int32)
    layout = Paged(ti.view(device.put(table)), 41)
    k, v = (ti.view(device.put(pool)).with_layout(layout) for pool in pools)
    gathered = [pool[table].reshape(2, 1, 48, 64)[:, :, :41] for pool in pools]
    assert_attended(run(device, ti.ops.attention, q, k, v), reference(q, *gathered)[0])


def test_decoding_from_a_cache_of_wide_integers(device):
    q, (k, v) = (
        random((1, 6, 1, 128), bf16),
        (random((1, 3, 300, 128), seed=n).round().astype(np.int64) for n in (1, 2)),
    )
    assert_attended(run(device, ti.ops.attention, q, k, v), reference(q, k, v)[0])


def test_decoding_splits_keys_for_idle_sms_and_for_long_caches_of_unknown_use():
    def shares(sequences, keys, has_unknown_lengths=False):
        problem = Problem(sequences, 32, 8, 1, keys, 128, 128, ti.bf16, True, has_unknown_lengths, True, False)
        return choose_plan(problem, 132, True).shares

    assert (shares(1, 30_000), shares(1, 600), shares(10, 30_000)) == (16, 2, 1)
    assert (shares(10, 3000, True), shares(10, 30_000, True)) == (1, 4)


def test_empty(device, checker):
    q = np.ones((1, 2, 3, 32), f16)
    np.testing.assert_array_equal(run(device, ti.ops.attention, q, q[:, :, :0], q[:, :, :0]), np.zeros_like(q))
    assert run(device, ti.ops.attention, q[:, :, :0], q, q).shape == (1, 2, 0, 32)
    assert run(device, ti.ops.attention, q[:0], q[:0], q[:0]).shape == (0, 2, 3, 32)


@pytest.mark.parametrize(
    ("q", "k", "v", "rule"),
    [
        ((2, 3, 32), (2, 3, 32), (2, 3, 32), "(batch, heads, tokens, dim)"),
        ((1, 2, 3, 32), (1, 2, 4, 32), (1, 2, 5, 32), "tokens"),
        ((1, 2, 3, 32), (1, 2, 4, 64), (1, 2, 4, 64), "batch and dim"),
        ((1, 3, 3, 32), (1, 2, 4, 32), (1, 2, 4, 32), "multiple"),
        ((1, 1, 3, 320), (1, 1, 4, 320), (1, 1, 4, 32), "at most 256"),
    ],
)
def test_mismatched_shapes(q, k, v, rule):
    with refused(q, k, v, rule):
        ti.ops.attention(*(np.ones(shape, f16) for shape in (q, k, v)))


def test_other_refusals():
    x = np.ones((2, 1, 3, 32), f32)
    with refused("kv_lens", (2,), (3,)):
        ti.ops.attention(x, x, x, kv_lens=np.ones(3, np.int32))
    with refused("lse", (2, 1, 3), (2, 3)):
        ti.ops.attention(x, x, x, lse=np.ones((2, 3), f32))
    with refused("f64"):
        ti.ops.attention(wide(x), x, x)
