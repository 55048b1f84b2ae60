"""Random kernels that NumPy can run too.

Every value is an integer from 0 to 3, whatever its element type, so both sides are exact and must agree to the bit.
A node is a function of a backend and of the values that enclosing nodes have bound.
"""

import math
import random

import ml_dtypes
import numpy as np

import tileir as ti

EXTENTS = (1, 2, 3, 5, 8, 8, 16, 16, 24, 32, 32, 40, 64, 64, 80, 128, 176, 300)
DTYPES = (ti.i8, ti.u8, ti.i16, ti.i32, ti.i64, ti.f16, ti.f16, ti.bf16, ti.bf16, ti.f32, ti.f64, ti.e4m3, ti.e5m2)
LARGEST, ARRAYS, SIDE = 8192, 3, 320


@ti.function
def _repeat(trips, body, value):
    for trip in range(trips):
        value = body(trip, value)
    return value


@ti.function
def _repeat_while(trips, body, value):
    trip = 0
    while trip < trips:
        value = body(trip, value)
        trip += 1
    return value


@ti.function
def _branch(condition, taken, other):
    if condition:  # noqa: SIM108
        value = taken()
    else:
        value = other()
    return value


class OnTiles:
    xp, repeat, repeat_while, branch = ti, *map(staticmethod, (_repeat, _repeat_while, _branch))

    def __init__(self, arrays, scratch, trips, block):
        self.arrays, self.scratch, self.trips, self.block = arrays, scratch, trips, block

    def cast(self, value, dtype):
        return value.astype(dtype)

    def permute(self, value, axes):
        return value.permute(*axes)

    def full(self, shape, value):
        return ti.full(shape, value, ti.i32)

    def read(self, array, pos, shape, fill):
        return self.arrays[array].read_masked(pos, shape, fill=fill)

    def dot(self, a, b, acc, flags):
        return ti.dot(a, b, acc, **flags)

    def through_shared(self, value, shift):
        buffer = ti.shared(value.shape, value.dtype)
        buffer.write((0,) * value.ndim, value)
        moved = buffer.read_checked(shift, value.shape)
        buffer.free()
        return moved

    def through_global(self, value, atomic):
        mine, flat = self.scratch[self.block[0], self.block[1]], value.reshape(-1).astype(ti.i32)
        mine.write((0,), flat)
        if atomic:
            flat = mine.atomic_add((0,), flat)
        return (mine[: value.size][::-1].read((0,), (value.size,)) + flat).reshape(value.shape)


class OnNumpy:
    xp = np

    def __init__(self, arrays, trips, block):
        self.arrays, self.trips, self.block = arrays, trips, block

    def repeat(self, trips, body, value):
        for trip in range(trips):
            value = body(trip, value)
        return value

    repeat_while = repeat

    def branch(self, condition, taken, other):
        return taken() if condition else other()

    def cast(self, value, dtype):
        return value.astype(np.int64)

    def permute(self, value, axes):
        return value.transpose(axes)

    def full(self, shape, value):
        return np.full(shape, value)

    def read(self, array, pos, shape, fill):
        return _box(self.arrays[array].astype(np.float64).astype(np.int64), pos, shape, fill)

    def dot(self, a, b, acc, flags):
        return a @ b + acc

    def through_shared(self, value, shift):
        return _box(value, shift, value.shape, 0)

    def through_global(self, value, atomic):
        return value.ravel()[::-1].reshape(value.shape) * (1 + atomic) + value


def _box(array, pos, shape, fill):
    places = [np.arange(start, start + extent) for start, extent in zip(pos, shape)]
    inside = np.ones(shape, bool)
    for grid, size in zip(np.ix_(*places), array.shape):
        inside &= (grid >= 0) & (grid < size)
    return np.where(inside, array[np.ix_(*(p.clip(0, n - 1) for p, n in zip(places, array.shape)))], fill)


def numpy_dtype(dtype):
    return np.dtype(getattr(ml_dtypes, dtype.numpy_name, dtype.numpy_name))


def accumulator_of(dtype):
    return dtype if dtype.bits == 64 else ti.f32 if dtype.is_float else ti.i32


class Program:
    """`root` computes one tile of `shape` for each block of `grid`."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.element = rng.choice(DTYPES)
        self.grid, self.trips = (rng.choice((1, 2, 3, 4, 6)), rng.choice((1, 1, 2))), rng.choice((0, 1, 2, 3, 7))
        choices = {"warps": (1, 2, 4, 8, 16), "stages": (1, 2, 3), "cluster": (1, 2, 4)}
        self.options = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.3}
        self.arrays = [self.array(np.random.default_rng([seed, number])) for number in range(ARRAYS)]
        self.output_dtype = rng.choice(DTYPES)
        self.largest = LARGEST // (4 if self.options.get("warps", 4) < 4 else 1)
        self.shape = self.any_shape(2)
        self.root = self.node(self.shape, self.output_dtype, rng.choice((1, 2, 2, 3)), [])

    def array(self, values):
        rng = self.random
        whole = values.integers(0, 4, (SIDE, SIDE + rng.choice((0, 0, 0, 2, 1)))).astype(numpy_dtype(self.element))
        part = whole[: rng.choice((SIDE, 100, 33)), rng.choice((0, 0, 0, 1)) : rng.choice((SIDE, 128, 75))]
        return part.T if rng.random() < 0.3 else part

    def any_shape(self, rank):
        while math.prod(shape := tuple(self.random.choices(EXTENTS, k=rank))) > self.largest:
            pass
        return shape

    def extent(self, *others):
        """One that keeps the tile small beside each of `others`."""
        return self.random.choice([n for n in EXTENTS if n * max(others) <= self.largest] or [1])

    def node(self, shape, dtype, depth, bound):
        """`bound` lists the shape of each enclosing value, or `None` for a loop's trip."""
        kinds = [self.load] * 4 + [self.iota] + [self.reuse] * 4 * (shape in bound)
        if depth > 0:
            kinds = [self.binary, self.binary, self.reduce, self.reduce, self.scan, self.permute, self.reshape]
            kinds += [self.slice, self.concatenate, self.loop, self.choose, self.bind, self.round_trip]
            kinds += [self.dot, self.dot, self.dot_loop, self.dot_loop, self.dot_loop] * (len(shape) == 2)
        kind = self.random.choice(kinds)
        inner = kind(shape, depth - 1, bound)
        if kind in (self.load, self.reuse, self.permute, self.reshape, self.slice, self.concatenate):
            return lambda on, env: on.cast(inner(on, env), dtype)
        return lambda on, env: on.cast(on.cast(inner(on, env), ti.i32) % 4, dtype)

    def some(self, shape, depth, bound):
        return self.node(shape, self.random.choice(DTYPES), depth, bound)

    def load(self, shape, depth, bound):
        rng, flat = self.random, (math.prod(shape[:-1]), shape[-1])
        array, fill, loops = rng.randrange(ARRAYS), rng.choice((0, 0, 0, 1)), [i for i, b in enumerate(bound) if not b]
        starts = [rng.choice((0, 0, 0, 0, 16, -16, 3, -1)) for _ in flat]
        by_block = [rng.choice((None, 0, 1)) for _ in flat]
        by_trip, trip_axis = rng.choice(loops) if loops else None, rng.randrange(2)

        def run(on, env):
            pos = [
                start + (0 if axis is None else on.block[axis] * n) for start, axis, n in zip(starts, by_block, flat)
            ]
            if by_trip is not None:
                pos[trip_axis] += env[by_trip] * flat[trip_axis]
            return on.read(array, tuple(pos), flat, fill).reshape(shape)

        return run

    def iota(self, shape, depth, bound):
        step = self.random.randrange(1, 9)
        return lambda on, env: on.xp.arange(math.prod(shape)).reshape(shape) // step + on.trips

    def reuse(self, shape, depth, bound):
        number = self.random.choice([i for i, known in enumerate(bound) if known == shape])
        return lambda on, env: env[number]

    def bind(self, shape, depth, bound):
        first, rest = self.some(shape, depth, bound), self.binary(shape, depth, [*bound, shape])
        return lambda on, env: rest(on, [*env, first(on, env)])

    def binary(self, shape, depth, bound):
        rng = self.random
        dtype, smaller = rng.choice(DTYPES), tuple(rng.choice((1, n, n)) for n in shape)
        a, b = self.node(shape, dtype, depth, bound), self.node(smaller, dtype, depth, bound)
        choices = [lambda xp, a, b: a + b, lambda xp, a, b: xp.where(a > b, a - b, b)]
        if dtype != ti.e5m2:  # it cannot hold 9
            choices.append(lambda xp, a, b: xp.minimum(a, b) * b)
        combine = rng.choice(choices)
        return lambda on, env: combine(on.xp, a(on, env), b(on, env))

    def reduce(self, shape, depth, bound):
        rng = self.random
        axis, name = rng.randrange(len(shape) + 1), rng.choice(("sum", "sum", "max", "min", "argmax"))
        keep = axis < len(shape) and shape[axis] == 1
        if len(shape) > 2 and not keep:
            return self.binary(shape, depth, bound)
        source = self.some((*shape[:axis], self.extent(math.prod(shape)), *shape[axis + keep :]), depth, bound)
        return lambda on, env: getattr(on.xp, name)(source(on, env), axis=axis, keepdims=keep)

    def scan(self, shape, depth, bound):
        axis, source = self.random.randrange(len(shape)), self.some(shape, depth, bound)
        return lambda on, env: on.xp.cumsum(source(on, env), axis=axis)

    def permute(self, shape, depth, bound):
        axes = self.random.sample(range(len(shape)), len(shape))
        source = self.some(tuple(shape[axes.index(axis)] for axis in range(len(shape))), depth, bound)
        return lambda on, env: on.permute(source(on, env), axes)

    def reshape(self, shape, depth, bound):
        size = math.prod(shape)
        first = self.random.choice([n for n in range(1, size + 1) if size % n == 0])
        source = self.some((first, size // first), depth, bound)
        return lambda on, env: source(on, env).reshape(shape)

    def slice(self, shape, depth, bound):
        rng, axis = self.random, self.random.randrange(len(shape))
        if 2 * math.prod(shape) > self.largest:
            return self.load(shape, depth, bound)
        n = shape[axis]
        cut = rng.choice([slice(0, n), slice(n, None), slice(1, n + 1), slice(None, None, 2), slice(None, None, -2)])
        source = self.some((*shape[:axis], 2 * n, *shape[axis + 1 :]), depth, bound)
        return lambda on, env: source(on, env)[(slice(None),) * axis + (cut,)]

    def concatenate(self, shape, depth, bound):
        rng, axis = self.random, self.random.randrange(len(shape))
        if (n := shape[axis]) == 1:
            return self.load(shape, depth, bound)
        head, dtype = rng.choice((n // 2, rng.randrange(1, n))), rng.choice(DTYPES)
        parts = [self.node((*shape[:axis], m, *shape[axis + 1 :]), dtype, depth, bound) for m in (head, n - head)]
        return lambda on, env: on.xp.concatenate([part(on, env) for part in parts], axis=axis)

    def round_trip(self, shape, depth, bound):
        rng = self.random
        source, shift = self.some(shape, depth, bound), tuple(rng.choice((0, 1, -1)) for _ in shape)
        if rng.random() < 0.5:
            return lambda on, env: on.through_shared(source(on, env), shift)
        atomic = rng.random() < 0.5
        return lambda on, env: on.through_global(source(on, env), atomic)

    def loop(self, shape, depth, bound):
        dtype, repeat = self.random.choice(DTYPES), self.random.choice(("repeat", "repeat", "repeat_while"))
        start, step = self.node(shape, dtype, 0, bound), self.node(shape, ti.i32, depth, [*bound, None, shape])

        def run(on, env):
            def body(trip, value):
                return on.cast((on.cast(value, ti.i32) + step(on, [*env, trip, value])) % 4, dtype)

            return getattr(on, repeat)(on.trips, body, start(on, env))

        return run

    def choose(self, shape, depth, bound):
        dtype, test = self.random.choice(DTYPES), self.node(self.any_shape(1), ti.i32, 0, bound)
        taken, other = (self.node(shape, dtype, depth, bound) for _ in range(2))

        def run(on, env):
            odd = (on.xp.sum(test(on, env)) if dtype.is_float else on.block[0]) % 2 == 1
            return on.branch(odd, lambda: taken(on, env), lambda: other(on, env))

        return run

    def product(self, shape, depth, bound):
        """A function that adds one product to an accumulator, and that accumulator's type."""
        rng, k = self.random, self.extent(*shape)
        dtype = self.element if rng.random() < 0.8 else rng.choice(DTYPES)
        flags = {"tf32": rng.random() < 0.5, "fast_accum": rng.random() < 0.5}

        def operand(shape):
            flip = rng.random() < 0.3
            source = self.node(shape[::-1] if flip else shape, dtype, rng.choice((0, 0, depth)), bound)
            return lambda on, env: source(on, env).T if flip else source(on, env)

        a, b = operand((shape[0], k)), operand((k, shape[1]))
        return lambda on, env, acc: on.dot(a(on, env), b(on, env), acc, flags), accumulator_of(dtype)

    def dot(self, shape, depth, bound):
        add, dtype = self.product(shape, depth, bound)
        start = self.node(shape, dtype, 0, bound)
        return lambda on, env: add(on, env, start(on, env))

    def dot_loop(self, shape, depth, bound):
        add, dtype = self.product(shape, depth, [*bound, None])
        start = self.random.randrange(2)
        return lambda on, env: on.repeat(
            on.trips, lambda trip, acc: add(on, [*env, trip], acc), on.cast(on.full(shape, start), dtype)
        )


@ti.kernel
def generated(a: ti.View, b: ti.View, c: ti.View, scratch: ti.ViewMut, out: ti.ViewMut, trips: int, *, seed: int):
    program, block = Program(seed), (ti.block_id(0), ti.block_id(1))
    value = program.root(OnTiles((a, b, c), scratch, trips, block), [])
    out.write_checked((block[0] * program.shape[0], block[1] * program.shape[1]), value)


def run_and_compare(seed, device):
    program = Program(seed)
    blocks = [
        [program.root(OnNumpy(program.arrays, program.trips, (i, j)), []) for j in range(program.grid[1])]
        for i in range(program.grid[0])
    ]
    expected = np.block(blocks)
    out = np.full(expected.shape, 7).astype(numpy_dtype(program.output_dtype))
    scratch = np.zeros((*program.grid, LARGEST), np.int32)
    launch = generated.options(**program.options)[program.grid]
    device.run(launch, *program.arrays, scratch, out, program.trips, seed=seed)
    np.testing.assert_array_equal(out.astype(np.float64), expected)
