"""A kernel to tune."""

import tileir as ti


@ti.kernel
def accumulate(x: ti.View, total: ti.ViewMut, *, block: int = 64, detour: int = 0, factor: float = 1.0):
    """Adds `factor * x` to `total`, after a number of steps that change nothing."""
    at = ti.block_id(0) * block
    cells = x.read_checked((at,), (block,))
    for _ in range(detour):
        cells = ti.sqrt(cells * cells)
    total.write_checked((at,), total.read_checked((at,), (block,)) + factor * cells)


def grid(size):
    return lambda constants: ti.cdiv(size, constants["block"])
