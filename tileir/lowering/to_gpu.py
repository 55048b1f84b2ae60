from __future__ import annotations

import re
from dataclasses import dataclass, replace

from mlir import ir
from mlir.dialects import func, gpu, memref, nvvm, scf

from tileir import dtypes, targets
from tileir.dialect import functions
from tileir.dialect.builders import inside
from tileir.dialect.declaration import error
from tileir.dialect.pipe_ops import AwaitLaunchOp
from tileir.dialect.signature import SIGNATURE, signature_attribute
from tileir.dialect.structure import first_access, ops_of
from tileir.dialect.types import dtype_of, is_scalar
from tileir.dialect.upstream import run_upstream
from tileir.launch_plan import LaunchPlan
from tileir.lowering import numbers, rules  # noqa: F401 (importing the rules registers them)
from tileir.lowering.rules.control import await_launch, finish_block
from tileir.lowering.scalars import bitcast, integer, resize
from tileir.lowering.thread import ARENA, Thread, arena_type
from tileir.passes.base import Pass

PLAN, TARGET = "tile.launch_plan", "tile.target"
_ARENA_ALIGNMENT = 1024
_LONGEST_NAME = 100


@dataclass(frozen=True)
class ConvertTileToGpu(Pass, name="convert-tile-to-gpu"):
    """Turn placed tiles into per-thread code in gpu, nvgpu, nvvm and vector, which both devices then run."""

    def run(self, module: ir.Operation) -> None:
        module.attributes["gpu.container_module"] = ir.UnitAttr.get()
        for number, kernel in enumerate(functions.kernels(module)):
            with ir.InsertionPoint(module.regions[0].blocks[0]), kernel.location:
                container = gpu.GPUModuleOp(f"tileir.kernel{number}")
                with ir.InsertionPoint(container.bodyRegion.blocks.append()):
                    memref.global_(ARENA, ir.TypeAttr.get(arena_type()), alignment=_ARENA_ALIGNMENT)
                    plan = _lower(kernel)
            container.attributes[PLAN] = ir.StringAttr.get(plan.to_json())
            container.attributes[SIGNATURE] = signature_attribute(kernel)
            container.attributes[TARGET] = ir.StringAttr.get(functions.target_of(kernel).name)
        for function in functions.functions(module):
            function.erase()
        run_upstream(module, "cse")


def plan_of(container: gpu.GPUModuleOp) -> LaunchPlan:
    try:
        return LaunchPlan.from_json(container.attributes[PLAN].value)
    except (KeyError, ValueError, TypeError, AttributeError):
        raise error(container, f"this gpu.module has no valid `{PLAN}`. Make it with convert-tile-to-gpu.") from None


def containers(module: ir.Operation) -> list[gpu.GPUModuleOp]:
    return [op for op in module.regions[0].blocks[0] if isinstance(op, gpu.GPUModuleOp)]


def entry_of(container: gpu.GPUModuleOp) -> gpu.GPUFuncOp:
    found = [op for op in container.regions[0].blocks[0] if isinstance(op, gpu.GPUFuncOp)]
    if len(found) != 1:
        raise error(container, f"expected one gpu.func, got {len(found)}")
    return found[0]


def _lower(kernel: func.FuncOp) -> LaunchPlan:
    # The prefix keeps the user's name clear of PTX's keywords and of libdevice's and the C library's functions.
    name = "tile_" + re.sub(r"[^A-Za-z0-9_]", "_", kernel.sym_name.value)[:_LONGEST_NAME]
    if not functions.schedule_of(kernel).warps:
        raise error(kernel, "the kernel's tiles are not placed yet. Run tile-pipeline, which has the passes in order.")
    function = gpu.GPUFuncOp(ir.FunctionType.get([], []), sym_name=name, kernel=True)
    entry = function.body.blocks.append()
    with ir.InsertionPoint(entry):
        thread = Thread(kernel, entry)
        for argument in kernel.arguments:
            if is_scalar(argument.type):
                thread.values[argument] = _scalar_argument(thread.launch.value(argument), argument.type)
        # Setting barriers up touches no global memory, so it can overlap the kernel before this one.
        prologue = list(kernel.entry_block).index(first_access(kernel.entry_block))
        prefetching = scf.IfOp(thread.role.thread.equals(thread.role.threads - 1))
        thread.lower(kernel.entry_block, end=prologue)
        if (starts_early := thread.target.has_dependent_launch) and not ops_of(kernel, AwaitLaunchOp):
            await_launch()
        thread.lower(kernel.entry_block, start=prologue)
        finish_block(thread)
        gpu.ReturnOp([])
        with inside(prefetching.then_block):
            for tensor_map in thread.launch.tensor_maps:
                nvvm.prefetch(tensor_map, tensormap=True)
        if not thread.launch.tensor_maps:
            prefetching.erase()
    plan = replace(thread.launch.finish(name, thread.schedule), starts_early=starts_early)
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(list(entry.arguments.types), []))
    function.attributes["known_block_size"] = ir.DenseI32ArrayAttr.get([plan.threads, 1, 1])
    blocks = thread.schedule.blocks_per_sm
    if blocks > 1 or (thread.schedule.producer_warps and plan.threads > 2 * targets.WARPGROUP_WARPS * targets.WARP):
        # It caps a thread's registers, and setmaxnreg is ignored without it.
        function.attributes["nvvm.minctasm"] = ir.IntegerAttr.get(integer(32), blocks)
    return plan


def _scalar_argument(slot: ir.Value, type: ir.Type) -> ir.Value:
    dtype = dtype_of(type)
    if dtype.is_float:
        return numbers.convert([bitcast(slot, ir.F64Type.get())], dtypes.f64, dtype, False, False)[0]
    return resize(slot, dtype.bits)
