// RUN: tileir-opt %s --tile-group-loads | filecheck %s

!input = !tile.view<tensor<?xi64>, "const">
!output = !tile.view<tensor<?xi64>, "mut">
!one = tensor<1xi64, #tile.registers<[], [[], [], [], [], []], []>>

// The second load goes before the arithmetic, with its address. The third needs the first, and the last the store.
// CHECK: %[[FIRST:.*]] = "tile.load"(%arg0
// CHECK-NEXT: "tile.broadcast"
// CHECK-NEXT: "tile.load"(%arg0
// CHECK-NEXT: %[[SQUARE:.*]] = arith.muli %[[FIRST]], %[[FIRST]]
// CHECK-NEXT: "tile.load"(%arg0, %[[SQUARE]])
// CHECK-NEXT: "tile.store"
// CHECK-NEXT: "tile.load"(%arg1
func.func @loads(%x: !input, %y: !output {tile.facts = {alias_group = 1}}, %i: i64, %j: i64) {
  %here = "tile.broadcast"(%i) : (i64) -> !one
  %0 = "tile.load"(%x, %here) {operandSegmentSizes = array<i32: 1, 1, 0, 0, 0, 0>} : (!input, !one) -> !one
  %square = arith.muli %0, %0 : !one
  %there = "tile.broadcast"(%j) : (i64) -> !one
  %1 = "tile.load"(%x, %there) {operandSegmentSizes = array<i32: 1, 1, 0, 0, 0, 0>} : (!input, !one) -> !one
  %2 = "tile.load"(%x, %square) {operandSegmentSizes = array<i32: 1, 1, 0, 0, 0, 0>} : (!input, !one) -> !one
  "tile.store"(%y, %1, %here) {operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>} : (!output, !one, !one) -> ()
  %3 = "tile.load"(%y, %there) {operandSegmentSizes = array<i32: 1, 1, 0, 0, 0, 0>} : (!output, !one) -> !one
  return
}
