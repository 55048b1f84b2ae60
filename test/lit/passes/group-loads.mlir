// RUN: tileir-opt %s --tile-group-loads | FileCheck %s

!input = !tile.view<tensor<?xi64>, "const">
!output = !tile.view<tensor<?xi64>, "mut">
!one = tensor<1xi64, #tile.registers<[], [[], [], [], [], []], []>>

// The second load goes before the arithmetic, with its address. The third needs the first, and the last the store.
// CHECK: %[[FIRST:.*]] = tile.load %x[
// CHECK-NEXT: tile.broadcast
// CHECK-NEXT: tile.load %x[
// CHECK-NEXT: %[[SQUARE:.*]] = arith.muli %[[FIRST]], %[[FIRST]]
// CHECK-NEXT: tile.load %x[%[[SQUARE]]]
// CHECK-NEXT: tile.store %
// CHECK-NEXT: tile.load %y[
func.func @loads(%x: !input, %y: !output {tile.facts = {alias_group = 1}}, %i: i64, %j: i64) {
  %here = tile.broadcast %i : !one
  %0 = tile.load %x[%here] : !one
  %square = arith.muli %0, %0 : !one
  %there = tile.broadcast %j : !one
  %1 = tile.load %x[%there] : !one
  %2 = tile.load %x[%square] : !one
  tile.store %y[%here], %1
  %3 = tile.load %y[%there] : !one
  return
}
