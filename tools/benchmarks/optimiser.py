"""One step of examples/adamw.py over a list of tensors, against PyTorch's fused AdamW."""

from __future__ import annotations

from functools import partial

import adamw
import torch

from benchmarks.contest import DEVICE, SMOKE, Contest, Rows, traffic

_LAYERS = 25
_STEP, _LR, _BETAS, _EPS, _DECAY = 10, 1e-2, (0.9, 0.999), 1e-8, 0.01


def transformer_sizes(width: int) -> list[int]:
    """Twelve tensors a layer: the weight and the bias of two norms and of four linear maps."""
    linear = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    return ([width] * 4 + [size for inputs, outputs in linear for size in (inputs * outputs, outputs)]) * _LAYERS


def adamw_step(width: int) -> Contest:
    """Both are timed with their work on the host, the peer without the Python of `torch.optim`."""
    sizes = transformer_sizes(4 if SMOKE else width)
    grads = [torch.randn(size, device=DEVICE) for size in sizes]
    state = [[make(size, device=DEVICE) for size in sizes] for make in (torch.randn, torch.randn, torch.rand)]
    peers_state = [[tensor.clone() for tensor in tensors] for tensors in state]
    chunks = torch.from_numpy(adamw.chunks_of(sizes)).to(DEVICE)
    steps = [torch.tensor(float(_STEP), device=DEVICE) for _ in sizes]
    start = torch.cat(state[0])

    def changes(params: list[torch.Tensor], means: list[torch.Tensor], squares: list[torch.Tensor]) -> torch.Tensor:
        """With each parameter's move in units of the learning rate, so that its size cannot hide a wrong step."""
        return torch.cat([(torch.cat(params) - start) / _LR, *means, *squares])

    def peer(_: int) -> None:
        params, means, squares = peers_state
        options = {"lr": _LR, "beta1": _BETAS[0], "beta2": _BETAS[1], "weight_decay": _DECAY, "eps": _EPS}
        torch._fused_adamw_(params, grads, means, squares, [], steps, amsgrad=False, maximize=False, **options)

    peer(0)
    expected = changes(*peers_state)
    result, is_first = torch.empty_like(expected), True

    def ours(_: int) -> None:
        nonlocal is_first
        params, means, squares = state
        adamw.step(params, grads, means, squares, chunks, _STEP, _LR, _BETAS, _EPS, _DECAY)
        if is_first:  # a step works in place, so this is the one to check
            result.copy_(changes(*state))
            is_first = False

    return Contest(ours, "fused AdamW", peer, result, expected, 5e-5, goal=1.0, **traffic(7 * start.nbytes))


def optimiser_rows() -> Rows:
    for width in (768, 128):
        sizes = transformer_sizes(width)
        yield f"AdamW, f32, {len(sizes)} tensors, {sum(sizes) / 1e6:.0f} million elements", partial(adamw_step, width)
