// RUN: tileir-opt %s --tile-pipeline --convert-tile-to-gpu --tile-lower-to-host -o %t
// RUN: filecheck %s < %t
// RUN: not grep -E 'nvvm\.|nvgpu\.|gpu\.' %t

#dense = {align = 16, unit_axis = 0, whole_vectors = true, forward = true, nonempty = true, small = true}
!view = !tile.view<tensor<?xf32>, "mut">
!buffer = !tile.view<tensor<256xf32>, "shared">

// Each hardware op is a call into the model of the chip.
// CHECK-LABEL: llvm.func @tile_copy(
// CHECK: llvm.call @{{\w*}}mbarrier_init
// CHECK: llvm.call @{{\w*}}tma_load
// CHECK: llvm.call @{{\w*}}mbarrier_wait
// CHECK: llvm.call @{{\w*}}tma_store
func.func @copy(%x: !view {tile.facts = #dense}) {
  %c0 = arith.constant 0 : i64
  %c256 = arith.constant 256 : i64
  %stage = "tile.shared"() : () -> !buffer
  %ready = "tile.new_barrier"() : () -> !tile.barrier
  "tile.tensor_map_load"(%x, %ready, %stage, %c0) : (!view, !tile.barrier, !buffer, i64) -> ()
  "tile.wait"(%ready) : (!tile.barrier) -> ()
  "tile.tensor_map_store"(%x, %stage, %c256) : (!view, !buffer, i64) -> ()
  return
}
