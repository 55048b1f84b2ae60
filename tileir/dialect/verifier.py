"""Checks a module: MLIR's own rules, each op's, and those of a kernel as a whole."""

from __future__ import annotations

from collections.abc import Iterator

from mlir import ir
from mlir.dialects import arith, func, gpu

from tileir import targets
from tileir.algebra.linear import is_pow2
from tileir.algebra.shared_layout import SWIZZLES, SharedLayout
from tileir.dialect import access_ops, folded_ops, functions, order_ops, pipe_ops, tile_ops, view_ops, wgmma_ops
from tileir.dialect.declaration import INT, Op, error
from tileir.dialect.locations import add_note, error_at
from tileir.dialect.types import (
    HANDLE_TYPES,
    VALUE,
    ViewType,
    is_list,
    is_scalar,
    is_tile,
    is_view,
    member_of,
    shape_of,
    without_index,
)
from tileir.errors import CompileError
from tileir.facts import ArrayFacts
from tileir.launch_plan import STATUS_WORDS

START_AGAIN = 'Start from its tile IR: the text that the passes were given, or `.ir("tile")`.'
COUNTED_PASSES = f"an earlier release partly lowered this IR (it has `tile.passes_done`). {START_AGAIN}"
_WARP_COUNTS = [2**n for n in range(targets.MAX_WARPS.bit_length())]
_PROGRAM_OPS = (access_ops.__name__, order_ops.__name__, tile_ops.__name__, view_ops.__name__)
_MOST_SHARED_BYTES = max(chip.shared_bytes for chip in targets.TARGETS.values())
_BY_HAND = (
    pipe_ops.NewPipeOp,
    pipe_ops.PipeOp,
    pipe_ops.IsProducerOp,
    wgmma_ops.NewAccumulatorOp,
    wgmma_ops.AccumulatorOp,
    wgmma_ops.MmaWaitOp,
)


def walk(op: ir.OpView | ir.Operation) -> Iterator[ir.OpView]:
    """The ops inside `op`, each before its own contents. One without regions may be erased once given."""
    for region in op.regions:
        for block in region.blocks:
            for inner in list(block.operations):
                nested = len(inner.regions)
                yield inner
                if nested:
                    yield from walk(inner)


def from_mlir(failure: ir.MLIRError) -> CompileError:
    """MLIR's first error, without its dumps of the IR."""
    if not failure.error_diagnostics:
        return CompileError(failure.message)
    first = failure.error_diagnostics[0]
    message = first.message.partition("\n")[0]
    if message.startswith("block with no terminator"):
        message = "the block must end in a terminator, such as return or scf.yield"
    made = error_at(first.location, message)
    for note in notes_of(first):
        add_note(made, note.location, note.message)
    return made


def notes_of(diagnostic: ir.DiagnosticInfo) -> list[ir.DiagnosticInfo]:
    return [note for note in diagnostic.notes if not note.message.startswith("see current operation")]


def verify(module: ir.Module | ir.Operation) -> None:
    """Raise a `CompileError` at the first op that breaks a rule."""
    root = module.operation
    if root.name != "builtin.module":
        raise error(root, f"expected a builtin.module, got {root.name}")
    if "tile.passes_done" in root.attributes and not str(root.attributes["tile.passes_done"]).startswith("0"):
        raise error(root, COUNTED_PASSES)
    tops = [(top, list(walk(top))) for region in root.regions for block in region.blocks for top in block]
    ops = [op for top, contents in tops for op in (top, *contents)]
    _check_selects(ops)
    try:
        root.verify()
    except ir.MLIRError as failure:
        raise from_mlir(failure) from None
    with root.context, root.location:
        _check_version(root)
        for op in ops:  # first, because one op's rules may read the fields of another
            if isinstance(op, Op):
                op.check_fields()
        _check_functions(tops)
        for op in ops:
            if isinstance(op, Op):
                op.check()
                _check_offset(op)
        for kernel in functions.kernels(root):
            _check_kernel(kernel)


def verify_unlowered(module: ir.Operation) -> None:
    """Refuse what only passes make. The pipeline starts from a program as written, and trusts its own ops."""
    for op in walk(module):
        if op.parent == module and not isinstance(op, func.FuncOp):
            raise error(op, f"a module of tile IR holds only func.func ops, got {op.operation.name}")
        if _is_written_by_hand(op) or _is_requirement(op):
            continue
        is_of_programs = type(op).__module__ in _PROGRAM_OPS and not isinstance(op, order_ops.CompareExchangeOp)
        if isinstance(op, Op) and not is_of_programs and not op.is_from_plugin():
            made = op.operation.name
        elif isinstance(op, order_ops.SortOp) and op.segment is not None:
            made = "a sort's `segment`"
        elif "tile.schedule" in op.attributes:
            made = "`tile.schedule`"
        elif isinstance(op, Op) and "offset" in op.attributes:
            made = "`offset`"
        elif any(is_tile(value.type) and value.type.encoding is not None for value in defined_by(op)):
            made = "a tile's layout"
        else:
            continue
        raise error(op, f"{made} is made by the passes, and cannot be in the program that they start from")


def _is_requirement(op: ir.OpView) -> bool:
    """Whether this is the test of a rule on run-time sizes, such as a reshape's, which tracing makes."""
    return (
        isinstance(op, folded_ops.ReportOp)
        and not op.coords
        and len(op.values) < STATUS_WORDS
        and op.inside is None
        and op.mask is not None
        and shape_of(op.mask.type) == (1,)
        and not {"{", "}"} & set(op.message.replace("{}", ""))
    )


def _is_written_by_hand(op: ir.OpView) -> bool:
    """Whether this is one of the passes' ops that a kernel with `tile.by_hand` may start with."""
    if isinstance(op, folded_ops.FillOp):
        allowed = op.barrier is not None and isinstance(op.barrier.owner, pipe_ops.AcquireOp)
    else:
        allowed = isinstance(op, _BY_HAND) and "offset" not in op.attributes
    while allowed and not isinstance(op, func.FuncOp):
        op = op.parent.opview
    return allowed and "tile.by_hand" in op.attributes


def defined_by(op: ir.OpView) -> list[ir.Value]:
    if not len(op.regions):
        return list(op.results)
    return [*op.results, *(value for region in op.regions for block in region.blocks for value in block.arguments)]


def _check_selects(ops: list[ir.OpView]) -> None:
    """MLIR's own verifier fails an assertion on this mistake."""
    for op in ops:
        if isinstance(op, arith.SelectOp) and is_tile(op.condition.type) and not is_tile(op.result.type):
            raise error(op, f"arith.select: a tile of conditions chooses between tiles, got {op.result.type}")


def _check_version(module: ir.Operation) -> None:
    if "tile.version" in module.attributes:
        version = module.attributes["tile.version"]
        if version not in [INT.encode(number + 1) for number in range(functions.FORMAT_VERSION)]:
            known = functions.FORMAT_VERSION
            raise error(
                module, f"this is tile IR of version {version}, and this release reads {known}. Upgrade tileir."
            )


def _check_functions(tops: list[tuple[ir.OpView, list[ir.OpView]]]) -> None:
    """The passes know a few types, and count on values being defined before use, which only a function ensures."""
    for top, contents in tops:
        if isinstance(top, func.FuncOp):
            valid: set[ir.Type] = set()
            normalised = "tile.stage" in top.parent.attributes and functions.is_kernel(top)
            for op in (top, *contents):
                for value in defined_by(op):
                    if (kind := value.type) not in valid:
                        _check_type(op, kind if normalised else without_index(kind))
                        valid.add(kind)
        elif not isinstance(top, gpu.GPUModuleOp) and (stray := [op for op in (top, *contents) if isinstance(op, Op)]):
            stray[0].require(False, "it must be in a func.func at the top of the module")


def _check_type(op: ir.OpView, kind: ir.Type) -> None:
    if is_view(kind):
        view = ViewType.of(kind)
        if view.layout and not _holds(view.layout, view):
            raise error(op, f"{op.operation.name}: a layout must be a shared buffer's, and cover it; got {kind}")
    elif isinstance(kind, ir.OpaqueType):  # of an unregistered dialect, which the context allows
        return
    elif not (VALUE.accepts(kind) or is_list(kind) or str(kind) in [f"!tile.{name}" for name in HANDLE_TYPES]):
        raise error(op, f"{op.operation.name}: a value must be a view, {VALUE.summary}; got {kind}")


def _holds(layout: SharedLayout, view: ViewType) -> bool:
    numbers = (*layout.padded, layout.inner, layout.panel, layout.swizzle)
    return (
        view.access == "shared"
        and all(type(number) is int for number in numbers)
        and len(layout.padded) == len(view.static_shape) == view.rank
        and all(0 < extent <= padded for extent, padded in zip(view.static_shape, layout.padded))
        and layout.padded[layout.inner] % layout.panel == 0
        and layout.swizzle in (0, *SWIZZLES)
    )


def _check_offset(op: Op) -> None:
    if getattr(op, "offset", None) is not None:
        op.require_range("offset", 0, _MOST_SHARED_BYTES)


def _check_kernel(kernel: func.FuncOp) -> None:
    if kernel.is_external or len(kernel.body.blocks) != 1 or kernel.type.results:
        raise error(kernel, "a kernel has one block and no results. Make other functions private.")
    unsigned = functions.unsigned_arguments(kernel)
    for argument, facts in zip(kernel.arguments, functions.facts_of(kernel)):
        kind, number = argument.type, argument.arg_number
        if unsigned[number] and kind != ir.IntegerType.get_signless(64):
            raise error(kernel, f"argument {number} is {kind}, and only an i64 can be `tile.unsigned`")
        if not (
            is_scalar(without_index(kind)) or is_list(kind) or (is_view(kind) and ViewType.of(kind).access != "shared")
        ):
            raise error(kernel, f"argument {number} must be a scalar or a const or mut view, got {kind}")
        if isinstance(facts, ArrayFacts):
            rank = (member_of(kind) or ViewType.of(kind)).rank
            axes_exist = -1 <= facts.unit_axis < rank and all(0 <= axis < rank - 1 for axis in facts.merges)
            valid = axes_exist and is_pow2(facts.align) and facts.align <= targets.VECTOR_BYTES
        else:
            valid = is_pow2(facts.divisor)
        if not valid:
            raise error(kernel, f"argument {number} has facts that cannot hold of {kind}: {facts}")
    _check_schedule(kernel)
    if (by_hand := functions.hand_schedule_of(kernel)) and (broken := by_hand.broken_rule()):
        raise error(kernel, f"`tile.by_hand`: {broken}")
    options = functions.options_of(kernel)
    for name, allowed in (
        ("warps", _WARP_COUNTS),
        ("stages", list(range(1, targets.MAX_STAGES + 1))),
        ("cluster", list(targets.CLUSTER_SIZES)),
        ("target", list(targets.TARGETS)),
    ):
        if (value := getattr(options, name)) is not None and value not in allowed:
            raise error(kernel, f"the option `{name}` must be one of {allowed}, got {value}")


def _check_schedule(kernel: func.FuncOp) -> None:
    schedule = functions.schedule_of(kernel)
    if not (
        schedule.warps in (0, *_WARP_COUNTS)
        and 0 <= schedule.producer_warps <= targets.MAX_WARPS - schedule.warps
        and 0 < schedule.blocks_per_sm <= targets.MAX_WARPS
        and schedule.cluster in targets.CLUSTER_SIZES
        and schedule.cluster_axis in range(3)
        and 0 <= schedule.shared_bytes <= _MOST_SHARED_BYTES
    ):
        raise error(kernel, f"the hardware cannot run this `tile.schedule`: {kernel.attributes['tile.schedule']}")
