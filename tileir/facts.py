"""What a binary may assume of its arguments, and the options that it is compiled with."""

from __future__ import annotations

from dataclasses import dataclass

from tileir import targets


@dataclass(frozen=True)
class ArrayFacts:
    """The defaults assume nothing. Strides count bytes; those of axes with one element or none say nothing."""

    align: int = 1
    """A power of two, at most 16, that divides the base address and every stride but `unit_axis`'s."""
    unit_axis: int = -1
    """An axis whose elements are adjacent, or -1."""
    whole_vectors: bool = False
    """The extent of `unit_axis` is a multiple of 16 bytes."""
    merges: tuple[int, ...] = ()
    """The axes `i` with `strides[i] == shape[i + 1] * strides[i + 1]`."""
    forward: bool = False
    """Every stride is positive and below `2**40` bytes, which is TMA's limit."""
    nonempty: bool = False
    """Every extent is at least 1."""
    small: bool = False
    """Every extent, and the number of elements, is at most `2**31 - 2**20`, which TMA can reach."""
    alias_group: int = 0
    """Arrays of different groups share no memory, or are both read-only."""

    def broken_tma_rule(self, rank: int) -> str:
        """Why no tensor map describes the array, or nothing if one does."""
        if not 0 < rank <= targets.TMA_MAX_RANK:
            return f"the array has rank {rank}, and TMA takes 1 to {targets.TMA_MAX_RANK}"
        if not self.nonempty:
            return "the array is empty, and TMA needs extents of at least 1"
        if self.unit_axis < 0:
            return "no axis of the array has a stride of one element, which TMA needs; make a contiguous copy"
        if self.align < targets.TMA_ALIGN:
            cause = f"the array's base or a stride is a multiple of only {self.align} bytes"
            return f"{cause}, and TMA needs {targets.TMA_ALIGN}; align its start and pad its rows"
        if not self.forward:
            return "a stride of the array is zero, negative or past 2**40 bytes, and TMA needs it positive"
        if not self.small:
            return f"the array has more than {targets.TMA_MAX_EXTENT} elements, the limit for TMA"
        return ""


class MemberFacts(ArrayFacts):
    """What holds of every array of a list. All of them are in one alias group."""

    def broken_tma_rule(self, rank: int) -> str:
        return "the array is one of a list, and TMA needs a map that the host has made of it"


@dataclass(frozen=True)
class IntFacts:
    divisor: int = 1
    """A power of two that divides the value."""
    small: bool = False
    """The value fits a signed 32-bit integer."""


@dataclass(frozen=True)
class Options:
    """`None` leaves the choice to the compiler."""

    warps: int | None = None
    stages: int | None = None
    cluster: int | None = None
    target: str | None = "sm_90a"
    """A kernel's `None` follows the device of each launch. IR that names no target is for Hopper."""
    fast_math: bool | None = None
