"""Many expressions on one tile, in one kernel, each against NumPy."""

import numpy as np

import tileir as ti


def check(device, x, cases, tolerance=0):
    """Each case is a function of a module and a tile, for tileir and NumPy alike, or a pair of one for each."""
    pairs = [case if isinstance(case, tuple) else (case, case) for case in cases]
    expected = [np.asarray(theirs(np, x)) for _, theirs in pairs]
    shapes = []

    @ti.kernel
    def run(source: ti.View, out: ti.ViewMut):
        tile = source.read((0,) * x.ndim, x.shape)
        for row, (ours, _) in enumerate(pairs):
            result = ours(ti, tile)
            shapes.append(result.shape)
            out.write((row, 0), result.reshape(-1))

    out = np.zeros((len(cases), max(array.size for array in expected)))
    device.run(run[1], x, out)
    assert shapes == [array.shape for array in expected]
    for row, array in enumerate(expected):
        np.testing.assert_allclose(out[row, : array.size], array.ravel(), rtol=tolerance, err_msg=f"case {row}")
