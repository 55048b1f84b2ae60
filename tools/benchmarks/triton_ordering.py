"""Sorting, top-k and a histogram in Triton."""

import triton
import triton.language as tl


@triton.jit
def sort_rows(x, y, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    tl.store(y + at, tl.sort(tl.load(x + at), dim=1))


@triton.jit
def _flip_negative(bits):
    """A float's bits as an integer of the same order, and back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@triton.jit
def topk_by_network(x, values, indices, ROWS: tl.constexpr, WIDTH: tl.constexpr, K: tl.constexpr):
    """`tl.topk` gives no indices, so each goes below its key."""
    rows, columns = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None], tl.arange(0, WIDTH)[None, :]
    keys = _flip_negative(tl.load(x + rows * WIDTH + columns).to(tl.int32, bitcast=True))
    best = tl.topk((keys.to(tl.int64) << 32) | (WIDTH - 1 - columns), K, dim=1)
    at = rows * K + tl.arange(0, K)[None, :]
    tl.store(values + at, _flip_negative((best >> 32).to(tl.int32)).to(tl.float32, bitcast=True))
    tl.store(indices + at, WIDTH - 1 - (best & (WIDTH - 1)))


@triton.jit
def topk_by_rounds(x, values, indices, ROWS: tl.constexpr, WIDTH: tl.constexpr, K: tl.constexpr):
    """Takes the greatest `K` times. On integers, a warp's maximum or minimum is one instruction."""
    rows, columns = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None], tl.arange(0, WIDTH)[None, :]
    keys = _flip_negative(tl.load(x + rows * WIDTH + columns).to(tl.int32, bitcast=True))
    ranks, best, places = tl.arange(0, K)[None, :], tl.zeros((ROWS, K), tl.int32), tl.zeros((ROWS, K), tl.int32)
    for rank in tl.static_range(K):
        key = tl.max(keys, 1, keep_dims=True)
        place = tl.min(tl.where(keys == key, columns, WIDTH), 1, keep_dims=True)
        best, places = tl.where(ranks == rank, key, best), tl.where(ranks == rank, place, places)
        keys = tl.where(columns == place, -(2**31), keys)
    tl.store(values + rows * K + ranks, _flip_negative(best).to(tl.float32, bitcast=True))
    tl.store(indices + rows * K + ranks, places.to(tl.int64))


@triton.jit
def histogram(x, counts, BLOCK: tl.constexpr, STEPS: tl.constexpr, BINS: tl.constexpr):
    total = tl.zeros((BINS,), tl.int32)
    for step in range(STEPS):
        total += tl.histogram(tl.load(x + (tl.program_id(0) * STEPS + step) * BLOCK + tl.arange(0, BLOCK)), BINS)
    tl.atomic_add(counts + tl.arange(0, BINS), total, sem="relaxed")
