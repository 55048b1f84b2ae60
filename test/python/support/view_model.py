"""What views mean, in NumPy alone. A view is an array that says, for each of its cells, where that cell lies."""

from dataclasses import dataclass

import numpy as np

REFUSED = -1
ZERO = -2
"""In bounds, and reads 0."""
BOUNDARY = 1 << 40
"""Added to the place of a cell that is read through a boundary, and so never written."""
PAD_MODES = {"clamp": "edge", "wrap": "wrap", "reflect": "reflect"}


class Late(int):
    """A number that only the running kernel knows. As an index or a slice's end, it neither wraps nor is clamped."""


def taken(cells, axis, indices, outside=REFUSED):
    """`np.take`, but an index that is not on the axis gives `outside`."""
    indices, extent = np.asarray(indices, np.int64), cells.shape[axis]
    spare = np.full((*cells.shape[:axis], 1, *cells.shape[axis + 1 :]), outside)
    is_inside = (indices >= 0) & (indices < extent)
    return np.take(np.concatenate([cells, spare], axis), np.where(is_inside, indices, extent), axis)


def cells_of(entry, extent):
    """The cells that one entry of an index picks."""
    if not isinstance(entry, slice):
        return entry if isinstance(entry, Late) else range(extent)[entry]
    start, stop, step = entry.indices(extent)
    start, stop = (end if isinstance(end, Late) else other for end, other in ((entry.start, start), (entry.stop, stop)))
    return range(start, stop, step)


@dataclass(frozen=True)
class Table:
    """The one-axis view that a user's layout reads."""

    values: np.ndarray

    def read_masked(self, pos, fill):
        return taken(self.values, 0, pos[0], fill)


@dataclass(frozen=True)
class Model:
    cells: np.ndarray

    @staticmethod
    def strided(offset, shape, strides):
        return Model(offset + sum(coord * stride for coord, stride in zip(np.indices(shape), strides)))

    @property
    def shape(self):
        return self.cells.shape

    @property
    def ndim(self):
        return self.cells.ndim

    def at(self, coords):
        """The cells at arrays of coordinates."""
        coords = np.broadcast_arrays(*coords)
        is_inside = np.all([(coord >= 0) & (coord < extent) for coord, extent in zip(coords, self.shape)], axis=0)
        found = np.full(is_inside.shape, REFUSED)
        found[is_inside] = self.cells[tuple(coord[is_inside] for coord in coords)]
        return found

    def tile(self, pos, shape):
        whole = (1,) * (self.ndim - len(shape)) + tuple(shape)
        return self.at([start + along for start, along in zip(pos, np.indices(whole))]).reshape(shape)

    def __getitem__(self, index):
        cells, axis = self.cells, 0
        for entry in index:
            if entry is None:
                cells = np.expand_dims(cells, axis)
            else:
                cells = taken(cells, axis, cells_of(entry, cells.shape[axis]))
            axis += entry is None or isinstance(entry, slice)
        return Model(cells)

    def permute(self, *axes):
        return Model(self.cells.transpose(axes))

    def broadcast_to(self, shape):
        return Model(np.broadcast_to(self.cells, shape))

    def reshape(self, shape):
        return Model(self.cells.reshape(shape))

    def flat(self):
        return Model(self.cells.ravel())

    def tiled(self, shape):
        counts = [-(-extent // size) for extent, size in zip(self.shape, shape)]
        cells = self.window((0,) * self.ndim, np.multiply(counts, shape), (None,) * self.ndim).cells
        cut = cells.reshape([extent for pair in zip(counts, shape) for extent in pair])
        return Model(cut.transpose([*range(0, cut.ndim, 2), *range(1, cut.ndim, 2)]))

    def window(self, origin, shape, boundary):
        cells = self.cells
        # Zeros come first, so that a corner which another axis refuses is refused.
        for axis in sorted(range(self.ndim), key=lambda axis: boundary[axis] != "zero"):
            rule, extent = boundary[axis], cells.shape[axis]
            wanted = origin[axis] + np.arange(shape[axis])
            if rule in PAD_MODES and extent:
                margin = abs(origin[axis]) + shape[axis]
                cells = taken(cells, axis, np.pad(np.arange(extent), margin, PAD_MODES[rule])[wanted + margin])
                is_outside = ((wanted < 0) | (wanted >= extent)).reshape(-1, *[1] * (self.ndim - axis - 1))
                cells = np.where(is_outside & (cells >= 0), cells | BOUNDARY, cells)
            else:
                cells = taken(cells, axis, wanted, ZERO if rule == "zero" else REFUSED)
        return Model(cells)

    def im2col(self, kernel, stride, padding, dilation):
        images, *sides, channels = self.shape
        cells = self.cells
        for i in (1, 0):
            span = dilation[i] * (kernel[i] - 1) + 1
            firsts = np.arange(-padding[i], sides[i] + padding[i] - span + 1, stride[i])
            cells = taken(cells, i + 1, firsts[:, None] + dilation[i] * np.arange(kernel[i]))
        _, p, r, q, s, _ = cells.shape
        return Model(cells.transpose(0, 1, 3, 2, 4, 5).reshape(images * p * q, r * s * channels))

    def with_layout(self, layout):
        coords = np.indices(layout.shape())
        return Model(np.where(layout.is_in_bounds(*coords), self.at(layout.to_source(*coords)), REFUSED))


def read(cells, memory, fill=0):
    values = memory[np.maximum(cells, 0) & ~BOUNDARY]
    values[cells == ZERO] = 0
    values[cells == REFUSED] = fill
    return values


def is_written(cells):
    return (cells >= 0) & (cells < BOUNDARY)
