// RUN: tileir-opt %s --tile-lower-to-host -o %t
// RUN: FileCheck %s < %t
// RUN: not grep -E 'nvvm\.|nvgpu\.|gpu\.' %t

#plan = "{\"entry\": \"tile_copy\", \"threads\": 32, \"shared_bytes\": 1032, \"persistent\": false, \"cluster\": 1}"
!arena = memref<0xi8, 3>
!box = memref<256xi32, 3>
!barrier = !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>>
!map = !nvgpu.tensormap.descriptor<tensor = !box, swizzle = none, l2promo = none, oob = zero, interleave = none>

// Each hardware op is a call into the model of the chip.
// CHECK-LABEL: llvm.func @tile_copy(
// CHECK: llvm.call @tileir_mbarrier_init(
// CHECK: llvm.call @tileir_mbarrier_arrive_expect_tx(
// CHECK: llvm.call @tileir_tma_load(
// CHECK: llvm.call @tileir_barrier(
// CHECK: llvm.call @tileir_mbarrier_wait(
// CHECK: llvm.call @tileir_tma_store(
// CHECK: llvm.call @tileir_bulk_commit(
// CHECK: llvm.call @tileir_bulk_wait(
module attributes {gpu.container_module} {
  gpu.module @module attributes {tile.launch_plan = #plan} {
    memref.global @shared_arena : !arena
    gpu.func @tile_copy(%tensor_map: !llvm.ptr) kernel {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c256 = arith.constant 256 : index
      %c1024 = arith.constant 1024 : index
      %parity = arith.constant false
      %arena = memref.get_global @shared_arena : !arena
      %box = memref.view %arena[%c0][] : !arena to !box
      %word = memref.view %arena[%c1024][] : !arena to memref<1xi64, 3>
      %ready = builtin.unrealized_conversion_cast %word : memref<1xi64, 3> to !barrier
      %map = builtin.unrealized_conversion_cast %tensor_map : !llvm.ptr to !map
      nvgpu.mbarrier.init %ready[%c0], %c1 : !barrier
      nvgpu.mbarrier.arrive.expect_tx %ready[%c0], %c1024 : !barrier
      nvgpu.tma.async.load %map[%c0], %ready[%c0] to %box : !map, !barrier -> !box
      gpu.barrier
      nvgpu.mbarrier.try_wait.parity %ready[%c0], %parity, %c1024 : !barrier
      nvgpu.tma.async.store %box to %map[%c256] : !box -> !map
      nvvm.cp.async.bulk.commit.group
      nvvm.cp.async.bulk.wait_group 0 {read}
      gpu.return
    }
  }
}
