"""Times a matmul's first call in this process, once a line comes in. Imports and CUDA's start-up are left out."""

import json
import sys
import time
from pathlib import Path

import torch


def main(contender: str, device: str) -> None:
    n = 1024 if device == "cuda" else 256
    a, b, c = (torch.randn(n, n, device=device, dtype=torch.bfloat16) for _ in range(3))
    expected = a.float() @ b.float()
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    if contender == "triton":
        from triton_matmul import multiply
    else:
        sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples"))
        from matmul import grid, matmul

        multiply = matmul[grid(n, n)]
    wait()
    print("ready", flush=True)
    if not sys.stdin.readline():
        return
    start = time.perf_counter()
    multiply(a, b, c)
    wait()
    seconds = time.perf_counter() - start
    print(json.dumps([seconds, ((c.float() - expected).norm() / expected.norm()).item()]))


if __name__ == "__main__":
    main(*sys.argv[1:])
