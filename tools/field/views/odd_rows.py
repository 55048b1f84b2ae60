"""The README's matmul on rows aligned to two bytes."""

import torch

from field.harness import Contest, case
from field.tensors import randn
from field.views.matmul import matmul_contest


def plain(dev, m, n, k):
    a, b, c = (
        randn((m, k), dev, torch.bfloat16),
        randn((n, k), dev, torch.bfloat16).T,
        randn((m, n), dev, torch.bfloat16),
    )
    return matmul_contest(a, b, c, lambda: a @ b)


@case
def view_odd_rows(dev: str, small: bool) -> Contest:
    return plain(dev, *((67, 69, 131) if small else (4095, 4097, 4099)))
