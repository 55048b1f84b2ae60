"""Python kernels for NVIDIA GPUs, in which views carry the indexing and the bounds."""

import importlib as _importlib
import typing as _typing
from math import inf, nan

from tileir.dtypes import DType, bf16, bool, e4m3, e5m2, e8m0, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64
from tileir.errors import CompileError, DeadlockError, LaunchError, OutOfBoundsError, RaceError, TileError

if _typing.TYPE_CHECKING:
    from tileir import experimental, ops
    from tileir.drawing import draw
    from tileir.language.public import *  # noqa: F403
    from tileir.runtime import Kernel, checking, compile, device, has_gpu, kernel, synchronize, to_device
    from tileir.runtime.saved import load
    from tileir.torch_ops import torch_op
    from tileir.tuning import autotune

_ELSEWHERE = {"draw": "tileir.drawing", "load": "tileir.runtime.saved", "torch_op": "tileir.torch_ops"}
_ELSEWHERE |= {"autotune": "tileir.tuning"}
_RUNTIME = ("Kernel", "checking", "compile", "device", "has_gpu", "kernel", "synchronize", "to_device")

__all__ = [  # noqa: F405
    "Kernel", "checking", "compile", "device", "has_gpu", "kernel", "synchronize", "to_device",
    "draw", "load", "torch_op",
    "CompileError", "DeadlockError", "LaunchError", "OutOfBoundsError", "RaceError", "TileError",
    "DType", "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64", "e4m3", "e5m2",
    "e8m0", "inf", "nan",
    "Tile", "function", "static_range", "block_id", "grid_size", "assume", "cdiv", "print",
    "zeros", "full", "arange", "concatenate", "stack", "where", "minimum", "maximum", "abs", "exp", "exp2", "log",
    "log2", "sqrt", "rsqrt", "tanh", "erf", "sin", "cos", "floor", "fma", "fast", "random_bits",
    "sum", "max", "min", "argmax", "argmin", "cumsum", "reduce", "scan", "dot",
    "View", "ViewMut", "view", "Layout", "Static", "computed", "sink", "packed", "Partitioning", "Level", "scale_tile",
    "shared", "barrier", "ops", "autotune", "experimental",
]  # fmt: skip


def _load(name: str) -> object:
    """The language needs MLIR and the runtime its native part, so each is imported when first used."""
    if name not in __all__:
        raise AttributeError(f"module 'tileir' has no attribute {name!r}")
    if name in ("ops", "experimental"):
        return _importlib.import_module(f"tileir.{name}")
    home = "tileir.runtime" if name in _RUNTIME else _ELSEWHERE.get(name, "tileir.language.public")
    module = _importlib.import_module(home)
    globals()[name] = value = getattr(module, name)
    return value


if not _typing.TYPE_CHECKING:  # a type checker would take any misspelt name for one that loads
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
