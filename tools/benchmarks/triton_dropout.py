"""Seeded dropout in Triton."""

import triton
import triton.language as tl


@triton.jit
def _drop(x, y, at, n, uniform, p):
    values = tl.load(x + at, mask=at < n)
    tl.store(y + at, tl.where(uniform > p, values / (1 - p), 0.0), mask=at < n)


@triton.jit
def dropout(x, y, n, p, seed, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    _drop(x, y, at, n, tl.rand(seed, at), p)


@triton.jit
def dropout4x(x, y, n, p, seed, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    a, b, c, d = tl.rand4x(seed, at)
    _drop(x, y, at, n, a, p)
    _drop(x + n, y + n, at, n, b, p)
    _drop(x + 2 * n, y + 2 * n, at, n, c, p)
    _drop(x + 3 * n, y + 3 * n, at, n, d, p)
