// RUN: tileir-opt %s --tile-share-barriers | filecheck %s

!buffer = !tile.view<tensor<2xf32, #tile.panels<[2], [0, 2, 0]>>, "shared">
!parts = tensor<2xf32, #tile.registers<[], [[], [], [], [], []], [[0, 0]]>>
!places = tensor<2xi64, #tile.registers<[], [[], [], [], [], []], [[0, 0]]>>

// The first read, and the arithmetic on it, wait for the second write. The third write needs the second read.
// CHECK: "tile.store"(%[[FIRST:\w+]],
// CHECK: "tile.store"(%[[SECOND:\w+]],
// CHECK-NEXT: "tile.load"(%[[FIRST]],
// CHECK-NEXT: "tile.free"(%[[FIRST]])
// CHECK-NEXT: arith.negf
// CHECK-NEXT: "tile.load"(%[[SECOND]],
// CHECK: "tile.store"
func.func @exchanges() {
  %x = arith.constant dense<1.0> : !parts
  %at = arith.constant dense<0> : !places
  %first = "tile.shared"() {purpose = "change of layout"} : () -> !buffer
  "tile.store"(%first, %x, %at) {operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>} : (!buffer, !parts, !places) -> ()
  %0 = "tile.load"(%first, %at) {operandSegmentSizes = array<i32: 1, 1, 0, 0, 0, 0>} : (!buffer, !places) -> !parts
  "tile.free"(%first) : (!buffer) -> ()
  %1 = arith.negf %0 : !parts
  %second = "tile.shared"() {purpose = "change of layout"} : () -> !buffer
  "tile.store"(%second, %x, %at) {operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>} : (!buffer, !parts, !places) -> ()
  %2 = "tile.load"(%second, %at) {operandSegmentSizes = array<i32: 1, 1, 0, 0, 0, 0>} : (!buffer, !places) -> !parts
  %third = "tile.shared"() {purpose = "change of layout"} : () -> !buffer
  "tile.store"(%third, %2, %at) {operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>} : (!buffer, !parts, !places) -> ()
  return
}
