"""Times kernels as users write them, beside their Triton twins and PyTorch on one GPU, and checks every result."""

import argparse
import importlib
import os
import sys
import time
from pathlib import Path

from field import tables, twins, workers
from field.harness import SIDES, group_of, load_cases
from field.measuring import Row, Settings

_MOST_AT_ONCE = 16


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-k", nargs="+", default=[""], metavar="WORD", help="only these groups, and cases whose names contain a word")
    add("--small", action="store_true", help="run small sizes on the CPU; Triton's only under TRITON_INTERPRET=1")
    add("--out", type=Path, metavar="DIR", help="write the tables here, as Markdown and JSON")
    add("--sides", nargs="+", choices=SIDES, help="run only these contenders")
    add("--peers", type=Path, metavar="JSON", help="take the times of the sides that do not run from an earlier run")
    add("--timeout", type=float, default=75, metavar="SECONDS", help="give up on a case's compiles after this")
    add("--first-form", action="store_true", help="with --report, leave out the tuned forms")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--first-call", action="store_true", help="time each first form's first call, with empty caches")
    mode("--report", action="store_true", help="print each kernel's resources and paths; needs ptxas, and no GPU")
    arguments = parser.parse_args()
    if arguments.peers and arguments.first_call:
        parser.error("--first-call takes no --peers")
    return arguments


def choose_cases(words: list[str]) -> list[str]:
    cases = load_cases()
    for word in words:
        if not any(word in name or word == group_of(name) for name in cases):
            raise SystemExit(f"no case's name contains {word!r}. The cases are: {', '.join(cases)}.")
    return [name for name in cases if any(word in name or word == group_of(name) for word in words)]


def choose_sides(arguments: argparse.Namespace) -> tuple[str, ...]:
    sides = set(arguments.sides or SIDES)
    if arguments.small and not os.environ.get("TRITON_INTERPRET"):
        sides.discard("triton")
    if arguments.first_call:
        sides.discard("torch")
    return tuple(side for side in reversed(SIDES) if side in sides)  # ours last: a fault on the GPU fails all after it


def print_reports(names: list[str], first_form: bool) -> None:
    sys.path.append(str(Path(__file__).resolve().parents[1] / "test" / "python"))  # for ptxas's report
    from field.report import report

    for name in names:
        for line in report(name, slice(1 if first_form else None)):
            print(line, flush=True)


def earlier_peers(path: Path | None, names: list[str], sides: tuple[str, ...]) -> list[Row]:
    try:
        rows = tables.read_rows(path) if path else []
    except (OSError, ValueError, KeyError, TypeError) as failure:
        raise SystemExit(f"{path} is not the JSON of an earlier run: {failure}") from None
    return [row for row in rows if row.case in names and row.side in {"triton", "torch"} - set(sides)]


def run(names: list[str], arguments: argparse.Namespace) -> None:
    start, settings = time.monotonic(), Settings(choose_sides(arguments), arguments.small, arguments.first_call)
    borrowed = earlier_peers(arguments.peers, names, settings.sides)
    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)
    importlib.import_module("tileir.pipeline")  # once, for all the forks
    if "triton" in settings.sides:
        twins.import_all()
    at_once = min(len(os.sched_getaffinity(0)), _MOST_AT_ONCE)
    if settings.first_call:
        at_once = max(at_once // 2, 1)  # a timed compile must not wait for a core

    rows, device = [], ""
    for worker in workers.measure(names, settings, at_once, arguments.timeout):
        rows, device = rows + worker.rows, device or worker.device
    title = f"{'First calls' if settings.first_call else 'Field kernels'} on {device or 'no device'}"
    title += ", with peers' times from an earlier run" * bool(borrowed)
    text = tables.markdown(title, rows + borrowed, settings.first_call)
    print(f"{text}\nThe run took {time.monotonic() - start:.0f} s.")
    if arguments.out:
        stem = "first_call" if settings.first_call else "field"
        (arguments.out / f"{stem}.md").write_text(text, encoding="utf-8")
        (arguments.out / f"{stem}.json").write_text(tables.to_json(title, rows + borrowed), encoding="utf-8")
    if faults := sum(bool(row.fault) for row in rows):
        raise SystemExit(f"{faults} of {len(rows)} contenders failed")


def main() -> None:
    arguments = parse_arguments()
    names = choose_cases(arguments.k)
    if arguments.report:
        print_reports(names, arguments.first_form)
    else:
        run(names, arguments)


if __name__ == "__main__":
    main()
