"""How each op becomes per-thread code. Importing a module here registers its rules."""

from tileir.lowering.rules import (  # noqa: F401
    atomics,
    collectives,
    control,
    fields,
    im2col,
    memory,
    mma,
    notes,
    pipes,
    tma,
    turns,
    warp_mma,
)
