"""`c = a @ b.T`, scheduled by hand with ti.experimental. examples/matmul.py leaves the same schedule to the passes.

Run it to multiply matrices of ragged size, on the GPU if there is one and else on the CPU, and check the result.
"""

import numpy as np
from matmul import check, on_device

import tileir as ti
from tileir import experimental as tx

BM, BN, BK, STAGES, CLUSTER = 128, 256, 64, 4, 2


@ti.kernel
def gemm(a: ti.View, b: ti.View, c: ti.ViewMut):
    i, j, depth = ti.block_id(0) * BM, ti.block_id(1) * BN, a.shape[1]
    # The blocks of a cluster have one `j`, so each fetches half of the tile of B for both.
    ring = tx.ring(tx.buffer((BM, BK), a.dtype), tx.buffer((BN, BK), b.dtype, multicast=True), stages=STAGES)

    def producer():
        for k in range(0, depth, BK):
            ring.fill(a.read_checked((i, k), (BM, BK)), b.read_checked((j, k), (BN, BK)))

    def consumer():
        acc = tx.accumulator(ti.zeros((BM, BN), ti.f32))
        for _ in range(0, depth, BK):
            a_tile, b_tile = ring.receive()
            tx.dot_async(a_tile, b_tile.T, acc)
            tx.wait_for_dots(pending=1)  # the product before this one is done, so its stage can go back
            ring.release(keep=1)
        tx.wait_for_dots()
        ring.release()
        c.write_checked((i, j), acc.read())

    tx.split_roles(producer, consumer, warpgroups=2, registers=(40, 232), cluster=CLUSTER, persistent=True, band=16)


def grid(rows: int, columns: int) -> tuple[int, int]:
    """Whole clusters. A block past the last row reads zeros, and its writes are dropped."""
    return ti.cdiv(rows, BM * CLUSTER) * CLUSTER, ti.cdiv(columns, BN)


def main() -> None:
    m, n, k = 600, 520, 328
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype(np.float16) for shape in ((m, k), (n, k)))
    operands = on_device(a), on_device(b), on_device(np.full((m, n), np.nan, np.float32))
    gemm[grid(m, n)](*operands)
    print(gemm.compile(*operands).explain())
    check(f"{m} x {n} x {k}", operands[2], a.astype(np.float32) @ b.astype(np.float32).T)


if __name__ == "__main__":
    main()
