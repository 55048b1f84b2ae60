"""The chips that kernels are compiled for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

_RESERVED_BYTES = 1024  # of shared memory, for each block
_SHARED_GRAIN = 128


@dataclass(frozen=True)
class Target:
    """A chip that kernels are compiled for. The CPU runs a model of the same chip."""

    name: str
    ptx_feature: str
    shared_bytes: int
    warps_per_sm: int = 64
    blocks_per_sm: int = 32
    has_tma: bool = False
    """With it come proxy fences, and mbarriers that count bytes and suspend the threads that wait."""
    has_clusters: bool = False
    """Whether TMA can write the shared memory of other blocks in a cluster, with no help from software."""
    has_wgmma: bool = False
    has_setmaxnreg: bool = False
    has_stmatrix: bool = False
    has_fp8_casts: bool = False
    has_fp8_mma_sync: bool = False
    """It takes PTX 8.4, which would cost the targets that drivers for CUDA 12.0 run by default their fp8 dots."""
    has_dependent_launch: bool = False
    has_tall_f64_mma: bool = False
    """`mma.sync` on f64 takes 16 rows. Without it, 8."""
    has_vector_atomics: bool = False
    """Sums of 16 bytes of f32, f16 or bf16 in global memory. Without it there are pairs of f16, and no sum of bf16."""

    def share_of_sm(self, blocks: int) -> int:
        """The shared memory that each of this many blocks on one SM may have."""
        return (self.shared_bytes + _RESERVED_BYTES) // blocks // _SHARED_GRAIN * _SHARED_GRAIN - _RESERVED_BYTES

    def runs_on(self, chip: str) -> bool:
        """Whether the driver can assemble its PTX for `chip`. A name that ends in `a` is for that chip alone."""
        theirs, own = capability(chip), capability(self.name)
        return theirs == own if self.name.endswith("a") else theirs >= own


# The shared memory that one block may have, by compute capability. Chips that are not listed get the least.
_SHARED_KIB = {80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 101: 227, 103: 227, 110: 227, 120: 99, 121: 99}


def capability(chip: str) -> int:
    return int(chip.removeprefix("sm_").removesuffix("a"))


def shared_bytes_of(chip: str) -> int:
    return _SHARED_KIB.get(capability(chip), min(_SHARED_KIB.values())) * 1024


def _chip(name: str, like: Target, **features: Any) -> Target:
    return replace(like, name=name, shared_bytes=shared_bytes_of(name), **features)


# Every driver for CUDA 12 takes PTX 8.0. Later chips need the version that named them, as their first drivers had.
_AMPERE = Target("sm_80", "+ptx80", shared_bytes_of("sm_80"))
_SM90 = _chip(
    "sm_90",
    _AMPERE,
    has_tma=True,
    has_clusters=True,
    has_stmatrix=True,
    has_fp8_casts=True,
    has_fp8_mma_sync=True,
    has_dependent_launch=True,
    has_tall_f64_mma=True,
    has_vector_atomics=True,
)
HOPPER = _chip("sm_90a", _SM90, has_wgmma=True, has_setmaxnreg=True, has_fp8_mma_sync=False)
TARGETS = {
    target.name: target
    for target in (
        _AMPERE,
        _chip("sm_86", _AMPERE, warps_per_sm=48, blocks_per_sm=16),
        _chip("sm_87", _AMPERE, warps_per_sm=48, blocks_per_sm=16),
        _chip("sm_89", _AMPERE, warps_per_sm=48, blocks_per_sm=24),
        _SM90,
        HOPPER,
        _chip("sm_100", _SM90, ptx_feature="+ptx86"),
        _chip("sm_120", _SM90, ptx_feature="+ptx87", warps_per_sm=48, blocks_per_sm=24, has_clusters=False),
    )
}
"""From the oldest to the newest, and for one chip from the most portable to the fastest."""


def target_name_for(major: int, minor: int) -> str:
    """The newest target that a card can run and has the shared memory for. One that is too old keeps its own name."""
    chip = f"sm_{major}{minor}"
    fitting = [name for name, to in TARGETS.items() if to.runs_on(chip) and to.shared_bytes <= shared_bytes_of(chip)]
    return fitting[-1] if fitting else chip
