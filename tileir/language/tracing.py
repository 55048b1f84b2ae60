"""The state of a trace: where ops go, which values may be used there, and the user's line that they come from."""

from __future__ import annotations

import functools
import sys
import sysconfig
import threading
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from tileir import targets
from tileir.errors import CompileError, LaunchError, SourceLine, TileError
from tileir.language.lazy import dialect, ir

LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_OPS_BEFORE_PROJECTING = 2**13


class _ThreadState(threading.local):
    trace: Trace | None = None
    context: ir.Context | None = None


_thread = _ThreadState()


def is_tracing() -> bool:
    return _thread.trace is not None


def current() -> Trace:
    if _thread.trace is None:
        raise CompileError("this works only inside a kernel. Call it from a function marked @ti.kernel.")
    return _thread.trace


def refusal(message: str) -> TileError:
    """The error for a broken rule that holds on the host as in a kernel."""
    frame = user_frame()  # unlike `errors.user_line`, this steps over the methods that dataclasses generate
    where = SourceLine(frame.f_code.co_filename, frame.f_lineno)
    return CompileError(message, where) if is_tracing() else LaunchError(message, where)


def warn(message: str) -> None:
    """At the user's line."""
    frame = user_frame()
    module, registry = str(frame.f_globals.get("__name__")), frame.f_globals.setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, UserWarning, frame.f_code.co_filename, frame.f_lineno, module, registry)


def context() -> ir.Context:
    if _thread.context is None:
        _thread.context = dialect.new_context()
    return _thread.context


def is_internal(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("tileir.language")


def user_frame() -> FrameType:
    frame = sys._getframe(1)
    while is_internal(frame) and frame.f_back is not None:
        frame = frame.f_back
    return frame


@functools.lru_cache(maxsize=256)
def _columns(code: CodeType) -> list[int]:
    return [(column or 0) + 1 for _, _, column, _ in code.co_positions()]


def printable(text: str) -> str:
    """`text` without the lone surrogates that MLIR's strings cannot hold."""
    return text.encode(errors="backslashreplace").decode()


@dataclass(eq=False)
class Function:
    """A private function being traced. What it uses from outside becomes a trailing argument."""

    purpose: str
    block: ir.Block
    may_write: bool = False
    may_capture: bool = True
    captures: dict[int, tuple[Traced, ir.Value]] = field(default_factory=dict)

    def capture(self, outer: Traced) -> ir.Value:
        if not self.may_capture:
            raise CompileError(f"{self.purpose} uses a run-time value from outside. Pass it as one more tile.")
        if id(outer) not in self.captures:
            argument = self.block.add_argument(outer._value.type, current().location())
            self.captures[id(outer)] = outer, argument
        return self.captures[id(outer)][1]


class Region:
    """A block that takes ops while it is entered. Its values can be used only then."""

    def __init__(self, block: ir.Block, what: str, function: Function | None = None) -> None:
        self.trace = current()
        self.parent: Region | None = self.trace.regions[-1] if self.trace.regions else None
        self.block = block
        self.what = what
        self.function: Function | None = function or (self.parent.function if self.parent else None)
        self.insertion_point = ir.InsertionPoint(block)
        self.constants: dict[object, ir.Value] = {}
        self.is_open = False

    def __enter__(self) -> Region:
        if len(self.trace.regions) > targets.MAX_NESTING:
            raise CompileError(
                f"run-time control flow is nested more than {targets.MAX_NESTING} deep. "
                "Each `elif`, and each `if` that leaves early, nests what follows it; a recursion must end at compile "
                "time. Write it as a loop."
            )
        self.trace.regions.append(self)
        self.is_open = True
        return self

    def __exit__(self, *_: object) -> None:
        self.is_open = False
        self.trace.regions.pop()


class Trace:
    """A module being built. `where` is the line of the ops that no line of the kernel's body asks for."""

    def __init__(self, where: SourceLine) -> None:
        self.where = where
        self.regions: list[Region] = []
        self.functions: list[ir.OpView] = []
        self.op_count = 0
        self.unrolling: list[tuple[int, int]] = []
        """The trip and the number of trips of each compile-time loop that is running, the outermost first."""
        self.lost: dict[str, str] = {}
        """Why each variable that control flow left without a value has none."""
        self.no_source: dict[CodeType, str] = {}
        """Why each function whose control flow could not be rewritten was not."""
        self.memory_read: set[Hashable] = set()
        self.memory_written: set[Hashable] = set()
        """What accesses have reached since these were last cleared."""
        self.memory_numbers: dict[object, int] = {}
        """What stands for each array, list or buffer that control flow chooses among."""
        self.placeholders: set[str] = set()
        """The texts that Python got when it formatted run-time values."""

    def __enter__(self) -> Trace:
        self._outer, _thread.trace = _thread.trace, self
        self._caller = user_frame()
        context().__enter__()
        self._default_location = ir.Location.file(printable(self.where.file), self.where.line, 1).__enter__()
        self.module = ir.Module.create()
        return self

    def __exit__(self, *_: object) -> None:
        self._default_location.__exit__(None, None, None)
        context().__exit__(None, None, None)
        _thread.trace = self._outer
        del self._caller

    @property
    def region(self) -> Region:
        return self.regions[-1]

    def location(self) -> ir.Location:
        frame = user_frame()
        if frame is self._caller:
            return self._default_location
        column = _columns(frame.f_code)[frame.f_lasti // 2]
        return ir.Location.file(printable(frame.f_code.co_filename), frame.f_lineno or 0, column)

    def _progress(self) -> float:
        """The share of the unrolled loops that is done once this trip ends. It refuses a long trace early."""
        done = 1.0
        for trip, trips in reversed(self.unrolling):
            done = min((trip + done) / trips, 1.0)
        return done

    def placement(self) -> dict[str, Any]:
        """The `loc` and `ip` of one more op."""
        self.op_count += 1
        if self.op_count > _OPS_BEFORE_PROJECTING and self.op_count > targets.MAX_TRACED_OPS * self._progress():
            raise CompileError(
                f"the kernel unrolls to more than {targets.MAX_TRACED_OPS} operations. "
                "Loop with `for i in range(...)`, which runs in the kernel."
            )
        return {"loc": self.location(), "ip": self.region.insertion_point}

    def drop_functions(self, keep: int) -> None:
        """Erase the private functions that a discarded piece of the trace made."""
        while len(self.functions) > keep:
            self.functions.pop().erase()


class Traced:
    """Something that an op of the trace made."""

    __slots__ = ("_region", "_value")

    def __init__(self, value: ir.Value) -> None:
        self._value = value
        self._region = current().region

    def _use(self) -> ir.Value:
        """The value, as an operand of an op at the present place."""
        trace, home = current(), self._region
        if home.trace is not trace:
            raise CompileError("this value belongs to another kernel, or to an earlier trace of this one")
        if not home.is_open:
            raise CompileError(
                f"this value was made inside {home.what}, and does not exist outside it. "
                "Carry it out in a variable that has a value before."
            )
        function = trace.region.function
        return self._value if function is None or function is home.function else function.capture(self)


def emit(name: str, result: ir.Type | None, *operands: ir.Value, **attributes: ir.Attribute) -> ir.Value:
    """Add one of upstream's ops, and give its result if it has one."""
    op = ir.Operation.create(name, [] if result is None else [result], operands, attributes, **current().placement())
    return None if result is None else op.result


def emit_with_regions(name: str, results: Sequence[ir.Type], operands: Sequence[ir.Value], regions: int) -> ir.OpView:
    return ir.Operation.create(name, results, operands, regions=regions, **current().placement())


def build(builder: Callable[..., ir.Value], *args: Any, **fields: Any) -> ir.Value:
    """Add an op of the tile dialect."""
    return builder(*args, **fields, **current().placement())


def new_block(region: ir.Region, types: Sequence[ir.Type] = ()) -> ir.Block:
    return ir.Block.create_at_start(region, types, [current().location()] * len(types))


def require_kernel_level(what: str) -> None:
    if function := current().region.function:
        raise CompileError(f"{what} cannot be used in {function.purpose}, which works on each element alone")
