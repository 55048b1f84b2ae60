"""A convolution is the plain matmul, given the image as an im2col view. No patch matrix is ever stored."""

import numpy as np
from matmul import check, grid, matmul, on_device
from numpy.lib.stride_tricks import sliding_window_view

import tileir as ti


def conv2d(images, filters, out, stride: int, padding: int) -> None:
    """NHWC images and KRSC filters give an NPQK result."""
    count, height, width, _ = filters.shape
    patches = ti.view(images).im2col((height, width), stride, padding)
    weights = ti.view(filters).reshape(count, -1).T
    pixels = ti.view(out).reshape(-1, count)
    matmul[grid(*pixels.shape, bn=64)](patches, weights, pixels, bn=64)


def main() -> None:
    random = np.random.default_rng(0)
    images, filters = (random.standard_normal(shape).astype(np.float16) for shape in ((2, 29, 27, 64), (48, 3, 3, 64)))
    out = on_device(np.full((2, 15, 14, 48), np.nan, np.float32))
    conv2d(on_device(images), on_device(filters), out, stride=2, padding=1)

    padded = np.pad(images.astype(np.float32), ((0, 0), (1, 1), (1, 1), (0, 0)))
    patches = sliding_window_view(padded, (3, 3), axis=(1, 2))[:, ::2, ::2]
    check("conv2d", out, np.einsum("npqcrs,krsc->npqk", patches, filters))


if __name__ == "__main__":
    main()
