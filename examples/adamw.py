"""AdamW over a list of tensors of very different sizes, in one launch.

Each block steps one chunk of one tensor. A small array, made once, says which.
"""

import numpy as np
from matmul import check, on_device

import tileir as ti

CHUNK = 2048


@ti.kernel
def adamw(
    params: list[ti.ViewMut],
    grads: list[ti.View],
    means: list[ti.ViewMut],
    squares: list[ti.ViewMut],
    chunks: ti.View,
    beta1: float,
    beta2: float,
    eps: float,
    decay: float,
    step_size: float,
    correction: float,
):
    tensor, chunk = chunks.read((ti.block_id(0), 0)), chunks.read((ti.block_id(0), 1))
    at, views = (chunk.astype(ti.i64) * CHUNK,), [each[tensor] for each in (params, grads, means, squares)]
    for view in views[1:]:
        assert view.shape[0] == views[0].shape[0], f"the lists disagree on the size of tensor {tensor}"
    p, g, m, v = (view.read_checked(at, (CHUNK,)).astype(ti.f32) for view in views)
    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g * g
    views[0].write_checked(at, decay * p - step_size * m / (ti.sqrt(v) * correction + eps))
    views[2].write_checked(at, m)
    views[3].write_checked(at, v)


def chunks_of(sizes: list[int]) -> np.ndarray:
    """A row for each block: a tensor, and a chunk of it."""
    return np.array([(i, chunk) for i, size in enumerate(sizes) for chunk in range(ti.cdiv(size, CHUNK))], np.int32)


def step(
    params,
    grads,
    means,
    squares,
    chunks,
    number,
    lr=1e-3,
    betas=(0.9, 0.999),
    eps=1e-8,
    weight_decay=0.01,
    kernel=adamw,
):
    """The lists hold arrays of one axis: of a torch tensor, `t.view(-1)`. Steps are numbered from 1."""
    step_size, correction = lr / (1 - betas[0] ** number), (1 - betas[1] ** number) ** -0.5
    scalars = *betas, eps, 1 - lr * weight_decay, step_size, correction
    kernel[chunks.shape[0]](params, grads, means, squares, chunks, *scalars)


def main() -> None:
    random, sizes = np.random.default_rng(0), [1, 40_000, 7, 0, 2048, 300, 5001]
    p, m, v = random.standard_normal(sum(sizes), np.float32), 0, 0

    def tensors(whole: np.ndarray) -> list:
        return [on_device(part.copy()) for part in np.split(whole, np.cumsum(sizes)[:-1])]

    params, means, squares = tensors(p), tensors(0 * p), tensors(0 * p)
    chunks = on_device(chunks_of(sizes))
    for number in (1, 2, 3):
        g = random.standard_normal(sum(sizes), np.float32)
        grads = tensors(g)
        step(params, grads, means, squares, chunks, number, lr=0.1)
        ti.synchronize()  # the next trip frees these gradients
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        p = p - 0.1 * (0.01 * p + m / (1 - 0.9**number) / (np.sqrt(v / (1 - 0.999**number)) + 1e-8))
    stepped = np.concatenate([param.numpy() if ti.has_gpu() else param for param in params])
    check(f"AdamW over {len(sizes)} tensors", on_device(stepped), p, 1e-6)


if __name__ == "__main__":
    main()
