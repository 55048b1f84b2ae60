"""Per-thread IR written by hand, for instructions and operands that the compiler does not emit, on either device."""

import functools
import json

from mlir import ir

from tileir import pipeline
from tileir.arrays import as_array, is_array
from tileir.dialect import new_context
from tileir.launch_plan import LAUNCH_SLOTS, LaunchPlan
from tileir.lowering.ptx.to_nvvm import ConvertGpuToNvvm, emit_ptx
from tileir.runtime import _native, cuda, host
from tileir.runtime.binary import Binary

_MODULE = """
module attributes {{gpu.container_module}} {{
  gpu.module @by_hand attributes {{tile.launch_plan = {plan}, tile.target = "sm_90a"}} {{
    memref.global @shared_arena : memref<0xi8, 3> {{alignment = 1024 : i64}}
    gpu.func @warp({parameters}) kernel attributes {{known_block_size = array<i32: 32, 1, 1>}} {{
      %arena = memref.get_global @shared_arena : memref<0xi8, 3>
      %arena_index = memref.extract_aligned_pointer_as_index %arena : memref<0xi8, 3> -> index
      %arena_address = arith.index_castui %arena_index : index to i64
      %shared = llvm.inttoptr %arena_address : i64 to !llvm.ptr<3>
      %thread = gpu.thread_id x
      %lane = arith.index_castui %thread : index to i32
      {body}
      gpu.return
    }}
  }}
}}
"""


class Warp:
    """One warp that runs `body`, which has `%lane`, `%arena`, `%shared`, `%map0` and a value for each parameter.

    `parameters` gives each array's rank, or `None` for an int. An array's value is a pointer.
    """

    def __init__(self, body, parameters, tensor_maps=(), shared_bytes=16384):
        self.plan = LaunchPlan("warp", 32, shared_bytes, False, 1, (), tensor_maps, (), ())
        slots, pointers = [], []
        for name, rank in parameters.items():
            slots += [name] if rank is None else [f"{name}_{word}" for word in range(1 + 2 * rank)]
            pointers += [] if rank is None else [f"%{name} = llvm.inttoptr %{name}_0 : i64 to !llvm.ptr<1>"]
        declared = [f"%map{number}: !llvm.ptr" for number in range(len(tensor_maps))]
        declared += [f"%{name}: i64" for name in (*slots, *LAUNCH_SLOTS)]
        self._text = _MODULE.format(
            plan=json.dumps(self.plan.to_json()), parameters=", ".join(declared), body="\n".join([*pointers, body])
        )

    @functools.cached_property
    def ptx(self):
        with new_context(), ir.Location.unknown():
            module = ir.Module.parse(self._text)
            ConvertGpuToNvvm().run(module.operation)
            return emit_ptx(module.operation)

    @functools.cached_property
    def _on_cpu(self):
        with new_context(), ir.Location.unknown():
            module = ir.Module.parse(self._text)
            return host.load(Binary(*pipeline.emit_host(module.operation)))

    @functools.cached_property
    def _on_gpu(self):
        return cuda.gpu(0).load(Binary(self.ptx.encode(), self.plan))

    def __call__(self, *args):
        leaves = [as_array(arg) if is_array(arg) else arg for arg in args]
        launcher = self._on_cpu if leaves[0].device is None else self._on_gpu
        launcher.launch((1, 1, 1), _native.Arguments(leaves, ()), 0)
