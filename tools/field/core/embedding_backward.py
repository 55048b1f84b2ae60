"""Embedding backward: rows added into an f32 table by atomics, with Zipf ids. Every side zeroes the table first."""

import torch

import tileir as ti
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("embedding_backward")


@ti.kernel
def ti_embedding_backward(dy: ti.View, ids: ti.View, table: ti.ViewMut, *, tokens: int = 8, width: int = 512):
    first, column = ti.block_id(0) * tokens, ti.block_id(1) * width
    table.atomic_add(
        (ids.read_masked((first,), (tokens,), fill=-1), column), dy.read_checked((first, column), (tokens, width))
    )


@case
def embedding_backward(dev: str, small: bool) -> Contest:
    n, vocabulary, dim = (37, 20, 1024) if small else (65536, 50304, 1024)
    dy = randn((n, dim), dev, half(small))
    ids = (vocabulary ** torch.rand(n, device=dev)).long().clamp(1, vocabulary) - 1

    def ours(tokens, width, **options):
        table, kernel = torch.zeros(vocabulary, dim, device=dev), ti_embedding_backward.options(**options)

        def run():
            kernel[ti.cdiv(n, tokens), ti.cdiv(dim, width)](dy, ids, table.zero_(), tokens=tokens, width=width)
            return table

        return run

    def theirs(tokens, width, warps):
        table = torch.zeros(vocabulary, dim, device=dev)

        def run():
            twin.tl_embedding_backward[(ti.cdiv(n, tokens), ti.cdiv(dim, width))](
                dy, ids, table.zero_(), n, dim, tokens, width, num_warps=warps
            )
            return table

        return run

    summed = torch.zeros(vocabulary, dim, device=dev)
    return Contest(
        lambda: blank(summed).index_add_(0, ids, dy.float()),
        ours={"8x512": ours(8, 512), "1x1024 w4": ours(1, 1024, warps=4), "32x128 w8": ours(32, 128, warps=8)},
        triton={"8x512 w4": theirs(8, 512, 4), "1x1024 w4": theirs(1, 1024, 4), "32x128 w8": theirs(32, 128, 8)},
        torch={
            "index_add": lambda: summed.zero_().index_add_(0, ids, dy.float()),
            "dense_backward": lambda: torch.ops.aten.embedding_dense_backward(dy, ids, vocabulary, -1, False),
        },
    )
