from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mlir import ir
from mlir.dialects import arith, builtin, func, gpu, llvm, math, memref, nvgpu, nvvm, scf, ub, vector

from tileir import targets
from tileir.dialect.arithmetic_ops import AnchorOp
from tileir.dialect.builders import inside
from tileir.dialect.checker_ops import TellOp
from tileir.dialect.declaration import error
from tileir.dialect.structure import LOOPS, before, ops_of, terminator
from tileir.dialect.thread_ops import (
    MMA_TYPES,
    ArriveIfOp,
    AtomicIfOp,
    DivideOp,
    LoadIfOp,
    NarrowOp,
    NibblesOp,
    PairOp,
    PinOp,
    SaturateOp,
    StoreIfOp,
    WgmmaOp,
    WidenOp,
    WidenPairOp,
)
from tileir.dialect.tile_ops import ApproximateOp, InlinePtxOp, LogGammaOp
from tileir.dialect.upstream import run_upstream
from tileir.dialect.warp_ops import MmaSyncOp, PollOp
from tileir.lowering import host_floats
from tileir.lowering.fork import replace_ops, require_only
from tileir.lowering.host.atomics import atomic_if
from tileir.lowering.launch import number_of, site_at
from tileir.lowering.libraries import call_library
from tileir.lowering.numbers import field
from tileir.lowering.nvgpu_ops import address_of
from tileir.lowering.scalars import Int, advance, byte_size, constant, i32, integer, pack, pointer, resize
from tileir.lowering.to_gpu import PLAN, containers, entry_of, plan_of
from tileir.passes.base import Pass
from tileir.targets import WARP

ADDRESS_SUFFIX = ".address"
"""Names the function that gives an entry's own address."""
# Byte offsets in the model's `ThreadInfo`, after the pointer to shared memory.
_THREAD_INFO = {
    gpu.ThreadIdOp: 8,
    gpu.BlockIdOp: 12,
    gpu.GridDimOp: 24,
    gpu.ClusterBlockIdOp: 36,
    gpu.ClusterDimBlocksOp: 40,
}
_STOPPING = 48
_REDUX_KINDS = {"add": arith.addi, "max": arith.maxsi, "min": arith.minsi, "umax": arith.maxui, "umin": arith.minui}
_SHORT_LOOP_TRIPS = 256


@dataclass(frozen=True)
class ConvertGpuToHost(Pass, name="tile-lower-to-host"):
    """Lower the per-thread code to the host's LLVM, with each hardware op a call into the model of the chip."""

    def run(self, module: ir.Operation) -> None:
        declared: set[str] = set()
        for container in containers(module):
            with container.location:
                _HostKernel(module, container, declared).lower()
            container.erase()
        del module.attributes["gpu.container_module"]
        run_upstream(
            module,
            "cse,convert-scf-to-cf,convert-math-to-llvm,convert-math-to-libm,convert-to-llvm,reconcile-unrealized-casts",
        )
        require_only(module, "llvm")


class _HostKernel:
    """`void entry(parameters, thread_info)`, which the model runs once for each thread."""

    def __init__(self, module: ir.Operation, container: gpu.GPUModuleOp, declared: set[str]) -> None:
        self._top, self._declared = module.regions[0].blocks[0], declared
        self._plan, self._source = plan_of(container), entry_of(container)
        self._outlined: dict[tuple, func.FuncOp] = {}
        self._sites = {site: number for number, site in enumerate(self._plan.sites)}
        self._function = func.FuncOp(self._plan.entry, ([pointer()] * 2, []), ip=ir.InsertionPoint(self._top))
        # This keeps LLVM's SLP vectoriser away, which gains little on such code and can abort on it.
        self._function.attributes["passthrough"] = ir.ArrayAttr.get([ir.StringAttr.get("noimplicitfloat")])
        self._parameters, self._info = self._function.add_entry_block().arguments

    def lower(self) -> None:
        body, place = self._source.body.blocks[0], 0
        with ir.InsertionPoint(self._function.entry_block):
            self._arena = Int(llvm.load(integer(64), self._info))
            for argument in body.arguments:
                is_map, address = argument.type == pointer(), advance(self._parameters, place)
                argument.replace_all_uses_with(address if is_map else llvm.load(argument.type, address))
                place += targets.TENSOR_MAP_BYTES if is_map else 8
            end = func.ReturnOp([])
        for op in list(body)[:-1]:
            op.move_before(end)
        replace_ops(self._function, {AtomicIfOp: atomic_if})  # first, since it makes ops of the table
        for loop in filter(_may_run_long, ops_of(self._function, LOOPS)):
            self._stop_if_asked(loop)
        replace_ops(self._function, self._table())
        for kind in (builtin.UnrealizedConversionCastOp, memref.ViewOp, memref.GetGlobalOp):  # only nvgpu used these
            replace_ops(self._function, {kind: lambda op: []})
        for op in filter(host_floats.flushes_subnormals, ops_of(self._function, llvm.AtomicRMWOp)):
            with before(op):
                op.result.replace_all_uses_with(host_floats.flushing_atomic_add(op))
            op.erase()
        for op in ops_of(self._function, (llvm.FenceOp, llvm.AtomicRMWOp, llvm.AtomicCmpXchgOp)):
            if "syncscope" in op.attributes:
                del op.attributes["syncscope"]
        self._function.attributes[PLAN] = ir.StringAttr.get(
            dataclasses.replace(self._plan, sites=tuple(self._sites)).to_json()
        )
        self._export_address()

    def _stop_if_asked(self, loop: ir.OpView) -> None:
        """Ctrl-C, or a fault in another block, must end a loop that never calls the model."""
        with before(terminator(loop.regions[0].blocks[0])), loop.location:
            flag = llvm.load(pointer(), advance(self._info, _STOPPING))
            with inside(scf.IfOp(Int(llvm.load(integer(8), flag, volatile_=True)) > 0).then_block):
                self._call(loop, "stop")

    def _export_address(self) -> None:
        with ir.InsertionPoint(self._top):
            getter = func.FuncOp(self._plan.entry + ADDRESS_SUFFIX, ([], [self._function.type]))
        with ir.InsertionPoint(getter.add_entry_block()):
            func.ReturnOp([func.constant(self._function.type, self._plan.entry)])

    def _table(self) -> dict[type, Callable[[Any], Sequence[ir.Value]]]:
        call, mbarrier = self._call, self._mbarrier
        return {
            **dict.fromkeys(_THREAD_INFO, self._id),
            **dict.fromkeys((PinOp, nvvm.SetMaxRegisterOp, nvvm.GriddepcontrolOp, nvvm.PrefetchOp), lambda op: []),
            nvvm.ElectSyncOp: self._elect,
            TellOp: lambda op: call(op, f"check_{op.event}", *op.values),
            memref.ExtractAlignedPointerAsIndexOp: lambda op: [self._arena.as_index()],
            NarrowOp: lambda op: self._call_outlined(op, host_floats.narrow),
            PairOp: lambda op: self._call_outlined(op, host_floats.pair),
            NibblesOp: _nibbles,
            WidenOp: lambda op: self._call_outlined(op, host_floats.widen),
            WidenPairOp: lambda op: self._call_outlined(op, host_floats.widen_pair),
            ApproximateOp: host_floats.approximate,
            InlinePtxOp: lambda op: [op.twin],
            LogGammaOp: lambda op: call_library("lgamma", op, self._top),
            # Upstream would compute these two as their names say, and lose every digit near 0.
            math.ExpM1Op: lambda op: call_library("expm1", op, self._top),
            math.Log1pOp: lambda op: call_library("log1p", op, self._top),
            DivideOp: lambda op: [arith.divf(op.lhs, op.rhs)],
            AnchorOp: lambda op: [op.value],
            SaturateOp: host_floats.saturate,
            LoadIfOp: _load_if,
            StoreIfOp: _store_if,
            gpu.PrintfOp: self._printf,
            gpu.ShuffleOp: self._shuffle,
            nvvm.ReduxOp: self._redux,
            gpu.BarrierOp: lambda op: call(op, "barrier", 0, self._plan.threads),
            nvvm.BarrierOp: lambda op: call(op, "barrier", op.barrierId, op.numberOfThreads),
            nvvm.SyncWarpOp: lambda op: call(op, "warp_sync"),
            nvvm.ClusterArriveOp: lambda op: call(op, "cluster_arrive"),
            nvvm.ClusterArriveRelaxedOp: lambda op: call(op, "cluster_arrive"),
            nvvm.ClusterWaitOp: lambda op: call(op, "cluster_wait"),
            nvvm.FenceProxyOp: lambda op: call(op, "fence_proxy_async", "space" not in op.attributes),
            nvvm.FenceMbarrierInitOp: lambda op: call(op, "fence_mbarrier_init"),
            nvgpu.MBarrierInitOp: lambda op: call(op, "mbarrier_init", mbarrier(op), op.count),
            nvgpu.MBarrierArriveOp: lambda op: call(op, "mbarrier_arrive", mbarrier(op)),
            nvgpu.MBarrierArriveExpectTxOp: lambda op: call(op, "mbarrier_arrive_expect_tx", mbarrier(op), op.txcount),
            nvgpu.MBarrierTryWaitParityOp: lambda op: call(op, "mbarrier_wait", mbarrier(op), op.phaseParity),
            ArriveIfOp: self._arrive_if,
            nvgpu.TmaAsyncLoadOp: self._tma_load,
            nvvm.CpAsyncBulkTensorGlobalToSharedClusterOp: self._tma_load_by_nvvm,
            nvvm.CpAsyncBulkTensorReduceOp: self._tma_add,
            nvgpu.TmaAsyncStoreOp: lambda op: call(op, "tma_store", self._start(op.src), *_map_and_coords(op)),
            nvvm.CpAsyncBulkCommitGroupOp: lambda op: call(op, "bulk_commit"),
            nvvm.CpAsyncBulkWaitGroupOp: lambda op: call(op, "bulk_wait", op.group.value, "read" in op.attributes),
            nvgpu.DeviceAsyncCopyOp: self._device_async_copy,
            nvvm.CpAsyncOp: lambda op: call(op, "cp_async", op.dst, op.src, op.size.value, op.cpSize or op.size.value),
            nvvm.CpAsyncMBarrierArriveOp: lambda op: call(op, "cp_async_arrive" + "_noinc" * op.noinc.value, op.addr),
            nvvm.CpAsyncCommitGroupOp: lambda op: [],
            nvvm.CpAsyncWaitGroupOp: self._cp_async_wait,
            PollOp: lambda op: call(op, "mbarrier_wait", op.address, op.parity),
            MmaSyncOp: self._mma_sync,
            nvvm.StMatrixOp: self._stmatrix,
            nvgpu.LdMatrixOp: self._nvgpu_ldmatrix,
            nvvm.LdMatrixOp: self._ldmatrix,
            nvvm.WgmmaFenceAlignedOp: lambda op: call(op, "wgmma_fence"),
            nvvm.WgmmaGroupSyncAlignedOp: lambda op: call(op, "wgmma_commit"),
            nvvm.WgmmaWaitGroupSyncOp: lambda op: call(op, "wgmma_wait", op.group.value),
            WgmmaOp: self._wgmma,
        }

    def _call(self, op: ir.OpView, name: str, *arguments: ir.Value | int, returns: bool = False) -> list[ir.Value]:
        """Call the model. It takes the site first; pointers and i64 go as 64 bits, and all else as 32."""
        values = [_argument(value) for value in (number_of(site_at(op), self._sites), *arguments)]
        symbol, results = f"tileir_{name}", [integer(32)] * returns
        if symbol not in self._declared:
            self._declared.add(symbol)
            with ir.InsertionPoint.at_block_begin(self._top):
                func.FuncOp(symbol, ([value.type for value in values], results), visibility="private")
        return list(func.CallOp(results, symbol, values).results)

    def _call_outlined(self, op: ir.OpView, build: Callable[[Any], Sequence[ir.Value]]) -> list[ir.Value]:
        """Build an op's long code once, as a function. A copy for each element would double the time to compile."""
        kinds = [value.type for value in op.operands], list(op.results.types)
        key = (type(op), *((name, op.attributes[name]) for name in op.attributes), *kinds[0], *kinds[1])
        if key not in self._outlined:
            name, top = f"{self._plan.entry}.part{len(self._outlined)}", ir.InsertionPoint.at_block_begin(self._top)
            function = self._outlined[key] = func.FuncOp(name, kinds, visibility="private", ip=top)
            function.attributes["llvm.linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
            function.attributes["passthrough"] = ir.Attribute.parse('["noinline", "noimplicitfloat"]')
            with ir.InsertionPoint(function.add_entry_block()):
                copy = op.operation.clone()
                for number, argument in enumerate(function.arguments):
                    copy.operands[number] = argument
                func.ReturnOp(build(copy))
                copy.erase()
        return list(func.CallOp(self._outlined[key], list(op.operands)).results)

    def _id(self, op: ir.OpView) -> list[ir.Value]:
        axis = "xyz".index(str(op.attributes["dimension"])[-2])
        return [Int(llvm.load(integer(32), advance(self._info, _THREAD_INFO[type(op)] + 4 * axis))).as_index()]

    def _elect(self, op: ir.OpView) -> list[ir.Value]:
        """The chip may elect any lane. Taking the last shows up code that counts on the first."""
        thread = Int(llvm.load(integer(32), advance(self._info, _THREAD_INFO[gpu.ThreadIdOp])))
        return [(thread & WARP - 1).equals(WARP - 1)]

    def _start(self, view: ir.Value) -> ir.Value:
        """The address of a part of the arena."""
        if not isinstance(view.owner, memref.ViewOp):
            raise error(self._function, "nvgpu ops must name shared memory by a memref.view of the arena")
        return (self._arena + arith.index_castui(integer(64), view.owner.byte_shift)).value

    def _mbarrier(self, op: ir.OpView) -> ir.Value:
        return self._start(op.barriers.owner.operands[0])

    def _arrive_if(self, op: ArriveIfOp) -> list[ir.Value]:
        with inside(scf.IfOp(op.condition).then_block):
            if op.rank is None:
                return self._call(op, "mbarrier_arrive", op.address)
            if op.expects:
                return self._call(op, "mbarrier_arrive_remote_expect_tx", op.address, op.rank, op.expects)
            return self._call(op, "mbarrier_arrive_remote", op.address, op.rank)

    def _shuffle(self, op: gpu.ShuffleOp) -> list[ir.Value]:
        mode = "xor" if "xor" in str(op.attributes["mode"]) else "idx"
        return self._call(op, f"shuffle_{mode}", op.value, op.offset, returns=True)

    def _redux(self, op: nvvm.ReduxOp) -> list[ir.Value]:
        value, combine = op.val, _REDUX_KINDS[str(op.attributes["kind"]).split()[-1].removesuffix(">")]
        for lane_mask in (1, 2, 4, 8, 16):
            value = combine(value, *self._call(op, "shuffle_xor", value, lane_mask, returns=True))
        return [value]

    def _stmatrix(self, op: nvvm.StMatrixOp) -> list[ir.Value]:
        return self._call(op, "stmatrix", op.ptr, len(op.sources), _is_transposed(op), *[*op.sources, 0, 0, 0][:4])

    def _ldmatrix(self, op: nvvm.LdMatrixOp) -> list[ir.Value]:
        self._call(op, "ldmatrix", op.ptr, op.num.value, _is_transposed(op), self._fragments)
        return [llvm.load(op.result.type, self._fragments)]

    def _nvgpu_ldmatrix(self, op: nvgpu.LdMatrixOp) -> list[ir.Value]:
        row, count = address_of(op, op.srcMemref, op.indices, 16), op.numTiles.value
        self._call(op, "ldmatrix", row, count, op.transpose.value, self._fragments)
        pair, made = ir.VectorType.get([2], integer(16)), ub.poison(op.result.type)
        for number in range(count):
            made = vector.insert(llvm.load(pair, advance(self._fragments, 4 * number)), made, [], [number])
        return [made]

    def _device_async_copy(self, op: nvgpu.DeviceAsyncCopyOp) -> list[ir.Value]:
        to, source = address_of(op, op.dst, op.dstIndices, 8), address_of(op, op.src, op.srcIndices, 8)
        return self._call(op, "cp_async", to, source, op.dstElements.value, op.srcElements or op.dstElements.value)

    def _tma_load(self, op: nvgpu.TmaAsyncLoadOp) -> list[ir.Value]:
        descriptor, *coords = _map_and_coords(op)
        return self._call(
            op, "tma_load", self._start(op.dst), descriptor, self._mbarrier(op), op.multicastMask or 0, *coords
        )

    def _tma_add(self, op: nvvm.CpAsyncBulkTensorReduceOp) -> list[ir.Value]:
        if "<add>" not in str(op.redKind):
            raise error(op, "the model takes this op only for sums")
        return self._call(op, "tma_add", op.srcMem, op.tmaDescriptor, *_corner(op))

    def _tma_load_by_nvvm(self, op: nvvm.CpAsyncBulkTensorGlobalToSharedClusterOp) -> list[ir.Value]:
        if not isinstance(cast := op.dstMem.owner, llvm.AddrSpaceCastOp):
            raise error(op, "the model takes this op on an address of the block's own memory")
        copy = cast.arg, op.tmaDescriptor, op.mbar, op.multicastMask or 0
        if "<tile>" in str(op.mode):
            return self._call(op, "tma_load", *copy, *_corner(op))
        if (len(op.coordinates), len(op.im2colOffsets)) != (4, 2):
            raise error(op, "the model takes this op in tile mode, or in im2col mode at rank 4")
        return self._call(op, "tma_load_im2col", *copy, *op.coordinates, *op.im2colOffsets)

    def _wgmma(self, op: WgmmaOp) -> list[ir.Value]:
        unused = constant(integer(64), 0)
        a = (unused, op.a) if op.a_in_registers else (op.a, unused)
        shape = (op.n, MMA_TYPES.index(op.element), op.transpose_a, op.transpose_b)
        return self._call(op, "wgmma", op.accumulator, *a, op.b, *shape, not op.overwrite)

    def _cp_async_wait(self, op: nvvm.CpAsyncWaitGroupOp) -> list[ir.Value]:
        if op.n.value:
            raise error(op, f"the CPU model waits for every group of cp.async, and this leaves {op.n.value}")
        return self._call(op, "cp_async_wait_all")

    @cached_property
    def _fragments(self) -> ir.Value:
        """Where the registers of one ldmatrix or mma.sync lie while the model works on them."""
        with ir.InsertionPoint.at_block_begin(self._function.entry_block):
            return llvm.alloca(pointer(), i32(14), integer(32), alignment=16)

    def _mma_sync(self, op: MmaSyncOp) -> list[ir.Value]:
        place = 0
        for fragment in (op.acc, op.a, op.b):
            llvm.store(fragment, advance(self._fragments, place), alignment=8)
            place += byte_size(fragment.type)
        self._call(op, "mma_sync", (*MMA_TYPES, "f64").index(op.element), self._fragments)
        return [llvm.load(op.result_type, self._fragments, alignment=8)]

    def _printf(self, op: gpu.PrintfOp) -> list[ir.Value]:
        text, signature = op.format.value_bytes + b"\0", ir.Type.parse("!llvm.func<i32 (ptr, ...)>")
        name = f"tileir.format{len(self._declared)}"
        with ir.InsertionPoint.at_block_begin(self._top):
            if "printf" not in self._declared:
                llvm.LLVMFuncOp("printf", ir.TypeAttr.get(signature))
            kind, private = (
                ir.Type.parse(f"!llvm.array<{len(text)} x i8>"),
                ir.Attribute.parse("#llvm.linkage<private>"),
            )
            llvm.GlobalOp(ir.TypeAttr.get(kind), name, private, constant=True, value=ir.StringAttr.get(text))
        self._declared |= {name, "printf"}
        arguments = [llvm.mlir_addressof(pointer(), name), *op.args]
        llvm.CallOp(integer(32), arguments, [], [], callee="printf", var_callee_type=ir.TypeAttr.get(signature))
        return []


def _is_transposed(op: nvvm.LdMatrixOp | nvvm.StMatrixOp) -> bool:
    return "<col>" in str(op.attributes["layout"])


def _may_run_long(loop: ir.OpView) -> bool:
    if isinstance(loop, scf.WhileOp) or ops_of(loop, LOOPS):
        return True
    limits = [value.owner for value in loop.operands[:3]]
    if not all(isinstance(limit, arith.ConstantOp) for limit in limits):
        return True
    first, end, step = (limit.value.value for limit in limits)
    return not 0 <= end - first <= _SHORT_LOOP_TRIPS * step


def _argument(value: ir.Value | int) -> ir.Value:
    if isinstance(value, int):
        return i32(value)
    if isinstance(value.type, llvm.PointerType):
        return llvm.ptrtoint(integer(64), value)
    if isinstance(value.type, ir.IndexType):
        return arith.index_cast(integer(32), value)
    return value if value.type.width == 64 else resize(value, 32)


def _map_and_coords(op: ir.OpView) -> list[ir.Value | int]:
    return [op.tensorMapDescriptor.owner.operands[0], *_corner(op)]


def _corner(op: ir.OpView) -> list[ir.Value | int]:
    return [*op.coordinates, *[0] * targets.TMA_MAX_RANK][: targets.TMA_MAX_RANK]


def _nibbles(op: NibblesOp) -> list[ir.Value]:
    shifts = [(Int(op.byte) * 8 + shift).value for shift in (0, 4)]
    return [pack([field(word, shift, 4, op.flip) for shift in shifts]) for word in (op.first, op.second)]


def _load_if(op: LoadIfOp) -> list[ir.Value]:
    choice = scf.IfOp(op.condition, [op.result_type], has_else=True)
    with ir.InsertionPoint(choice.then_block):
        scf.YieldOp([llvm.load(op.result_type, op.address, alignment=1)])
    with ir.InsertionPoint(choice.else_block):
        scf.YieldOp([op.otherwise])
    return [choice.result]


def _store_if(op: StoreIfOp) -> list[ir.Value]:
    with inside(scf.IfOp(op.condition).then_block):
        llvm.store(op.value, op.address, alignment=1)
    return []
