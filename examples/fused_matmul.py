"""A linear layer with its bias and GELU is the plain matmul, given a view that applies them as it is written."""

import math

import numpy as np
from matmul import check, grid, matmul, on_device

import tileir as ti


def biased_gelu(value, bias):
    x = value + bias
    return 0.5 * x * (1 + ti.erf(x / math.sqrt(2)))


def main() -> None:
    m, n, k = 300, 200, 136
    random = np.random.default_rng(0)
    x, weights = (random.normal(0, 0.3, shape).astype(np.float16) for shape in ((m, k), (k, n)))
    bias = random.standard_normal(n, np.float32)

    out = on_device(np.full((m, n), np.nan, np.float32))
    layer = ti.view(out).on_write(biased_gelu, on_device(bias))
    matmul[grid(m, n, bn=128)](on_device(x), on_device(weights), layer, bn=128)

    linear = x.astype(np.float32) @ weights + bias
    check("fused matmul", out, 0.5 * linear * (1 + np.vectorize(math.erf)(linear / math.sqrt(2))))


if __name__ == "__main__":
    main()
