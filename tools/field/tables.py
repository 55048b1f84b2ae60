"""The rows of a run as Markdown and JSON."""

import json
import statistics
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from field.harness import GROUPS, group_of
from field.measuring import Row

_VERSION = 1


@dataclass(frozen=True)
class Outcome:
    """One case's times. A contender with a fault has none."""

    name: str
    ours: list[float | None]
    triton: float | None
    torch: float | None

    @property
    def first(self) -> float | None:
        return self.ours[0] if self.ours else None

    @property
    def best(self) -> float | None:
        return _least(self.ours)


def markdown(title: str, rows: list[Row], first_call: bool) -> str:
    parts = [f"# {title}"]
    for group in GROUPS:
        names = dict.fromkeys(row.case for row in rows if group_of(row.case) == group)
        outcomes = [_outcome(name, rows, first_call) for name in names]
        if outcomes:
            table = _first_calls if first_call else _against_torch if group == "views" else _against_triton
            parts += [f"## {group.capitalize()} cases", *table(outcomes)]
    if faults := [row for row in rows if row.fault]:
        lines = [" ".join(f"- {row.case}, {row.side} {row.label}: {row.fault}".split()) for row in faults]
        parts += ["## Faults", "\n".join(lines)]
    return "\n\n".join(parts) + "\n"


def to_json(title: str, rows: list[Row]) -> str:
    return json.dumps({"version": _VERSION, "title": title, "rows": [asdict(row) for row in rows]}, indent=1)


def read_rows(path: Path) -> list[Row]:
    stored = json.loads(path.read_bytes())
    if stored["version"] != _VERSION:
        raise ValueError(f"{path} has version {stored['version']}, and this reads version {_VERSION}")
    return [Row(**row) for row in stored["rows"]]


def _outcome(name: str, rows: list[Row], first_call: bool) -> Outcome:
    def times(side: str) -> list[float | None]:
        own = [row for row in rows if (row.case, row.side) == (name, side)]
        return [None if row.fault else row.first_call_ms if first_call else row.us for row in own]

    return Outcome(name, times("ours"), _least(times("triton")), _least(times("torch")))


def _against_triton(outcomes: list[Outcome]) -> list[str]:
    times = {"First, µs": _each(outcomes, "first"), "Best": _each(outcomes, "best")}
    times |= {"Triton's best": _each(outcomes, "triton"), "PyTorch": _each(outcomes, "torch")}
    ratios = {"Triton / first": ("triton", "first"), "Triton / best": ("triton", "best")}
    return _table(outcomes, times, ratios | {"PyTorch / best": ("torch", "best")}, min)


def _against_torch(outcomes: list[Outcome]) -> list[str]:
    times = {"First, µs": _each(outcomes, "first"), "Best": _each(outcomes, "best")}
    times |= {"PyTorch": _each(outcomes, "torch")}
    return _table(outcomes, times, {"PyTorch / first": ("torch", "first"), "PyTorch / best": ("torch", "best")}, min)


def _first_calls(outcomes: list[Outcome]) -> list[str]:
    times = {"First call, ms": _each(outcomes, "first"), "Triton's": _each(outcomes, "triton")}
    return _table(outcomes, times, {"tileir / Triton": ("first", "triton")}, max)


def _table(
    outcomes: list[Outcome],
    times: dict[str, list[float | None]],
    ratios: dict[str, tuple[str, str]],
    worst: Callable[[Iterable[tuple[float, str]]], tuple[float, str]],
) -> list[str]:
    """The table, and a line on each column of ratios. `ratios` names the two times that each divides."""
    names, summaries = [outcome.name for outcome in outcomes], []
    columns = {"Case": names} | {heading: _texts(values, ".0f") for heading, values in times.items()}
    for heading, (above, below) in ratios.items():
        values = [a / b if a and b else None for a, b in zip(_each(outcomes, above), _each(outcomes, below))]
        columns[heading] = _texts(values, ".2f")
        if known := [(value, name) for value, name in zip(values, names) if value]:
            mean, (extreme, name) = statistics.geometric_mean(value for value, _ in known), worst(known)
            summaries.append(
                f"- {heading}: geometric mean {mean:.2f} over {len(known)} of {len(names)} cases, "
                f"{'least' if worst is min else 'most'} {extreme:.2f} ({name})"
            )
    if any(len(outcome.ours) > 1 for outcome in outcomes):
        columns["Each form"] = [", ".join(_texts(outcome.ours, ".0f")) for outcome in outcomes]
    return [_aligned(columns), "\n".join(summaries)] if summaries else [_aligned(columns)]


def _aligned(columns: dict[str, list[str]]) -> str:
    padded = []
    for heading, texts in columns.items():
        width = max(map(len, [heading, *texts]))
        padded.append([text.ljust(width) for text in (heading, "-" * width, *texts)])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*padded))


def _each(outcomes: list[Outcome], which: str) -> list[float | None]:
    return [getattr(outcome, which) for outcome in outcomes]


def _texts(values: list[float | None], spec: str) -> list[str]:
    return ["-" if value is None else format(value, spec) for value in values]


def _least(times: list[float | None]) -> float | None:
    return min((time for time in times if time is not None), default=None)
