"""A kernel of no case. Launching it makes each compiler load what it loads once in a process."""

from collections.abc import Collection

import torch

import tileir as ti
from field.tensors import randn, zeros
from field.twins import Twin

twin = Twin("warm_up")


@ti.kernel
def gram(x: ti.View, out: ti.ViewMut):
    acc = ti.zeros((64, 64))
    for k in range(0, x.shape[1], 64):
        tile = x.read_checked((0, k), (64, 64))
        acc = ti.dot(tile, tile.T, acc)
    out.write_checked((0, 0), acc)


def warm_up(dev: str, sides: Collection[str]) -> None:
    x, out = randn((64, 128), dev, torch.float16), zeros((64, 64), dev, torch.float32)
    if "ours" in sides:
        gram[1](x, out)
    if "triton" in sides:
        twin.tl_gram[(1,)](x, out, 128)
