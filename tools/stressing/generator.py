"""Writes the source of a random kernel: dots, and control flow around them.

Operands are integers from -2 to 2, so every sum is exact in any order. Two more rules keep the oracle cheap:

- A block's id chooses its tiles, and otherwise counts only modulo `PERIOD`. Periodic inputs give a periodic output.
- No row of a block's tile depends on another row, so the arrays may end in the middle of a tile.
"""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator
from dataclasses import dataclass

PERIOD = (3, 2)
SIGNATURE = (
    "a: ti.View, a2: ti.View, b: ti.View, b2: ti.View, w: ti.View, counts: ti.View, "
    "spill: ti.ViewMut, spilled: ti.View, c: ti.View, out: ti.ViewMut, trips: int"
)
"""`spilled` is always the same array as `spill`. `c` may be `out`, and `a2` and `b2` may be `a` and `b`."""

Tiling = tuple[int, int, int]
_FMA = [(32, 32, 8), (32, 32, 8), (32, 32, 16), (16, 64, 8), (64, 32, 8), (64, 64, 16), (8, 64, 16)]
_TF32 = [(64, 64, 32), (128, 64, 16), (64, 32, 8), (32, 32, 16), (16, 64, 32)]
_HALF = [(64, 64, 32), (64, 64, 64), (128, 64, 32), (64, 128, 64), (128, 128, 32), (32, 32, 16), (48, 40, 16)]
_BYTE = [(64, 64, 64), (128, 64, 32), (64, 128, 128), (32, 32, 32), (16, 64, 64)]
_FEW_ROWS = [(1, 128, 64), (4, 64, 32), (8, 128, 64), (16, 128, 64), (16, 64, 128)]
_LARGE = [(128, 256, 64), (256, 128, 64), (128, 128, 64)]  # these have registers for one accumulator


@dataclass(frozen=True)
class Family:
    element: str
    tilings: list[Tiling]
    weight: int
    tf32: bool = False


FAMILIES = (
    Family("f32", _FMA, 8),
    Family("f32", _TF32, 3, tf32=True),
    Family("f16", _HALF, 5),
    Family("bf16", _HALF, 5),
    Family("f16", _FEW_ROWS, 2),
    Family("bf16", _FEW_ROWS, 2),
    Family("bf16", _LARGE, 2),
    Family("i8", _BYTE, 3),
    Family("e4m3", _BYTE, 1),
    Family("i32", _FMA, 1),
)


class Program:
    """`source` defines `kernel`, whose block (x, y) computes the tile of `out` at (x * bm, y * bn)."""

    def __init__(self, seed: int) -> None:
        self._rng = rng = random.Random(seed)
        (self._family,) = rng.choices(FAMILIES, [family.weight for family in FAMILIES])
        self.element = self._family.element
        self.bm, self.bn, self.bk = rng.choice(self._family.tilings)
        self.accumulator = "i32" if self.element.startswith("i") else "f32"
        self.output = self.accumulator if self.accumulator == "i32" else rng.choice(("f32", "f32", "f16", "bf16"))
        self.reads_output = False
        self._is_large = self._family.tilings is _LARGE
        self._accumulators = ["acc"] if self._is_large or rng.random() < 0.6 else ["acc", "acc2"]
        self._budget = rng.choice((1, 1, 2) if self._is_large else (1, 1, 2, 2, 3, 3, 4, 5))  # bounds compile time
        self._is_grouped = self._chance(0.2)
        self._lines: list[str] = []
        self._depth, self._names = 0, 0
        self._indices: list[str] = []
        with self._block(f"def kernel({SIGNATURE}):"):
            self._body()
        self.source = "\n".join(self._lines) + "\n"

    def _emit(self, line: str) -> None:
        self._lines.append("    " * self._depth + line)

    @contextlib.contextmanager
    def _block(self, header: str) -> Iterator[None]:
        self._emit(header)
        self._depth += 1
        yield
        self._depth -= 1

    def _name(self, stem: str) -> str:
        self._names += 1
        return f"{stem}{self._names}"

    def _let(self, stem: str, value: str) -> str:
        self._emit(f"{(name := self._name(stem))} = {value}")
        return name

    def _chance(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _body(self) -> None:
        self._emit(f"i, j = ti.block_id(0) * {self.bm}, ti.block_id(1) * {self.bn}")
        self._emit(f"row, column = ti.block_id(0) % {PERIOD[0]}, ti.block_id(1) % {PERIOD[1]}")
        if self._chance(0.15):
            return self._loop_over_tiles()
        for name in self._accumulators:
            start = self._addend() if self._chance(0.15) else f"ti.zeros(({self.bm}, {self.bn}), ti.{self.accumulator})"
            self._emit(f"{name} = {start}")
        if self._chance(0.25):  # the loop that users write most, and that the compiler pipelines deepest
            with self._block(f"for k in range(0, a.shape[1], {self.bk}):"):
                self._emit(f"acc = {self._dot(self._read_a('k'), self._read_b('k'), 'acc')}")
            self._budget -= 2
        if self._chance(0.1):
            self._early_exit("return")
        while self._budget > 0:
            self._statement()
        self._store()

    def _loop_over_tiles(self) -> None:
        """Each trip has sums of its own, and stores them last."""
        self._accumulators = ["acc"]
        with contextlib.ExitStack() as nest:
            for _ in range(self._rng.choice((1, 2, 2))):
                nest.enter_context(self._loop(self._count()))
                if self._chance(0.3):
                    nest.enter_context(self._block(f"if {self._condition()}:"))
            self._emit(f"acc = ti.zeros(({self.bm}, {self.bn}), ti.{self.accumulator}) + {self._indices[-1]}")
            self._budget = 1
            self._k_loop()
            self._store()

    # Scalars

    def _count(self) -> str:
        """A run-time integer from 0 to 3."""
        if self._chance(0.15):
            return "ti.max(counts.read_checked((row, 0), (1, 2)))"
        return self._rng.choice(("trips", "trips", "row", "(row + column)", "counts.read((row, column))"))

    def _condition(self) -> str:
        choices = [f"{self._count()} > {self._rng.randrange(2)}", f"(row + column) % 2 == {self._rng.randrange(2)}"]
        for index in self._indices:
            choices += [f"({index} + row) % 3 == 1", f"{index} % 2 == 0", f"{index} > {self._count()}"]
        if self._chance(0.1):
            return f"ti.sum({self._read_b('0')}.astype(ti.i32)) % 2 == 0"
        return self._rng.choice(choices)

    # Tiles

    def _rows(self) -> str:
        """Most accesses of some kernels end within the tile, as those of a group do."""
        return f"[: i + row * {self.bm // 2}]" if self._is_grouped and self._chance(0.8) else ""

    def _read_a(self, k: str) -> str:
        return f"{self._rng.choice(('a', 'a', 'a2'))}{self._rows()}.read_checked((i, {k}), ({self.bm}, {self.bk}))"

    def _read_b(self, k: str) -> str:
        return f"{self._rng.choice(('b', 'b', 'b2'))}.read_checked(({k}, j), ({self.bk}, {self.bn}))"

    def _addend(self) -> str:
        self.reads_output = True
        array = self._rng.choice(("c", "out"))
        return f"{array}.read_checked((i, j), ({self.bm}, {self.bn})).astype(ti.{self.accumulator})"

    def _dot(self, *operands: str) -> str:
        return f"ti.dot({', '.join(operands)}{', tf32=True' * self._family.tf32})"

    def _as_operand(self, tile: str) -> str:
        return f"(({tile}.astype(ti.i32) & 3) - 1).astype(ti.{self.element})"

    def _acc(self) -> str:
        return self._rng.choice(self._accumulators)

    # Statements outside the loops over K

    def _statement(self) -> None:
        kinds = {self._k_loop: 8, self._lone_step: 1}
        if self._depth < 3:
            kinds |= {self._outer_loop: 3, self._branch: 2}
        if self._names:
            kinds |= {self._rescale: 1, self._store: 1, self._dot_of_accumulator: 1}
        self._rng.choices(list(kinds), list(kinds.values()))[0]()

    def _statements(self) -> None:
        self._statement()
        while self._budget > 0 and self._chance(0.4):
            self._statement()

    def _outer_loop(self) -> None:
        with self._loop(self._count()):
            self._statements()
            if self._chance(0.2):
                self._early_exit(self._rng.choice(("break", "return")))

    def _branch(self) -> None:
        with self._block(f"if {self._condition()}:"):
            self._statements()
        if self._budget > 0 and self._chance(0.6):
            with self._block("else:"):
                self._statements()

    def _early_exit(self, keyword: str) -> None:
        with self._block(f"if {self._condition()}:"):
            if keyword == "return" and self._chance(0.6):
                self._store()
            self._emit(keyword)

    def _rescale(self) -> None:
        acc = self._acc()
        values = (f"-{acc}", f"{acc} + 1", f"ti.maximum({acc}, -3)", f"{acc} - ti.max({acc}, axis=1, keepdims=True)")
        self._emit(f"{acc} = {self._rng.choice(values)}")

    def _dot_of_accumulator(self) -> None:
        if self.bn > 64:
            return self._rescale()
        self._budget -= 1
        square = f"w.read_checked((0, 0), ({self.bn}, {self.bn}))"
        self._emit(f"{self._acc()} = {self._dot(self._as_operand(self._acc()), square)}")

    def _store(self) -> None:
        value = " + ".join(self._accumulators)
        if self._depth == 1 and self.output == self.accumulator and self._chance(0.1):
            self._emit(f"out.atomic_add((i, j), {value})")
        elif not self._indices and self._chance(0.25):
            self._emit(f"out.write_checked((i, j), {value} + {self._addend()})")
        else:
            self._emit(f"out{self._rows()}.write_checked((i, j), {value})")

    # Loops over K

    @contextlib.contextmanager
    def _loop(self, count: str) -> Iterator[str]:
        index, form = self._name("n"), self._rng.choice(("for", "for", "for", "for", "down", "while"))
        if form == "while":
            self._emit(f"{index} = -1")
        headers = {
            "for": f"for {index} in range({count}):",
            "down": f"for {index} in range({count} - 1, -1, -1):",
            "while": f"while {index} + 1 < {count}:",
        }
        with self._block(headers[form]):
            if form == "while":
                self._emit(f"{index} += 1")
            self._indices.append(index)
            yield index
            self._indices.pop()

    def _k_loop(self) -> None:
        invariant = self._let("q", self._read_a("0")) if self._chance(0.15) else None
        if self._chance(0.1):  # every trip reads what the block has just written
            place = f"(i, ti.block_id(1) * {self.bk})"
            self._emit(f"spill.write_checked({place}, {self._read_a(f'{self._count()} * {self.bk}')})")
            invariant = f"spilled.read_checked({place}, ({self.bm}, {self.bk}))"
        if self._chance(0.4):
            with self._block(f"for {(k := self._name('k'))} in range(0, a.shape[1], {self.bk}):"):
                self._indices.append(f"{k} // {self.bk}")
                self._trip(k, invariant)
                self._indices.pop()
            return
        whole = f"ti.cdiv(a.shape[1], {self.bk})"
        shift = f" + {self._indices[-1]}" if self._indices and self._chance(0.5) else ""
        with self._loop(self._rng.choice((whole, whole, f"2 * {self._count()} + 1", self._count(), "5"))) as index:
            self._trip(f"({index}{shift}) * {self.bk}", invariant)

    def _trip(self, k: str, invariant: str | None) -> None:
        exit_at = self._rng.choice(("start", "end")) if self._chance(0.2) else None
        if exit_at == "start":
            self._early_exit(self._rng.choice(("continue", "continue", "break")))
        with self._block(f"if {self._condition()}:") if self._chance(0.1) else contextlib.nullcontext():
            self._step(k, invariant)
        if exit_at == "end":
            self._early_exit(self._rng.choice(("break", "break", "return")))

    def _lone_step(self) -> None:
        self._step(f"{self._rng.choice(['0', '1', *self._indices])} * {self.bk}", None)

    def _step(self, k: str, invariant: str | None) -> None:
        """Loads a tile of each operand, and uses them once or more."""
        x, y = invariant or self._let("x", self._read_a(k)), self._let("y", self._read_b(k))
        while True:
            with self._block(f"if {self._condition()}:") if self._chance(0.12) else contextlib.nullcontext():
                self._use(x, y, k)
            if self._budget <= 0 or self._chance(0.45):
                break
        if self._chance(0.1):
            self._rng.choice((self._rescale, self._rescale, self._store))()

    def _use(self, x: str, y: str, k: str) -> None:
        self._budget -= 1
        acc, wide = self._acc(), f"ti.{self.accumulator}"
        kinds = {"plain": 10, "computed": 1, "spilled": 1}
        if not self._is_large:
            kinds |= {"added": 2, "chained": 3, "other x": 1, "other y": 1, "no dot": 2, "both": 2}
        (kind,) = self._rng.choices(list(kinds), list(kinds.values()))
        if kind in ("no dot", "both"):
            tile, axis = self._rng.choice(((x, 1), (y, 0)))
            self._emit(f"{acc} += ti.sum({tile}.astype({wide}), axis={axis}, keepdims=True).astype({wide})")
        if kind == "computed":
            x, y = (self._as_operand(x), y) if self._chance(0.5) else (x, self._as_operand(y))
        elif kind == "chained":
            scores = self._let("s", self._dot(x, f"w.read_checked(({k}, 0), ({self.bk}, {self.bk})).T"))
            x = self._as_operand(scores)
        elif kind == "spilled":
            place = f"(i, ti.block_id(1) * {self.bk})"
            self._emit(f"spill.write_checked({place}, {x})")
            x = f"spilled.read_checked({place}, ({self.bm}, {self.bk}))"
        elif kind == "other x":
            x = self._read_a(f"{k} + {self.bk}")
        elif kind == "other y":
            y = self._read_b(f"{k} + {self.bk}")
        if kind == "added":
            self._emit(f"{acc} {self._rng.choice('+-')}= {self._dot(x, y)}")
        elif kind != "no dot":
            self._emit(f"{acc} = {self._dot(x, y, acc)}")
