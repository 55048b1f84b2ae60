"""`kernel.options(passes=[...])`."""

from dataclasses import dataclass

import numpy as np
import pytest
from mlir import ir
from mlir.dialects import arith

import tileir as ti
from tileir.dialect.verifier import walk
from tileir.passes import Pass


@ti.kernel
def triple(x: ti.View, y: ti.ViewMut):
    y.write((0,), x.read((0,)) * 3.0)


@dataclass(frozen=True)
class ReplaceThree(Pass):
    by: float

    def run_on_kernel(self, kernel):
        for op in walk(kernel):
            if isinstance(op, arith.ConstantOp) and isinstance(op.value, ir.FloatAttr) and op.value.value == 3:
                op.attributes["value"] = ir.FloatAttr.get(op.type, self.by)


def result_of(kernel, device):
    device.run(kernel[1], np.ones(1, np.float32), y := np.zeros(1, np.float32))
    return y[0]


def test_passes_run_in_order_and_are_keyed_by_their_fields(device):
    five = triple.options(passes=[ReplaceThree(5.0), ReplaceThree(7.0)])
    kernels = triple, five, triple.options(passes=[ReplaceThree(7.0)]), five.options(warps=1), five.options(passes=[])
    assert [result_of(kernel, device) for kernel in kernels] == [3, 5, 7, 5, 3]
    assert triple.options(passes=(ReplaceThree(5.0), ReplaceThree(7.0))) is five
    assert "5.000000e+00" in five.compile(np.ones(1, np.float32), np.ones(1, np.float32)).ir("tile")


def test_an_edited_pass_is_not_served_the_old_code(device):
    def edition(factor):
        class Edited(Pass):
            def run_on_kernel(self, kernel):
                ReplaceThree(factor).run_on_kernel(kernel)

        return Edited()

    assert [result_of(triple.options(passes=[edition(factor)]), device) for factor in (2.0, 4.0)] == [2, 4]


def test_a_broken_pass_is_named():
    class Raises(Pass):
        def run_on_kernel(self, kernel):
            raise KeyError("oops")

    class DropsTheReturn(Pass):
        def run_on_kernel(self, kernel):
            list(walk(kernel))[-1].erase()

    x = np.ones(1, np.float32)
    with pytest.raises(ti.CompileError, match="the pass Raises failed with KeyError: 'oops'"):
        triple.options(passes=[Raises()])[1](x, x)
    with pytest.raises(ti.CompileError, match="the pass DropsTheReturn left invalid IR"):
        triple.options(passes=[DropsTheReturn()])[1](x, x)
    for passes in ([Raises], Raises(), "cse"):
        with pytest.raises(ti.LaunchError, match="must be a list of instances"):
            triple.options(passes=passes)
