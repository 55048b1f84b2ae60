"""One matmul body for a plain, a block-scaled and a twice-scaled left operand.

A level of scales that the launch passes as `None` takes the same calls as the others, and compiles to nothing.
"""

import ml_dtypes
import numpy as np
from matmul import check, on_device

import tileir as ti

BLOCKS, STEPS = ti.Level.spread(m=64, n=64), ti.Level.loop(k=64)
GROUP = 16  # values along k that share a scale


@ti.kernel
def scaled_matmul(
    problem: ti.Partitioning,
    a: ti.View,
    group_words: ti.View | None,
    row_words: ti.View | None,
    b: ti.View,
    c: ti.ViewMut,
):
    a, b, c = problem.bind(a, ("m", "k")), problem.bind(b, ("k", "n")), problem.bind(c, ("m", "n"))
    group_scales = ti.scale_tile(group_words, ti.e4m3, problem, ("m", "k"), block=(1, GROUP))
    row_scales = ti.scale_tile(row_words, ti.f32, problem, ("m", "n"), block=(1, None))
    staged_scales = group_scales.staged(STEPS, "dense")
    for block in problem:
        acc = 0
        for step in block:
            staged_scales.copy_from(group_scales.at(step))
            left = staged_scales.at(step).apply(a.at(step).read_checked())
            acc = ti.dot(left.astype(b.dtype), b.at(step).read_checked(), acc)
        c.at(block).write_checked(row_scales.at(block).apply(acc))


def main() -> None:
    m, n, k = 100, 72, 192
    rng = np.random.default_rng(0)
    a = rng.integers(-8, 8, (m, k)).astype(np.int8)
    b = rng.standard_normal((k, n)).astype(np.float16)
    groups = rng.uniform(0.5, 2, (m, k // GROUP)).astype(ml_dtypes.float8_e4m3fn)
    rows = rng.uniform(0.1, 1, (m, 1)).astype(np.float32)
    group_words, row_words = on_device(groups.view(np.uint32)), on_device(rows.view(np.uint32))

    problem = ti.Partitioning({"m": m, "n": n, "k": k}, [BLOCKS, STEPS])
    scaled = a * np.repeat(groups.astype(np.float32), GROUP, axis=1)
    for name, levels, values in (
        ("plain", (None, None), a),
        ("block-scaled", (group_words, None), scaled),
        ("twice-scaled", (group_words, row_words), scaled * rows),
    ):
        c = on_device(np.full((m, n), np.nan, np.float32))
        scaled_matmul[problem.grid](problem, on_device(a), *levels, on_device(b), c)
        check(name, c, values @ b.astype(np.float32))


if __name__ == "__main__":
    main()
