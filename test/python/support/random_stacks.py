"""Random strided arrays, and random stacks of layouts that apply alike to a view and to its NumPy model."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import tileir as ti

from support.view_model import Late, Model, Table

GUARD = 64
"""Elements before and after every array."""
ARGUMENTS = 6
"""How many of a stack's run-time numbers are a kernel's arguments. The kernel loads the others."""
MAX_CELLS, MAX_RANK, MAX_LAYERS = 40_000, 6, 6
BOUNDARIES = (None, "zero", "clamp", "wrap", "reflect")


@dataclass(frozen=True)
class Sheared(ti.Layout):
    """Each row starts `shift` cells after the last, and one column is refused."""

    extents: tuple
    shift: int
    hole: int

    def shape(self):
        return self.extents

    def to_source(self, *coords):
        return *coords[:-1], coords[-1] + coords[0] * self.shift

    def is_in_bounds(self, *coords):
        return coords[-1] != self.hole


@dataclass(frozen=True)
class Paged(ti.Layout):
    """The first axis is cut into pages, which a table places."""

    extents: tuple
    page: int
    table: ti.View

    def shape(self):
        return self.extents

    def to_source(self, first, *others):
        return self.table.read_masked((first // self.page,), fill=-1) * self.page + first % self.page, *others


class Slot(NamedTuple):
    """Stands for one of a stack's run-time numbers."""

    number: int


class Span(NamedTuple):
    """A slice that can be hashed."""

    start: object
    stop: object
    step: object


class Layer(NamedTuple):
    kind: str
    args: tuple

    def over(self, view, number_in, table):
        def filled(value):
            if isinstance(value, Slot):
                return number_in(value.number)
            if isinstance(value, Span):
                return slice(*map(filled, value))
            return tuple(map(filled, value)) if isinstance(value, tuple) else value

        args = filled(self.args)
        if self.kind in ("slice", "index", "new_axis"):
            return view[args]
        if self.kind == "sheared":
            return view.with_layout(Sheared(view.shape, *args))
        if self.kind == "paged":
            return view.with_layout(Paged((args[0], *view.shape[1:]), args[1], table))
        return getattr(view, self.kind)(*args)


class Storage(NamedTuple):
    """An array within a larger memory. All but `skew` count elements."""

    size: int
    offset: int
    shape: tuple
    strides: tuple
    skew: int


def random_storage(random, itemsize, regular):
    """A `regular` one has adjacent rows that are mostly aligned, as the wide paths need."""
    rank, unit = random.choice([1, 2, 2, 3, 3, 4, 4, 5]), 16 // itemsize
    longest = {1: 70, 2: 40, 3: 12, 4: 7, 5: 4}[rank]
    shape = [random.randint(1, longest) for _ in range(rank)]
    if regular:
        shape[-1] = random.choice([16, 32, 48, random.randint(16, 60)])
    elif random.random() < 0.1:
        shape[random.randrange(rank)] = 0
    order = list(range(rank))[::-1]
    if not regular and random.random() < 0.3:
        random.shuffle(order)
    strides, stride = [0] * rank, 1 if regular else random.choice([1, 1, 1, 2, 3])
    for axis in order:
        twist = 1 if regular else random.choice([1, 1, 1, 1, -1, -1, 0, None])
        strides[axis] = random.randint(1, 3) if twist is None else stride * twist
        stride = stride * shape[axis] + random.choice([0, 0, 1, 5])
        stride = -(-stride // unit) * unit if regular else stride
    reach = [(extent - 1) * stride for extent, stride in zip(shape, strides) if extent]
    offset = GUARD - sum(min(step, 0) for step in reach)
    skews = [0, 0, 0, 0, 8] if regular else [0, itemsize, 3 * itemsize, 1]
    size = sum(map(abs, reach)) + 1 + 2 * GUARD
    return Storage(size, offset, tuple(shape), tuple(strides), random.choice(skews))


class Stack:
    """Layers over a storage: `on_host` first, then `in_kernel`, whose run-time values are `numbers`.

    `steps` is what positions on the last axis keep to, and `kinds` the layers to choose from.
    """

    def __init__(self, random, storage, kinds, steps, most_layers=MAX_LAYERS):
        self.random, self.steps = random, steps
        self.model = Model.strided(storage.offset, storage.shape, storage.strides)
        self.table = np.array([random.choice([0, 0, 1, 1, 2, 3, -1, 1000]) for _ in range(12)])
        self.on_host, self.in_kernel, self.numbers = [], [], []
        depth = random.randint(1, most_layers)
        host_depth = random.choice([0, depth, random.randint(0, depth)])
        while len(self.layers) < depth:
            self._is_in_kernel = len(self.on_host) >= host_depth
            self._try_layer(random.choice(kinds))

    @property
    def layers(self):
        return self.on_host + self.in_kernel

    def _try_layer(self, kind):
        known = len(self.numbers)
        if (args := getattr(self, f"_{kind}")(self.model.shape)) is not None:
            layer = Layer(kind, args)
            model = layer.over(self.model, lambda slot: Late(self.numbers[slot]), Table(self.table))
            # A stack with little left in bounds would test little.
            is_lively = 4 * (model.cells >= 0).sum() >= model.cells.size > 0 or not (self.model.cells >= 0).any()
            fits = model.cells.size <= MAX_CELLS and 0 < model.ndim <= MAX_RANK
            if fits and (is_lively or self.random.random() < 0.05):
                (self.in_kernel if self._is_in_kernel else self.on_host).append(layer)
                self.model = model
                return
        del self.numbers[known:]

    def _is_late(self):
        return self._is_in_kernel and self.random.random() < 0.5

    def _number(self, value, late=None):
        if not (self._is_late() if late is None else late):
            return value
        self.numbers.append(value)
        return Slot(len(self.numbers) - 1)

    def _numbers(self, values):
        return tuple(map(self._number, values))

    def _start(self, shape, axis, low, high):
        start = self.random.randint(low, high)
        return start // self.steps * self.steps if axis == len(shape) - 1 else start

    def _slice(self, shape):
        random, spans = self.random, []
        for axis, extent in enumerate(shape):
            step = None if self.steps > 1 else random.choice([None, None, None, 2, 3, -1, -2])
            ends = [self._start(shape, axis, -2, extent // 3), extent - random.randint(-3, extent // 3)]
            late = self._is_late()
            if not late and random.random() < 0.3:
                ends[1] -= extent
            ends = [None if random.random() < 0.3 else self._number(end, late) for end in ends]
            spans.append(Span(*ends[:: -1 if step and step < 0 else 1], step and self._number(step)))
        return tuple(spans)

    def _whole_axes(self, count):
        return (Span(None, None, None),) * count

    def _index(self, shape):
        axis = self.random.randrange(max(len(shape) - (self.steps > 1), 1))
        if self._is_late():
            return *self._whole_axes(axis), self._number(self.random.randint(-1, shape[axis]), late=True)
        return (*self._whole_axes(axis), self.random.randrange(-shape[axis], shape[axis])) if shape[axis] else None

    def _new_axis(self, shape):
        return *self._whole_axes(self.random.randint(0, len(shape) - (self.steps > 1))), None

    def _permute(self, shape):
        moved = len(shape) - (self.steps > 1)
        return *self.random.sample(range(moved), moved), *range(moved, len(shape))

    def _broadcast_to(self, shape):
        if self.random.random() < 0.5:  # it leaves nothing to write
            return None
        added = [self.random.randint(1, 3)] * self.random.randint(0, 1)
        return (self._numbers([*added, *(self.random.randint(1, 5) if extent == 1 else extent for extent in shape)]),)

    def _reshape(self, shape):
        random, left, extents = self.random, math.prod(shape), []
        for _ in range(random.randint(1, 3)):
            factors = [n for n in range(1, 65) if left % n == 0 and (extents or n % self.steps == 0)]
            extents.insert(0, random.choice(factors or [1]))
            left //= extents[0]
        return ((-1 if random.random() < 0.3 else self._number(left), *self._numbers(extents)),)

    def _flat(self, shape):
        return ()

    def _tiled(self, shape):
        sizes = [self.random.randint(1, min(extent, 8) + 1) for extent in shape]
        sizes[-1] = -(-sizes[-1] // self.steps) * self.steps
        return (self._numbers(sizes),)

    def _window(self, shape, boundaries=BOUNDARIES):
        random = self.random
        origin = [self._start(shape, axis, -2 - extent // 4, extent // 3) for axis, extent in enumerate(shape)]
        extents = [max(extent + random.randint(-3, 5), 1) for extent in shape]
        boundary = [random.choice(boundaries) for _ in shape]
        boundary = boundary[:1] * len(shape) if random.random() < 0.4 else boundary
        if self.steps > 1:
            boundary[-1], extents[-1] = random.choice(BOUNDARIES[:2]), -(-extents[-1] // self.steps) * self.steps
        return self._numbers(origin), self._numbers(extents), tuple(boundary)

    def _im2col(self, shape):
        ranges = ((1, 3), (1, 2), (0, 2), (1, 2))
        return tuple((self.random.randint(*r), self.random.randint(*r)) for r in ranges) if len(shape) == 4 else None

    def _sheared(self, shape):
        return self._numbers([self.random.randint(-1, 2), self.random.randint(0, shape[-1])])

    def _paged(self, shape):
        return self._numbers([shape[0] + self.random.randint(0, 4), self.random.randint(1, max(shape[0] // 3, 1))])


class PageStack(Stack):
    """Its pages and boundaries leave TMA some boxes of the array: the kernel knows a page's size."""

    def _try_layer(self, kind):
        self._is_in_kernel = True
        super()._try_layer(kind)

    def _paged(self, shape):
        return self._number(shape[0] + self.random.randint(0, 4)), self.random.choice([8, 16])

    def _window(self, shape):
        origin = self.random.choice([-16, 0, 16]), self.random.choice([-32, 0, 16])
        boundary = tuple(self.random.choice(BOUNDARIES) for _ in shape)
        return origin, self._numbers([extent + self.random.randint(-3, 5) for extent in shape]), boundary


class BoxStack(Stack):
    """Its windows leave a tile a box of the array, as TMA needs."""

    def _window(self, shape):
        return super()._window(shape, BOUNDARIES[:2])
