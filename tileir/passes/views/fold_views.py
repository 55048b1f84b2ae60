from __future__ import annotations

import math
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func, scf

from tileir import dialect as tile
from tileir import targets
from tileir.algebra.expr import Expr, axes_of
from tileir.algebra.shared_layout import SharedLayout
from tileir.analysis.arena import footprint, too_large
from tileir.analysis.indices import Indices
from tileir.analysis.tensor_maps import legal_position
from tileir.dialect import functions
from tileir.dialect.access_ops import (
    AssertOp,
    AtomicOp,
    FreeOp,
    ReadMaskedOp,
    SharedOp,
    TensorMapLoadOp,
    TensorMapOp,
    WriteOp,
)
from tileir.dialect.builders import broadcast
from tileir.dialect.declaration import Op, error, source_line
from tileir.dialect.folded_ops import FillOp, LoadOp, ReportOp
from tileir.dialect.structure import CONTROL, LOOPS, TERMINATORS, ancestors, before, erase_dead_ops, ops_of, zero
from tileir.dialect.tile_ops import AssumeOp, CombineOp
from tileir.dialect.types import Shape, ViewType, is_tile, is_view, shape_of
from tileir.dialect.verifier import walk
from tileir.dialect.view_ops import (
    CallBackedOp,
    CaptureOp,
    ChooseOp,
    DecodedOp,
    DimOp,
    LayerOp,
    MapOp,
    OnWriteOp,
    ViewOp,
)
from tileir.passes.base import Pass
from tileir.passes.index_builder import Builder
from tileir.passes.views.accesses import Access, fold_access, placeholders
from tileir.passes.views.descent import Lanes
from tileir.passes.views.stacks import ACCESSES, TRUE, Frame, View, as_scalar_if_single


@dataclass(frozen=True)
class FoldViews(Pass, name="tile-fold-views"):
    """Turn each access through a stack of views into one on an array, with its coordinates and one mask."""

    def run(self, module: ir.Operation) -> None:
        super().run(module)
        used = {op.function for op in ops_of(module, CombineOp)}
        for function in functions.functions(module):
            if function not in functions.kernels(module) and function.sym_name.value not in used:
                function.erase()

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        _check_ops(kernel)
        _check_frees(kernel)
        for op in kernel.entry_block:
            if isinstance(op, AssumeOp):
                op.always = True
        for shared in ops_of(kernel, SharedOp):
            view = ViewType.of(shared.result)
            layout = view.layout or SharedLayout.of(view.static_shape, view.dtype.itemsize)
            shared.result.set_type(ViewType(view.shape, view.dtype, "shared", layout).build())
        folder = _Folder(Indices(kernel))
        folded = ops_of(kernel, (*ACCESSES, AssertOp, DimOp, FreeOp, TensorMapOp))
        for op in folded:
            with before(op):
                folder.fold(op)
        for op in folded:
            op.erase()
        erase_dead_ops(kernel)


class _Folder:
    def __init__(self, indices: Indices) -> None:
        self.indices = indices
        self.numbers: dict[ir.OpView, int] = {}

    def name_access(self, op: ir.OpView) -> str:
        name = op.operation.name.removeprefix("tile.")
        if isinstance(op, AtomicOp):
            name += f"_{op.kind}"
        elif getattr(op, "mode", "reporting") != "reporting" and not isinstance(op, ReadMaskedOp):
            name += f"_{op.mode}"
        return f"{self.numbers.setdefault(op, len(self.numbers))} {name}"

    def frame(self, shape: Shape) -> Frame:
        shape = shape or (1,)
        return Frame(Builder(self.indices, len(shape)), shape, self.name_access)

    def fold(self, op: Op) -> None:
        if isinstance(op, DimOp):
            frame = self.frame(())
            op.result.replace_all_uses_with(frame.builder.integer(frame.shape_of(frame.view(op.view))[op.axis]))
        elif isinstance(op, AssertOp):
            _fold_assert(op)
        elif isinstance(op, FreeOp):
            tile.free(self.frame(()).view(op.view).root.value)
        elif isinstance(op, TensorMapOp):
            self.fold_tensor_map(op)
        elif isinstance(op, ACCESSES):
            shape = shape_of(op.value.type if isinstance(op, WriteOp) else op.result.type)
            frame = self.frame(shape)
            result = fold_access(frame, op, _coords(frame, list(op.pos), shape))
            if result is not None:
                op.result.replace_all_uses_with(broadcast(result, shape) if shape else as_scalar_if_single(result))

    def fold_tensor_map(self, op: TensorMapOp) -> None:
        """A tensor-map copy is a read and a write, which `tile-choose-paths` then requires to go by TMA."""
        name, kind = op.OPERATION_NAME.removeprefix("tile."), ViewType.of(op.buffer)
        shape = kind.static_shape
        frame = self.frame(shape)
        view, buffer = frame.view(op.view), frame.view(op.buffer)
        for side in (view, buffer):
            if isinstance(side.root.op, ChooseOp):
                raise error(
                    op, f"{name}: a view is chosen at run time, and TMA needs it known. Put a copy in each path."
                )
            if _is_backed_by_call(side):
                raise error(op, f"{name}: the view is backed by a call, and TMA needs memory. Use read or write.")
        if not isinstance(buffer.root.value.owner, SharedOp):
            raise error(op, f"{name}: the buffer must be shared memory, from ti.shared")
        if math.prod(shape) > targets.MAX_TILE_ELEMENTS:
            kernel = self.indices.kernel
            size, limit = footprint(buffer.root.value.owner)[0], functions.target_of(kernel).shared_bytes
            if size > limit:
                raise error(op, too_large(ops_of(kernel, SharedOp), size, limit))
            raise error(op, f"{name}: a box has at most {targets.MAX_TILE_ELEMENTS} elements, and this one is {shape}")
        lanes = Lanes(_coords(frame, op.pos, shape), self.check_position(op, frame, view, name))
        whole, nothing = Lanes(axes_of(shape), TRUE), zero(tile.scalar_type(kind.dtype))
        of_array, of_buffer = Access(frame, self.name_access(op), explicit=True), Access(frame)
        if isinstance(op, TensorMapLoadOp):
            value = broadcast(of_array.read(view, lanes, nothing)[0], shape)
            if buffer.op is None and isinstance(value.owner, LoadOp):
                FillOp(buffer.value, value, op.barrier)
            else:
                of_buffer.write(buffer, whole, value)
                tile.arrive(op.barrier)
        else:
            value = broadcast(of_buffer.read(buffer, whole, nothing)[0], shape)
            of_array.write(view, lanes, value)

    def check_position(self, op: TensorMapOp, frame: Frame, view: View, name: str) -> Expr:
        """Report a position that the hardware faults on. Under other layers, such tiles go by a masked path."""
        if not self.indices.is_argument(view.value) or (unit_axis := self.indices.facts(view.value).unit_axis) < 0:
            return TRUE
        itemsize, storing = ViewType.of(op.view).dtype.itemsize, not isinstance(op, TensorMapLoadOp)
        legal = legal_position(tuple(frame.exprs(op.pos)), unit_axis, itemsize, storing)
        if legal != 1:
            message = (
                f"{name}: the box starts at {placeholders(len(op.pos))}, and TMA needs a multiple of "
                f"{targets.TMA_ALIGN // itemsize} on axis {unit_axis}{' and no negative coordinate' * storing}. "
                f"Use {'write' if storing else 'read'}_checked, which takes any position."
            )
            ReportOp([], op.pos, message, mask=frame.builder.mask(legal, (1,)))
        return legal


def _fold_assert(op: AssertOp) -> None:
    shape = shape_of(op.condition.type) or (1,)
    texts = [piece.replace("{", "{{").replace("}", "}}") for piece in op.pieces]
    message = texts[0] + "".join(f"{{:{kind}}}{text}" for kind, text in zip(op.kinds, texts[1:]))
    values = [broadcast(value, shape) for value in op.values]
    ReportOp(values, [], message, is_assertion=True, mask=broadcast(op.condition, shape))


def _coords(frame: Frame, pos: list[ir.Value], shape: Shape) -> list[Expr]:
    coords = frame.exprs(pos)
    if pos and not is_tile(pos[0].type):
        for axis, along in enumerate(axes_of(shape), start=len(pos) - len(shape)):
            coords[axis] += along
    return coords


def _is_backed_by_call(view: View) -> bool:
    if isinstance(view.op, (CallBackedOp, MapOp, OnWriteOp, DecodedOp)):
        return True
    return isinstance(view.op, LayerOp) and _is_backed_by_call(view.frame.view(view.op.source))


def _check_ops(kernel: func.FuncOp) -> None:
    for op in walk(kernel):
        name = op.operation.name
        if not (name.startswith(("tile.", "arith.", "math.")) or isinstance(op, CONTROL + TERMINATORS)):
            raise error(op, f"a kernel cannot use {name}. It takes tile, arith and math, and scf's for, while and if.")
        if not isinstance(op, Op) and any(str(value.type).startswith("!") for value in op.results):
            raise error(op, f"{name} cannot carry or choose a view or a barrier, only scalars and tiles")


def _views_in(value: ir.Value) -> list[ir.Value]:
    """`value`, and every view that it is made of."""
    parts = value.owner.operands if isinstance(value.owner, (ViewOp, CaptureOp)) else []
    return [value, *(view for part in parts if str(part.type).startswith("!") for view in _views_in(part))]


def _check_frees(kernel: func.FuncOp) -> None:
    frees: dict[ir.Value, list[FreeOp]] = {}
    for op in walk(kernel):
        if isinstance(op, (ViewOp, CaptureOp, DimOp)):
            continue
        for view in (view for value in op.operands if is_view(value.type) for view in _views_in(value)):
            for free in frees.get(view, []):
                if not _in_other_branches(op, free):
                    line = source_line(free)
                    raise error(op, f"this shared buffer was freed{f' on line {line.line}' if line else ''}")
        if isinstance(op, FreeOp):
            buffer = op.view
            while isinstance(buffer.owner, LayerOp):
                buffer = buffer.owner.source
            if isinstance(buffer.owner, ChooseOp):
                raise error(op, "free: this view is chosen at run time. Free each buffer by a name that never changes.")
            if not isinstance(buffer.owner, SharedOp):
                raise error(op, "free: only a shared buffer can be freed, and this view is not of one")
            outside = {buffer.owner.parent.opview, *ancestors(buffer.owner)}
            if any(isinstance(outer, LOOPS) and outer not in outside for outer in ancestors(op)):
                raise error(op, "free: the buffer was made outside this loop, so the next trip would use it freed")
            frees.setdefault(buffer, []).append(op)


def _in_other_branches(a: ir.OpView, b: ir.OpView) -> bool:
    def branches(op: ir.OpView) -> dict[ir.OpView, ir.Block]:
        chain = [op, *ancestors(op)]
        return {
            outer: inner.operation.block for inner, outer in zip(chain, ancestors(op)) if isinstance(outer, scf.IfOp)
        }

    theirs = branches(b)
    return any(theirs.get(choice, block) != block for choice, block in branches(a).items())
