"""What the attention cases share: the online softmax for their kernels, and oracles in PyTorch."""

import math

import torch

import tileir as ti

LOG2E = math.log2(math.e)


def softmax_start(rows, dim):
    return ti.full((rows, 1), -1e30, ti.f32), ti.zeros((rows, 1), ti.f32), ti.zeros((rows, dim), ti.f32)


def softmax_step(scores, values, peak, total, acc, exp2=ti.fast.exp2):
    """One step of the online softmax, on scores in units of log 2, or natural ones with `ti.exp`."""
    new_peak = ti.maximum(peak, ti.max(scores, axis=1, keepdims=True))
    weights, decay = exp2(scores - new_peak), exp2(peak - new_peak)
    acc = ti.dot(weights.astype(values.dtype), values, acc * decay)
    return new_peak, total * decay + ti.sum(weights, axis=1, keepdims=True), acc


def causal_weights(q, k):
    """One head's softmax and its log-denominator, in f32."""
    n, dim = q.shape
    scores = q.float() @ k.float().T * dim**-0.5
    scores = scores.masked_fill(torch.ones(n, n, dtype=torch.bool, device=q.device).triu(1), -torch.inf)
    lse = scores.logsumexp(-1)
    return (scores - lse[:, None]).exp(), lse


def causal_forward(q, k, v):
    outs, lses = [], []
    for head in range(q.shape[0]):
        weights, lse = causal_weights(q[head], k[head])
        outs.append(weights @ v[head].float())
        lses.append(lse)
    return torch.stack(outs), torch.stack(lses)
