"""A generated kernel with its grid, options, arguments and expected output."""

from __future__ import annotations

import dataclasses
import math
import random
import runpy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tileir as ti
from stressing import oracle
from stressing.generator import PERIOD, Program

_GUARD = 7
_OUTPUT_CELLS, _MOST_BLOCKS = 2**24, 2**14


class NumpyArrays:
    """How to make an array. `tools/stress.py` has the same for torch."""

    def full(self, shape: tuple[int, int], value: int) -> Any:
        return np.full(shape, value, np.float32)

    def tile(self, pattern: np.ndarray, repeats: tuple[int, ...]) -> Any:
        return np.tile(pattern, repeats)

    def convert(self, array: Any, element: str) -> Any:
        return array.astype(oracle.numpy_type(element))


@dataclass(frozen=True, eq=False)
class Matrix:
    """`pattern`, repeated to fill `shape`, and laid out among guard cells."""

    pattern: np.ndarray
    shape: tuple[int, int]
    element: str
    transposed: bool = False
    step: int = 1
    aligned: bool = True

    def allocate(self, arrays: NumpyArrays) -> Any:
        rows, columns = self.shape[::-1] if self.transposed else self.shape
        storage = arrays.full((rows + 1, -(-columns * self.step // 16) * 16 + (not self.aligned)), _GUARD)
        repeats = tuple(-(-extent // period) for extent, period in zip(self.shape, self.pattern.shape))
        self.view(storage)[...] = arrays.tile(self.pattern, repeats)[: self.shape[0], : self.shape[1]]
        return arrays.convert(storage, self.element)

    def view(self, storage: Any) -> Any:
        rows, columns = self.shape[::-1] if self.transposed else self.shape
        cells = storage[:rows, : columns * self.step : self.step]
        return cells.T if self.transposed else cells


class Case:
    """A small case has a few blocks, for the CPU. The kernel and the options are the same at either size."""

    def __init__(self, seed: int, small: bool) -> None:
        self.seed, self.program = seed, (program := Program(seed))
        self._rng = rng = random.Random(f"case {seed}")
        self._values = np.random.default_rng(seed)
        choices = {"stages": (1, 2, 3, 4), "cluster": (1, 2)}
        if program.bm * program.bn <= 64 * 128:
            choices["warps"] = (2, 4, 8)
        self.options = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.15}
        side = math.isqrt(min(_OUTPUT_CELLS // (program.bm * program.bn), _MOST_BLOCKS))
        self.grid = ((4 if small else side // 2 * 2) + (rng.random() < 0.2), 2 if small else side)
        self.trips = rng.choice((1, 2, 2, 3))
        self._matrices = self._choose_matrices()
        self.output = self._matrices[-1]

    def _choose_matrices(self) -> list[Matrix]:
        """One for each array in the kernel's signature."""
        rng, program = self._rng, self.program
        bm, bn, bk = program.bm, program.bn, program.bk
        m, n = self.grid[0] * bm - rng.choice((0, 0, bm // 3)), self.grid[1] * bn
        k = rng.choice((2, 3, 5, 8, 8, 8, 11)) * bk - rng.choice((0, 0, 0, bk // 2))
        rows, columns = PERIOD[0] * bm, PERIOD[1] * bn

        def operand(period: tuple[int, int], shape: tuple[int, int]) -> Matrix:
            pattern = self._values.integers(-2, 3, period)
            # Most transposed operands of other widths lose their asynchronous copies, and with them their races.
            transposed = rng.random() < (0.25 if program.element in ("f16", "bf16") else 0.1)
            return Matrix(pattern, shape, program.element, transposed, aligned=rng.random() < 0.93)

        a, b = operand((rows, k), (m, k)), operand((k, columns), (k, n))
        a2 = a if rng.random() < 0.3 else operand((rows, k), (m, k))
        b2 = b if rng.random() < 0.3 else operand((k, columns), (k, n))
        w = operand(*[(max(k, bn), max(bk, bn))] * 2)
        counts = Matrix(self._values.integers(0, 4, PERIOD), PERIOD, "i32")
        spill = Matrix(np.zeros((rows, PERIOD[1] * bk), np.int64), (m, self.grid[1] * bk), program.element)
        # The columns of a tile do mix, so all that the kernel reads of them must be there.
        shape = (m, n - (rng.choice((0, 0, 3, 8)) if not program.reads_output else 0))
        step, transposed = rng.choice((1, 1, 1, 2, 8, 8, 8, 8)), rng.random() < 0.1
        out = Matrix(self._values.integers(-9, 10, (rows, columns)), shape, program.output, transposed, step)
        c = out if rng.random() < 0.6 else Matrix(-out.pattern, shape, program.output)
        return [a, a2, b, b2, w, counts, spill, spill, c, out]

    def launcher(self, folder: Path) -> Callable[..., None]:
        """Kernels with run-time control flow need their source in a file, which goes in `folder`."""
        path = folder / f"kernel_{self.seed}.py"
        path.write_text(f"import tileir as ti\n\n\n{self.program.source}")
        return ti.kernel(runpy.run_path(str(path))["kernel"]).options(**self.options)[self.grid]

    def arguments(self, arrays: NumpyArrays) -> tuple[list[Any], Any]:
        """The kernel's arguments, and the whole allocation under `out`."""
        storages = {matrix: matrix.allocate(arrays) for matrix in set(self._matrices)}
        return [*(matrix.view(storages[matrix]) for matrix in self._matrices), self.trips], storages[self.output]

    def expected(self, arrays: NumpyArrays) -> Any:
        """What the allocation under `out` holds after one launch."""
        views = {matrix: oracle.View(matrix.pattern, matrix.element) for matrix in self._matrices}
        oracle.run(self.program.source, PERIOD, [*(views[matrix] for matrix in self._matrices), self.trips])
        return dataclasses.replace(self.output, pattern=views[self.output].cells).allocate(arrays)

    def __str__(self) -> str:
        program = self.program
        tiling = f"{program.element} {program.bm}x{program.bn}x{program.bk}"
        return f"{tiling}, grid {self.grid}, options {self.options}, output step {self.output.step}"
