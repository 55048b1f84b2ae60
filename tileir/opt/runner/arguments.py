"""A kernel's arguments, from the words of the command line."""

from __future__ import annotations

import json
import math
import re
from typing import Any

import numpy as np

from tileir.dialect.signature import Parameter
from tileir.dtypes import numpy_dtype
from tileir.opt.diagnostics import COMMAND_LINE, Diagnostic, Position, describe

_MADE = re.compile(r"(zeros|arange):(\d+(?:x\d+)*)")
_BOOLEANS = {"true": True, "false": False}


def value_of(word: str, parameter: Parameter, number: int) -> Any:
    dtype = parameter.dtype
    try:
        if parameter.shape is not None:
            return _array(word, numpy_dtype(dtype))
        return _BOOLEANS[word] if dtype.kind == "bool" else float(word) if dtype.is_float else int(word)
    except (KeyError, ValueError, TypeError, OverflowError, MemoryError):
        wanted = f"a scalar of {dtype}"
        if parameter.shape is not None:
            wanted = f"an array of {dtype}: FILE.npy, zeros:2x3, arange:2x3, or a list such as [1,2]"
        raise Diagnostic(COMMAND_LINE, f"argument {number} is '{word}', and must be {wanted}") from None


def _array(word: str, dtype: np.dtype) -> np.ndarray:
    if word.endswith(".npy"):
        return _load(word, dtype)
    if made := _MADE.fullmatch(word):
        shape = tuple(map(int, made[2].split("x")))
        return (
            np.zeros(shape, dtype) if made[1] == "zeros" else np.arange(math.prod(shape)).astype(dtype).reshape(shape)
        )
    listed = json.loads(word)
    array = np.array(listed, dtype)
    if dtype.kind in "biu" and array.tolist() != listed:
        raise ValueError(word)
    return array


def _load(path: str, dtype: np.dtype) -> np.ndarray:
    try:
        with open(path, "rb") as file:
            array = np.lib.format.read_array(file)
    except (OSError, ValueError) as failure:
        reason = failure.strerror if isinstance(failure, OSError) else describe(failure)
        raise Diagnostic(Position(path), f"cannot read the array: {reason}") from None
    if not is_numpys(dtype) and array.dtype == stored_as(dtype):
        return array.view(dtype)
    return array.astype(array.dtype.newbyteorder("="))


def is_numpys(dtype: np.dtype) -> bool:
    return dtype.type.__module__ == "numpy"


def stored_as(dtype: np.dtype) -> np.dtype:
    """The `.npy` format has no name for bf16 or fp8, and keeps them as plain bytes."""
    return dtype if is_numpys(dtype) else np.dtype(f"V{dtype.itemsize}")
