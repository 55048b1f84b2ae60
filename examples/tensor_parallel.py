"""Two linear layers whose weights are split over ranks, with tileir's products and torch.distributed's sum.

    torchrun --standalone --nproc-per-node 2 examples/tensor_parallel.py

The first layer is split by columns and the second by rows, so the pair needs one all-reduce. Each rank takes a GPU of
its own if there are enough, and else runs on the CPU over gloo. The ranks share one cache of compiled code.
"""

import os

import torch
import torch.distributed as dist

import tileir as ti

TOKENS, WIDTH, HIDDEN = 96, 128, 512
TOLERANCE = 1e-3


def relu_of_biased(value: ti.Tile, bias: ti.Tile) -> ti.Tile:
    return ti.maximum(value + bias, 0.0)


def parallel_layers(x: torch.Tensor, up: torch.Tensor, bias: torch.Tensor, down: torch.Tensor) -> torch.Tensor:
    """`up`, `bias` and `down` are this rank's shards. Every rank gets the whole result."""
    hidden = x.new_empty(len(x), up.shape[1])
    ti.ops.matmul(x, up, out=ti.view(hidden).on_write(relu_of_biased, bias))
    partial = ti.ops.matmul(hidden, down, out=x.new_empty(len(x), down.shape[1], dtype=torch.float32))
    dist.all_reduce(partial)  # which follows the launch, since both use torch's current stream
    return partial


def own_device() -> torch.device:
    if not ti.has_gpu() or torch.cuda.device_count() < int(os.environ["LOCAL_WORLD_SIZE"]):
        return torch.device("cpu")
    torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    return device


def main() -> None:
    if "LOCAL_RANK" not in os.environ:
        raise SystemExit(f"start it with: torchrun --standalone --nproc-per-node 2 {__file__}")
    device = own_device()
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()

    torch.manual_seed(0)  # every rank makes the same whole weights, and keeps its part
    x, up, bias, down = (
        torch.randn(*shape).half() for shape in [(TOKENS, WIDTH), (WIDTH, HIDDEN), (HIDDEN,), (HIDDEN, WIDTH)]
    )
    mine = slice(rank * HIDDEN // ranks, (rank + 1) * HIDDEN // ranks)
    found = parallel_layers(*(part.to(device) for part in (x, up[:, mine], bias[mine], down[mine]))).cpu()

    expected = (x.float() @ up.float() + bias).relu() @ down.float()
    error = float((found - expected).norm() / expected.norm())
    print(f"rank {rank} of {ranks} on {device}: relative error {error:.1e} against the whole layers\n", end="")
    dist.destroy_process_group()
    if not error < TOLERANCE:
        raise SystemExit(f"the error is over {TOLERANCE}")


if __name__ == "__main__":
    main()
