"""Whether, and when, TMA can do the work of an access."""

from __future__ import annotations

from dataclasses import dataclass

from tileir import targets
from tileir.algebra.expr import Expr, at_least, axes_of, less, product
from tileir.algebra.shared_layout import SharedLayout
from tileir.analysis import bounds, im2col
from tileir.analysis.indices import Indices
from tileir.dialect.folded_ops import LoadOp, StoreOp
from tileir.dialect.structure import is_zero
from tileir.dialect.types import Shape, ViewType, shape_of
from tileir.facts import ArrayFacts

_NOT_A_BOX = (
    "the tile is not a box of the array with steps of 1, which TMA needs; if its rows come in runs, read each as a box"
)
_OTHER_BOUNDS = "its bounds tests are not those of a box, which TMA needs; test the elements after the access instead"


@dataclass(frozen=True)
class TmaPlan:
    axes: tuple[int, ...]
    """The array's axis under each of the tile's, or -1 under one of extent 1."""
    origin: tuple[Expr, ...]
    guard: Expr
    """The scalar condition under which the hardware's answer is the access's. Other tiles go by a masked path."""


def is_explicit(op: LoadOp | StoreOp) -> bool:
    """Whether the user asked for TMA."""
    return op.explicit


def is_refused(op: LoadOp | StoreOp, obstacle: object) -> bool:
    """Whether the user asked for TMA against its rules. A tile that spans a new axis, or several tiles of a tiled
    view, breaks none: it goes by a masked path, as those on the edge of a window do."""
    return is_explicit(op) and isinstance(obstacle, str) and obstacle not in (_NOT_A_BOX, _OTHER_BOUNDS)


def why_not_constant(indices: Indices) -> str:
    """For a load that `is_constant_memory` refuses."""
    if indices.ordering_atomics:
        return "it may follow an acquire or a release; read it before them, or make those atomics relaxed"
    return "it may follow a write to this memory; write to an array that does not overlap it"


def plan_tma(op: LoadOp | StoreOp, layout: SharedLayout, indices: Indices) -> TmaPlan | str:
    """How TMA moves the tile between its array and a buffer of `layout`, or the rule that forbids it."""
    if broken := _broken_array_rule(op, indices):
        return broken
    if isinstance(op, LoadOp) and op.patches:
        return _plan_im2col(op, layout, indices)
    view, shape, facts = ViewType.of(op.array), shape_of(op.lane_type), indices.facts(op.array)
    coords = [indices[coord] for coord in op.coords]
    origin = tuple(coord.part(lambda term: not term.axes) for coord in coords)
    moves = [coord - start for coord, start in zip(coords, origin)]
    along = [axis for axis in axes_of(shape) if axis != 0]
    if sorted(map(repr, along)) != sorted(repr(move) for move in moves if move != 0):
        return _NOT_A_BOX
    axes = tuple(-1 if axis == 0 else moves.index(axis) for axis in axes_of(shape))
    if axes[layout.inner] != facts.unit_axis:
        cause = f"the array's adjacent elements lie along its axis {facts.unit_axis}, not along the buffer's rows"
        return f"{cause}; store it the other way round"
    if broken := _broken_buffer_rule(layout, tuple(map(min, shape, layout.padded))):  # a result leaves in chunks
        return broken

    storing = isinstance(op, StoreOp)
    guard = legal_position(origin, facts.unit_axis, view.dtype.itemsize, storing)
    clipped = bounds.within(coords, [indices.extent(op.array, axis) for axis in range(view.rank)])
    if not storing and op.fill is not None and not is_zero(op.fill):
        clipped = Expr.of(1)
    clips = covered(Expr.of(1) if op.mask is None else indices[op.mask], clipped)
    if clips is None:
        return _OTHER_BOUNDS
    if guard * clips == 0 and not is_explicit(op):
        return f"the tile never starts on {targets.TMA_ALIGN} bytes, or never lies inside its window"
    return TmaPlan(axes, origin, guard * clips)


def _plan_im2col(op: LoadOp, layout: SharedLayout, indices: Indices) -> TmaPlan | str:
    """The plan's axes and origin are then the im2col matrix's."""
    if broken := im2col.broken_rule(op, layout, indices) or _broken_buffer_rule(layout, shape_of(op.result_type)):
        return broken
    guard = im2col.guard(op, layout, indices)
    if guard == 0:
        return f"TMA's im2col mode needs {layout.panel} channels of one tap, from a position that is not negative"
    return TmaPlan((1, 0) if op.transposed else (0, 1), tuple(indices[start] for start in op.box_origin), guard)


def _broken_buffer_rule(layout: SharedLayout, shape: Shape) -> str:
    if layout.row_bytes % targets.TMA_ALIGN:
        return f"the box's rows are {layout.row_bytes} bytes, and TMA needs a multiple of {targets.TMA_ALIGN}"
    if layout.panel > targets.TMA_MAX_BOX or any(
        layout.offset(start) % targets.TMA_SHARED_ALIGN for start, _ in layout.boxes(shape)
    ):
        return f"a tile of {shape} does not split into boxes that start on {targets.TMA_SHARED_ALIGN} bytes"
    return ""


def legal_position(origin: tuple[Expr, ...], unit_axis: int, itemsize: int, storing: bool) -> Expr:
    """Hopper faults on a box that starts off 16 bytes, and on a store at a negative coordinate."""
    on_boundary = less(origin[unit_axis] % (targets.TMA_ALIGN // itemsize), 1)
    return on_boundary * product(at_least(start, 0) for start in origin if storing)


def _broken_array_rule(op: LoadOp | StoreOp, indices: Indices) -> str:
    if not indices.is_argument(op.array):
        return "the view is of shared memory, and TMA reads and writes arrays"
    if indices.facts(op.array) == ArrayFacts():
        return "the argument has no `tile.facts`, and TMA needs to know its alignment, strides and size"
    return indices.facts(op.array).broken_tma_rule(ViewType.of(op.array).rank)


def covered(mask: Expr, clipped: Expr) -> Expr | None:
    """When the hardware's own clipping refuses every lane that `mask` refuses."""
    own_tests = bounds.tests_of(bounds.merged(clipped))
    own_limits = dict(filter(None, map(bounds.as_limit, own_tests)))
    conditions = []
    for test in bounds.tests_of(bounds.merged(mask)):
        if test in own_tests:
            continue
        limit = bounds.as_limit(test)
        everywhere = bounds.holds_everywhere(test)
        if everywhere is None:
            return None
        no_tighter = at_least(own_limits[limit[0]], limit[1]) if limit and limit[0] in own_limits else Expr.of(0)
        conditions.append(less(0, everywhere + no_tighter))
    return product(conditions)
