"""A graph network's aggregation: each node sums its neighbours' features by the weights of its edges, in CSR form."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("graph_aggregate")


@ti.kernel
def aggregate(
    starts: ti.View, neighbours: ti.View, weights: ti.View, x: ti.View, out: ti.ViewMut, *, dim: int, edges: int
):
    node = ti.block_id(0)
    end, total = starts.read((node + 1,)), ti.zeros((dim,), ti.f32)
    for at in range(starts.read((node,)), end, edges):
        own = at + ti.arange(edges) < end
        ids, scale = neighbours.read((at,), (edges,), mask=own), weights.read((at,), (edges,), mask=own)
        total += ti.sum(x.read_checked((ids, 0), (dim,), mask=own[:, None]) * scale[:, None], axis=0)
    out.write((node, 0), total)


@case
def graph_aggregate(dev: str, small: bool) -> Contest:
    nodes, dim = (50, 128) if small else (200000, 128)
    random = torch.Generator().manual_seed(0)
    degrees = (torch.randn(nodes, generator=random) * 0.8 + 3).exp().long()
    starts, count = torch.cat([degrees.new_zeros(1), degrees.cumsum(0)]).int().to(dev), int(degrees.sum())
    neighbours = torch.randint(nodes, (count,), generator=random).int().to(dev)
    weights, x = torch.rand(count, device=dev), randn((nodes, dim), dev, half(small))

    def expected():
        owners, sums = torch.arange(nodes).repeat_interleave(degrees).to(dev), blank(x, torch.float32)
        for to, ids, scale in zip(*(part.split(2**19) for part in (owners, neighbours, weights))):
            sums.index_add_(0, to, x[ids.long()].float() * scale[:, None])
        return sums

    def outputs():
        return blank(x)

    def ours(out, edges, **options):
        tuned(aggregate, **options)[nodes](starts, neighbours, weights, x, out, dim=dim, edges=edges)
        return out

    def theirs(out, edges, **options):
        twin.tl_aggregate[(nodes,)](starts, neighbours, weights, x, out, dim, edges, **options)
        return out

    return Contest(
        expected,
        each(ours, outputs, {"32": dict(edges=32), "16 w1": dict(edges=16, warps=1), "8 w1": dict(edges=8, warps=1)}),
        each(
            theirs,
            outputs,
            {
                "32 w4": dict(edges=32, num_warps=4),
                "16 w1": dict(edges=16, num_warps=1),
                "8 w1": dict(edges=8, num_warps=1),
            },
        ),
    )
