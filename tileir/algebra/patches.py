"""The geometry of an im2col matrix, whose rows are the patches that a filter covers in NHWC images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tileir import targets
from tileir.algebra.expr import Expr, divide, maximum, minimum

_FAR = 2**60  # past the end of any matrix, with room to add to it


class Patches(NamedTuple):
    """Each field is a pair, for height and width."""

    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]

    @property
    def reach(self) -> tuple[int, ...]:
        """From the filter's first tap to its last, in pixels."""
        return tuple((taps - 1) * spacing for taps, spacing in zip(self.kernel, self.dilation))

    @property
    def lower(self) -> tuple[int, ...]:
        """Where the filter's first tap starts, counted from the first pixel."""
        return tuple(-margin for margin in self.padding)

    @property
    def upper(self) -> tuple[int, ...]:
        """How far the filter's first tap may go, counted from the last pixel."""
        return tuple(margin - reach for margin, reach in zip(self.padding, self.reach))

    def outputs(self, sides: Sequence[Expr]) -> list[Expr]:
        """How many places the filter takes on an image of this height and width."""
        return [
            maximum((side + (last - first - 1)) // step + 1, 0)
            for side, first, last, step in zip(sides, self.lower, self.upper, self.stride)
        ]

    def broken_tma_rule(self) -> str:
        """Why an im2col tensor map cannot describe the matrix; empty if it can."""
        least, most = targets.IM2COL_CORNERS
        if max(self.stride) > targets.IM2COL_MAX_STRIDE:
            return f"the stride is {self.stride}, and TMA's im2col mode takes at most {targets.IM2COL_MAX_STRIDE}"
        if min(self.lower + self.upper) < least or max(self.upper) > most:
            return (
                f"the padding and the filter put the corners at {self.lower} and {self.upper}, and TMA's im2col mode "
                f"takes {least} to {most}"
            )
        if max(self.reach) > targets.IM2COL_MAX_OFFSET:
            return (
                f"the filter's last tap is {self.reach} pixels from its first, and TMA's im2col mode takes at most "
                f"{targets.IM2COL_MAX_OFFSET}"
            )
        return ""


def split_index(start: Expr, offset: int, extent: Expr) -> tuple[Expr, Expr]:
    """The quotient and the remainder of row or column `start + offset`, where `start >= 0` and `extent > 0`."""
    index = minimum(start, _FAR) + offset
    return divide(index, extent, remainder=False, positive=True), divide(index, extent, remainder=True, positive=True)
