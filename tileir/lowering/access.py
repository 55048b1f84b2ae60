"""One access as a thread sees it: runs of neighbouring registers, each with its address and its predicate."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from mlir import ir

from tileir import dtypes, targets
from tileir.algebra.expr import Axis, Expr
from tileir.algebra.linear import ceil_log2
from tileir.algebra.register_layout import RegisterLayout
from tileir.analysis.indices import at
from tileir.analysis.vectors import FEW_RUNS, base_alignment, uniform_run
from tileir.dialect.declaration import Effect
from tileir.dialect.folded_ops import LoadOp, Masked, MemoryOp
from tileir.dialect.structure import users
from tileir.dialect.types import Shape, ViewType, dtype_of, scalar_type
from tileir.launch_plan import Path
from tileir.lowering.addresses import Addresses
from tileir.lowering.packing import Packing
from tileir.lowering.scalars import (
    Int,
    integer,
    negate,
    register_type,
    resize,
)
from tileir.lowering.thread import Thread

TRUE = Expr.of(1)


@dataclass(frozen=True)
class Run:
    """Neighbouring registers that one instruction moves."""

    offsets: list[Shape]
    coords: list[Expr]
    accepted: Expr


class Access:
    def __init__(self, thread: Thread, op: MemoryOp, layout: RegisterLayout | None = None) -> None:
        """`layout` is for values that the lowering has moved out of the op's own."""
        self.thread, self.op = thread, op
        self.layout = layout or thread.layout(op.lane_type, op)
        self.addresses = Addresses(thread, op.array, op.coords)
        self.dtype = ViewType.of(op.array).dtype
        if isinstance(op, LoadOp) and dtype_of(op.result_type).is_float:  # bytes may be read as fp8
            self.dtype = dtype_of(op.result_type)
        self.stored_type = integer(8) if self.dtype == dtypes.bool else register_type(scalar_type(self.dtype))
        self.mask = TRUE if op.mask is None else thread.indices[op.mask]
        self.axis = op.axis % len(self.layout.shape)
        self.width = min(op.vector, self.layout.contiguous(self.axis))
        self.edge_width = uniform_run(self.mask, Axis(self.axis, self.layout.shape[self.axis]), self.width)
        if op.inside is None:
            self.width = self.edge_width

    def emit(self, emit: Callable[[bool], Sequence[ir.Value]]) -> None:
        """As `inside_or_edge`. A few whole runs go with their tests, since a second copy has addresses of its own."""
        is_short = self.edge_width == self.width and len(self.layout.offsets) <= FEW_RUNS * self.width
        inside_or_edge(self.thread, self.op, emit, always_test=is_short)

    def record(self, path: Path | None = None) -> None:
        def name(width: int) -> Path:
            return path or ("vector" if width > 1 else "scalar")

        edge_path = None if self.mask == 1 else name(self.edge_width)
        self.thread.launch.record(self.op, name(self.width), edge_path, self.op.reason if path else self._why_narrow())

    def _why_narrow(self) -> str:
        """Nothing, where wider instructions would gain nothing."""
        elements, threads = math.prod(self.layout.shape), self.thread.role.threads
        if elements <= threads and not self.op.explicit:
            return ""
        if self.width == self.op.vector or elements < self.op.vector * threads:
            return self.op.reason
        if self.width < self.layout.contiguous(self.axis):
            limit = "the bounds allow"
        else:
            limit, of_lanes = "the tile's register layout allows", self.width
            while (self.axis, ceil_log2(of_lanes)) in self.layout.lanes:
                of_lanes *= 2
            if of_lanes * self.dtype.itemsize >= targets.SECTOR_BYTES:
                return self.op.reason
        return ", and ".join(filter(None, [f"{limit} runs of only {self.width}", self.op.reason]))

    def runs(self, masked: bool, once: bool = False) -> Iterator[Run]:
        """With `once`, only the first of the threads that hold copies accepts."""
        return self._runs(self.edge_width if masked else self.width, masked, once)

    def vectors(self, once: bool = False, width: int | None = None) -> Iterator[Run]:
        """Runs of `width` or else of 16 bytes, whatever their alignment, and before the mask."""
        return self._runs(width or targets.VECTOR_BYTES // self.dtype.itemsize, False, once)

    def _runs(self, width: int, masked: bool, once: bool) -> Iterator[Run]:
        thread, axis = self.thread, self.axis
        owns = thread.is_first_copy(self.layout) if once else TRUE
        coords_of = thread.coords_with_gaps if ViewType.of(self.op.array).layout else thread.coords
        for first in self.layout.offsets:
            if first[axis] % width == 0:
                offsets = [(*first[:axis], first[axis] + i, *first[axis + 1 :]) for i in range(width)]
                coords = coords_of(self.layout, first)
                yield Run(
                    offsets, coords, owns * thread.exists(self.layout, first) * (at(self.mask, coords) if masked else 1)
                )

    def alignment(self, run: Run) -> int:
        """All that is known, so that LLVM can join the accesses of neighbouring runs."""
        size = len(run.offsets) * self.dtype.itemsize
        known = math.gcd(at(self.addresses.offset, run.coords).divisor, targets.VECTOR_BYTES)
        return min(max(size, known), base_alignment(self.op.array, self.thread.indices))

    def is_natural(self, run: Run) -> bool:
        return self.alignment(run) >= len(run.offsets) * self.dtype.itemsize

    def to_stored(self, register: ir.Value) -> ir.Value:
        return resize(register, 8) if self.dtype == dtypes.bool else register

    def from_stored(self, element: ir.Value) -> ir.Value:
        return negate(Int(element).equals(0)) if self.dtype == dtypes.bool else element


def inside_or_edge(
    thread: Thread, op: Masked, emit: Callable[[bool], Sequence[ir.Value]], always_test: bool = False
) -> None:
    """`emit(masked)` gives the registers of the result, if it is used. A tile that lies wholly inside skips tests."""
    layout = thread.layout(op.lane_type, op)
    if op.inside is None or always_test:
        registers = dict(zip(layout.offsets, emit(op.mask is not None)))
    elif not len(op.results) or (op.effect == Effect.WRITE and not users(op.result)):
        thread.choose(thread.scalar(op.inside), [], lambda: emit(False), lambda: emit(True))
        return
    else:
        packing = Packing(op.lane_type, layout, getattr(op, "axis", None))
        branches = (
            lambda masked=masked: packing.words(dict(zip(layout.offsets, emit(masked)))) for masked in (False, True)
        )
        registers = packing.registers(thread.choose(thread.scalar(op.inside), packing.types, *branches))
    for result in op.results:
        thread.values[result] = registers
