"""The order of the passes, and the compiler's entry points. Each takes IR as text, and goes on from its stage."""

from __future__ import annotations

import ctypes
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import gpu
from mlir.execution_engine import ExecutionEngine

from tileir.analysis.explaining.loops import late_loads
from tileir.analysis.explaining.origins import Origins
from tileir.analysis.explaining.report import report
from tileir.dialect import functions, new_context, remarks, verify
from tileir.dialect.declaration import error
from tileir.dialect.screening import screened
from tileir.dialect.signature import Parameter, signature_of
from tileir.dialect.structure import ops_of
from tileir.dialect.verifier import START_AGAIN, from_mlir, verify_unlowered
from tileir.errors import CompileError, TileError
from tileir.explanation import Explanation
from tileir.facts import ArrayFacts, IntFacts, Options
from tileir.launch_plan import LaunchPlan
from tileir.lowering.host.instrument import Instrument
from tileir.lowering.host.to_host import ADDRESS_SUFFIX, ConvertGpuToHost
from tileir.lowering.ptx.to_nvvm import ConvertGpuToNvvm, emit_ptx
from tileir.lowering.to_gpu import PLAN, TARGET, ConvertTileToGpu, containers, plan_of
from tileir.passes import stages
from tileir.passes.arithmetic.anchor_arithmetic import AnchorArithmetic
from tileir.passes.arithmetic.choose_arithmetic import ChooseArithmetic
from tileir.passes.base import Pass
from tileir.passes.checking.add_checks import AddChecks
from tileir.passes.checking.add_notes import AddNotes
from tileir.passes.front_ends.normalise import Normalise
from tileir.passes.memory.allocate_shared import AllocateShared
from tileir.passes.memory.choose_paths import ChoosePaths
from tileir.passes.memory.expand_copies import ExpandCopies
from tileir.passes.memory.expand_gathers import ExpandGathers
from tileir.passes.memory.fill_sectors import FillSectors
from tileir.passes.memory.insert_barriers import InsertBarriers
from tileir.passes.memory.stage_raw import StageRaw
from tileir.passes.memory.stream_rereads import StreamRereads
from tileir.passes.placement.assign_layouts import AssignLayouts
from tileir.passes.placement.share_barriers import ShareBarriers
from tileir.passes.placement.split_scans import SplitScans
from tileir.passes.placement.split_sorts import SplitSorts
from tileir.passes.products.branch_dots import BranchDots
from tileir.passes.products.check_products import CheckProducts
from tileir.passes.products.factor_scales import FactorScales
from tileir.passes.products.orient_dots import OrientDots
from tileir.passes.products.split_dots import SplitDots
from tileir.passes.products.stage_dots import StageDots
from tileir.passes.schedule.adopt_roles import AdoptRoles
from tileir.passes.schedule.balance_arrivals import BalanceArrivals
from tileir.passes.schedule.choose_warps import ChooseWarps
from tileir.passes.schedule.defer_stores import DeferStores
from tileir.passes.schedule.derive_waits import DeriveWaits
from tileir.passes.schedule.gather_arithmetic import GatherArithmetic
from tileir.passes.schedule.group_loads import GroupLoads
from tileir.passes.schedule.hide_under_dots import HideUnderDots
from tileir.passes.schedule.merge_pipes import MergePipes
from tileir.passes.schedule.overlap_dots import OverlapDots
from tileir.passes.schedule.overlap_launches import OverlapLaunches
from tileir.passes.schedule.peel_edges import PeelEdges
from tileir.passes.schedule.pipeline_loops import PipelineLoops
from tileir.passes.schedule.plan_resources import PlanResources
from tileir.passes.schedule.prefetch_loads import PrefetchLoads
from tileir.passes.schedule.schedule_blocks import ScheduleBlocks
from tileir.passes.schedule.stagger_warpgroups import StaggerWarpgroups
from tileir.passes.simplify import Simplify
from tileir.passes.views.fold_views import FoldViews
from tileir.passes.views.place_bounds import PlaceBounds
from tileir.passes.views.split_divisors import SplitDivisors
from tileir.passes.views.split_interiors import SplitInteriors
from tileir.passes.views.unmask_operands import UnmaskOperands
from tileir.recursion import deep_recursion
from tileir.targets import TARGETS

TILE_PASSES: tuple[Pass, ...] = (
    # Logical tiles: what each access touches.
    Normalise(),
    BranchDots(),
    FoldViews(),
    AdoptRoles(),
    Simplify(),
    FactorScales(),
    ChooseArithmetic(),
    SplitDivisors(),
    SplitInteriors(),
    FillSectors(),
    UnmaskOperands(),
    PlaceBounds(),
    Simplify(),
    # Logical tiles: who moves the data, and when.
    StreamRereads(),
    OrientDots(),
    ChooseWarps(),
    CheckProducts(),
    SplitDots(),
    StageDots(),
    SplitScans(),
    SplitSorts(),
    ExpandGathers(),
    Simplify(),
    StageRaw(),
    PipelineLoops(),
    ChoosePaths(),
    MergePipes(),
    PlanResources(),
    ExpandCopies(),
    BalanceArrivals(),
    ScheduleBlocks(),
    Simplify(),
    DeferStores(),
    AnchorArithmetic(),
    # Placed tiles: where every element lives.
    AssignLayouts(),
    PeelEdges(),
    PrefetchLoads(),
    GroupLoads(),
    ShareBarriers(),
    AllocateShared(),
    GatherArithmetic(),
    DeriveWaits(),
    InsertBarriers(),
    StaggerWarpgroups(),
    OverlapDots(),
    HideUnderDots(),
    OverlapLaunches(),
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


def _kernels(module: ir.Operation) -> list[ir.OpView]:
    """Public functions, or the `gpu.module`s that they became."""
    return functions.kernels(module) or containers(module)


def _only_kernel(module: ir.Operation) -> ir.OpView:
    kernels = _kernels(module)
    if len(kernels) != 1:
        names = ", ".join(signature_of(kernel)[0] for kernel in kernels)
        remedy = f". Name one as the kernel: {names}." if kernels else ""
        raise CompileError(f"the module must have one public function, its kernel, and it has {len(kernels)}{remedy}")
    return kernels[0]


def _passes_done(module: ir.Operation) -> int:
    """Of those on the way to NVVM."""
    if functions.kernels(module) or not containers(module):
        return stages.passes_done(module, TILE_PASSES)
    return len(STAGES["gpu" if ops_of(module, gpu.GPUFuncOp) else "nvvm"])


def remaining(module: ir.Operation, tile_passes: Sequence[Pass] = TILE_PASSES) -> tuple[Pass, ...]:
    """The passes that take a module at any stage to the NVVM stage."""
    if not _kernels(module):
        raise error(module, "there is no kernel to emit: the module has no public func.func and no gpu.module")
    if not functions.kernels(module):
        return STAGES["nvvm"][_passes_done(module) :]
    if not (done := stages.passes_done(module, tile_passes)):
        verify_unlowered(module)
    return (*tile_passes[done:], *STAGES["nvvm"][len(TILE_PASSES) :])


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


def to_text(source: object, kernel: str | None = None) -> str:
    """A user's module, path, text or bytecode, as verified text with one kernel."""
    with deep_recursion(), new_context(), ir.Location.unknown():
        parsed = screened(source)
        module = parsed.operation
        if not _passes_done(module):
            verify_unlowered(module)
        if kernel is not None:
            _keep_only(kernel, module)
        _only_kernel(module)
        return module.get_asm(enable_debug_info=True)


def _keep_only(name: str, module: ir.Operation) -> None:
    kernels = [(signature_of(kernel)[0], kernel) for kernel in _kernels(module)]
    if name not in [own for own, _ in kernels]:
        raise CompileError(f"the module has no kernel named {name!r}. It has: {', '.join(own for own, _ in kernels)}.")
    for other in (kernel for own, kernel in kernels if own != name):
        if isinstance(other, gpu.GPUModuleOp):
            other.erase()
        else:  # a view may name it
            other.attributes["sym_visibility"] = ir.StringAttr.get("private")


def signature(text: str) -> list[Parameter]:
    with _opened(text) as module:
        return signature_of(_only_kernel(module))[1]


def lowered_for(text: str) -> str | None:
    """The target of IR that passes have run on, and `None` for tile IR."""
    with _opened(text) as module:
        kernel = _only_kernel(module)
        if not isinstance(kernel, gpu.GPUModuleOp):
            return functions.target_of(kernel).name if _passes_done(module) else None
        if TARGET not in kernel.attributes or getattr(kernel.attributes[TARGET], "value", None) not in TARGETS:
            raise error(kernel, f"`{TARGET}` must be one of {list(TARGETS)}")
        return kernel.attributes[TARGET].value


def run_users_passes(text: str, added: Sequence[Pass]) -> str:
    """Run the passes that name no stage, and then the pipeline as far as the last of those that do."""
    order = stages.joined(TILE_PASSES, [step for step in added if step.runs_after])
    end = max((place + 1 for place, step in enumerate(order) if step.runs_after), default=0)
    with _opened(text) as module:
        if _passes_done(module):
            raise CompileError(f"the IR is already lowered, so passes cannot be added. {START_AGAIN}")
        for step in added:
            if not step.runs_after:
                _run_users_pass(step, module)
        for step in order[:end]:
            if step.runs_after:
                _run_users_pass(step, module)
            else:
                _run([step], module)
            stages.record(module, step, order)
        return module.get_asm(enable_debug_info=True)


def _run_users_pass(step: Pass, module: ir.Operation) -> None:
    name = type(step).__name__
    try:
        step.run(module)
    except TileError:
        raise
    except Exception as failure:
        raise CompileError(f"the pass {name} failed with {type(failure).__name__}: {failure}") from failure
    try:
        verify(module)
        if not step.runs_after:
            verify_unlowered(module)
    except CompileError as failure:
        raise CompileError(f"the pass {name} left invalid IR: {failure.message}", failure.where) from None


def specialise(text: str, facts: Sequence[ArrayFacts | IntFacts | None], options: Options) -> str:
    with _opened(text) as module:
        functions.specialise(_only_kernel(module), facts, options)
        return module.get_asm(enable_debug_info=True)


def lower(text: str, stage: str) -> str:
    if stage not in STAGES:
        raise CompileError(f"the stage must be one of {list(STAGES)}, got {stage!r}")
    with _opened(text) as module:
        if not functions.kernels(module) and _passes_done(module) > len(STAGES[stage]):
            raise CompileError(f"the kernel was made of IR that is past the stage {stage!r}")
        _run(STAGES[stage][_passes_done(module) :], module)
        return module.get_asm(use_name_loc_as_prefix=True)


def compile_gpu(text: str) -> tuple[str, LaunchPlan]:
    """PTX, and how to launch it."""
    with _opened(text) as module:
        _only_kernel(module)
        _run(STAGES["nvvm"][_passes_done(module) :], module)
        plan = plan_of(containers(module)[0])
        return emit_ptx(module), plan


def explain(text: str) -> Explanation | None:
    """This runs the passes on tiles anew, so that other compiles pay nothing for it. Per-thread code has none."""
    with _opened(text) as module, remarks.listening() as heard:
        if not functions.kernels(module):
            return None
        origins, late = Origins(module), list[remarks.Remark]()
        for step in TILE_PASSES[_passes_done(module) :]:
            step.run(module)
            if isinstance(step, PipelineLoops):
                late += late_loads(_only_kernel(module), origins)
        return report(_only_kernel(module), origins, heard, late)


def compile_host(text: str, checked: bool = False) -> tuple[bytes, LaunchPlan]:
    """The llvm dialect as bytecode, for `load_host`, and how to launch it."""
    with _opened(text) as module:
        _only_kernel(module)
        done = _passes_done(module)
        if done > len(TO_GPU):
            raise CompileError(
                f"IR at the stage 'nvvm' runs only on a GPU, and the arrays are on the host. {START_AGAIN}"
            )
        if checked and FoldViews() in TO_GPU[:done]:
            raise CompileError(f"the checker must see a kernel before {FoldViews.name} does. {START_AGAIN}")
        _run(TO_CHECKED_GPU if checked else TO_GPU[done:], module)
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
