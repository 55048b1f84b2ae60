"""How compile time and memory grow with the kernel, and how soon each limit refuses. It needs no GPU."""

import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np

import tileir as ti


@ti.kernel
def sized(x: ti.ViewMut, *, trips: int = 1, inner: int = 1, width: int = 1024, depth: int = 0, rank: int = 1):
    @ti.function
    def nested(levels: int, total: ti.Tile) -> ti.Tile:
        if levels and x.shape[0] > levels:
            total = nested(levels - 1, total * 0.5 + x.read_checked((levels * width,), (width,)))
        return total

    total = ti.zeros((1,) * (rank - 1) + (width,), ti.f32).reshape(width)
    for trip in ti.static_range(trips):
        for step in ti.static_range(inner):
            total = total * 0.5 + ti.exp(x.read_checked(((trip * inner + step) * width,), (width,)))
    x.write_checked((0,), nested(depth, total))


KERNELS = [{"trips": 32}, {"trips": 320}, {"width": 2**13}, {"width": 10 * 2**13}, {"depth": 4}, {"depth": 40}]
OVER_LIMITS = [{"trips": 10**9}, {"trips": 1000, "inner": 1000}, {"width": 10**9}, {"depth": 10**6}, {"rank": 100}]


def measure(constants: dict[str, int]) -> None:
    x = np.zeros(4096, np.float32)
    assert sized.compile(x, width=64).ptx  # leaves the imports out
    start, outcome = time.process_time(), "compiled"
    try:
        assert sized.compile(x, **constants).ptx
    except ti.CompileError:
        outcome = "refused"
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"| {constants} | {outcome} | {seconds:.2f} s | {peak:.0f} MiB |")


def main() -> None:
    cases = KERNELS + OVER_LIMITS
    if len(sys.argv) > 1:
        return measure(cases[int(sys.argv[1])])
    print("| Kernel | Outcome | Processor time | Peak memory |\n|---|---|---|---|", flush=True)
    for number in range(len(cases)):
        with tempfile.TemporaryDirectory() as cache:
            subprocess.run(
                [sys.executable, __file__, str(number)], env=os.environ | {"TILEIR_CACHE_DIR": cache}, check=True
            )


if __name__ == "__main__":
    main()
