"""The kernel library. Every op takes any array or view, reads it as `read_checked` does, and returns `out`."""

from tileir.ops.attention import attention
from tileir.ops.conv import conv2d
from tileir.ops.copy import copy
from tileir.ops.grouped_matmul import grouped_matmul
from tileir.ops.matmul import matmul
from tileir.ops.norms import layer_norm, rms_norm
from tileir.ops.quantize import quantize
from tileir.ops.reductions import argmax, max, sum
from tileir.ops.softmax import softmax
from tileir.ops.topk import topk

__all__ = [
    "argmax",
    "attention",
    "conv2d",
    "copy",
    "grouped_matmul",
    "layer_norm",
    "matmul",
    "max",
    "quantize",
    "rms_norm",
    "softmax",
    "sum",
    "topk",
]
