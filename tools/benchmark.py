"""Times tileir's kernels beside their peers on one GPU, and checks every result. It needs PyTorch with CUDA.

python tools/benchmark.py [matmul] [softmax] [views]
"""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

import tileir as ti

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples"))
from matmul import grid, matmul
from softmax import softmax

ROUNDS, CALLS = 15, 10


@dataclass(frozen=True)
class Row:
    work: str
    ours: Callable[[], object]
    peer_name: str
    peer: Callable[[], object]
    amount: float
    """In `unit`s times seconds."""
    unit: str
    result: torch.Tensor
    expected: torch.Tensor
    tolerance: float


def median_seconds(*contenders: Callable[[], object]) -> list[float]:
    """The card's clock drifts as it heats, so the contenders take turns, and take turns at going first."""
    times: list[list[float]] = [[] for _ in contenders]
    for turn in range(ROUNDS):
        for run, record in list(zip(contenders, times))[:: -1 if turn % 2 else 1]:
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            run()
            start.record()
            for _ in range(CALLS):
                run()
            end.record()
            end.synchronize()
            record.append(start.elapsed_time(end) / CALLS / 1000)
    return [statistics.median(record) for record in times]


def random(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, device="cuda", dtype=torch.bfloat16)


def matmul_row(m: int, n: int, k: int, b_by_columns: bool) -> Row:
    a, b = random(m, k), random(n, k).T if b_by_columns else random(k, n)
    ours, theirs = random(m, n), random(m, n)
    launch = matmul[grid(m, n)]
    work = f"matmul {m}x{n}x{k}, B by {'columns' if b_by_columns else 'rows'}"
    peer = lambda: torch.matmul(a, b, out=theirs)  # noqa: E731
    return Row(
        work,
        lambda: launch(a, b, ours),
        "cuBLAS",
        peer,
        2e-12 * m * n * k,
        "TFLOP/s",
        ours,
        a.float() @ b.float(),
        3e-3,
    )


def matmul_rows() -> Iterator[Row]:
    for shape in [(4096,) * 3, (8192,) * 3, (4096, 14336, 4096), (4000,) * 3, (4095, 4097, 4099)]:
        for b_by_columns in (False, True):
            yield matmul_row(*shape, b_by_columns)


def bandwidth_row(
    work: str, ours: Callable[[], object], x: torch.Tensor, y: torch.Tensor, expected: torch.Tensor, tolerance: float
) -> Row:
    copied = torch.empty_like(x)
    return Row(work, ours, "device copy", lambda: copied.copy_(x), 2e-9 * x.nbytes, "GB/s", y, expected, tolerance)


def softmax_row(rows: int, columns: int, dtype: torch.dtype) -> Row:
    x, y = random(rows, columns).to(dtype), random(rows, columns).to(dtype)
    launch, work = softmax[rows], f"softmax {rows}x{columns}, {str(dtype).removeprefix('torch.')}"
    return bandwidth_row(work, lambda: launch(x, y, width=columns), x, y, x.float().softmax(1), 3e-3)


def softmax_rows() -> Iterator[Row]:
    yield softmax_row(32768, 4096, torch.bfloat16)
    yield softmax_row(32768, 4096, torch.float32)
    yield softmax_row(32768, 4099, torch.bfloat16)
    yield softmax_row(4096, 32768, torch.bfloat16)


@ti.kernel
def copy(source: ti.View, destination: ti.ViewMut, *, shape: tuple[int, int] = (16, 256)):
    pos = ti.block_id(1) * shape[0], ti.block_id(0) * shape[1]
    destination.write_checked(pos, source.read_checked(pos, shape))


@ti.kernel
def unchecked_copy(source: ti.View, destination: ti.ViewMut, *, shape: tuple[int, int] = (16, 256)):
    pos = ti.block_id(1) * shape[0], ti.block_id(0) * shape[1]
    destination.write_unchecked(pos, source.read_unchecked(pos, shape))


@ti.kernel
def stacked_copy(source: ti.View, destination: ti.ViewMut, margin: int, *, shape: tuple[int, int] = (16, 256)):
    """The layers are made here, from a run-time margin, so that the host cannot fold them into one array."""
    rows, columns = source.shape
    padded = source.window((-margin, -margin), (rows + 2 * margin, columns + 2 * margin), boundary="zero")
    halves = padded.reshape((2, rows // 2 + margin, columns + 2 * margin))[::-1]
    swapped = halves.reshape((rows + 2 * margin, columns + 2 * margin)).window((margin, margin), (rows, columns))
    pos = ti.block_id(1) * shape[0], ti.block_id(0) * shape[1]
    destination.write_checked(pos, swapped.read_checked(pos, shape))


def view_rows() -> Iterator[Row]:
    size, margin = 16384, 16
    x, y, other = random(size, size), random(size, size), random(size, size)
    blocks, amount = (size // 256, size // 16), 2e-9 * x.nbytes
    plain, unchecked, stacked = copy[blocks], unchecked_copy[blocks], stacked_copy[blocks]
    yield bandwidth_row(f"copy {size}x{size}", lambda: plain(x, y), x, y, x, 0)
    yield bandwidth_row(
        f"transpose {size}x{size}", lambda: copy[size // 64, size // 64](x.T, y, shape=(64, 64)), x, y, x.T, 0
    )
    yield Row(
        "checked copy", lambda: plain(x, y), "unchecked twin", lambda: unchecked(x, other), amount, "GB/s", y, x, 0
    )
    swapped = torch.nn.functional.pad(x, (0, 0, margin, margin)).roll(size // 2 + margin, 0)[margin:-margin]
    yield Row(
        "copy through five layers",
        lambda: stacked(x, y, margin),
        "plain copy",
        lambda: plain(x, other),
        amount,
        "GB/s",
        y,
        swapped,
        0,
    )


SUITES = {"matmul": matmul_rows, "softmax": softmax_rows, "views": view_rows}


def measure(row: Row) -> bool:
    row.result.fill_(float("nan"))
    row.ours()
    ti.synchronize()
    error = ((row.result.float() - row.expected.float()).norm() / row.expected.float().norm()).item()
    ours, theirs = median_seconds(row.ours, row.peer)
    right = error <= row.tolerance
    print(
        f"| {row.work} | {row.amount / ours:.0f} {row.unit} | {row.peer_name} {row.amount / theirs:.0f} "
        f"| {theirs / ours:.2f} | {error:.1e}{'' if right else ' WRONG'} |",
        flush=True,
    )
    return right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", help="all of them by default")
    suites = parser.parse_args().suites or list(SUITES)
    if unknown := set(suites) - set(SUITES):
        parser.error(f"no suite is named {', '.join(unknown)}")
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs a GPU, and PyTorch with CUDA")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Work | tileir | Peer | Ratio | Relative error |\n|---|---|---|---|---|")
    if not all([measure(row) for suite in suites for row in SUITES[suite]()]):
        raise SystemExit("a result is wrong")


if __name__ == "__main__":
    main()
