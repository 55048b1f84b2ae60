"""What the author of a kernel has decided in the passes' place, and what of that the hardware can run."""

from __future__ import annotations

from dataclasses import dataclass

from tileir import targets

_WARPGROUPS = (1, 2, 4)
_BUDGETS = range(24, 257, 8)
_WARPGROUP_THREADS = targets.WARPGROUP_WARPS * targets.WARP
_MAX_BAND = 2**16


@dataclass(frozen=True)
class HandSchedule:
    """A kernel's `tile.by_hand`. With it the kernel may hold pipes, accumulators and one split into roles.

    The fields describe that split, and mean nothing without it.
    """

    warpgroups: int = 2
    """Of consumers. The producer has one more."""
    registers: tuple[int, ...] = ()
    """For each thread of the producer and of the consumers. If there are none, the passes choose."""
    cluster: int = 1
    persistent: bool = False
    band: int = 16

    def broken_rule(self) -> str:
        if self.warpgroups not in _WARPGROUPS:
            return f"`warpgroups` must be one of {_WARPGROUPS}, got {self.warpgroups}"
        if self.cluster not in targets.CLUSTER_SIZES:
            return f"`cluster` must be one of {targets.CLUSTER_SIZES}, got {self.cluster}"
        if not 0 < self.band <= _MAX_BAND or self.band % self.cluster:
            return f"`band` must be a multiple of the cluster's {self.cluster}, up to {_MAX_BAND}; got {self.band}"
        return self._broken_register_rule() if self.registers else ""

    def _broken_register_rule(self) -> str:
        if len(self.registers) != 2 or any(budget not in _BUDGETS for budget in self.registers):
            return f"`registers` must be two multiples of 8 from {_BUDGETS[0]} to {_BUDGETS[-1]}, got {self.registers}"
        (producer, consumer), groups = self.registers, self.warpgroups + 1
        # A warp that asks for more than its block was launched with waits for ever.
        at_launch = targets.REGISTERS_PER_SM // (groups * _WARPGROUP_THREADS) // 8 * 8
        if (total := producer + self.warpgroups * consumer) > groups * at_launch:
            return (
                f"too many registers: {producer} + {self.warpgroups} × {consumer} is {total}, and {groups} warpgroups "
                f"share {groups * at_launch}"
            )
        if self.warpgroups > 1 and consumer < at_launch:
            return f"threads start with {at_launch} registers, and the consumers' cannot be fewer; got {consumer}"
        return ""
