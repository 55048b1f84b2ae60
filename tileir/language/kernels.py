"""Traces a kernel's Python function into a module of tile IR."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from types import TracebackType
from typing import Any

import numpy as np

from tileir import dtypes, targets
from tileir.arrays import Array, ArrayList
from tileir.dtypes import DType
from tileir.errors import CompileError, SourceLine, TileError, user_line
from tileir.facts import ArrayFacts, IntFacts, Options
from tileir.language import arguments, mistakes, tracing
from tileir.language.flow.rewrite import rewritten
from tileir.language.lazy import dialect, func, functions, ir
from tileir.language.parameters import Parameter, parameters
from tileir.language.promotion import Strength
from tileir.language.tile import Tile, describe
from tileir.language.views.lists import ViewList
from tileir.language.views.sources import Argument
from tileir.recursion import deep_recursion

LeafType = tuple[DType, int] | type
Facts = ArrayFacts | IntFacts | None

_SCALARS: dict[type, DType] = {int: dtypes.i64, np.uint64: dtypes.u64, float: dtypes.f64, bool: dtypes.bool}
_UNBOUND_VARIABLE = re.compile(r"variable '(\w+)'")


def _read_only_reasons(declared: Sequence[Parameter], structure: Any) -> list[str | None]:
    """For each leaf: why the kernel may not write it."""
    reasons: list[str | None] = []
    for parameter, node in zip(declared, structure):
        for kind in arguments.leaf_kinds(node):
            if not parameter.is_writable:
                annotation = "list[ti.ViewMut]" if kind == arguments.LIST else "ti.ViewMut"
                reasons.append(f"`{parameter.name}` is read-only. Annotate the parameter as {annotation}")
            else:
                reasons.append(
                    None
                    if kind in (arguments.ARRAY, arguments.LIST)
                    else f"this part of `{parameter.name}` is read-only"
                )
    return reasons


def written_leaves(fn: Callable[..., Any], structure: Any) -> frozenset[int]:
    """The arrays that the kernel may write: those under its `ViewMut` parameters, without their side inputs."""
    reasons = _read_only_reasons(parameters(fn, len(structure)), structure)
    return frozenset(index for index, reason in enumerate(reasons) if reason is None)


def _leaf(
    value: ir.Value, leaf_type: LeafType, facts: Facts, read_only_reason: str | None
) -> Argument | ViewList | Tile:
    if not isinstance(leaf_type, tuple):
        scalar = Tile(value, _SCALARS[leaf_type], (), Strength.WEAK)
        scalar._divisor = facts.divisor if isinstance(facts, IntFacts) else 1
        return scalar
    known = facts if isinstance(facts, ArrayFacts) else ArrayFacts()
    return (ViewList if dialect.types.is_list(value.type) else Argument)(value, *leaf_type, known, read_only_reason)


def _run(
    name: str,
    declared: Sequence[Parameter],
    structure: Any,
    leaf_types: Sequence[LeafType],
    facts: Sequence[Facts],
    body: Callable[..., Any],
) -> tuple[func.FuncOp, Any]:
    """Adds a public function to the trace, whose ops are those that `body` makes of the arguments."""
    trace, reasons = tracing.current(), _read_only_reasons(declared, structure)
    types = [
        dialect.view_type([None] * leaf[1], leaf[0], "const" if reason else "mut")
        if isinstance(leaf, tuple)
        else dialect.scalar_type(_SCALARS[leaf])
        for leaf, reason in zip(leaf_types, reasons)
    ]
    kinds = [kind for node in structure for kind in arguments.leaf_kinds(node)]
    types = [dialect.list_type(view) if kind == arguments.LIST else view for view, kind in zip(types, kinds)]
    kernel = func.FuncOp(name, ir.FunctionType.get(types, []), ip=ir.InsertionPoint(trace.module.body))
    with tracing.Region(tracing.new_block(kernel.body, types), "the kernel") as region:
        for argument, label in zip(region.block.arguments, _leaf_names(declared, structure)):
            argument.set_location(ir.Location.name(label, argument.location))
        leaves = iter(list(map(_leaf, region.block.arguments, leaf_types, facts, reasons)))
        try:
            values = [arguments.rebuild(node, leaves.__next__) for node in structure]
            result = body(*map(Parameter.admit, declared, values))
        except Exception as error:
            if isinstance(error, TileError) and not _is_from_numpy(error):
                raise
            raise _at_users_line(error, trace) from error
        tracing.emit("func.return", None)
    return kernel, result


def _leaf_names(declared: Sequence[Parameter], structure: Any) -> Iterator[str]:
    """A view from the host is several arguments: `a`, `a.1` and so on."""
    for parameter, node in zip(declared, structure):
        for number, _ in enumerate(arguments.leaf_kinds(node)):
            yield f"{parameter.name}.{number}" if number else parameter.name


def _outside_the_language(entry: TracebackType | None) -> Iterator[tuple[SourceLine, TracebackType]]:
    while entry is not None:
        frame = entry.tb_frame
        if not tracing.is_internal(frame) and frame.f_globals.get("__name__") != "tileir":
            yield SourceLine(frame.f_code.co_filename, entry.tb_lineno), entry
        entry = entry.tb_next


def _is_from_numpy(error: Exception) -> bool:
    """Whether NumPy's own Python code made the mistake, with a run-time value that the user gave it."""
    frames = [entry.tb_frame for _, entry in _outside_the_language(error.__traceback__)]
    return bool(frames) and str(frames[-1].f_globals.get("__name__")).startswith("numpy.")


def _at_users_line(error: Exception, trace: tracing.Trace) -> CompileError:
    places = list(_outside_the_language(error.__traceback__))
    own = [
        (at, entry) for at, entry in places if at.file == trace.where.file or not at.file.startswith(tracing.LIBRARIES)
    ]
    where, entry = (own or places)[-1] if places else (trace.where, None)
    message = error.message if isinstance(error, TileError) else f"{type(error).__name__}: {error}"
    if isinstance(error, RecursionError):
        message = (
            "a recursion does not end at compile time, or an expression or a view nests thousands deep. Use a loop."
        )
    elif isinstance(error, NameError) and (match := _UNBOUND_VARIABLE.search(str(error))):
        message = trace.lost.get(match[1], f"`{match[1]}` is used before it is assigned")
    elif entry is not None:
        message = mistakes.explain(error, entry) or message
    return CompileError(message, where)


def trace(
    fn: Callable[..., Any],
    structure: Any,
    leaf_types: Sequence[LeafType],
    facts: Sequence[Facts],
    constants: dict[str, Any],
    options: Options,
) -> str:
    """The kernel as tile IR, with locations. The same inputs give the same text in any process."""
    declared, code = parameters(fn, len(structure)), inspect.unwrap(fn).__code__
    where = SourceLine(code.co_filename, code.co_firstlineno)
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise CompileError("a kernel is a plain function, and cannot use `yield` or `async`", where)
    for leaf in leaf_types:
        if isinstance(leaf, tuple) and leaf[1] > targets.MAX_RANK:
            raise CompileError(f"a view has at most {targets.MAX_RANK} axes, and an argument has {leaf[1]}")
    with deep_recursion(), tracing.Trace(where) as state:
        version = ir.IntegerAttr.get(dialect.scalar_type(dtypes.i64), functions.FORMAT_VERSION)
        state.module.operation.attributes["tile.version"] = version
        name = tracing.printable(fn.__name__)
        kernel, result = _run(
            name, declared, structure, leaf_types, facts, lambda *args: rewritten(fn)(*args, **constants)
        )
        if result is not None:
            raise CompileError(
                f"a kernel returns nothing, and this one returns {describe(result)}. Write to a ti.ViewMut.", where
            )
        functions.set_unsigned_arguments(kernel, [leaf is np.uint64 for leaf in leaf_types])
        functions.specialise(kernel, facts, options)
        return str(state.module.operation.get_asm(enable_debug_info=True))


def leaf_types_of(leaves: Sequence[arguments.Leaf]) -> list[LeafType]:
    return [(leaf.dtype, leaf.ndim) if isinstance(leaf, (Array, ArrayList)) else type(leaf) for leaf in leaves]


def evaluate(argument: Any, question: Callable[[Any], Any]) -> Any:
    """What `question` answers of a host view, were that passed to a kernel."""
    structure, leaves, _ = arguments.flatten((argument,))
    with deep_recursion(), tracing.Trace(user_line() or SourceLine("<host>", 0)):
        return _run("host", [Parameter("view")], structure, leaf_types_of(leaves), [None] * len(leaves), question)[1]
