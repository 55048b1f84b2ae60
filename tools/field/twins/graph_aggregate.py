"""The twin of `field.wider.graph_aggregate`."""

import triton
import triton.language as tl


@triton.jit
def tl_aggregate(Starts, Neighbours, Weights, X, Out, D: tl.constexpr, E: tl.constexpr):
    node, d = tl.program_id(0), tl.arange(0, D)
    end, total = tl.load(Starts + node + 1), tl.zeros((D,), tl.float32)
    for at in range(tl.load(Starts + node), end, E):
        edges = at + tl.arange(0, E)
        own = edges < end
        ids, scale = tl.load(Neighbours + edges, mask=own, other=0), tl.load(Weights + edges, mask=own, other=0.0)
        total += tl.sum(tl.load(X + ids[:, None] * D + d[None, :], mask=own[:, None], other=0.0) * scale[:, None], 0)
    tl.store(Out + node * D + d, total.to(Out.dtype.element_ty))
