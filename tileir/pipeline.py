"""The order of the passes, and the compiler's entry points. Each takes tile IR as text."""

from __future__ import annotations

import ctypes
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func, gpu
from mlir.execution_engine import ExecutionEngine

from tileir.dialect import functions, new_context, verify
from tileir.dialect.declaration import error
from tileir.dialect.screening import screen
from tileir.dialect.structure import ops_of
from tileir.dialect.types import ViewType, dtype_of, is_view
from tileir.dialect.verifier import from_mlir, verify_unlowered
from tileir.dtypes import DType
from tileir.errors import CompileError
from tileir.facts import ArrayFacts, IntFacts, Options
from tileir.launch_plan import LaunchPlan
from tileir.lowering.host.instrument import Instrument
from tileir.lowering.host.to_host import ADDRESS_SUFFIX, ConvertGpuToHost
from tileir.lowering.ptx.to_nvvm import ConvertGpuToNvvm, emit_ptx
from tileir.lowering.to_gpu import PLAN, ConvertTileToGpu, containers, plan_of
from tileir.passes import stages
from tileir.passes.arithmetic.choose_arithmetic import ChooseArithmetic
from tileir.passes.base import Pass
from tileir.passes.checking.add_checks import AddChecks
from tileir.passes.checking.add_notes import AddNotes
from tileir.passes.memory.allocate_shared import AllocateShared
from tileir.passes.memory.choose_paths import ChoosePaths
from tileir.passes.memory.expand_copies import ExpandCopies
from tileir.passes.memory.expand_gathers import ExpandGathers
from tileir.passes.memory.insert_barriers import InsertBarriers
from tileir.passes.placement.assign_layouts import AssignLayouts
from tileir.passes.placement.split_scans import SplitScans
from tileir.passes.placement.split_sorts import SplitSorts
from tileir.passes.products.check_products import CheckProducts
from tileir.passes.products.stage_dots import StageDots
from tileir.passes.schedule.adopt_roles import AdoptRoles
from tileir.passes.schedule.balance_arrivals import BalanceArrivals
from tileir.passes.schedule.choose_warps import ChooseWarps
from tileir.passes.schedule.defer_stores import DeferStores
from tileir.passes.schedule.merge_pipes import MergePipes
from tileir.passes.schedule.pipeline_loops import PipelineLoops
from tileir.passes.schedule.schedule_blocks import ScheduleBlocks
from tileir.passes.schedule.stagger_warpgroups import StaggerWarpgroups
from tileir.passes.simplify import Simplify
from tileir.passes.views.fold_views import FoldViews
from tileir.passes.views.place_bounds import PlaceBounds
from tileir.recursion import deep_recursion

TILE_PASSES: tuple[Pass, ...] = (
    # Logical tiles: what each access touches.
    FoldViews(),
    AdoptRoles(),
    Simplify(),
    ChooseArithmetic(),
    PlaceBounds(),
    Simplify(),
    # Logical tiles: who moves the data, and when.
    ChooseWarps(),
    CheckProducts(),
    StageDots(),
    SplitScans(),
    SplitSorts(),
    ExpandGathers(),
    Simplify(),
    PipelineLoops(),
    ChoosePaths(),
    ExpandCopies(),
    BalanceArrivals(),
    MergePipes(),
    ScheduleBlocks(),
    Simplify(),
    DeferStores(),
    # Placed tiles: where every element lives.
    AssignLayouts(),
    AllocateShared(),
    InsertBarriers(),
    StaggerWarpgroups(),
)
TO_GPU = (*TILE_PASSES, ConvertTileToGpu())
TO_CHECKED_GPU = (AddChecks(), *TILE_PASSES, AddNotes(), ConvertTileToGpu(), Instrument())
STAGES: dict[str, tuple[Pass, ...]] = {"tile": (), "gpu": TO_GPU, "nvvm": (*TO_GPU, ConvertGpuToNvvm())}


@dataclass(frozen=True)
class TilePipeline(Pass, name="tile-pipeline"):
    """Run every pass from tile IR as written to placed tiles, in the JIT's order."""

    def run(self, module: ir.Operation) -> None:
        for step in TILE_PASSES:
            step.run(module)


@dataclass(frozen=True)
class Parameter:
    dtype: DType
    shape: tuple[int | None, ...] | None
    """`None` for a scalar."""
    writable: bool


def parse(text: str) -> ir.Module:
    """Parse and verify, in the current context."""
    try:
        module = ir.Module.parse(text)
    except ir.MLIRError as failure:
        raise from_mlir(failure) from None
    verify(module)
    return module


@contextmanager
def _opened(text: str) -> Iterator[ir.Operation]:
    with deep_recursion(), new_context(), ir.Location.unknown():
        module = parse(text)
        try:
            yield module.operation
        except RecursionError:
            raise CompileError("the kernel's views or expressions nest too deeply to compile. Use a loop.") from None


def _only_kernel(module: ir.Operation) -> func.FuncOp:
    kernels = functions.kernels(module)
    if len(kernels) != 1:
        raise CompileError(f"the module must have one public function, its kernel, and it has {len(kernels)}")
    return kernels[0]


def remaining(module: ir.Operation) -> tuple[Pass, ...]:
    """The passes that take a module at any stage to the NVVM stage."""
    if functions.kernels(module):
        if not (done := stages.passes_done(module, TILE_PASSES)):
            verify_unlowered(module)
        return STAGES["nvvm"][done:]
    if not containers(module):
        raise error(module, "there is no kernel to emit: the module has no public func.func and no gpu.module")
    return STAGES["nvvm"][len(TO_GPU) :] if ops_of(module, gpu.GPUFuncOp) else ()


def _run(passes: Sequence[Pass], module: ir.Operation) -> None:
    verified = None
    for step in passes:
        step.run(module)
        if os.environ.get("TILEIR_VERIFY_EACH") == "1" and step in TILE_PASSES:
            # Many passes find nothing to do, and printing is much quicker than verifying.
            if (text := module.get_asm(binary=True, print_generic_op_form=True)) != verified:
                _verify_after(step, module)
            verified = text


def _verify_after(step: Pass, module: ir.Operation) -> None:
    try:
        verify(module)
    except CompileError as broken:
        raise AssertionError(f"{step.name} left IR that does not verify: {broken}") from broken


def to_text(module: ir.Module | ir.Operation | str) -> str:
    if isinstance(module, str):
        screen(text := module.removeprefix("\ufeff"))
        return text
    if not isinstance(module, (ir.Module, ir.Operation, ir.OpView)):
        raise CompileError(f"expected an MLIR module or its text, got {type(module).__name__}")
    verify(module)
    verify_unlowered(module.operation)
    return module.operation.get_asm(enable_debug_info=True)


def signature(text: str) -> list[Parameter]:
    with _opened(text) as module:
        kinds = _only_kernel(module).type.inputs
        views = {kind: ViewType.of(kind) for kind in kinds if is_view(kind)}
        return [
            Parameter(view.dtype, view.shape, view.access == "mut")
            if (view := views.get(kind))
            else Parameter(dtype_of(kind), None, False)
            for kind in kinds
        ]


def specialise(text: str, facts: Sequence[ArrayFacts | IntFacts | None], options: Options) -> str:
    with _opened(text) as module:
        functions.specialise(_only_kernel(module), facts, options)
        return module.get_asm(enable_debug_info=True)


def lower(text: str, stage: str) -> str:
    if stage not in STAGES:
        raise CompileError(f"the stage must be one of {list(STAGES)}, got {stage!r}")
    with _opened(text) as module:
        _run(STAGES[stage], module)
        return str(module)


def compile_gpu(text: str) -> tuple[str, LaunchPlan]:
    """PTX, and how to launch it."""
    with _opened(text) as module:
        _only_kernel(module)
        _run(STAGES["nvvm"], module)
        plan = plan_of(containers(module)[0])
        return emit_ptx(module), plan


def compile_host(text: str, checked: bool = False) -> tuple[bytes, LaunchPlan]:
    """The llvm dialect as bytecode, for `load_host`, and how to launch it."""
    with _opened(text) as module:
        _only_kernel(module)
        _run(TO_CHECKED_GPU if checked else TO_GPU, module)
        return emit_host(module)


def emit_host(module: ir.Operation) -> tuple[bytes, LaunchPlan]:
    """As `compile_host`, from a module at the `"gpu"` stage. The module is used up."""
    ConvertGpuToHost().run(module)
    (entry,) = (op for op in module.regions[0].blocks[0] if PLAN in op.attributes)
    module.write_bytecode(bytecode := io.BytesIO())
    return bytecode.getvalue(), plan_of(entry)


def load_host(bytecode: bytes, entry: str, symbols: Mapping[str, int]) -> tuple[int, object]:
    """The address of the entry function, and the object that keeps its code alive."""
    with ir.Context(load_on_create_dialects=["llvm"]):
        engine = ExecutionEngine(ir.Module.parse(bytecode), opt_level=1)
    for name, address in symbols.items():
        engine.raw_register_runtime(name, ctypes.c_void_p(address))
    # The engine gives only wrappers that take their arguments and result as an array of pointers.
    found = ctypes.c_void_p()
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.raw_lookup(entry + ADDRESS_SUFFIX))(
        ctypes.byref(ctypes.pointer(found))
    )
    return found.value or 0, engine
