"""Whether, and when, TMA can do the work of an access."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tileir import targets
from tileir.algebra.expr import Expr, Less, at_least, axes_of, less, product
from tileir.algebra.shared_layout import SharedLayout, page_starts
from tileir.analysis import bounds, im2col
from tileir.analysis.boxes import Lookups, in_interior
from tileir.analysis.indices import Indices, at
from tileir.dialect.folded_ops import LoadOp, MemoryOp
from tileir.dialect.structure import is_zero
from tileir.dialect.types import Shape, ViewType, shape_of
from tileir.facts import ArrayFacts

_NOT_A_BOX = (
    "the tile is not a box of the array with steps of 1, nor a few, which TMA needs; "
    "if the array is paged, start the tile where a page does"
)
_OTHER_BOUNDS = "its bounds tests are not those of a box, which TMA needs; test the elements after the access instead"
_MOST_PAGES = 16


@dataclass(frozen=True)
class TmaPlan:
    axes: tuple[int, ...]
    """The array's axis under each of the tile's, or -1 under one of extent 1."""
    origin: tuple[Expr, ...]
    guard: Expr
    """The scalar condition under which the hardware's answer is the access's. Other tiles go by a masked path."""
    page: Shape = ()
    """The shape of each box, if there are several. `origin` then lists the corners of them all.

    These and the guard may name single elements of tiles, such as the entries of a page table.
    """


def is_explicit(op: MemoryOp) -> bool:
    """Whether the user asked for TMA."""
    return op.explicit


def is_refused(op: MemoryOp, obstacle: object) -> bool:
    """Whether the user asked for TMA against its rules. A tile that spans a new axis, or several tiles of a tiled
    view, breaks none: it goes by a masked path, as those on the edge of a window do."""
    return is_explicit(op) and isinstance(obstacle, str) and obstacle not in (_NOT_A_BOX, _OTHER_BOUNDS)


def why_not_constant(indices: Indices) -> str:
    """For a load that `is_constant_memory` refuses."""
    if indices.ordering_atomics:
        return "it may follow an acquire or a release; keep those out of its loop, or make them relaxed"
    return "it may follow a write to this memory; write after its loop, or to an array that does not overlap it"


def plan_tma(op: MemoryOp, layout: SharedLayout, indices: Indices) -> TmaPlan | str:
    """How TMA moves the tile between its array and a buffer of `layout`, or the rule that forbids it."""
    if broken := _broken_array_rule(op, indices):
        return broken
    if isinstance(op, LoadOp) and op.patches:
        return _plan_im2col(op, layout, indices)
    shape, coords = shape_of(op.lane_type), [indices[coord] for coord in op.coords]
    mask = Expr.of(1) if op.mask is None else indices[op.mask]
    plan = _plan_box(op, layout, shape, coords, mask, indices)
    if plan != _NOT_A_BOX or (not isinstance(op, LoadOp) and not is_explicit(op)):
        return plan
    coords, mask, is_interior = in_interior(coords, mask)
    plans = (_plan_pages(op, layout, page, coords, mask, indices) for page in _page_shapes(shape, layout))
    plan = next((plan for plan in plans if plan != _NOT_A_BOX), _NOT_A_BOX)
    if isinstance(plan, str) or plan.guard * is_interior == 0:
        return _NOT_A_BOX
    if not isinstance(op, LoadOp) and not indices.facts(op.array).whole_vectors:  # threads store the rows' ends
        return _NOT_A_BOX
    return replace(plan, guard=plan.guard * is_interior)


def _plan_box(
    op: MemoryOp, layout: SharedLayout, shape: Shape, coords: list[Expr], mask: Expr, indices: Indices
) -> TmaPlan | str:
    view, facts = ViewType.of(op.array), indices.facts(op.array)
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

    guard = legal_position(origin, facts.unit_axis, view.dtype.itemsize, not isinstance(op, LoadOp))
    clips = covered(mask, _clipped(op, coords, indices))
    if clips is None:
        return _OTHER_BOUNDS
    if guard * clips == 0 and not is_explicit(op):
        return f"the tile never starts on {targets.TMA_ALIGN} bytes, or never lies inside its window"
    return TmaPlan(axes, origin, guard * clips)


def _clipped(op: MemoryOp, coords: list[Expr], indices: Indices) -> Expr:
    """The tests that the hardware makes just as the access does."""
    if isinstance(op, LoadOp) and op.fill is not None and not is_zero(op.fill):
        return Expr.of(1)
    return bounds.within(coords, [indices.extent(op.array, axis) for axis in range(len(coords))])


def _page_shapes(shape: Shape, layout: SharedLayout) -> Iterator[Shape]:
    """The whole tile, and then its halves, quarters and so on, while each starts where a box can."""
    yield shape
    for axis, extent in enumerate(shape):
        size = extent
        while size % 2 == 0 and extent < _MOST_PAGES * size:
            size //= 2
            second = tuple(size * (i == axis) for i in range(len(shape)))
            if size % layout.panel if axis == layout.inner else size == 1 or layout.offset(second) % layout.alignment:
                break
            yield (*shape[:axis], size, *shape[axis + 1 :])


def _plan_pages(
    op: MemoryOp, layout: SharedLayout, page: Shape, coords: list[Expr], mask: Expr, indices: Indices
) -> TmaPlan | str:
    """A box for each part of shape `page`. The tile goes by TMA only if all of them can."""
    shape = shape_of(op.lane_type)
    plans: list[TmaPlan] = []
    left = [test for test in bounds.tests_of(mask) if test not in bounds.tests_of(_clipped(op, coords, indices))]
    looked_up = product(test for test in left if test.reads_a_tile)
    plain = product(test for test in left if test * looked_up != looked_up)
    guard = covered(plain, _clipped(op, coords, indices))
    if guard is None:  # the corners of the whole tile do not tell
        guard, looked_up = Expr.of(1), looked_up * plain
    conditions = [guard]
    for start in page_starts(shape, page):
        places, lookups = [place + first for place, first in zip(axes_of(page), start)], Lookups(indices)
        *own_coords, own_mask = (lookups.resolved(at(expr, places)) for expr in (*coords, looked_up))
        plan = _plan_box(op, layout, page, own_coords, own_mask, indices)
        is_found = bounds.holds_everywhere(product(lookups.tests))
        if isinstance(plan, str) or is_found is None or (plans and plan.axes != plans[0].axes):
            return _NOT_A_BOX
        plans.append(plan)
        conditions += [plan.guard, is_found]
    origins = tuple(start for plan in plans for start in plan.origin)
    return TmaPlan(plans[0].axes, origins, _without_implied(product(conditions)), page if page != shape else ())


def _without_implied(guard: Expr) -> Expr:
    """Of tests that differ in a constant alone, as those of a tile's pages do, the tightest says all."""
    tightest: dict[Expr, int] = {}
    others = []
    for test in bounds.tests_of(guard):
        if isinstance(atom := test.atom, Less) and atom.args[1] == 0 and (side := atom.args[0]).exact:
            tightest[side - side.offset] = max(side.offset, tightest.get(side - side.offset, side.offset))
        else:
            others.append(test)
    return product([*others, *(less(rest + offset, 0) for rest, offset in tightest.items())])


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


def _broken_array_rule(op: MemoryOp, indices: Indices) -> str:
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
