"""Top-p sampling, one block to a row of logits.

Of the `k` likeliest tokens it keeps the fewest whose probabilities reach `p`, and draws one of those.
"""

import numpy as np
from matmul import check, on_device

import tileir as ti


@ti.kernel
def top_p(logits: ti.View, draws: ti.View, tokens: ti.ViewMut, p: float, *, vocabulary: int, k: int):
    row = ti.block_id(0)
    x = logits[row].read((0,), (vocabulary,)).astype(ti.f32)
    likeliest, ids = ti.topk(x, k)
    probabilities = ti.exp(likeliest - likeliest[0]) / ti.sum(ti.exp(x - likeliest[0]))
    reached = ti.cumsum(probabilities)
    last = ti.minimum(ti.sum(reached < p), k - 1)
    choice = ti.sum(reached < draws.read((row,)) * reached[last])
    tokens.write((row,), ids[choice])


def sample(logits: np.ndarray, draw: float, p: float, k: int) -> int:
    probabilities = np.exp(logits.astype(float)) / np.exp(logits.astype(float)).sum()
    ids = np.argsort(-logits, kind="stable")[:k]
    reached = np.cumsum(probabilities[ids])
    kept = reached[: np.searchsorted(reached, p) + 1]
    return ids[np.searchsorted(kept, draw * kept[-1])]


def main() -> None:
    rng = np.random.default_rng(0)
    logits, draws = 3 * rng.standard_normal((20, 500), np.float32), rng.random(20, np.float32)
    tokens = on_device(np.full(20, -1))
    top_p[20](on_device(logits), on_device(draws), tokens, 0.9, vocabulary=500, k=16)
    check("top-p", tokens, np.array([sample(row, draw, 0.9, 16) for row, draw in zip(logits, draws)]))


if __name__ == "__main__":
    main()
