"""How far down the pipeline a module of tile IR is. Its ops do not show that, so `tile.stage` names the last pass.

A name keeps its meaning when passes are added. A pass that recurs has no place of its own, so it is named after the
one that it follows, as in `"tile-place-bounds+tile-simplify"`.
"""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from tileir.dialect import functions
from tileir.dialect.declaration import TEXT, error
from tileir.dialect.verifier import START_AGAIN
from tileir.passes.base import Pass

STAGE = "tile.stage"


def names(order: Sequence[Pass]) -> list[str]:
    """The stage that each pass leaves."""
    passes, stages = [step.name for step in order], [""]
    for name in passes:
        stages.append(name if passes.count(name) == 1 else f"{stages[-1]}+{name}")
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
    """Note that `ran` has just run. The stage never goes back, and a pass that recurs counts only in its turn."""
    done = passes_done(module, order)
    places = [place for place, step in enumerate(order) if type(step) is type(ran)]
    if not functions.kernels(module):  # the later stages show in the ops
        if STAGE in module.attributes:
            del module.attributes[STAGE]
    elif done in places or (len(places) == 1 and places[0] > done):
        module.attributes[STAGE] = TEXT.encode(names(order)[done if done in places else places[0]])
