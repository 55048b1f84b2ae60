"""How far down the pipeline a module of tile IR is. Its ops do not show that, so `tile.stage` names the last pass.

A name keeps its meaning when passes are added. A user's pass, or one that recurs, has no place of its own, so it is
named after the one that it follows, as in `"tile-place-bounds+tile-simplify"`.
"""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from tileir.dialect import functions
from tileir.dialect.declaration import TEXT, error
from tileir.dialect.verifier import START_AGAIN
from tileir.errors import CompileError
from tileir.passes.base import Pass

STAGE = "tile.stage"


def joined(order: Sequence[Pass], added: Sequence[Pass]) -> tuple[Pass, ...]:
    """`order`, with each of a user's passes behind the one that it names."""
    places = [step.name for step in order if _has_own_place(step, order)]
    for step in added:
        if step.runs_after not in places:
            raise CompileError(f"{step.name} is to run after {step.runs_after!r}. Choose from: {', '.join(places)}.")
    return tuple(each for step in order for each in (step, *(own for own in added if own.runs_after == step.name)))


def _has_own_place(step: Pass, order: Sequence[Pass]) -> bool:
    return not step.runs_after and sum(type(other) is type(step) for other in order) == 1


def names(order: Sequence[Pass]) -> list[str]:
    """The stage that each pass leaves."""
    stages = [""]
    for step in order:
        stages.append(step.name if _has_own_place(step, order) else f"{stages[-1]}+{step.name}")
    return stages[1:]


def passes_done(module: ir.Operation, order: Sequence[Pass]) -> int:
    if STAGE not in module.attributes:
        return 0
    stage, known = module.attributes[STAGE], names(order)
    if isinstance(stage, ir.StringAttr):
        for name in (stage.value, stage.value.partition("+")[0]):  # a pass that recurs may as well run once more
            if name in known:
                return known.index(name) + 1
    raise error(module, f"`{STAGE}` is {stage}, which is no stage of this release. {START_AGAIN}")


def record(module: ir.Operation, ran: Pass, order: Sequence[Pass]) -> None:
    """Note that `ran` has just run. The stage never goes back, and a pass with no place counts only in its turn."""
    done = passes_done(module, order)
    places = [place for place, step in enumerate(order) if type(step) is type(ran)]
    if not functions.kernels(module):  # the later stages show in the ops
        if STAGE in module.attributes:
            del module.attributes[STAGE]
    elif done in places or (_has_own_place(ran, order) and places[0] > done):
        module.attributes[STAGE] = TEXT.encode(names(order)[done if done in places else places[0]])
