"""A product with 4-bit weights is the plain matmul, given a view that decodes them as it is read."""

import numpy as np
from matmul import check, grid, matmul, on_device

import tileir as ti

GROUP = 128
"""How many weights of a row share one scale."""


def main() -> None:
    m, n, k = 100, 200, 512
    random = np.random.default_rng(0)
    x = random.standard_normal((m, k)).astype(np.float16)
    codes = random.integers(-8, 8, (n, k))
    scales = random.uniform(0.01, 0.1, (n, k // GROUP)).astype(np.float16)
    words = (codes[:, 0::2] & 15 | (codes[:, 1::2] & 15) << 4).astype(np.uint8).view(np.uint32)

    weights = ti.packed(on_device(words), "i4").decoded(on_device(scales), block=(1, GROUP), dtype=ti.f16)
    out = on_device(np.full((m, n), np.nan, np.float32))
    matmul[grid(m, n, bn=128)](on_device(x), weights.T, out, bn=128)

    decoded = (codes * scales.repeat(GROUP, axis=1)).astype(np.float16)
    check("int4 matmul", out, x.astype(np.float32) @ decoded.T)


if __name__ == "__main__":
    main()
