"""What the decoding cases share: a table of pages, and the kernel that combines the splits."""

import torch

import tileir as ti


def page_table(lens: list[int], page: int, dev: str) -> tuple[torch.Tensor, int]:
    counts = [ti.cdiv(n, page) for n in lens]
    order, table, at = torch.randperm(sum(counts)).int(), torch.zeros(len(lens), max(counts), dtype=torch.int32), 0
    for row, count in enumerate(counts):
        table[row, :count] = order[at : at + count]
        at += count
    return table.to(dev), sum(counts)


@ti.kernel
def combine(part: ti.View, lse: ti.View, out: ti.ViewMut, *, splits: int, dim: int):
    head, seq = ti.block_id(0), ti.block_id(1)
    logs = lse.read((seq, head, 0), (splits,))
    weights = ti.exp2(logs - ti.max(logs))
    out.write(
        (seq, head, 0), ti.sum(part.read((seq, head, 0, 0), (splits, dim)) * weights[:, None], axis=0) / ti.sum(weights)
    )
