"""Index expressions against brute force with 64-bit wrapping, and layouts against identities and closed forms."""

import itertools
import math
import operator
import os
from collections import Counter
from random import Random

import numpy as np
import pytest

from tileir.algebra import expr as algebra
from tileir.algebra.expr import INT64_MAX, INT64_MIN, Axis, Division, Expr, Extremum, Less, Var
from tileir.algebra.linear import LinearMap, ceil_log2, ceil_pow2, is_pow2, round_up
from tileir.algebra.register_layout import RegisterLayout
from tileir.algebra.shared_layout import SharedLayout
from tileir.analysis import bounds

SEEDS = range(int(os.environ.get("TILEIR_TEST_EXPRESSIONS", 3000)))

# Index expressions


class Undefined(Exception):
    """A `positive` division got a negative operand, or a variable has no value within its limits."""


def wrapped(value):
    return (value + 2**63) % 2**64 - 2**63


def divided(a, b, remainder, positive=False):
    if positive and not (a >= 0 and b > 0):
        raise Undefined
    return wrapped(divmod(a, b)[remainder]) if b else 0


def atom_value(atom, values):
    if isinstance(atom, Var):
        return values[atom]
    a, b = (value_of(arg, values) for arg in atom.args)
    if isinstance(atom, Division):
        return divided(a, b, atom.remainder, atom.positive)
    return int(a < b) if isinstance(atom, Less) else (max if atom.largest else min)(a, b)


def true_value(expr, values):
    return sum(c * math.prod(atom_value(atom, values) for atom in monomial) for monomial, c in expr.terms.items())


def value_of(expr, values):
    return wrapped(true_value(expr, values))


def division(remainder, positive):
    return lambda a, b: algebra.divide(a, b, remainder, positive), lambda a, b: divided(a, b, remainder, positive)


SUMS = [(operator.add,) * 2, (operator.sub,) * 2]
SCALINGS = [(operator.mul,) * 2] * 3 + [division(*kind) for kind in itertools.product((False, True), repeat=2)]
CHOICES = [
    (algebra.minimum, min),
    (algebra.maximum, max),
    (algebra.less, operator.lt),
    (algebra.at_least, operator.ge),
]
CONSTANTS = [0, 1, -1, 2, 3, 4, 7, 8, 12, 15, 16, -16, 63, 64] * 3 + [2**31, 2**62, INT64_MAX, INT64_MIN]
RANGES = [(0, 1), (0, 3), (0, 7), (0, 15), (-20, 20), (1, 100), (-100, 0), (0, 2**31), (0, 2**48), (0, INT64_MAX)]


class World:
    """Some variables, and random formulas over them. A formula is an `Expr`, and a function that evaluates it."""

    def __init__(self, seed):
        random = self.random = Random(seed)
        self.variables = [Axis(0, random.choice([3, 4, 16]))]
        for name in "xyz":
            (low, high), divisor = random.choice([*RANGES, algebra.ANY_INT64]), random.choice([1, 1, 2, 4, 6, 16])
            self.variables.append(Var(name, (low, max(high, divisor * (divisor > 1))), divisor))
        first, end = Expr.of(random.choice([0, 0, -4, 16])), self.variables[1].expr + random.choice([0, 0, 3])
        counter = Var("i", (first.offset, max(end.wrapped_bounds[1] - 1, first.offset)), random.choice([1, 4]))
        counter.limits = (first, end)
        self.variables.append(counter)

    def formula(self, depth):
        random = self.random
        if depth == 0:
            if random.random() < 0.25:
                return self.constant()
            variable = random.choice(self.variables)
            return variable.expr, lambda values: values[variable]
        kinds = random.choice([SUMS, SUMS, SCALINGS, SCALINGS, CHOICES])
        build, evaluate = random.choice(kinds)
        a, left = self.formula(depth - 1)
        by_constant = kinds is SCALINGS and random.random() < 0.7
        b, right = self.constant() if by_constant else self.formula(random.randrange(depth))
        return build(a, b), lambda values: wrapped(int(evaluate(left(values), right(values))))

    def constant(self):
        number = self.random.choice(CONSTANTS)
        return Expr.of(number), lambda values: number

    def values(self):
        """One for each variable, most near the ends of its range, or near 0."""
        random, values = self.random, {}
        for variable in self.variables:
            (low, high), step = variable.bounds, variable.divisor
            if variable.limits:
                high = min(high, value_of(variable.limits[1], values) - 1)
            low, high = -(-low // step), high // step
            if low > high:
                raise Undefined
            near = random.choice([low, high, 0, 0, random.randint(low, high)]) + random.randint(-3, 3)
            values[variable] = min(max(near, low), high) * step
        return values

    def samples(self, *functions, count=12):
        """Values for the variables, and the functions' results there."""
        for _ in range(count):
            try:
                values = self.values()
                yield values, *(function(values) for function in functions)
            except Undefined:
                continue


def formulas(depth=4):
    for seed in SEEDS:
        world = World(seed)
        yield world, *world.formula(1 + seed % depth)


def test_simplifying_keeps_the_value():
    for world, expr, evaluate in formulas():
        for values, expected in world.samples(evaluate):
            assert value_of(expr, values) == expected, (expr, values)


def test_bounds_and_divisors_hold():
    for world, expr, evaluate in formulas():
        for values, value in world.samples(evaluate):
            true = true_value(expr, values)
            assert expr.bounds[0] <= true <= expr.bounds[1], (expr, values)
            assert expr.wrapped_bounds[0] <= value <= expr.wrapped_bounds[1], (expr, values)
            assert value % expr.divisor == 0 if expr.divisor else value == 0, (expr, values)
            assert true < 0 or not algebra.is_negative(expr), (expr, values)


def test_substituting_is_evaluating_there():
    for world, expr, evaluate in formulas():
        for values, expected in world.samples(evaluate, count=2):
            known = world.random.sample(world.variables, 3)
            assert value_of(expr.substitute({v: Expr.of(values[v]) for v in known}), values) == expected, (expr, values)
            assert expr.substitute({v: Expr.of(value) for v, value in values.items()}) == expected, (expr, values)


def test_slopes_and_splits():
    seen = Counter()
    for world, expr, evaluate in formulas():
        axis = world.variables[0]
        slope, parts = expr.slope(axis), expr.split(16)
        for values, value, at_zero in world.samples(evaluate, lambda v: evaluate(v | {axis: 0}), count=4):  # noqa: B023
            if slope is not None:
                assert value == wrapped(at_zero + value_of(slope, values) * values[axis]), (expr, values)
                seen["slope"] += slope != 0
            if parts is not None:
                assert [value_of(part, values) for part in parts] == [value - value % 16, value % 16], (expr, values)
                seen["split"] += all(part.constant is None for part in parts)
    assert seen["slope"] and seen["split"]


def test_merged_masks_and_whole_tile_conditions():
    passed = 0
    for seed in SEEDS[: len(SEEDS) // 4]:
        world = World(seed)
        axis, tests = world.variables[0], []
        varying = world.formula(seed % 3)[0] + axis.expr
        for _ in range(3):
            coord, extent = (world.formula(world.random.randrange(2))[0] for _ in range(2))
            tests.append(
                bounds.within([varying + coord], [extent]) if seed % 2 else algebra.less(varying + coord, extent)
            )
        mask = algebra.product(tests)
        merged = bounds.merged(mask)
        inside = bounds.holds_everywhere(merged)

        def lanes(values, mask=mask, axis=axis):
            return [value_of(mask, values | {axis: lane}) for lane in range(axis.extent)]

        for values, expected in world.samples(lanes, count=2 * (mask != 0)):
            assert lanes(values, merged) == expected, (mask, values)
            if inside is not None and value_of(inside, values):
                assert all(expected), (mask, values)
                passed += 1
    assert passed > len(SEEDS) // 400


def test_what_must_simplify():
    n, lane = Var("n", (0, 2**31)).expr, Axis(0, 8).expr
    whole = Var("whole", (0, 2**31), 64).expr
    k, block = Var("k", (0, 2**31), 64), Var("block", (0, 2**31))
    k.limits, block.limits = (Expr.of(0), whole), (Expr.of(0), (whole + 63) // 64)
    assert (n * 8 + lane) // 8 == n
    assert (n * 8 + lane) % 8 == lane
    assert (n * 8 + lane) // 32 == n * 8 // 32
    assert algebra.less(k.expr + 63, whole) == 1
    assert algebra.less(block.expr * 64 + 63, whole) == 1
    assert algebra.less(k.expr + 64, whole).constant is None
    assert algebra.less(n % 5, 5) == 1
    assert algebra.less(algebra.minimum(lane, n - 1), n) == 1
    assert not algebra.less(n * 8 + lane, whole).axes
    assert algebra.maximum(n, 0) == n
    assert isinstance(algebra.maximum(n, 1).atom, Extremum)


def test_conjunctions_stay_one_term():
    unknowns = [Var(f"x{i}").expr for i in range(20)]
    assert len(algebra.product(algebra.at_least(x + 7, x) for x in unknowns).terms) == 1


# Linear maps


def test_powers_of_two():
    for n in range(1, 300):
        assert ceil_pow2(n) == 2 ** ceil_log2(n) == 2 ** math.ceil(math.log2(n))
        assert is_pow2(n) == (n.bit_count() == 1)
        assert round_up(n, 12) == math.ceil(n / 12) * 12


def test_linear_maps_are_linear_and_equal_their_shifts():
    random = Random(0)
    assert [LinearMap((1, 2, 5))(x) for x in (0b100, 0b111)] == [0b101, 0b110]
    for _ in range(300):
        linear, x, y = LinearMap(tuple(random.getrandbits(9) for _ in range(8))), *random.sample(range(256), 2)
        assert linear(x ^ y) == linear(x) ^ linear(y)
        shifted = [(x & mask) << 8 + shift >> 8 for mask, shift in linear.masked_shifts()]
        assert np.bitwise_xor.reduce(shifted) == linear(x)


# Register layouts


def held(layout):
    """For each thread, the elements in its registers, padding left out."""
    threads = []
    for thread in range(2 ** len(layout.threads)):
        own = [to_axis(thread) for to_axis in layout.thread_maps]
        cells = (tuple(map(operator.add, own, offset)) for offset in layout.offsets)
        threads.append([cell for cell in cells if all(map(operator.lt, cell, layout.shape))])
    return threads


def random_layouts(count=60):
    random = Random(0)
    for _ in range(count):
        shape = tuple(random.choice([1, 2, 3, 4, 6, 8, 11, 16]) for _ in range(random.randint(1, 3)))
        shape = (shape[0] * random.choice([1, 4]), *shape[1:])
        warps, axis = random.choice([1, 2, 4]), random.randrange(len(shape))
        bits = [(axis, bit) for axis, extent in enumerate(shape) for bit in range(ceil_log2(extent))] + [None] * 7
        yield random, RegisterLayout.blocked(shape, warps, axis, random.choice([1, 2, 4]))
        yield random, RegisterLayout.warp_local(shape, warps, axis, shape[axis])
        yield random, RegisterLayout.of_threads(shape, random.sample(bits, 5 + ceil_log2(warps)))


def test_one_thread_owns_each_element_and_the_others_copy():
    wgmma = [RegisterLayout.wgmma(*case) for case in [((64, 8), 4), ((128, 24), 8), ((64, 128), 8), ((80, 40), 16)]]
    for layout in [layout for _, layout in random_layouts()] + wgmma:
        threads = held(layout)
        owned = [cell for thread, cells in enumerate(threads) if not thread & layout.copy_mask for cell in cells]
        assert sorted(owned) == list(np.ndindex(layout.shape)), layout
        assert all(cells == threads[thread & ~layout.copy_mask] for thread, cells in enumerate(threads)), layout
        assert threads[0] == list(layout.offsets), "no register is padding in every thread"


def test_blocked_layout_coalesces():
    for thread, cells in enumerate(held(RegisterLayout.blocked((16, 64), warps=4, vector=4))):
        assert cells == [(thread // 16 + row, thread % 16 * 4 + lane) for row in (0, 8) for lane in range(4)]


def test_wgmma_layout_is_the_accumulator_fragment():
    for thread, cells in enumerate(held(RegisterLayout.wgmma((128, 24), warps=8))):
        row, column = thread // 32 * 16 + thread % 32 // 4, thread % 4 * 2
        assert set(cells) == {(row + 8 * (i // 2 % 2), column + i % 2 + 8 * (i // 4)) for i in range(12)}


def test_warp_local_runs_stay_in_one_warp():
    for shape, axis, span in [((4, 256), 1, 256), ((1024,), 0, 256), ((64, 6), 0, 16), ((3, 40), 1, 40)]:
        layout, warps = RegisterLayout.warp_local(shape, 4, axis, span), {}
        for thread, cells in enumerate(held(layout)):
            for cell in cells * (not thread & layout.copy_mask):
                warps.setdefault((*cell[:axis], cell[axis] // span, *cell[axis + 1 :]), set()).add(thread // 32)
        assert {len(found) for found in warps.values()} == {1}


def test_contiguous_runs_lie_in_one_thread():
    for random, layout in random_layouts():
        axis = random.randrange(len(layout.shape))
        run = layout.contiguous(axis)
        for cells in held(layout):
            runs = Counter((*cell[:axis], cell[axis] // run, *cell[axis + 1 :]) for cell in cells)
            assert set(runs.values()) <= {run}, layout


def test_permuting_and_reshaping_move_no_data():
    reshapes = 0
    for random, layout in random_layouts():
        shape, before = layout.shape, held(layout)
        axes = random.sample(range(len(shape)), len(shape))
        assert held(layout.permuted(axes)) == [sorted(tuple(c[axis] for axis in axes) for c in cs) for cs in before]
        size = math.prod(shape)
        last = random.choice([n for n in range(1, size + 1) if size % n == 0])
        if (reshaped := layout.reshaped((size // last, 1, last))) is not None:
            reshapes += 1
            number = dict(zip(np.ndindex(shape), itertools.count()))
            assert [[row * last + column for row, _, column in cs] for cs in held(reshaped)] == [
                [number[cell] for cell in cells] for cells in before
            ], (layout, last)
    assert reshapes > 50


def test_broadcast_operand_is_where_its_copies_are_needed():
    for random, layout in random_layouts():
        small = tuple(random.choice([1, extent]) for extent in layout.shape)
        for have, need in zip(held(layout.resized(small)), held(layout)):
            assert {tuple(map(operator.mod, cell, small)) for cell in need} <= set(have), (layout, small)


def test_slices_that_split_move_no_data():
    splits = 0
    for random, layout in random_layouts():
        axis = random.randrange(len(layout.shape))
        extent = random.randint(1, layout.shape[axis])
        start = random.choice([0, random.randint(0, layout.shape[axis] - extent)])
        if layout.splits_at(axis, start, extent):
            splits += 1
            part = layout.resized((*layout.shape[:axis], extent, *layout.shape[axis + 1 :]))
            for have, need in zip(held(layout), held(part)):
                assert {(*c[:axis], c[axis] + start, *c[axis + 1 :]) for c in need} <= set(have), (layout, start)
    assert splits > 30


def test_partial_results_are_one_for_each_warp_that_holds_a_part():
    for random, layout in random_layouts():
        axis = random.randrange(len(layout.shape))
        partial, parts = layout.reduced_in_warps(axis), {}
        for thread, (cells, results) in enumerate(zip(held(layout), held(partial))):
            for cell in cells:
                assert (*cell[:axis], results[0][axis], *cell[axis + 1 :]) in results, (layout, thread)
                parts.setdefault(cell[axis], set()).add(results[0][axis])
        assert all(len(found) == 1 for found in parts.values())
        assert set().union(*parts.values()) == set(range(partial.shape[axis]))


def test_layout_that_loses_a_bit_is_refused():
    with pytest.raises(ValueError, match="not a register layout"):
        RegisterLayout((4, 8), (), ((1, 1), (1, 2), (0, 0), (0, 1), None), ())


# Shared layouts


def swizzled(layout, cell):
    offset = layout.offset(cell)
    return offset ^ layout.swizzle_map(offset)


def random_shared_layouts(count=100):
    random = Random(0)
    for _ in range(count):
        shape = [random.choice([1, 3, 8, 12]) for _ in range(random.randint(1, 3))]
        inner = random.randrange(len(shape))
        shape[inner] = random.choice([3, 8, 16, 24, 48, 64, 80, 128, 272][: 9 if len(shape) < 3 else 5])
        yield random, SharedLayout.of(shape, random.choice([1, 2, 4, 8]), inner)


def test_cells_have_their_own_bytes_within_the_buffer():
    for _, layout in random_shared_layouts():
        offsets = sorted(swizzled(layout, cell) for cell in np.ndindex(layout.padded))
        assert all(b - a >= layout.itemsize for a, b in zip([-layout.itemsize, *offsets], [*offsets, layout.size]))


@pytest.mark.parametrize("width", [32, 64, 128])
def test_swizzles_are_the_hardwares(width):
    layout = SharedLayout.of((16, width // 2), itemsize=2)
    assert (layout.swizzle, layout.alignment) == (width, 8 * width)
    for row, piece in np.ndindex(16, width // 16):
        line = row * width // 128
        assert swizzled(layout, (row, piece * 8 + 3)) == row * width + (piece ^ line % (width // 16)) * 16 + 6
    for piece in range(width // 16):
        assert len({swizzled(layout, (row, piece * 8)) % 128 for row in range(8)}) == 8, "eight rows, eight banks"


def test_offset_as_an_expression_agrees():
    for random, layout in random_shared_layouts():
        axes = [Axis(axis, extent) for axis, extent in enumerate(layout.padded)]
        offset = layout.offset([axis.expr for axis in axes])
        for _ in range(10):
            cell = [random.randrange(extent) for extent in layout.padded]
            assert value_of(offset, dict(zip(axes, cell))) == layout.offset(cell)


def test_boxes_are_dense_and_cover_each_cell_once():
    for random, layout in random_shared_layouts():
        inner = layout.inner
        shape = [n if axis == inner else random.choice([n, max(n - 1, 1)]) for axis, n in enumerate(layout.padded)]
        covered = np.zeros(shape, int)
        order = [*(axis for axis in range(len(shape)) if axis != inner), inner]
        for start, extents in layout.boxes(shape, shares=random.choice([1, 2, 4])):
            covered[tuple(slice(first, first + extent) for first, extent in zip(start, extents))] += 1
            offsets = layout.offset([first + along for first, along in zip(start, np.indices(extents))])
            assert (np.diff(offsets.transpose(order).ravel()) == layout.itemsize).all(), (layout, shape, start)
        assert (covered == 1).all(), (layout, shape)


def test_a_multiple_that_may_wrap_keeps_only_its_powers_of_two():
    multiple = Var("unbounded", algebra.ANY_INT64).expr * 24
    assert multiple % 8 == 0 and multiple % 3 != 0
