"""What a case is. It lies in a module of one of the `GROUPS`:

    @case
    def rope(dev: str, small: bool) -> Contest:
        ...
        return Contest(expected, ours={"plain": run, ...}, triton={"64 w4": run, ...}, torch={"eager": run})

`small` asks for sizes that the CPU model runs quickly, with the same tiles.
"""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from torch import Tensor

GROUPS = ("core", "extra", "wider", "views")
SIDES = ("ours", "triton", "torch")

Results = Tensor | Sequence[Tensor]
Run = Callable[[], Results]


@dataclass
class Contest:
    """The oracle, and each side's contenders by label. The first call of a contender is the one that is checked."""

    expected: Run
    ours: dict[str, Run]
    """The first is what a user writes first, with default options."""
    triton: dict[str, Run] = field(default_factory=dict)
    torch: dict[str, Run] = field(default_factory=dict)
    tolerance: float = 2e-2


Case = Callable[[str, bool], Contest]
CASES: dict[str, Case] = {}


def case(function: Case) -> Case:
    CASES[function.__name__] = function
    return function


def load_cases() -> dict[str, Case]:
    """Fills `CASES`, and returns it."""
    for group in GROUPS:
        package = importlib.import_module(f"field.{group}")
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{module.name}")
    return CASES


def group_of(name: str) -> str:
    return CASES[name].__module__.split(".")[1]


def as_tuple(results: Results) -> tuple[Tensor, ...]:
    return (results,) if isinstance(results, Tensor) else tuple(results)


def error(got: Results, want: Results) -> float:
    """The largest relative error among the results, by norm. A NaN counts as infinite."""
    errors = [
        ((result.float().reshape(wanted.shape) - wanted.float()).norm() / wanted.float().norm().clamp_min(1e-30)).item()
        for result, wanted in zip(as_tuple(got), as_tuple(want), strict=True)
    ]
    return max(value if value == value else float("inf") for value in errors)
