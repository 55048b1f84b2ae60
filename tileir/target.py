"""Limits of the hardware and of the compiler. The passes, the launcher and the messages all read them here."""

from __future__ import annotations

from dataclasses import dataclass

WARP = 32
WARPGROUP_WARPS = 4
MAX_WARPS = 32
REGISTERS_PER_SM = 65536
MOST_HANDED_REGISTERS = 240
VECTOR_BYTES = 16
SECTOR_BYTES = 32
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_PRINTF_VALUES = 32
MAX_PARAMETER_BYTES = 32764
PTX80_PARAMETER_BYTES = 4096  # more need PTX 8.1, and so a driver for CUDA 12.1

TMA_ALIGN = 16
TMA_SHARED_ALIGN = 128
TMA_MAX_RANK = 5
TMA_MAX_BOX = 256
TMA_MAX_EXTENT = 2**31 - 2**20  # below the hardware's 2**31, so that a box clamped past the end still fits 32 bits
TMA_MAX_STRIDE = 2**40
IM2COL_CORNERS = (-128, 127)  # at rank 4, as is the offset's limit
IM2COL_MAX_OFFSET = 255
IM2COL_MAX_STRIDE = 8
TENSOR_MAP_BYTES = 128
MAX_ARRIVALS = 2**20 - 1

WGMMA_M = 64
WGMMA_MAX_N = 256
WGMMA_K_BYTES = 32

MMA_M = 16
MMA_N = 8
MMA_K_BYTES = 32

MAX_RANK = 12
MAX_TILE_ELEMENTS = 2**18
MAX_THREAD_ELEMENTS = 2**11
MAX_BLOCKS = 2**40
MAX_EXTENT = 2**48
MAX_STAGES = 16
MAX_UNROLL = 2**12  # trips of a compile-time loop that emit code
MAX_STATIC_TRIPS = 2**17  # trips of any compile-time loop
MAX_TRACED_OPS = 2**16
MAX_NESTING = 256
CLUSTER_SIZES = (1, 2, 4)


@dataclass(frozen=True)
class Target:
    """A chip that kernels are compiled for. The CPU runs a model of the same chip."""

    name: str
    ptx_feature: str
    shared_bytes: int

    @property
    def is_hopper(self) -> bool:
        """Whether it has TMA, wgmma, clusters and the rest of sm_90a. All others use the instructions of sm_80."""
        return self == HOPPER

    def runs_on(self, chip: str) -> bool:
        """Whether the driver can assemble its PTX for `chip`. Hopper's is for Hopper alone."""
        theirs, own = capability(chip), capability(self.name)
        return theirs == own if self.is_hopper else theirs >= own


# The shared memory that one block may have, by compute capability. Chips that are not listed get the least.
_SHARED_KIB = {80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 103: 227, 110: 227, 120: 99, 121: 99}


def capability(chip: str) -> int:
    return int(chip.removeprefix("sm_").removesuffix("a"))


def shared_bytes_of(chip: str) -> int:
    return _SHARED_KIB.get(capability(chip), min(_SHARED_KIB.values())) * 1024


TARGETS = {
    chip: Target(chip, "+ptx80", shared_bytes_of(chip)) for chip in ("sm_80", "sm_86", "sm_87", "sm_89", "sm_90a")
}
HOPPER = TARGETS["sm_90a"]


def target_name_for(major: int, minor: int) -> str:
    """The target of a card. A newer chip takes an older one's PTX, and one that is too old keeps its own name."""
    chip = f"sm_{major}{minor}"
    if own := next((name for name in TARGETS if capability(name) == capability(chip)), None):
        return own
    fitting = (name for name, to in TARGETS.items() if to.runs_on(chip) and to.shared_bytes <= shared_bytes_of(chip))
    return next(fitting, chip)
