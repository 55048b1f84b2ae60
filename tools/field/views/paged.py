"""The README's matmul on rows that lie in pages, against a dense matmul."""

from dataclasses import dataclass

import torch

import tileir as ti
from field.harness import Contest, case
from field.tensors import backed, randn
from field.views.matmul import matmul_contest


@dataclass(frozen=True)
class Paged(ti.Layout):
    table: ti.View
    rows: int
    width: ti.Static[int]

    def shape(self):
        return self.rows, self.width

    def to_source(self, row, column):
        return self.table.read_masked((row // 16,), fill=-1), row % 16, column


@case
def view_paged(dev: str, small: bool) -> Contest:
    size = 64 if small else 4096
    pool, b, c = (
        randn((size // 16, 16, size), dev, torch.bfloat16),
        randn((size, size), dev, torch.bfloat16),
        randn((size, size), dev, torch.bfloat16),
    )
    table = torch.randperm(size // 16, device=dev)
    dense = pool[table].view(size, size)
    paged = ti.view(backed(pool)).with_layout(Paged(ti.view(backed(table.int())), size, size))
    return matmul_contest(paged, b, c, lambda: dense @ b)
