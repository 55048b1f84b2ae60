"""How each op becomes per-thread code. Importing a module here registers its rules."""

from tileir.lowering.rules import (
    atomics,  # noqa: F401
    collectives,  # noqa: F401
    control,  # noqa: F401
    fields,  # noqa: F401
    im2col,  # noqa: F401
    lists,  # noqa: F401
    mailboxes,  # noqa: F401
    memory,  # noqa: F401
    mma,  # noqa: F401
    notes,  # noqa: F401
    ping_pong,  # noqa: F401
    pipes,  # noqa: F401
    reports,  # noqa: F401
    sorting,  # noqa: F401
    sums,  # noqa: F401
    tma,  # noqa: F401
    warp_mma,  # noqa: F401
)
