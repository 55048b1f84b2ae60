"""The names of the language that `tileir` exports."""

from tileir.language import fast
from tileir.language.arithmetic import absolute as abs
from tileir.language.arithmetic import cdiv, maximum, minimum, where
from tileir.language.assembly import inline_ptx
from tileir.language.bits import clz, mulhi, popcount
from tileir.language.flow.loops import static_range
from tileir.language.flow.rewrite import function
from tileir.language.gathering import bincount, take_along_axis
from tileir.language.grid import assume, block_id, grid_size
from tileir.language.mathematics import (
    acos,
    asin,
    atan,
    atan2,
    ceil,
    clip,
    copysign,
    cos,
    cosh,
    erf,
    exp,
    exp2,
    expm1,
    floor,
    fma,
    isfinite,
    isinf,
    isnan,
    lgamma,
    log,
    log1p,
    log2,
    round,
    rsqrt,
    sigmoid,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    trunc,
)
from tileir.language.matrix import dot
from tileir.language.ordering import argsort, sort, topk
from tileir.language.partitioning import Level, Partitioning, scale_tile
from tileir.language.philox import rand, rand4x, randn, randn4x, random_bits, random_bits4x
from tileir.language.printing import print
from tileir.language.rearrange import arange, concatenate, full, full_like, stack, zeros, zeros_like
from tileir.language.reductions import (
    all,
    any,
    argmax,
    argmin,
    cumprod,
    cumsum,
    max,
    mean,
    min,
    prod,
    reduce,
    scan,
    sum,
)
from tileir.language.tile import Tile
from tileir.language.views.calls import computed, sink
from tileir.language.views.custom import Layout, Static
from tileir.language.views.hardware import barrier, shared
from tileir.language.views.packed import packed
from tileir.language.views.sources import view
from tileir.language.views.view import View, ViewMut

__all__ = [
    "Layout", "Level", "Partitioning", "Static", "Tile", "View", "ViewMut", "abs", "acos", "all", "any", "arange",
    "argmax", "argmin", "argsort", "asin", "assume", "atan", "atan2", "barrier", "bincount", "block_id", "cdiv", "ceil",
    "clip", "clz", "computed", "concatenate", "copysign", "cos", "cosh", "cumprod", "cumsum", "dot", "erf", "exp",
    "exp2", "expm1", "fast", "floor", "fma", "full", "full_like", "function", "grid_size", "inline_ptx", "isfinite",
    "isinf", "isnan", "lgamma", "log", "log1p", "log2", "max", "maximum", "mean", "min", "minimum", "mulhi", "packed",
    "popcount", "print", "prod", "rand", "rand4x", "randn", "randn4x", "random_bits", "random_bits4x", "reduce",
    "round", "rsqrt", "scale_tile", "scan", "shared", "sigmoid", "sin", "sinh", "sink", "sort", "sqrt", "stack",
    "static_range", "sum", "take_along_axis", "tan", "tanh", "topk", "trunc", "view", "where", "zeros", "zeros_like",
]  # fmt: skip
