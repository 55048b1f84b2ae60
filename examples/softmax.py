"""A softmax over rows, one block to a row. Lanes past the row's end read as -inf, and are not written."""

import numpy as np
from matmul import check, on_device

import tileir as ti


@ti.kernel
def softmax(x: ti.View, y: ti.ViewMut, *, width: int):
    row = ti.block_id(0)
    v = x.read_masked((row, 0), (1, width), fill=-ti.inf).astype(ti.f32)
    e = ti.exp(v - ti.max(v, axis=1, keepdims=True))
    y.write_checked((row, 0), e / ti.sum(e, axis=1, keepdims=True))


def main() -> None:
    x = np.random.default_rng(0).standard_normal((100, 1000), np.float32)
    y = on_device(np.full_like(x, np.nan))
    softmax[100](on_device(x), y, width=1024)
    check("softmax", y, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True))


if __name__ == "__main__":
    main()
