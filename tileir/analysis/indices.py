"""Reads a kernel's integer and boolean values as index expressions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from mlir import ir
from mlir.dialects import arith, func, scf

from tileir import targets
from tileir.algebra import expr as algebra
from tileir.algebra.expr import ANY_INT64, Atom, Axis, Bounds, Division, Expr, Var, at_least, axes_of, less
from tileir.dialect import functions
from tileir.dialect.folded_ops import AtomicRmwOp, PlaceOp, ShuffleOp, SkewOp, StoreOp, TmaStoreOp
from tileir.dialect.pipe_ops import HardwareIdOp, LagOp, TileIdOp
from tileir.dialect.structure import may_precede, only_moves_unit_axes, ops_of
from tileir.dialect.tile_ops import (
    AssumeOp,
    BlockIdOp,
    BroadcastOp,
    ConvertOp,
    DivisionOp,
    ExtractOp,
    FloorModOp,
    GridSizeOp,
    IotaOp,
    PermuteOp,
    RearrangeOp,
    ReshapeOp,
    SliceOp,
)
from tileir.dialect.types import ViewType, bool_type, dtype_of, element_of, index_type, shape_of
from tileir.dialect.view_ops import DimOp, LengthOp, MemberOp
from tileir.facts import ArrayFacts, IntFacts

# Past these an expression is left as a variable, so that hashes and deep stacks cost linear time.
_MAX_TERMS, _MAX_TEXT = 16, 3000
_COMPARISONS: dict[int, Callable[[Expr, Expr], Expr]] = {
    arith.CmpIPredicate.slt: less,
    arith.CmpIPredicate.sgt: lambda a, b: less(b, a),
    arith.CmpIPredicate.sge: at_least,
    arith.CmpIPredicate.sle: lambda a, b: at_least(b, a),
}
_BINARY: dict[str, Callable[[Expr, Expr], Expr]] = {
    "arith.addi": Expr.__add__,
    "arith.subi": Expr.__sub__,
    "arith.muli": Expr.__mul__,
    "arith.minsi": algebra.minimum,
    "arith.maxsi": algebra.maximum,
}
_DEEPEST_FACTOR = 8  # narrow ops behind a position
_FACTORS: dict[type, Callable[[int, int], int]] = {
    arith.MulIOp: operator.mul,
    arith.AndIOp: math.lcm,
    **dict.fromkeys((arith.AddIOp, arith.SubIOp, arith.MinSIOp, arith.MaxSIOp), math.gcd),
}


class Parameter(NamedTuple):
    """A number that the launch passes, and that the IR has no value for. Those of a list's array are in its table."""

    kind: Literal["address", "extent", "stride", "grid", "table", "length"]
    array: ir.Value | None = None
    axis: int = 0


def is_index(type: ir.Type) -> bool:
    element = element_of(type)
    return isinstance(element, ir.IntegerType) and element.width in (1, 64)


def is_narrow_integer(type: ir.Type) -> bool:
    element = element_of(type)
    return isinstance(element, ir.IntegerType) and 1 < element.width < 64


def is_large(expr: Expr) -> bool:
    return len(expr.terms) > _MAX_TERMS or len(expr.text) > _MAX_TEXT


def at(expr: Expr, coords: Sequence[Expr]) -> Expr:
    """An expression over a tile's coordinates, at `coords`."""
    return expr.substitute({axis: coords[axis.axis] for axis in expr.axes}) if expr.axes else expr


def source_coords(op: RearrangeOp, coords: Sequence[Expr]) -> list[Expr]:
    """Where the result's element at `coords` comes from."""
    old, new = op.shapes
    if isinstance(op, BroadcastOp):
        return [coord if extent > 1 else Expr.of(0) for coord, extent in zip(coords, old)]
    if isinstance(op, PermuteOp):
        return [coords[op.axes.index(axis)] for axis in range(len(old))]
    if isinstance(op, SliceOp):
        return [coord * step + start for coord, start, step in zip(coords, op.starts, op.steps)]
    if isinstance(op, ReshapeOp):
        if only_moves_unit_axes(op):
            kept = iter([coord for coord, extent in zip(coords, new) if extent > 1])
            return [next(kept) if extent > 1 else Expr.of(0) for extent in old]
        flat = sum((coord * math.prod(new[axis + 1 :]) for axis, coord in enumerate(coords)), Expr.of(0))
        return [flat // math.prod(old[axis + 1 :]) % extent for axis, extent in enumerate(old)]
    assert isinstance(op, PlaceOp)
    return list(coords)


class Indices:
    """Expressions over a tile's coordinates, the launch's parameters and the values that are none of these.

    Results are cached by value, so a pass must not erase ops while it holds one of these.
    """

    def __init__(self, kernel: func.FuncOp) -> None:
        self.kernel = kernel
        self._facts = dict(zip(kernel.arguments, functions.facts_of(kernel)))
        self._exprs: dict[ir.Value, Expr] = {}
        self._variables: dict[object, Var] = {}
        self._assumed: dict[object, int] = {}
        ops: list[ir.OpView] = ops_of(kernel, (AssumeOp, StoreOp, AtomicRmwOp, TmaStoreOp))
        for op in ops:
            if isinstance(op, AssumeOp) and op.always:
                self._assume(self[op.value], op.multiple_of)
        self._exprs.clear()
        self._variables.clear()
        self._writers: dict[int, list[ir.OpView]] = {}
        for op in ops:
            if isinstance(op, (StoreOp, AtomicRmwOp, TmaStoreOp)) and self.is_argument(op.array):
                self._writers.setdefault(self.facts(op.array).alias_group, []).append(op)
        self.ordering_atomics = [op for op in ops if isinstance(op, AtomicRmwOp) and (op.acquires or op.releases)]

    def _assume(self, value: Expr, multiple_of: int) -> None:
        """If `9 * c` is a multiple of 64, so is `c`."""
        if len(value.terms) == 1 and value.exact:
            ((monomial, scale),) = value.terms.items()
            if len(monomial) == 1 and isinstance(variable := monomial[0], Var):
                factor = multiple_of // math.gcd(multiple_of, scale)
                self._assumed[variable.source] = math.lcm(factor, self._assumed.get(variable.source, 1))

    def is_argument(self, value: ir.Value) -> bool:
        """An array of a list counts as one."""
        return value in self._facts or isinstance(value.owner, MemberOp)

    def facts(self, array: ir.Value) -> ArrayFacts:
        facts = self._facts[array.owner.arrays if isinstance(array.owner, MemberOp) else array]
        assert isinstance(facts, ArrayFacts)
        return facts

    def is_written(self, array: ir.Value) -> bool:
        """Whether this kernel may write any byte of an argument."""
        return self.facts(array).alias_group in self._writers

    def is_constant_memory(self, array: ir.Value, until: ir.OpView | None = None) -> bool:
        """Whether no byte of `array` changes during the launch, or before a block reaches the op `until`.

        Another block's write would be a race. But past an acquire or a release, anyone may write any array.
        """
        if not self.is_argument(array):
            return False
        return not any(until is None or may_precede(op, until) for op in self.changes_to(array))

    def changes_to(self, array: ir.Value) -> list[ir.OpView]:
        return [*self._writers.get(self.facts(array).alias_group, ()), *self.ordering_atomics]

    def __getitem__(self, value: ir.Value) -> Expr:
        if (known := self._exprs.get(value)) is not None:
            return known
        pending: list[tuple[ir.Value, ir.OpView | ir.Block | None]] = [(value, None)]
        while pending:  # an explicit stack, since unrolled chains run deep
            current, op = pending.pop()
            if current in self._exprs:
                continue
            if op is None:  # its inputs go first
                pending.append((current, op := current.owner))
                if not isinstance(op, ir.Block) and not len(op.regions):
                    pending += [(x, None) for x in op.operands if x not in self._exprs and is_index(x.type)]
            else:
                expr = self._raise(current, op)
                self._exprs[current] = self.opaque(current) if expr is None or is_large(expr) else expr
        return self._exprs[value]

    def is_opaque(self, value: ir.Value) -> bool:
        atom = self[value].atom
        return isinstance(atom, Var) and isinstance(atom.source, ir.Value) and atom.source == value

    def opaque(self, value: ir.Value, bounds: Bounds = ANY_INT64, divisor: int = 1) -> Expr:
        """`value` as a variable."""
        bounds = (0, 1) if element_of(value.type).width == 1 else bounds
        return self._variable(value, bounds, divisor, axes_of(shape_of(value.type))).expr

    def widened(self, value: ir.Value, narrow: ir.Value, unsigned: bool = False) -> Expr:
        """`value` as a variable that equals the integer `narrow`, which has fewer than 64 bits."""
        size = 2 ** element_of(narrow.type).width
        low, divisor = 0 if unsigned else -size // 2, math.gcd(self._factor_of(narrow), size // 2)
        return self.opaque(value, (low, low + size - divisor), divisor)

    def _factor_of(self, value: ir.Value, depth: int = _DEEPEST_FACTOR) -> int:
        """A factor of an integer before it wrapped. The powers of two in it survive that."""
        op = (value := _under_moves(value)).owner
        if element_of(value.type) == index_type() or isinstance(op, arith.ConstantOp):
            return self[value].divisor
        if not depth or (isinstance(op, ConvertOp) and not dtype_of(op.value.type).is_integer):
            return 1
        if isinstance(op, ConvertOp):
            return math.gcd(self._factor_of(op.value, depth - 1), 2 ** element_of(op.value.type).width)
        if isinstance(op, arith.ShLIOp) and isinstance(amount := _under_moves(op.rhs).owner, arith.ConstantOp):
            return self._factor_of(op.lhs, depth - 1) << min(max(self[amount.result].constant or 0, 0), 64)
        if combine := _FACTORS.get(type(op)):
            return combine(*(self._factor_of(operand, depth - 1) for operand in op.operands))
        return 1

    def _variable(self, source: object, bounds: Bounds, divisor: int = 1, args: tuple[Expr, ...] = ()) -> Var:
        if source not in self._variables:
            divisor = math.lcm(divisor, self._assumed.get(source, 1))
            self._variables[source] = Var(f"v{len(self._variables)}", bounds, divisor, source, args)
        return self._variables[source]

    def extent(self, array: ir.Value, axis: int) -> Expr:
        view = ViewType.of(array)
        if (static := view.shape[axis]) is not None:
            return Expr.of(static)
        facts = self.facts(array)
        # Dense rows are as long as their stride, which `align` divides.
        row_bytes = targets.VECTOR_BYTES if facts.whole_vectors else facts.align if axis - 1 in facts.merges else 1
        divisor = max(row_bytes // view.dtype.itemsize, 1) if axis == facts.unit_axis else 1
        bounds = (divisor * facts.nonempty, targets.TMA_MAX_EXTENT if facts.small else targets.MAX_EXTENT)
        return self._variable(Parameter("extent", array, axis), bounds, divisor).expr

    def stride(self, array: ir.Value, axis: int) -> Expr:
        """In bytes."""
        facts = self.facts(array)
        if axis == facts.unit_axis:
            return Expr.of(ViewType.of(array).dtype.itemsize)
        bounds = (1, targets.TMA_MAX_STRIDE) if facts.forward else ANY_INT64
        return self._variable(Parameter("stride", array, axis), bounds, facts.align).expr

    def base(self, array: ir.Value) -> Expr:
        return self._variable(Parameter("address", array), ANY_INT64, self.facts(array).align).expr

    def length(self, arrays: ir.Value) -> Expr:
        return self._variable(Parameter("length", arrays), (1, targets.MAX_LIST_LENGTH)).expr

    def grid(self, axis: int) -> Expr:
        return self._variable(Parameter("grid", axis=axis), (1, targets.MAX_BLOCKS)).expr

    def offset(self, array: ir.Value, coords: Sequence[Expr]) -> Expr:
        """The bytes from an array's base to an element. In a shared buffer, before the swizzle."""
        if layout := ViewType.of(array).layout:
            return layout.offset(coords)
        strides = [self.stride(array, axis) for axis in range(len(coords))]
        plain = sum(map(Expr.__mul__, coords, strides), Expr.of(0))
        # A scalar that is divided by a constant, as a slot is by its page, costs less than any product of extents.
        if not self.facts(array).merges or all(d.args[1].constant and not d.expr.axes for d in plain.divisions()):
            return plain
        # Where axes merge, the divisions that a reshape made cancel.
        for axis in sorted(self.facts(array).merges, reverse=True):
            strides[axis] = strides[axis + 1] * self.extent(array, axis + 1)
        merged = sum(map(Expr.__mul__, coords, strides), Expr.of(0)).rewritten(_without_remainder)
        return merged if len(merged.divisions()) < len(plain.divisions()) else plain

    def _raise(self, value: ir.Value, op: ir.OpView) -> Expr | None:
        if isinstance(op, ir.Block):
            return self._argument(value, op.owner)
        if isinstance(op, arith.ConstantOp):
            return _constant(op)
        if isinstance(op, RearrangeOp):
            return at(self[op.value], source_coords(op, axes_of(op.shapes[1])))
        if isinstance(op, IotaOp):
            return axes_of(shape_of(value.type))[op.axis]
        if isinstance(op, DimOp):
            return self.extent(op.view, op.axis) if self.is_argument(op.view) else None
        if isinstance(op, LengthOp):
            return self.length(op.arrays)
        if isinstance(op, GridSizeOp):
            return self.grid(op.axis)
        if isinstance(op, (BlockIdOp, HardwareIdOp)):
            return self._block_id(op)
        if isinstance(op, SkewOp):
            return self.opaque(value, (0, op.unit // ViewType.of(op.array).dtype.itemsize - 1))
        if isinstance(op, LagOp) or (_extends_by_zeros(op) and element_of(op.operands[0].type) == bool_type()):
            return self.opaque(value, (0, 1))
        if isinstance(op, TileIdOp):
            clamped = algebra.minimum(algebra.maximum(self[op.value], 0), targets.MAX_BLOCKS)  # which shows the range
            return self.opaque(value, clamped.bounds) if op.pinned else clamped
        if isinstance(op, AssumeOp):
            known = self[op.value]
            proved = known.divisor % op.multiple_of == 0
            return (
                known if proved else self.opaque(value, known.wrapped_bounds, math.lcm(op.multiple_of, known.divisor))
            )
        if isinstance(op, ConvertOp) and is_narrow_integer(op.value.type):
            return self.widened(value, op.value, op.from_unsigned)
        if len(op.operands) == 2 and not len(op.regions) and all(is_index(x.type) for x in op.operands):
            return _binary(op, self[op.operands[0]], self[op.operands[1]], element_of(op.operands[0].type).width)
        return None

    def _block_id(self, op: BlockIdOp | HardwareIdOp) -> Expr:
        if isinstance(op, BlockIdOp):
            variable = self._variable(op.result, (0, targets.MAX_BLOCKS - 1))
            variable.limits = (Expr.of(0), self.grid(op.axis))
            return variable.expr
        most = targets.MAX_BLOCKS if op.which == "origin" else targets.MAX_GRID[op.axis]
        return self.opaque(op.result, (op.which == "blocks", most))

    def _argument(self, value: ir.Value, owner: ir.OpView) -> Expr | None:
        if isinstance(facts := self._facts.get(value), IntFacts) and value.type.width == 64:
            return self.opaque(
                value, (algebra.INT32_MIN, algebra.INT32_MAX) if facts.small else ANY_INT64, facts.divisor
            )
        if isinstance(owner, scf.ForOp) and value == owner.induction_variable and value.type.width == 64:
            if "unsignedCmp" in owner.attributes:
                return None
            first, end, step = (self[owner.operands[i]] for i in range(3))
            low = first.wrapped_bounds[0]
            divisor = math.gcd(first.divisor, step.divisor) or 1
            variable = self._variable(value, (low, max(low, end.wrapped_bounds[1] - 1)), divisor)
            variable.limits = (first, end)
            return variable.expr
        return None


def _extends_by_zeros(op: ir.OpView) -> bool:
    return isinstance(op, arith.ExtUIOp) or (isinstance(op, ConvertOp) and op.from_unsigned)


def _under_moves(value: ir.Value) -> ir.Value:
    """What all of `value`'s elements are taken from."""
    while isinstance(op := value.owner, (RearrangeOp, ShuffleOp, ExtractOp)):
        value = op.value
    return value


def _constant(op: arith.ConstantOp) -> Expr | None:
    value = op.value
    if isinstance(value, ir.DenseElementsAttr):
        if not value.is_splat:
            return None
        value = value.get_splat_value()
    number = int(value.value)
    return Expr.of(abs(number) if element_of(op.result.type).width == 1 else number)


def _binary(op: ir.OpView, a: Expr, b: Expr, width: int) -> Expr | None:
    name, amount = op.operation.name, b.constant
    if width == 1:
        return a * b if name == "arith.andi" else None
    if name in _BINARY:
        return _BINARY[name](a, b)
    if isinstance(op, DivisionOp) and not op.unsigned:
        return algebra.divide(a, b, isinstance(op, FloorModOp), op.positive)
    if isinstance(op, arith.CmpIOp) and (compare := _COMPARISONS.get(op.predicate.value)):
        return compare(a, b)
    if name in ("arith.shli", "arith.shrsi") and amount is not None and 0 <= amount < 63:
        return a * 2**amount if name == "arith.shli" else a // 2**amount
    if name == "arith.andi" and amount is not None and 0 < amount < 2**62 and amount & (amount + 1) == 0:
        return a % (amount + 1)
    return None


def _without_remainder(atom: Atom) -> Expr | None:
    if isinstance(atom, Division) and atom.remainder and (atom.positive or atom.args[1].bounds[0] > 0):
        a, b = atom.args
        return a - b * algebra.divide(a, b, remainder=False, positive=atom.positive)
    return None


def lanes_of(axis: Axis, width: int) -> tuple[dict[Var, Expr], Var]:
    """A substitution that splits `axis` into aligned runs of `width`, and the variable for the place in a run."""
    lane = Var("lane", (0, width - 1))
    return {axis: Var("run", (0, (axis.extent - 1) // width)).expr * width + lane.expr}, lane
