"""How far down the JIT's pipeline a module is, so that `--emit=ptx` can run the rest.

The lowered stages show in the ops. The stages of tile IR do not, so the tool counts them in an attribute.
"""

from __future__ import annotations

from mlir import ir
from mlir.dialects import gpu

from tileir import pipeline
from tileir.dialect import functions
from tileir.dialect.declaration import INT, error
from tileir.dialect.structure import ops_of
from tileir.dialect.verifier import verify_unlowered
from tileir.lowering.to_gpu import containers
from tileir.passes.base import Pass

PASSES_DONE = "tile.passes_done"
_TO_NVVM = pipeline.STAGES["nvvm"]


def record(module: ir.Operation, ran: Pass) -> None:
    done = _passes_done(module)
    places = [place for place, step in enumerate(pipeline.TILE_PASSES) if type(step) is type(ran)]
    if not functions.kernels(module):
        if PASSES_DONE in module.attributes:
            del module.attributes[PASSES_DONE]
    elif done in places or len(places) == 1:  # a pass that recurs counts only in its turn
        module.attributes[PASSES_DONE] = INT.encode(max(done + (done in places), places[0] + 1))


def remaining(module: ir.Operation) -> tuple[Pass, ...]:
    """The passes that take the module to the NVVM stage."""
    if functions.kernels(module):
        if not (done := _passes_done(module)):
            verify_unlowered(module)
        return _TO_NVVM[done:]
    if not containers(module):
        raise error(module, "there is no kernel to emit: the module has no public func.func and no gpu.module")
    return _TO_NVVM[len(pipeline.TO_GPU) :] if ops_of(module, gpu.GPUFuncOp) else ()


def _passes_done(module: ir.Operation) -> int:
    if PASSES_DONE not in module.attributes:
        return 0
    done, most = module.attributes[PASSES_DONE], len(pipeline.TILE_PASSES)
    if done not in [INT.encode(count) for count in range(most + 1)]:
        raise error(module, f"`{PASSES_DONE}` must be an integer from 0 to {most}, got {done}")
    return done.value
