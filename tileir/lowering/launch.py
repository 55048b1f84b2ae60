"""Collects what a kernel asks of its launch: parameters, values that the host derives, and error sites."""

from __future__ import annotations

import dataclasses
import functools
from typing import TypeVar

from mlir import ir
from mlir.dialects import func, llvm

from tileir.algebra.expr import Atom, Division, Expr, Extremum, Var
from tileir.analysis.indices import Parameter
from tileir.dialect.declaration import error, source_line
from tileir.dialect.folded_ops import Traced
from tileir.dialect.functions import Schedule
from tileir.dialect.types import ViewType, is_list, is_view
from tileir.errors import TileError
from tileir.launch_plan import LAUNCH_SLOTS, Access, LaunchPlan, Path, SharedBuffer, Site, Step, TensorMapPlan
from tileir.lowering.scalars import integer, pointer
from tileir.targets import MAX_PARAMETER_BYTES, TENSOR_MAP_BYTES, WARP

T = TypeVar("T")


def number_of(item: T, table: dict[T, int]) -> int:
    return table.setdefault(item, len(table))


def site_at(op: ir.OpView, error: type[TileError] | None = None, message: str = "") -> Site:
    file, line = source_line(op) or ("", 0)
    return Site(file, line, error.__name__ if error else "", message)


def parameter_bytes(tensor_maps: int, slots: int) -> int:
    return tensor_maps * TENSOR_MAP_BYTES + slots * 8


def description_of(array: ir.Value) -> list[Parameter]:
    """In the order of an argument's slots, and of a row of a list's table."""
    axes = range(ViewType.of(array).rank)
    extents, strides = [Parameter("extent", array, i) for i in axes], [Parameter("stride", array, i) for i in axes]
    return [Parameter("address", array), *extents, *strides]


class Launch:
    """The parameters' number is known only at the end, so each starts as a placeholder in `entry`."""

    def __init__(self, kernel: func.FuncOp, entry: ir.Block) -> None:
        self._kernel, self._entry = kernel, entry
        self._slots: dict[object, int] = {}
        for argument in kernel.arguments:
            if is_view(argument.type):
                for parameter in description_of(argument):
                    number_of(parameter, self._slots)
            elif is_list(argument.type):
                number_of(Parameter("table", argument), self._slots)
                number_of(Parameter("length", argument), self._slots)
            else:
                number_of(argument, self._slots)
        for name in LAUNCH_SLOTS:
            number_of(Parameter("grid", axis="xyz".index(name[-1])) if name.startswith("grid") else name, self._slots)
        self._maps: dict[TensorMapPlan, int] = {}
        self._placeholders: dict[object, ir.Value] = {}
        self._sites: dict[Site, int] = {}
        self._accesses: dict[int, Access] = {}
        self.buffers: dict[SharedBuffer, int] = {}
        self._arrays: dict[int, ir.Value] = {}
        self._require_room()

    def _require_room(self) -> None:
        if (size := parameter_bytes(len(self._maps), len(self._slots))) > MAX_PARAMETER_BYTES:
            raise error(
                self._kernel,
                f"the kernel's parameters take {size} bytes, and the limit is {MAX_PARAMETER_BYTES}. An array takes "
                "8 bytes, and 16 more for each axis. Pass arrays as a list, or split the work between launches.",
            )

    def value(self, key: object) -> ir.Value:
        """An argument, a `Parameter`, one of the `LAUNCH_SLOTS` or a `Step`, as an i64."""
        return self._placeholder(number_of(key, self._slots), integer(64))

    def tensor_map(self, plan: TensorMapPlan) -> ir.Value:
        number_of(plan, self._maps)
        return self._placeholder(plan, pointer())

    @property
    def tensor_maps(self) -> list[ir.Value]:
        return [self._placeholders[plan] for plan in self._maps]

    def _placeholder(self, key: int | TensorMapPlan, type: ir.Type) -> ir.Value:
        if key not in self._placeholders:
            self._placeholders[key] = llvm.mlir_undef(type, ip=ir.InsertionPoint.at_block_begin(self._entry))
        return self._placeholders[key]

    def is_known(self, expr: Expr) -> bool:
        """Whether the host can compute `expr`."""
        return all(map(self._is_known_atom, expr.atoms()))

    def _is_known_atom(self, atom: Atom) -> bool:
        if isinstance(atom, Var):
            return atom.source in self._slots and atom.bounds != (0, 1)
        return isinstance(atom, (Division, Extremum)) and all(map(self.is_known, atom.args))

    def slot(self, expr: Expr) -> int:
        terms = []
        for monomial, coefficient in expr.terms.items():
            factors = [self._atom_slot(atom) for atom in monomial]
            if coefficient != 1 or not monomial:
                factors.append(self._step("const", coefficient))
            terms.append(functools.reduce(functools.partial(self._step, "mul"), factors))
        return functools.reduce(functools.partial(self._step, "add"), terms or [self._step("const", 0)])

    def _atom_slot(self, atom: Atom) -> int:
        if isinstance(atom, Var):
            return self._slots[atom.source]
        a, b = map(self.slot, atom.args)
        if isinstance(atom, Extremum):
            return self._step("max" if atom.largest else "min", a, b)
        assert isinstance(atom, Division)
        quotient = self._step("div", a, b)
        if not atom.remainder:
            return quotient
        whole = self._step("mul", self._step("div", b, b), a)  # 0 for a zero divisor
        return self._step("add", whole, self._step("mul", self._step("mul", quotient, b), self._step("const", -1)))

    def _step(self, op: str, a: int, b: int = 0) -> int:
        return number_of(Step(op, a, b), self._slots)  # type: ignore[arg-type]

    def site(self, op: ir.OpView, error: type[TileError], message: str) -> int:
        return number_of(site_at(op, error, message), self._sites)

    def record(self, op: Traced, path: Path, edge_path: Path | None, reason: str = "") -> None:
        """Note what was emitted for one of the source's accesses. The first op of an access is its main one."""
        if not op.access:
            return
        number, _, kind = op.access.partition(" ")
        site = site_at(op)
        this = Access(site.file, site.line, kind, path, edge_path, op.proved, reason)
        first = self._accesses.setdefault(int(number), this)
        same_array = self._arrays.setdefault(int(number), op.array) == op.array
        if first.path == "tma" and path != "tma" and same_array:
            first = dataclasses.replace(first, edge_path=edge_path or path)
        elif first.edge_path is None and same_array:  # as in the trips that tile-peel-edges leaves their tests
            first = dataclasses.replace(first, edge_path=edge_path)
        self._accesses[int(number)] = dataclasses.replace(first, proved=first.proved and op.proved)

    def finish(self, name: str, schedule: Schedule) -> LaunchPlan:
        """Give the entry block its arguments."""
        self._require_room()
        for key in (*self._maps, *self._slots.values()):
            argument = self._entry.add_argument(integer(64) if isinstance(key, int) else pointer(), ir.Location.current)
            if (placeholder := self._placeholders.get(key)) is not None:
                placeholder.replace_all_uses_with(argument)
                placeholder.owner.erase()
        return LaunchPlan(
            entry=name,
            threads=(schedule.warps + schedule.producer_warps) * WARP,
            shared_bytes=schedule.shared_bytes,
            persistent=schedule.persistent,
            cluster=schedule.cluster,
            cluster_axis=schedule.cluster_axis,
            pairs_any_grid=schedule.pairs_any_grid,
            derived=tuple(key for key in self._slots if isinstance(key, Step)),
            tensor_maps=tuple(self._maps),
            sites=tuple(self._sites),
            accesses=tuple(access for _, access in sorted(self._accesses.items())),
            buffers=tuple(self.buffers),
        )
