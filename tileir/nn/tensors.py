"""What the functions ask of their tensors, and how they cut them into rows.

Each function checks its arguments before it enters its custom op, where an error would name a line of PyTorch's.
"""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

import tileir as ti
from tileir.frameworks.operands import Shape
from tileir.ops.tiling import cdiv, covering

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_INDICES = (torch.uint8, torch.int32, torch.int64)
_WIDTHS = (64, 256, 1024, 4096)


def refusal(function: str, message: str) -> ti.LaunchError:
    return ti.LaunchError(f"ti.nn.{function}: {message}")


def _require(function: str, name: str, value: Any, dtypes: tuple[torch.dtype, ...], like: Any) -> None:
    if not isinstance(value, Tensor):
        raise refusal(function, f"`{name}` must be a torch tensor, not {type(value).__name__}")
    if value.dtype not in dtypes:
        raise refusal(function, f"`{name}` is {value.dtype}, and must be one of {', '.join(map(str, dtypes))}")
    if value.device != like.device:
        raise refusal(function, f"`{name}` is on {value.device}, and the other tensors are on {like.device}")


def require_floats(function: str, **tensors: Any) -> None:
    """They are floats of 16 bits or more, on the device of the first."""
    first = next(iter(tensors.values()))
    for name, value in tensors.items():
        _require(function, name, value, _FLOATS, first)


def require_indices(function: str, name: str, value: Any, like: Tensor) -> None:
    _require(function, name, value, _INDICES, like)


def require_vector(function: str, name: str, value: Any, like: Tensor, length: int) -> None:
    """`value` is `None`, or `length` floats on the device of `like`."""
    if value is not None:
        _require(function, name, value, _FLOATS, like)
        if value.shape != (length,):
            raise refusal(function, f"`{name}` has the shape {tuple(value.shape)}, and needs {(length,)}")


def require_constant(function: str, name: str, value: Tensor | None) -> None:
    if value is not None and value.requires_grad and torch.is_grad_enabled():
        raise refusal(function, f"`{name}` requires a gradient, and gets none. Pass `{name}.detach()`.")


def working_dtype(tensor: Tensor) -> torch.dtype:
    return torch.float64 if tensor.dtype == torch.float64 else torch.float32


def matrix(tensor: Tensor) -> Tensor:
    """All axes but the last as one."""
    return tensor.flatten(0, -2) if tensor.ndim > 1 else tensor.reshape(1, tensor.numel())


@functools.lru_cache(maxsize=1024)
def row_tiling(rows: int, columns: int, widest: int = 1024) -> tuple[Shape, Shape]:
    """A tile for a matrix, and the grid that covers it. The tile depends on the columns alone."""
    width = min(covering(columns, _WIDTHS), widest)
    height = max(2048 // width, 1)
    return (height, width), (cdiv(rows, height), cdiv(columns, width))
