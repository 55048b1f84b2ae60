"""ti.ops.attention on split, paged and packed keys, in windows and under users' functions, against NumPy in f64."""

import itertools

import numpy as np
import pytest

import tileir as ti

from support.ops_support import assert_close, f16, f32, random, refused, run, wide
from support.ops_support import checked_on_a_small_card as checked_on_a_small_card


def reference(q, k, v, change=lambda scores, head, query, key: scores):
    """One sequence's result and log-denominators. `change` hides a key by making its score -inf."""
    (heads, queries, dim), keys = q.shape, k.shape[1]
    k, v = (wide(x).repeat(heads // len(x), 0) for x in (k, v))
    head, query, key = np.ogrid[:heads, keys - queries : keys, :keys]
    scores = change(wide(q) @ k.swapaxes(1, 2) * dim**-0.5, head, query, key)
    lse = np.logaddexp.reduce(scores, -1, initial=-np.inf)
    return np.exp(scores - np.where(np.isinf(lse), 0, lse)[..., None]) @ v, lse


def within(before, after):
    return lambda scores, head, query, key: np.where((key >= query - before) & (key <= query + after), scores, -np.inf)


def assert_attends(device, q, k, v, expected, axis=None, **keywords):
    """`expected` has each sequence's pair, to be stacked as a batch, or packed along `axis`."""
    lse = device.put(np.full(q.shape[:3], np.nan, f32))
    result = run(device, ti.ops.attention, q, k, v, lse=lse, **keywords)
    out, logs = (np.stack(parts) if axis is None else np.concatenate(parts, axis)[None] for parts in zip(*expected))
    assert_close(result, out, slack=1e-3)
    assert_close(device.get(lse), logs)


def fails(device, message, *args, **keywords):
    with pytest.raises(ti.KernelAssertionError) as caught:
        run(device, ti.ops.attention, *args, **keywords)
        ti.synchronize()
    assert caught.value.message.startswith(f"attention: {message}")


def test_decoding_from_pages_in_a_window(device):
    """Three heads share the rows of a block, the keys are split, and pages that are not in use may be anything."""
    lengths, window = np.array([790, 0, 1, 333], np.int32), 600
    q, table = random((4, 3, 2, 32), f16), np.random.default_rng(0).permutation(200).reshape(4, 50).astype(np.int32)
    k, v = (random((200, 16, 1, 32), f16, seed).transpose(0, 2, 1, 3) for seed in (1, 2))
    expected = []
    for sequence, length in enumerate(lengths):
        keys, values = (x[table[sequence], 0].reshape(1, -1, 32)[:, :length] for x in (k, v))
        expected.append(reference(q[sequence], keys, values, within(window - 1, 0)))
        for x in k, v:
            x[table[sequence, length // 16], 0, length % 16 :] = np.nan
        table[sequence, ti.cdiv(int(length), 16) :] = -1
    table[0, : (790 - 1 - window) // 16] = 999
    settings = {"causal": True, "window": window, "page_table": table}
    assert_attends(device, q, k, v, expected, kv_lens=lengths, **settings)

    for length in 801, -1:
        fails(device, f"kv_lens[1] is {length}", q, k, v, kv_lens=np.array([790, length, 1, 333], np.int32), **settings)
    for page in 200, -1:
        table[3, 20] = page
        fails(device, f"page_table[3, 20] is {page}, and `k` has 200 pages", q, k, v, kv_lens=lengths, **settings)


def test_packed_sequences_in_a_window_on_both_sides(device):
    q_ends, kv_ends = np.array([200, 200, 205, 333], np.int32), np.array([300, 310, 310, 400], np.int32)
    q, k, v = random((1, 2, 340, 32), f16), random((1, 1, 410, 32), f16, 1), random((1, 1, 410, 32), f16, 2)
    k[:, :, 300:310] = v[:, :, 300:310] = k[:, :, 400:] = v[:, :, 400:] = np.nan  # no query has these keys
    queries, keys = itertools.pairwise([0, *q_ends, 340]), itertools.pairwise([0, *kv_ends, 400])
    expected = [
        reference(q[0, :, slice(*own)], k[0, :, slice(*seen)], v[0, :, slice(*seen)], within(49, 49))
        for own, seen in zip(queries, keys)
    ]
    assert_attends(device, q, k, v, expected, axis=1, q_ends=q_ends, kv_ends=kv_ends, window=50)

    beyond = np.array([300, 310, 310, 411], np.int32)
    fails(device, "kv_ends[3] is 411", q, k, v, q_ends=q_ends, kv_ends=beyond, window=50)
    falling = np.array([200, 200, 199, 199], np.int32)
    fails(device, "q_ends[2] is 199, and must be from 200", q, k, v, q_ends=falling, kv_ends=kv_ends, window=50)


def test_functions_of_the_score_and_the_position(device):
    """Packed queries meet a cache with lengths. No query sees the keys from 128 to 512, whose tiles hold NaN."""
    q_ends, lengths = np.array([40, 43], np.int32), np.array([700, 130], np.int32)
    q, k, v = random((1, 4, 43, 32), f16), random((2, 2, 700, 32), f16, 1), random((2, 2, 700, 32), f16, 2)
    slopes, documents = np.array([0.01, 0.02, 0, 0.005], f32), np.zeros((2, 700), np.int32)
    documents[0, 120:530], documents[1, 128:] = 1, 2

    def expected(sequence, own):
        def change(scores, head, query, key):
            seen = (documents[sequence, query] == documents[sequence, key]) & (key <= query)
            return np.where(seen, 2 * np.tanh(scores / 2) + slopes[head] * (key - query) + sequence, -np.inf)

        return reference(q[0, :, own], *(x[sequence, :, : lengths[sequence]] for x in (k, v)), change)

    slope_view, document_view = ti.view(device.put(slopes)), ti.view(device.put(documents))

    def capped_alibi(score, sequence, head, query, key):
        return 2 * ti.tanh(score / 2) + slope_view.read_checked((head,)) * (key - query) + sequence

    def same_document(sequence, query, key):
        return document_view.read_checked((sequence, query)) == document_view.read_checked((sequence, key))

    pairs = [expected(0, slice(40)), expected(1, slice(40, 43))]
    v[0, :, 128:512] = np.nan
    functions = {"score_fn": capped_alibi, "mask_fn": same_document}
    assert_attends(device, q, k, v, pairs, axis=1, causal=True, q_ends=q_ends, kv_lens=lengths, **functions)


def test_refusals():
    x, ends = np.ones((1, 1, 3, 32), f16), np.array([1, 3])
    for keywords, *parts in [
        ({"window": 0}, "`window`", "not 0"),
        ({"window": (4, 0)}, "`window`", "(4, 0)"),
        ({"q_ends": ends}, "2 sequences", "kv_ends"),
        ({"q_ends": ends * 1.0}, "`q_ends`", "f64"),
        ({"q_ends": ends, "kv_ends": ends[:1]}, "`kv_ends`", (2,), (1,)),
        ({"q_ends": ends, "kv_ends": ends, "kv_lens": ends}, "no `kv_lens`"),
        ({"page_table": ends}, "`page_table`", "(1, pages)"),
        ({"score_fn": 3}, "`score_fn`", "3 is not a callable"),
        ({"mask_fn": lambda batch, head, query, key: True}, "`mask_fn`", "(sequence, query, key)"),
    ]:
        with refused(*parts):
            ti.ops.attention(x, x, x, **keywords)
    out = ti.view(np.empty_like(x))
    with refused("`mask_fn`", "overlaps"):
        ti.ops.attention(x, x, x, mask_fn=lambda s, query, key: out.read_checked((0, 0, query, key)) > 0, out=out)
    with pytest.raises(ti.CompileError, match="`mask_fn` must return bools, not i64"):
        ti.ops.attention(x, x, x, mask_fn=lambda sequence, query, key: query - key)
