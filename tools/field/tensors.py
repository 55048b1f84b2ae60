"""Inputs and outputs for the cases."""

import torch

FP8 = torch.float8_e4m3fn


def half(small: bool) -> torch.dtype:
    """Small sizes use f16, since Triton's interpreter has no bf16 arithmetic."""
    return torch.float16 if small else torch.bfloat16


def randn(shape: tuple[int, ...], dev: str, dtype: torch.dtype, scale: float = 1.0) -> torch.Tensor:
    return (torch.randn(shape, device=dev) * scale).to(dtype)


def zeros(shape: tuple[int, ...], dev: str, dtype: torch.dtype) -> torch.Tensor:
    return torch.zeros(shape, device=dev, dtype=dtype)


def blank(like: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
    return torch.zeros_like(like, dtype=dtype)


def backed(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor itself, or for one on the meta device, untouched host memory with its layout, to compile for."""
    if not tensor.is_meta:
        return tensor
    memory = torch.empty(tensor.untyped_storage().nbytes() // tensor.element_size(), dtype=tensor.dtype)
    return memory.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
