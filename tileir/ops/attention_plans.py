"""How attention is cut into blocks."""

from __future__ import annotations

import functools
from typing import NamedTuple

import tileir as ti
from tileir.frameworks.operands import Shape
from tileir.ops.attention_operands import HEAD_DIMS
from tileir.ops.tiling import SMS_THAT_SATURATE_MEMORY, cdiv, covering

SHARE_COUNTS = (4, 16, 64, 256)
"""What the shares of the keys are padded to when they are merged."""
_FEW_ROWS = (4, 8, 16, 32)
_MANY_KEYS = 2048
_LEAST_KEYS_PER_SHARE = 256
_SHARES_OF_UNKNOWN_LENGTHS, _KEYS_WORTH_EVENING_OUT, _BLOCKS_THAT_EVEN_OUT = 4, 4096, 12
_NARROW_STEP_COSTS = {128: 1.11, 192: 1.07, 256: 1.0}
"""For each key of a step, on heads of up to 64."""


class Problem(NamedTuple):
    sequences: int
    heads: int
    kv_heads: int
    queries: int
    """Of a sequence; the mean, if they are packed."""
    keys: int
    """That a query may see, likewise."""
    dim: int
    value_dim: int
    dtype: ti.DType
    causal: bool
    has_unknown_lengths: bool
    is_plain: bool
    """It has no pages, no window and no function of the user's."""
    converts: bool
    """An operand is a view, or has another type than `dtype`, which takes more registers and shared memory."""


class Plan(NamedTuple):
    tile: Shape
    """The rows and the keys of a step, and the padded head dimensions."""
    pack: int
    """The heads that share a block's rows, and so one reading of the keys."""
    shares: int
    """The blocks over which a row's keys are split."""
    stages: int | None = None


@functools.lru_cache(maxsize=1024)
def choose_plan(problem: Problem, sm_count: int, has_wgmma: bool) -> Plan:
    pack = problem.heads // problem.kv_heads if problem.queries < 64 else 1
    heads, rows = problem.sequences * problem.heads // pack, problem.queries * pack
    dims = covering(problem.dim, HEAD_DIMS), covering(problem.value_dim, HEAD_DIMS)
    bm, bn = _choose_step(problem, max(dims), rows > 64 and 2 * heads * cdiv(rows, 128) > sm_count, has_wgmma)
    if rows > _FEW_ROWS[-1]:
        shares = sm_count // max(heads * cdiv(rows, bm), 1)
        return Plan((bm, bn, *dims), pack, _limited(shares, problem.keys // (4 * _LEAST_KEYS_PER_SHARE)))

    bm, short_step = covering(rows, _FEW_ROWS), 32 if max(dims) > 128 else 64
    shares = _decoding_shares(problem, max(heads, 1), sm_count)
    has_short_shares = shares > 1 and heads < SMS_THAT_SATURATE_MEMORY * sm_count
    if has_short_shares or not has_wgmma or problem.dtype == ti.f32 or problem.converts:
        return Plan((bm, min(bn, short_step), *dims), pack, shares)
    # Two stages leave room for three blocks on an SM. That pays while all of the next launch fits beside this one.
    stages = 2 if max(dims) > 64 and 1 < heads * shares / sm_count <= 1.5 else 3
    return Plan((bm, 2 * short_step, *dims), pack, shares, stages)


def _choose_step(problem: Problem, dim: int, fills_the_card: bool, has_wgmma: bool) -> tuple[int, int]:
    """Its rows and its keys. Longer steps spread each one's waits over more work, but waste more of the last."""
    is_wide = dim > 128
    if problem.dtype == ti.f32:
        return 32 if is_wide else 64, 16 if is_wide and not has_wgmma else 32
    if not has_wgmma:  # a thread has fewer registers there, and a block may have only 99 KiB
        return 128 if fills_the_card and not is_wide else 64, 32 if is_wide else 64
    if dim > 64:
        longest = 160 if problem.keys >= _MANY_KEYS and problem.is_plain else 128
        return 128 if fills_the_card else 64, longest // 2 if is_wide else longest
    if not (fills_the_card and problem.is_plain) or problem.converts:
        return 64, 64 if problem.causal else 128  # the softmax sets the pace, and small blocks give it more warps

    def cost(step: int) -> float:
        """Under a causal mask a row sees half of the keys, and pays about a step for the diagonal."""
        keys = problem.keys / 2 + step if problem.causal else cdiv(problem.keys, step) * step
        return keys * _NARROW_STEP_COSTS[step]

    return 128, min(_NARROW_STEP_COSTS, key=cost)


def _decoding_shares(problem: Problem, blocks: int, sm_count: int) -> int:
    """Shares cost a second kernel, so keys are split only for idle SMs, or to even out long caches."""
    shares = 1 if blocks >= SMS_THAT_SATURATE_MEMORY * sm_count else sm_count // blocks
    if problem.has_unknown_lengths and blocks < _BLOCKS_THAT_EVEN_OUT * sm_count:  # the card waits for the longest
        shares = max(shares, min(cdiv(problem.keys, _KEYS_WORTH_EVENING_OUT), _SHARES_OF_UNKNOWN_LENGTHS))
    return _limited(shares, problem.keys // _LEAST_KEYS_PER_SHARE)


def _limited(shares: int, most: int) -> int:
    return max(min(shares, most, SHARE_COUNTS[-1]), 1)
