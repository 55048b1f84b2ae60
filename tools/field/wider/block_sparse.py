"""A block-sparse matrix in BSR form times a dense one. Its rows hold from 4 to 28 blocks."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, randn, zeros
from field.twins import Twin

twin = Twin("block_sparse")


@ti.kernel
def sparse_matmul(starts: ti.View, columns: ti.View, blocks: ti.View, b: ti.View, c: ti.ViewMut, *, size: int, bn: int):
    row, j = ti.block_id(0), ti.block_id(1) * bn
    acc = ti.zeros((size, bn), ti.f32)
    for at in range(starts.read((row,)), starts.read((row + 1,))):
        dense = b.read_checked((columns.read((at,)) * size, j), (size, bn))
        acc = ti.dot(blocks[at].read_checked((0, 0), (size, size)), dense, acc)
    c.write_checked((row * size, j), acc)


@case
def block_sparse(dev: str, small: bool) -> Contest:
    rows, across, n, size = (3, 32, 256, 64) if small else (128, 128, 4096, 64)
    random = torch.Generator().manual_seed(0)
    counts = torch.randint(4, 29, (rows,), generator=random)
    picks = torch.cat([torch.randperm(across, generator=random)[:count].sort().values for count in counts.tolist()])
    starts, columns = torch.cat([counts.new_zeros(1), counts.cumsum(0)]).int().to(dev), picks.int().to(dev)
    blocks, b = randn((len(picks), size, size), dev, half(small)), randn((across * size, n), dev, half(small))

    def expected():
        a = zeros((rows, across, size, size), dev, torch.float32)
        a[torch.arange(rows).repeat_interleave(counts).to(dev), columns.long()] = blocks.float()
        return a.permute(0, 2, 1, 3).reshape(rows * size, across * size) @ b.float()

    def outputs():
        return zeros((rows * size, n), dev, half(small))

    def ours(c, bn, **options):
        tuned(sparse_matmul, **options)[rows, n // bn](starts, columns, blocks, b, c, size=size, bn=bn)
        return c

    def theirs(c, bn, **options):
        twin.tl_sparse_matmul[rows, n // bn](starts, columns, blocks, b, c, n, size, bn, **options)
        return c

    return Contest(
        expected,
        each(ours, outputs, {"128": dict(bn=128), "256": dict(bn=256), "512": dict(bn=512)}),
        each(
            theirs,
            outputs,
            {
                "256 w8 s2": dict(bn=256, num_warps=8, num_stages=2),
                "128 w4 s5": dict(bn=128, num_warps=4, num_stages=5),
                "256 w4 s3": dict(bn=256, num_warps=4, num_stages=3),
            },
        ),
    )
