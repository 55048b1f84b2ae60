// RUN: tileir-opt %s --tile-fold-views --tile-choose-paths --tile-expand-copies --tile-allocate-shared \
// RUN:   --tile-insert-barriers | filecheck %s

#dense = {align = 16, unit_axis = 0, whole_vectors = true, forward = true, nonempty = true, small = true}
!view = !tile.view<tensor<?xf32>, "mut">
!buffer = !tile.view<tensor<256xf32>, "shared">

// CHECK-LABEL: @apart
// CHECK-NOT: tile.sync
func.func @apart(%x: !view, %y: !view {tile.facts = {alias_group = 1}}, %i: i64) {
  %0 = "tile.read"(%x, %i) : (!view, i64) -> tensor<256xf32>
  "tile.write"(%y, %0, %i) : (!view, tensor<256xf32>, i64) -> ()
  return
}

// CHECK-LABEL: @may_overlap
// CHECK-NOT: tile.sync
// CHECK: "tile.load"
// CHECK: "tile.sync"()
// CHECK-NEXT: "tile.store"
// CHECK-NOT: tile.sync
func.func @may_overlap(%x: !view, %y: !view, %i: i64, %j: i64) {
  %0 = "tile.read"(%x, %i) : (!view, i64) -> tensor<256xf32>
  "tile.write"(%y, %0, %j) : (!view, tensor<256xf32>, i64) -> ()
  return
}

// The write must also wait for the read of the trip before.
// CHECK-LABEL: @around_a_loop
// CHECK: scf.for
// CHECK: "tile.sync"()
// CHECK-NEXT: "tile.store"
// CHECK: "tile.sync"()
// CHECK-NEXT: "tile.load"
func.func @around_a_loop(%i: i64, %n: i64) {
  %c0 = arith.constant 0 : i64
  %ones = arith.constant dense<1.0> : tensor<256xf32>
  %buffer = "tile.shared"() : () -> !buffer
  scf.for %k = %i to %n step %i : i64 {
    "tile.write"(%buffer, %ones, %c0) : (!buffer, tensor<256xf32>, i64) -> ()
    %0 = "tile.read"(%buffer, %k) : (!buffer, i64) -> f32
    %1 = arith.fptosi %0 : f32 to i64
    "tile.print"(%1) {pieces = ["", ""], kinds = ["signed"]} : (i64) -> ()
  }
  return
}

// TMA sees ordinary writes only after a proxy fence.
// CHECK-LABEL: @before_tma
// CHECK: "tile.store"
// CHECK: "tile.sync"() {fence = "shared"}
// CHECK-NEXT: "tile.tma_store"
func.func @before_tma(%y: !view {tile.facts = #dense}) {
  %c0 = arith.constant 0 : i64
  %ones = arith.constant dense<1.0> : tensor<256xf32>
  %buffer = "tile.shared"() : () -> !buffer
  "tile.write"(%buffer, %ones, %c0) : (!buffer, tensor<256xf32>, i64) -> ()
  "tile.tensor_map_store"(%y, %buffer, %c0) : (!view, !buffer, i64) -> ()
  return
}
