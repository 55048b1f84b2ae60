"""Counter-based random numbers: Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011).

The key is the 64 bits of `seed`, and the counter those of an offset. The streams are the same as Triton's.
"""

from __future__ import annotations

import math
from typing import Any

from tileir import dtypes
from tileir.errors import CompileError
from tileir.language.arithmetic import maximum
from tileir.language.mathematics import cos, log, sin, sqrt
from tileir.language.tile import Tile, as_tile, broadcast_shapes, describe

Four = tuple[Tile, Tile, Tile, Tile]

_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_UNIFORM_STEP = 2.0**-31 * (1 - 2.0**-24)
"""The greatest f32 that keeps 2^31 of them below 1."""
_LEAST_UNIFORM = 1e-7
"""Keeps the logarithm of a uniform finite, and a normal within 5.7 standard deviations."""


def _halves(wide: Tile) -> tuple[Tile, Tile]:
    return wide.astype(dtypes.u32), (wide >> 32).astype(dtypes.u32)


def _words(value: Any, name: str, what: str) -> tuple[Tile, Tile]:
    tile = as_tile(value, what)
    if not tile.dtype.is_integer:
        raise CompileError(f"{what}: `{name}` must hold integers, and it is {describe(value)}")
    return _halves(tile.astype(dtypes.u64))


def _philox(seed: Any, offsets: Any, what: str) -> Four:
    key, zero = _words(seed, "seed", what), as_tile(0, what).astype(dtypes.u32)
    counter = *_words(offsets, "offsets", what), zero, zero
    broadcast_shapes(what, key[0].shape, counter[0].shape)
    for _ in range(_ROUNDS):
        low0, high0 = _halves(counter[0].astype(dtypes.u64) * _MULTIPLIERS[0])
        low1, high1 = _halves(counter[2].astype(dtypes.u64) * _MULTIPLIERS[1])
        counter = high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0
        key = key[0] + _KEY_STEPS[0], key[1] + _KEY_STEPS[1]
    return counter


def _uniform(word: Tile) -> Tile:
    signed = word.bitcast(dtypes.i32)
    return (signed ^ signed >> 31).astype(dtypes.f32) * _UNIFORM_STEP


def _normals(first: Tile, second: Tile) -> tuple[Tile, Tile]:
    """Box and Muller's transform."""
    radius, angle = sqrt(-2 * log(maximum(_uniform(first), _LEAST_UNIFORM))), math.tau * _uniform(second)
    return radius * cos(angle), radius * sin(angle)


def random_bits(seed: Any, offsets: Any) -> Tile:
    """32 random bits, as u32, for each offset: the first word of Philox with key `seed` and counter `offset`."""
    return _philox(seed, offsets, "random_bits")[0]


def rand(seed: Any, offsets: Any) -> Tile:
    """An f32 for each offset, uniform from 0 up to but not including 1."""
    return _uniform(_philox(seed, offsets, "rand")[0])


def randn(seed: Any, offsets: Any) -> Tile:
    """An f32 for each offset, normal with mean 0 and variance 1."""
    return _normals(*_philox(seed, offsets, "randn")[:2])[0]


def random_bits4x(seed: Any, offsets: Any) -> Four:
    """All four words of Philox, at the cost of one. The first is that of `random_bits`."""
    return _philox(seed, offsets, "random_bits4x")


def rand4x(seed: Any, offsets: Any) -> Four:
    """Four independent uniform tiles from one run of Philox. The first is that of `rand`."""
    a, b, c, d = map(_uniform, _philox(seed, offsets, "rand4x"))
    return a, b, c, d


def randn4x(seed: Any, offsets: Any) -> Four:
    """Four independent normal tiles from one run of Philox. The first is that of `randn`."""
    a, b, c, d = _philox(seed, offsets, "randn4x")
    return *_normals(a, b), *_normals(c, d)
