"""Rings, warp roles, asynchronous products, clusters and persistent blocks by hand, for Hopper.

This is the one part of the API that may still change between releases. docs/experimental.md is its manual.
"""

from tileir.language.experimental.products import Accumulator, accumulator, dot_async, wait_for_dots
from tileir.language.experimental.rings import Buffer, Ring, buffer, ring
from tileir.language.experimental.roles import split_roles

__all__ = [
    "Accumulator", "Buffer", "Ring", "accumulator", "buffer", "dot_async", "ring", "split_roles", "wait_for_dots",
]  # fmt: skip
