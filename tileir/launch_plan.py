"""What the compiler tells the launcher about a binary. It is plain data, and needs no MLIR.

A kernel's parameters are its tensor maps, 128 bytes each, and then 8-byte *slots*:

1. for each argument in order: an array's address, extents and byte strides; an int or bool as i64; a float as f64;
   a list's table and length. The table has a row of such slots for each array, and then a row of zeros;
2. the `LAUNCH_SLOTS`;
3. one slot for each step of `LaunchPlan.derived`.
"""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import Literal

LAUNCH_SLOTS = ("grid_x", "grid_y", "grid_z", "origin_x", "origin_y", "origin_z", "status", "status_tag")
"""`origin` is the first block of this launch: a grid over the hardware's limits is launched in pieces.

`status` points at `STATUS_WORDS` 64-bit words. The first thread to fail swaps word 0 from 0 to `status_tag` plus its
site's index, and then writes the site's values from word 1 on. The tag is a non-zero multiple of 2**32.
"""
STATUS_WORDS = 32

Path = Literal["tma", "async", "vector", "scalar"]


@dataclass(frozen=True)
class Step:
    """One wrapping 64-bit operation on earlier slots `a` and `b`, done by the host at each launch.

    - `const` gives the number `a` itself; `add`, `mul`, `min` and `max` are signed.
    - `div` floors, and gives 0 for a zero divisor.
    - `shift` and `multiplier` prepare a division by `d = max(a, 1)`: they give `s = ceil(log2(d))` and the unsigned
      `m = ceil(2**(63 + s) / d)`, so that `n // d == 2 * n * m >> 64 + s` for `0 <= n < 2**63`.
    """

    op: Literal["const", "add", "mul", "min", "max", "div", "shift", "multiplier"]
    a: int
    b: int = 0


@dataclass(frozen=True)
class TensorMapPlan:
    """A tensor map with zero fill. Axes go innermost first; `base`, `extents` and `strides` name slots."""

    itemsize: int
    base: int
    extents: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes, for every axis but the innermost."""
    box: tuple[int, ...]
    swizzle: int
    """0, 32, 64 or 128 bytes."""
    steps: tuple[int, ...] = ()
    """Only an im2col map has these: its strides along W and H. Its `box` is channels, pixels, 1 and 1."""
    lower: tuple[int, ...] = ()
    upper: tuple[int, ...] = ()
    """The first and the last place of the filter's corner along W and H, counted from the first and the last pixel."""
    adds: bool = False
    element: str = "f32"
    """The type of its elements, if TMA `adds` to them: f32, f16 or bf16."""


@dataclass(frozen=True)
class Site:
    """A place where a running kernel can fail or wait."""

    file: str
    line: int
    error: str = ""
    """The name of the class in `tileir.errors` that a failure here raises."""
    message: str = ""
    """A `str.format` template over the reported values."""


@dataclass(frozen=True)
class Access:
    """How one read or write of the source was compiled."""

    file: str
    line: int
    kind: str
    path: Path
    edge_path: Path | None
    """The path of tiles that are not wholly in bounds; `None` where there are none."""
    proved: bool
    """No bounds test is left."""
    reason: str
    """Why no faster path serves it; empty where there is none."""


@dataclass(frozen=True)
class SharedBuffer:
    """A part of shared memory, as the checker names it. The fields from `padded` on are its `SharedLayout`'s."""

    name: str
    offset: int
    size: int
    stages: int
    stage_bytes: int
    shape: tuple[int, ...]
    """Empty for an mbarrier."""
    padded: tuple[int, ...]
    itemsize: int
    inner: int
    panel: int
    panel_bytes: int
    swizzle: int


@dataclass(frozen=True)
class LaunchPlan:
    entry: str
    threads: int
    shared_bytes: int
    persistent: bool
    """The kernel walks the whole grid itself. Launch one row of as many blocks as fit the device at once."""
    cluster: int
    """Blocks to a cluster, if it divides the grid's extent along `cluster_axis` or with `pairs_any_grid`. Else none."""
    derived: tuple[Step, ...]
    tensor_maps: tuple[TensorMapPlan, ...]
    sites: tuple[Site, ...]
    accesses: tuple[Access, ...]
    starts_early: bool = False
    """The kernel itself waits for the one before it in its stream, so it may be launched while that one still runs."""
    buffers: tuple[SharedBuffer, ...] = ()
    """Only a kernel compiled for the checker lists them."""
    cluster_axis: int = 0
    """Only a persistent kernel has another than the first."""
    pairs_any_grid: bool = False
    """A persistent kernel's clusters need not divide the grid. The last one may have a block with no tile."""

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text: str) -> LaunchPlan:
        fields = json.loads(text)
        records = {"derived": Step, "tensor_maps": TensorMapPlan, "sites": Site, "accesses": Access}
        records["buffers"] = SharedBuffer
        for name, record in records.items():
            fields[name] = tuple(
                record(**{key: tuple(value) if isinstance(value, list) else value for key, value in item.items()})
                for item in fields.get(name, ())
            )
        return LaunchPlan(**fields)
