"""Turns pass flags and textual pipelines into a flat list of steps, each one of our passes or one of MLIR's."""

from __future__ import annotations

import dataclasses
import difflib
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.passmanager import PassManager

from tileir import pipeline
from tileir.dialect import functions
from tileir.dialect.upstream import run_upstream
from tileir.errors import CompileError
from tileir.opt.diagnostics import COMMAND_LINE, Diagnostic, describe
from tileir.passes import stages
from tileir.passes.base import PASSES, Pass

_MODULE, _FUNCTION = "builtin.module", "func.func"
_NAME = re.compile(r"[\w.-]+")
_BOOLEANS = {"": True, "true": True, "1": True, "false": False, "0": False}
_OPTION_TYPES: dict[str, Callable[[str], object]] = {
    "int": int,
    "float": float,
    "str": str,
    "bool": lambda text: _BOOLEANS[text.lower()],
}


@dataclass(frozen=True)
class OwnStep:
    instance: Pass
    on_each_kernel: bool = False

    @property
    def name(self) -> str:
        return self.instance.name

    @property
    def pipeline(self) -> str:
        """With the options that are not at their defaults."""
        values = {
            key: (getattr(self.instance, f.name), f.default) for key, f in options_of(type(self.instance)).items()
        }
        settings = [f"{key}={_spelt(value)}" for key, (value, default) in values.items() if value != default]
        text = f"{self.name}{{{' '.join(settings)}}}" if settings else self.name
        return f"{_FUNCTION}({text})" if self.on_each_kernel else text

    def run(self, module: ir.Operation) -> None:
        if self.on_each_kernel:
            for kernel in functions.kernels(module):
                with kernel.location:
                    self.instance.run_on_kernel(kernel)
        else:
            self.instance.run(module)


@dataclass(frozen=True)
class UpstreamStep:
    name: str
    pipeline: str

    def run(self, module: ir.Operation) -> None:
        run_upstream(module, self.pipeline)


Step = OwnStep | UpstreamStep


def from_flag(flag: str) -> list[Step]:
    """The steps of `--name`, `--name=options` or `--pass-pipeline=text`. It needs a current context."""
    name, _, value = flag.removeprefix("--").partition("=")
    if name != "pass-pipeline":
        return _steps(name, value, [], nest_as_needed=True)
    entries = list(_entries(value))
    if len(entries) == 1 and entries[0][0] in (_MODULE, "any") and entries[0][1] == "(":
        value = entries[0][2]
    return _flattened(value, [])


def tile_passes() -> tuple[Pass, ...]:
    """The JIT's, with the plugins' passes that name a stage."""
    added = [_instantiate(kind, "") for kind in PASSES.values() if kind.runs_after]
    try:
        return stages.joined(pipeline.TILE_PASSES, added)
    except CompileError as failure:
        raise _refuse(failure.message) from None


def require_pass(name: str) -> None:
    if name not in PASSES:
        _upstream_step(name, "", [], nest_as_needed=True)
    elif PASSES[name] is pipeline.TilePipeline:
        raise _refuse(f"{name} stands for many passes. Name one of them: --dump-pass-pipeline lists them.")


def as_pipeline(steps: Sequence[Step]) -> str:
    """What `--dump-pass-pipeline` prints. Its second line is what `--pass-pipeline` takes."""
    return f"Pass Manager with {len(steps)} passes:\n{_MODULE}({','.join(step.pipeline for step in steps)})"


def _spelt(value: object) -> str:
    return shlex.quote(",".join(map(str, value)) if isinstance(value, tuple) else str(value))


def options_of(kind: type[Pass]) -> dict[str, dataclasses.Field]:
    fields: tuple[dataclasses.Field, ...] = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return {field.name.replace("_", "-"): field for field in fields}


def _refuse(message: str) -> Diagnostic:
    return Diagnostic(COMMAND_LINE, message)


def _flattened(text: str, anchors: list[str]) -> list[Step]:
    """A pass on one op sees no other, so `anchor(a,b)` is the same as `anchor(a),anchor(b)`."""
    steps = []
    for name, bracket, inside in _entries(text):
        if bracket != "(":
            steps += _steps(name, inside, anchors, nest_as_needed=False)
        elif name == "any" or ir.Context.current.is_registered_operation(name):
            steps += _flattened(inside, [*anchors, name])
        else:
            raise _refuse(f"the pipeline is anchored on {name}, and there is no such op")
    return steps


def _entries(text: str) -> Iterator[tuple[str, str, str]]:
    """For each of `name`, `name{options}` and `name(pipeline)` in a list: the name, the bracket and what it holds."""
    if not text.strip():
        return
    depth, start = 0, 0
    for end, character in enumerate(text + ","):
        depth += (character in "({") - (character in ")}")
        if character == "," and depth == 0:
            entry = re.fullmatch(rf"\s*({_NAME.pattern})\s*(\(.*\)|\{{.*\}}|)\s*", text[start:end], re.DOTALL)
            if not entry:
                raise _refuse(f"expected a pass, pass{{options}} or op(passes), got '{text[start:end].strip()}'")
            yield entry[1], entry[2][:1], entry[2][1:-1]
            start = end + 1
    if depth:
        raise _refuse(f"the brackets of the pipeline '{text}' do not balance")


def _steps(name: str, options: str, anchors: list[str], *, nest_as_needed: bool) -> list[Step]:
    if name not in PASSES:
        return [_upstream_step(name, options, anchors, nest_as_needed)]
    instance = _instantiate(PASSES[name], options)
    parts = tile_passes() if isinstance(instance, pipeline.TilePipeline) else (instance,)
    works_on_kernels = all(type(part).run_on_kernel is not Pass.run_on_kernel for part in parts)
    if anchors and not (anchors in ([_FUNCTION], ["any"]) and works_on_kernels):
        places = f"the top {_MODULE}" + f" or its {_FUNCTION} ops" * works_on_kernels
        raise _refuse(f"{name} runs on {places}, and the pipeline nests it in {'/'.join(anchors)}")
    return [OwnStep(part, bool(anchors)) for part in parts]


def _instantiate(kind: type[Pass], options: str) -> Pass:
    fields, values = options_of(kind), {}
    try:
        settings = shlex.split(options)
    except ValueError:
        raise _refuse(f"{kind.name}: the quotes in '{options}' do not balance") from None
    for key, _, text in (setting.partition("=") for setting in settings):
        if key not in fields:
            raise _refuse(f"{kind.name} has no option '{key}'. It takes: {', '.join(fields) or 'none'}.")
        values[fields[key].name] = _option_value(f"{kind.name}: the option '{key}'", fields[key].type, text)
    try:
        return kind(**values)
    except Exception as failure:  # a plugin's pass may need an option, or check its values
        raise _refuse(f"{kind.name} cannot be made with the options '{options}': {describe(failure)}") from None


def _option_value(option: str, annotation: object, text: str) -> object:
    spelling = (annotation.__name__ if isinstance(annotation, type) else str(annotation)).removesuffix(" | None")
    listed = re.fullmatch(r"tuple\[(\w+), \.\.\.\]", spelling)
    if (convert := _OPTION_TYPES.get(listed[1] if listed else spelling)) is None:
        raise _refuse(f"{option} has the type {spelling}. Use {', '.join(_OPTION_TYPES)}, or a tuple of one of them.")
    try:
        return tuple(convert(item) for item in text.split(",") if text) if listed else convert(text)
    except (KeyError, ValueError):
        raise _refuse(f"{option} takes {spelling}, got '{text}'") from None


def _upstream_step(name: str, options: str, anchors: list[str], nest_as_needed: bool) -> UpstreamStep:
    text = f"{name}{{{options}}}" if options else name
    for anchor in reversed(anchors):
        text = f"{anchor}({text})"
    unknown = f"there is no pass or option named '{name}'."
    unknown += "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, PASSES, 1, 0.8))
    if not _NAME.fullmatch(name):
        raise _refuse(unknown)
    try:
        PassManager(_MODULE).add(text)
    except (ValueError, TypeError) as failure:
        complaint = str(failure).strip().splitlines()[0].rpartition("error: ")[2]
        if nest_as_needed and (needed := re.search(r"restricted to '([\w.]+)'", complaint)):
            return _upstream_step(name, options, [needed[1]], False)
        raise _refuse(unknown if "does not refer to" in complaint else f"{name}: {complaint}") from None
    return UpstreamStep(name, text)
