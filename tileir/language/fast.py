"""The hardware's approximations. They compute in f32, and may flush subnormals to zero."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tileir import dtypes
from tileir.errors import CompileError
from tileir.language.lazy import dialect
from tileir.language.promotion import Strength, settled
from tileir.language.tile import Tile, as_tile, convert, typed
from tileir.language.tracing import build

__all__ = ["cos", "exp", "exp2", "log", "log2", "rcp", "rsqrt", "sin", "sqrt", "tanh"]


def _approximation(name: str, instruction: str = "", before: float = 1, after: float = 1) -> Callable[[Any], Tile]:
    def function(x: Any) -> Tile:
        tile = as_tile(x, f"fast.{name}")
        dtype = settled(typed(tile)) if tile.dtype.is_float else dtypes.f32
        if dtype == dtypes.f64:
            raise CompileError(f"fast.{name} has no f64 form. Convert to f32 with astype, or use the exact function.")
        wide = tile.astype(dtypes.f32)
        value = (wide if before == 1 else wide * before)._use()
        value = build(dialect.approximate, value.type, value, instruction or name)
        wide = Tile(value, dtypes.f32, tile.shape, max(tile._strength, Strength.SCALAR))
        return convert(wide if after == 1 else wide * after, dtype)

    function.__name__ = function.__qualname__ = name
    return function


exp = _approximation("exp", "exp2", before=math.log2(math.e))
exp2 = _approximation("exp2")
log = _approximation("log", "log2", after=math.log(2))
log2 = _approximation("log2")
rcp = _approximation("rcp")
rsqrt = _approximation("rsqrt")
sqrt = _approximation("sqrt")
sin = _approximation("sin")
cos = _approximation("cos")
tanh = _approximation("tanh")
