"""Attention and grouped matmuls on shapes drawn from models' ranges, so that nothing can be tuned to them."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import tileir as ti
from benchmarks.contest import (
    DEVICE,
    SEED,
    SMOKE,
    Contender,
    Contest,
    Rows,
    between,
    copies_beyond_l2,
    fastest,
    flops,
    random,
    size,
    traffic,
)
from tileir.ops.attention_backward import attention_backward

_BACKENDS = {"FlashAttention": SDPBackend.FLASH_ATTENTION, "cuDNN": SDPBackend.CUDNN_ATTENTION}
_HEADS = {
    64: [(12, 12), (16, 16), (25, 25), (32, 8), (14, 2)],
    128: [(32, 8), (32, 32), (28, 4), (40, 8), (64, 8)],
    256: [(8, 4), (16, 8), (16, 16)],
}
"""Of queries and of keys, by head dimension."""
_EXPERTS = [(8, 4096, 14336), (16, 4096, 6400), (32, 2880, 2880), (64, 2048, 1408), (128, 2048, 768)]
"""How many there are, and the two widths of each."""
_PAGE, _SOFT_CAP = 16, 50.0


class Shape(NamedTuple):
    batch: int
    heads: int
    kv_heads: int
    tokens: int
    dim: int

    def __str__(self) -> str:
        return f"{self.batch}×{self.heads} over {self.kv_heads}×{self.tokens}×{self.dim}"

    def shrunk(self) -> Shape:
        return Shape(1, 2 * self.heads // self.kv_heads, 2, 96 + self.tokens % 16, self.dim) if SMOKE else self

    def operands(self, queries: int) -> list[torch.Tensor]:
        keys = [random(self.batch, self.kv_heads, self.tokens, self.dim) for _ in "kv"]
        return [random(self.batch, self.heads, queries, self.dim), *keys]

    def flops(self, share: float) -> dict[str, Any]:
        return flops(4 * share * self.batch * self.heads * self.tokens**2 * self.dim)


def _best_peer(peers: dict[str, Contender], in_a_graph: bool = False) -> tuple[str, Contender]:
    """Of those that take the problem."""
    running = {}
    for name, peer in peers.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                peer(0)
        except RuntimeError as refusal:
            print(f"{name} does not run: {refusal}")
            continue
        if in_a_graph and not SMOKE:
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                peer(0)
                peer(1)
            running[name] = lambda _, graph=graph: graph.replay()
        else:
            running[name] = peer
    best = fastest(running)
    return best, peers[best]


def _sdpa_forms(causal: bool) -> Iterator[tuple[str, Callable[..., torch.Tensor]]]:
    def attend(backend: SDPBackend, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        with sdpa_kernel(SDPBackend.MATH if SMOKE else backend):
            return F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=q.shape[1] != k.shape[1])

    return ((name, partial(attend, backend)) for name, backend in _BACKENDS.items())


def _exact(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, seen: torch.Tensor | None = None, cap: float | None = None
) -> torch.Tensor:
    """In f32, a head at a time."""
    heads = []
    for batch, head in itertools.product(*map(range, q.shape[:2])):
        shared = batch, head * k.shape[1] // q.shape[1]
        scores = q[batch, head].float() @ k[shared].float().T * q.shape[3] ** -0.5
        scores = scores if cap is None else cap * torch.tanh(scores / cap)
        heads.append((scores if seen is None else scores.masked_fill(~seen, -math.inf)).softmax(1) @ v[shared].float())
    return torch.stack(heads).view(q.shape)


def _lower_triangle(tokens: int) -> torch.Tensor:
    return torch.ones(tokens, tokens, dtype=torch.bool, device=DEVICE).tril()


def decoding(shape: Shape, paged: bool) -> Contest:
    """The peers always get a dense cache."""
    shape = shape.shrunk()
    q, k, v = shape.operands(1)
    dense = [(k.clone(), v.clone()) for _ in range(max(copies_beyond_l2(2 * k.nbytes), 2))]
    caches, settings, ours = dense, {}, torch.empty_like(q)
    if paged:
        order = torch.randperm(shape.batch * ti.cdiv(shape.tokens, _PAGE), device=DEVICE)
        lengths = torch.full((shape.batch,), shape.tokens, dtype=torch.int32, device=DEVICE)
        settings = {"page_table": order.argsort().int().view(shape.batch, -1), "kv_lens": lengths}

        def pages(x: torch.Tensor) -> torch.Tensor:
            tokens = F.pad(x, (0, 0, 0, -shape.tokens % _PAGE)).transpose(1, 2)
            return tokens.reshape(-1, _PAGE, shape.kv_heads, shape.dim)[order].contiguous().transpose(1, 2)

        caches = [(pages(k), pages(v)) for _ in dense]

    folded = q.view(shape.batch, shape.kv_heads, -1, shape.dim)  # a group's heads as the queries of one head
    peers = {
        name + suffix: lambda copy, attend=attend, queries=queries: attend(queries, *dense[copy])
        for name, attend in _sdpa_forms(False)
        for suffix, queries in (("", q), (" on folded heads", folded))
    }
    return Contest(
        lambda copy: ti.ops.attention(q, *caches[copy], out=ours, **settings),
        *_best_peer(peers, in_a_graph=True),
        ours,
        _exact(folded, k, v).view(q.shape),
        4e-3,
        1.0,
        group="decoding shapes",
        copies=len(dense),
        clock="graph",
        **traffic(2 * k.nbytes),
    )


def forward(shape: Shape, causal: bool) -> Contest:
    shape = shape.shrunk()
    q, k, v = shape.operands(shape.tokens)
    ours = torch.empty_like(q)
    return Contest(
        lambda _: ti.ops.attention(q, k, v, causal=causal, out=ours),
        *_best_peer({name: lambda _, attend=attend: attend(q, k, v) for name, attend in _sdpa_forms(causal)}, True),
        ours,
        _exact(q, k, v, _lower_triangle(shape.tokens) if causal else None),
        4e-3,
        1.0,
        group="forward shapes",
        clock="graph",
        **shape.flops(0.5 if causal else 1),
    )


def _exact_gradients(operands: list[torch.Tensor], d_out: torch.Tensor, causal: bool) -> list[torch.Tensor]:
    """A head at a time, or the weights of all would be kept."""
    gradients = [torch.zeros_like(x, dtype=torch.float32) for x in operands]
    seen = _lower_triangle(d_out.shape[2]) if causal else None
    for batch, head in itertools.product(*map(range, d_out.shape[:2])):
        places = [(batch, head * x.shape[1] // d_out.shape[1]) for x in operands]
        leaves = [x[place][None, None].float().requires_grad_() for x, place in zip(operands, places)]
        _exact(*leaves, seen)[0, 0].backward(d_out[batch, head].float())
        for gradient, place, leaf in zip(gradients, places, leaves):
            gradient[place] += leaf.grad[0, 0]
    return gradients


def backward(shape: Shape, causal: bool) -> Contest:
    shape = shape.shrunk()
    operands = shape.operands(shape.tokens)
    d_out, lse = torch.randn_like(operands[0]), torch.empty(operands[0].shape[:3], device=DEVICE)
    out = ti.ops.attention(*operands, causal=causal, lse=lse)
    expected = _exact_gradients(operands, d_out, causal)
    norms, leaves, graphs = [x.norm() for x in expected], [x.detach().requires_grad_() for x in operands], {}

    def joined(gradients: Any) -> torch.Tensor:
        return torch.cat([x.flatten().float() / norm for x, norm in zip(gradients, norms)])

    result, calls = joined(expected), itertools.count()

    def ours(_: int) -> None:
        gradients = attention_backward(*operands, out, lse, d_out, causal=causal)
        if not next(calls):  # the call that is checked, and not timed
            result.copy_(joined(gradients))

    def peer(attend: Callable[..., torch.Tensor], _: int) -> object:
        if attend not in graphs:  # the forward runs once, in a call that is not timed
            graphs[attend] = attend(*leaves)
        return torch.autograd.grad(graphs[attend], leaves, d_out, retain_graph=True)

    return Contest(
        ours,
        *_best_peer({name: partial(peer, attend) for name, attend in _sdpa_forms(causal)}),
        result,
        joined(expected),
        6e-3,
        0.9,
        group="backward shapes",
        **shape.flops(2.5 * (0.5 if causal else 1)),
    )


def against_flex(shape: Shape, window: int | None) -> Contest:
    """A soft cap in a window, or else documents. FlexAttention's block mask is made once, and not timed."""
    shape = shape.shrunk()
    q, k, v = shape.operands(shape.tokens)
    ours, ids = torch.empty_like(q), torch.arange(shape.tokens, device=DEVICE)
    documents = (torch.rand(shape.tokens, device=DEVICE) < 6 / shape.tokens).cumsum(0).int()
    view, window = ti.view(documents), window and size(window)

    def is_seen(batch: Any, head: Any, query: Any, key: Any) -> Any:
        return (key <= query) & (query - key < window if window else documents[query] == documents[key])

    def capped(score: Any, *_: Any) -> Any:
        return _SOFT_CAP * ti.fast.tanh(score * (1 / _SOFT_CAP))

    def capped_in_torch(score: Any, batch: Any, head: Any, query: Any, key: Any) -> Any:
        return _SOFT_CAP * torch.tanh(score * (1 / _SOFT_CAP))

    def same_document(sequence: Any, query: Any, key: Any) -> Any:
        return view.read_checked((query,)) == view.read_checked((key,))

    settings = {"window": window, "score_fn": capped} if window else {"mask_fn": same_document}
    blocks = create_block_mask(is_seen, None, None, shape.tokens, shape.tokens, DEVICE)
    flex = flex_attention if SMOKE else torch.compile(flex_attention, dynamic=False)
    seen = is_seen(0, 0, ids[:, None], ids)
    return Contest(
        lambda _: ti.ops.attention(q, k, v, causal=True, out=ours, **settings),
        "FlexAttention",
        lambda _: flex(q, k, v, capped_in_torch if window else None, blocks, enable_gqa=True),
        ours,
        _exact(q, k, v, seen, _SOFT_CAP if window else None),
        4e-3,
        1.0,
        clock="graph",
        **shape.flops(seen.float().mean().item()),
    )


def grouped(rows: int, groups: int, k: int, n: int) -> Contest:
    """Some experts are several times as busy as others."""
    rows, k, n = (200, 64, 80) if SMOKE else (rows, k, n)
    choices = torch.multinomial(torch.randn(groups).mul(0.5).exp(), rows, replacement=True)
    counts = choices.bincount(minlength=groups)
    a, b, ours = random(rows, k), random(groups, n, k).mT, random(rows, n)
    ends = counts.cumsum(0).int().to(DEVICE)
    return Contest(
        lambda _: ti.ops.grouped_matmul(a, b, ends, out=ours),
        "torch._grouped_mm",
        lambda _: torch._grouped_mm(a, b, ends),
        ours,
        torch.cat([part.float() @ weights.float() for part, weights in zip(a.split(counts.tolist()), b)]),
        3e-3,
        1.0,
        group="grouped matmuls",
        clock="graph",
        **flops(2 * rows * k * n),
    )


def model_rows() -> Rows:
    draw = Random(SEED)

    def sequences(dim: int, least: int = 512) -> Shape:
        tokens = between(draw, least, 8192) // 64 * 64
        return Shape(max(16384 // tokens, 1), *draw.choice(_HEADS[dim]), tokens, dim)

    for batches, lengths, dim, paged in (
        ((1, 2), (8192, 65536), 128, False),
        ((4, 32), (1024, 8192), 128, False),
        ((16, 128), (512, 2048), 64, False),
        ((8, 64), (1024, 4096), 128, True),
    ):
        heads = draw.choice([(heads, shared) for heads, shared in _HEADS[dim] if heads > shared])
        shape = Shape(between(draw, *batches), *heads, between(draw, *lengths), dim)
        yield f"decoding {shape}{f', in pages of {_PAGE}' * paged}", partial(decoding, shape, paged)
    for name, contest in ("forward", forward), ("backward", backward):
        for dim in _HEADS:
            shape, causal = sequences(dim), draw.random() < 0.75
            yield f"attention {name} {shape}{', causal' * causal}", partial(contest, shape, causal)
    shape, window = sequences(128, 4096), draw.choice([1024, 2048])
    yield f"attention {shape}, soft cap in a window of {window}", partial(against_flex, shape, window)
    shape = sequences(128, 4096)
    yield f"attention {shape}, document mask", partial(against_flex, shape, None)
    for rows_of_a_group in (4, 32), (128, 512), (512, 2048):
        groups, *widths = draw.choice(_EXPERTS)
        rows, (k, n) = groups * between(draw, *rows_of_a_group), draw.sample(widths, 2)
        yield f"grouped matmul {rows}×{n}×{k}, {groups} groups", partial(grouped, rows, groups, k, n)
