"""A matrix product as a plain loop. The passes add the TMA pipeline, wgmma, the barriers and the schedule.

Run it to multiply matrices of ragged size, on the GPU if there is one and else on the CPU, and check the result.
"""

import numpy as np

import tileir as ti


@ti.kernel
def matmul(a: ti.View, b: ti.View, c: ti.ViewMut, *, bm: int = 128, bn: int = 256, bk: int = 64):
    i, j = ti.block_id(0) * bm, ti.block_id(1) * bn
    acc = ti.zeros((bm, bn), ti.f32)
    for k in range(0, a.shape[1], bk):
        acc = ti.dot(a.read_checked((i, k), (bm, bk)), b.read_checked((k, j), (bk, bn)), acc)
    c.write_checked((i, j), acc)


def grid(rows: int, columns: int, bm: int = 128, bn: int = 256) -> tuple[int, int]:
    return ti.cdiv(rows, bm), ti.cdiv(columns, bn)


def on_device(array: np.ndarray):
    return ti.to_device(array) if ti.has_gpu() else array


def check(name: str, result, expected: np.ndarray, tolerance: float = 1e-4) -> None:
    result = result.numpy() if ti.has_gpu() else result
    error = np.linalg.norm(result - expected) / np.linalg.norm(expected)
    print(f"{name} on the {'GPU' if ti.has_gpu() else 'CPU'}: relative error {error:.1e} against NumPy")
    if not error < tolerance:
        raise SystemExit(f"the error is over {tolerance}")


def main() -> None:
    m, n, k = 1000, 904, 520
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype(np.float16) for shape in ((m, k), (k, n)))
    operands = on_device(a), on_device(b), on_device(np.full((m, n), np.nan, np.float32))
    matmul[grid(m, n)](*operands)
    print(matmul.compile(*operands).explain())
    check(f"{m} x {n} x {k}", operands[2], a.astype(np.float32) @ b.astype(np.float32))


if __name__ == "__main__":
    main()
