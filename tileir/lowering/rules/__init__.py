"""How each op becomes per-thread code. Importing a module here registers its rules."""

from tileir.lowering.rules import collectives, control, memory, mma, notes, pipes, tma  # noqa: F401
