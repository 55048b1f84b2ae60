"""Counter-based random numbers: Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011)."""

from __future__ import annotations

from typing import Any

from tileir import dtypes
from tileir.errors import CompileError
from tileir.language.tile import Tile, as_tile, describe

_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def _halves(wide: Tile) -> tuple[Tile, Tile]:
    return wide.astype(dtypes.u32), (wide >> 32).astype(dtypes.u32)


def _words(value: Any, name: str) -> tuple[Tile, Tile]:
    tile = as_tile(value, "random_bits")
    if not tile.dtype.is_integer:
        raise CompileError(f"random_bits: `{name}` must hold integers, and it is {describe(value)}")
    return _halves(tile.astype(dtypes.u64))


def random_bits(seed: Any, offsets: Any) -> Tile:
    """32 random bits, as u32, for each offset: the first word of Philox with key `seed` and counter `offset`."""
    key = _words(seed, "seed")
    counter: tuple[Any, ...] = (*_words(offsets, "offsets"), as_tile(0, "random_bits").astype(dtypes.u32), 0)
    for _ in range(_ROUNDS):
        low0, high0 = _halves(counter[0].astype(dtypes.u64) * _MULTIPLIERS[0])
        low1, high1 = _halves(counter[2].astype(dtypes.u64) * _MULTIPLIERS[1])
        counter = high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0
        key = key[0] + _KEY_STEPS[0], key[1] + _KEY_STEPS[1]
    return counter[0]
