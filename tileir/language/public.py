"""The names of the language that `tileir` exports."""

from tileir.language import fast
from tileir.language.arithmetic import absolute as abs
from tileir.language.arithmetic import cdiv, maximum, minimum, where
from tileir.language.flow.loops import static_range
from tileir.language.flow.rewrite import function
from tileir.language.gathering import bincount, take_along_axis
from tileir.language.grid import assume, block_id, grid_size
from tileir.language.mathematics import cos, erf, exp, exp2, floor, fma, log, log2, rsqrt, sin, sqrt, tanh
from tileir.language.matrix import dot
from tileir.language.ordering import argsort, sort, topk
from tileir.language.partitioning import Level, Partitioning, scale_tile
from tileir.language.philox import random_bits
from tileir.language.printing import print
from tileir.language.rearrange import arange, concatenate, full, stack, zeros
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
    "Layout", "Level", "Partitioning", "Static", "Tile", "View", "ViewMut", "abs", "arange", "argmax", "argmin",
    "assume", "barrier", "block_id", "cdiv", "computed", "concatenate", "cos", "cumsum", "dot", "erf", "exp", "exp2",
    "fast", "floor", "fma", "full", "function", "grid_size", "log", "log2", "max", "maximum", "min", "minimum",
    "packed", "print", "random_bits", "reduce", "rsqrt", "scale_tile", "scan", "shared", "sin", "sink", "sqrt", "stack",
    "static_range", "sum", "tanh", "view", "where", "zeros",
    "all", "any", "argsort", "bincount", "cumprod", "mean", "prod", "sort", "take_along_axis", "topk",
]  # fmt: skip
