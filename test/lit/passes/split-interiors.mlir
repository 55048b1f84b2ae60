// RUN: tileir-opt %s --tile-split-interiors | filecheck %s

!input = !tile.view<tensor<?xf32>, "const">
!places = tensor<64xi64>

// A tile that starts at 0 or later needs no clamp.
// CHECK: %[[CLAMPED:.*]] = arith.maxsi
// CHECK: %[[PLAIN:.*]] = arith.addi
// CHECK: scf.if
// CHECK-NEXT: "tile.load"(%arg0, %[[PLAIN]])
// CHECK: else
// CHECK-NEXT: "tile.load"(%arg0, %[[CLAMPED]])
func.func @clamped(%x: !input {tile.facts = {align = 16, unit_axis = 0}}, %start: i64 {tile.facts = {small = true}}) {
  %zeros = arith.constant dense<0> : !places
  %lanes = "tile.iota"() : () -> !places
  %first = "tile.broadcast"(%start) : (i64) -> !places
  %places = arith.addi %first, %lanes : !places
  %clamped = arith.maxsi %places, %zeros : !places
  %0 = "tile.load"(%x, %clamped) {operandSegmentSizes = array<i32: 1, 1, 0, 0, 0, 0>} : (!input, !places) -> tensor<64xf32>
  return
}
