"""Python kernels for NVIDIA GPUs, in which views carry the indexing and the bounds."""

import importlib as _importlib
import typing as _typing
from math import inf, nan

from tileir.dtypes import DType, bf16, bool, e4m3, e5m2, e8m0, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64
from tileir.errors import (
    CompileError,
    DeadlockError,
    KernelAssertionError,
    LaunchError,
    OutOfBoundsError,
    RaceError,
    TileError,
)

if _typing.TYPE_CHECKING:
    from tileir import experimental, ops
    from tileir import nn as nn
    from tileir.drawing import draw
    from tileir.frameworks.jax_op import jax_op
    from tileir.frameworks.torch_ops import torch_op
    from tileir.language.public import *  # noqa: F403
    from tileir.runtime import Kernel, checking, compile, device, has_gpu, kernel, synchronize, to_device
    from tileir.runtime.saved import load
    from tileir.tuning import autotune

    __version__: str

_ELSEWHERE = {"draw": "tileir.drawing", "load": "tileir.runtime.saved", "torch_op": "tileir.frameworks.torch_ops"}
_ELSEWHERE |= {"autotune": "tileir.tuning", "jax_op": "tileir.frameworks.jax_op"}
_RUNTIME = ("Kernel", "checking", "compile", "device", "has_gpu", "kernel", "synchronize", "to_device")

__all__ = [  # noqa: F405
    "Kernel", "checking", "compile", "device", "has_gpu", "kernel", "synchronize", "to_device",
    "draw", "load", "torch_op", "jax_op",
    "CompileError", "DeadlockError", "KernelAssertionError", "LaunchError", "OutOfBoundsError", "RaceError",
    "TileError",
    "DType", "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64", "e4m3", "e5m2",
    "e8m0", "inf", "nan",
    "Tile", "function", "static_range", "block_id", "grid_size", "assume", "cdiv", "print",
    "zeros", "full", "arange", "concatenate", "stack", "where", "minimum", "maximum", "abs", "exp", "exp2", "log",
    "log2", "sqrt", "rsqrt", "tanh", "erf", "sin", "cos", "floor", "fma", "fast", "random_bits",
    "acos", "asin", "atan", "atan2", "ceil", "clip", "copysign", "cosh", "expm1", "isfinite", "isinf", "isnan",
    "lgamma", "log1p", "round", "sigmoid", "sinh", "tan", "trunc", "clz", "mulhi", "popcount", "full_like",
    "zeros_like", "inline_ptx", "rand", "rand4x", "randn", "randn4x", "random_bits4x",
    "sum", "max", "min", "argmax", "argmin", "cumsum", "reduce", "scan", "dot",
    "prod", "mean", "any", "all", "cumprod", "sort", "argsort", "topk", "take_along_axis", "bincount",
    "View", "ViewMut", "view", "Layout", "Static", "computed", "sink", "packed", "Partitioning", "Level", "scale_tile",
    "shared", "barrier", "ops", "autotune", "experimental",
]  # fmt: skip

# What to write in place of the names of Triton, NumPy and PyTorch.
_SPELLINGS = {
    name: f"use {ours}"
    for names, ours in {
        "float16 half": "ti.f16", "bfloat16": "ti.bf16", "float32 float": "ti.f32", "float64 double": "ti.f64",
        "int8": "ti.i8", "int16": "ti.i16", "int32 int": "ti.i32", "int64 long": "ti.i64", "int1 bool_": "ti.bool",
        "uint8": "ti.u8", "uint16": "ti.u16", "uint32": "ti.u32", "uint64": "ti.u64", "dtype": "ti.DType",
        "float8e4nv float8_e4m3fn": "ti.e4m3", "float8e5 float8_e5m2": "ti.e5m2", "float8_e8m0fnu": "ti.e8m0",
        "jit": "@ti.kernel, or @ti.function on a helper", "constexpr": "a keyword-only parameter",
        "Config": "a dict for each configuration of ti.autotune", "tensor Tensor": "ti.View, or ti.Tile for a value",
        "program_id": "ti.block_id", "num_programs": "ti.grid_size", "range": "Python's range",
        "store": "a view's write_checked(pos, tile)",
        "make_block_ptr make_tensor_descriptor advance": "a view's read_checked(pos, shape)",
        "atomic_add": "a view's atomic_add", "atomic_max": "a view's atomic_max", "atomic_min": "a view's atomic_min",
        "atomic_cas": "a view's atomic_cas", "atomic_xchg": "a view's atomic_exchange",
        "atomic_and": "a view's atomic_and", "atomic_or": "a view's atomic_or", "atomic_xor": "a view's atomic_xor",
        "static_assert device_assert": "assert", "static_print": "Python's print", "device_print": "ti.print",
        "multiple_of": "ti.assume(n, multiple_of=...)", "next_power_of_2": "the extent itself, as a tile may have any",
        "cast": "t.astype(dtype)", "trans transpose": "t.T", "permute": "t.permute(*axes)",
        "reshape ravel": "t.reshape(shape)", "broadcast_to": "t.broadcast_to(shape)", "expand_dims": "t[:, None]",
        "gather take take_along_dim": "ti.take_along_axis", "histogram histc": "ti.bincount", "flip": "t[::-1]",
        "cat": "ti.concatenate", "join": "ti.stack", "associative_scan": "ti.scan", "matmul mm": "ti.dot",
        "ones": "ti.full", "ones_like": "ti.full_like", "inline_asm_elementwise": "ti.inline_ptx",
        "absolute": "ti.abs", "amax": "ti.max", "amin": "ti.min", "pow power": "`**`",
        "relu": "ti.maximum(t, 0)", "rint around": "ti.round", "umulhi": "ti.mulhi", "gammaln": "ti.lgamma",
        "arcsin": "ti.asin", "arccos": "ti.acos", "arctan": "ti.atan", "arctan2": "ti.atan2",
        "clamp": "ti.clip", "popc bitwise_count": "ti.popcount", "masked_fill": "ti.where",
        "randint": "ti.random_bits", "randint4x philox": "ti.random_bits4x",
        "math libdevice extra": "ti.exp and the like, or ti.fast",
        "top_k": "ti.topk", "bitonic_merge": "ti.sort", "bmm": "ti.dot", "dot_scaled": "ti.dot and ti.packed",
        "xor_sum": "ti.reduce(t, operator.xor)", "reduce_or": "ti.reduce(t, operator.or_), or ti.any",
        "split": "t[..., 0], t[..., 1]", "interleave": "ti.stack([a, b], axis=-1), and then reshape",
        "div_rn": "`/`", "fdiv": "a * ti.fast.rcp(b)", "sqrt_rn": "ti.sqrt",
    }.items()
    for name in names.split()
}  # fmt: skip


def _version() -> str:
    """pyproject.toml states it. A checkout has that file, and an installation has metadata made from it."""
    import tomllib
    from importlib import metadata
    from pathlib import Path

    stated = Path(__file__).parent.with_name("pyproject.toml")
    project = tomllib.loads(stated.read_text(encoding="utf-8")).get("project", {}) if stated.is_file() else {}
    try:
        return project["version"] if project.get("name") == "tileir" else metadata.version("tileir")
    except metadata.PackageNotFoundError:
        raise AttributeError("this copy of tileir has no __version__: install it with pip.") from None


def _load(name: str) -> object:
    """The language needs MLIR and the runtime its native part, so each is imported when first used."""
    if name == "__version__":
        return globals().setdefault(name, _version())
    if name == "nn":  # not in `__all__`, since it imports PyTorch
        return _importlib.import_module("tileir.nn")
    if name not in __all__:
        remedy = f": {_SPELLINGS[name]}." if name in _SPELLINGS else ""
        raise AttributeError(f"module 'tileir' has no attribute {name!r}{remedy}")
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
