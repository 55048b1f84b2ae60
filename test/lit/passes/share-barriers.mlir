// RUN: tileir-opt %s --tile-share-barriers | FileCheck %s

!buffer = !tile.view<tensor<2xf32, #tile.panels<[2], [0, 2, 0]>>, "shared">
!parts = tensor<2xf32, #tile.registers<[], [[], [], [], [], []], [[0, 0]]>>
!places = tensor<2xi64, #tile.registers<[], [[], [], [], [], []], [[0, 0]]>>

// The first read, and the arithmetic on it, wait for the second write. The third write needs the second read.
// CHECK: tile.store %[[FIRST:[0-9]+]][
// CHECK: tile.store %[[SECOND:[0-9]+]][
// CHECK-NEXT: tile.load %[[FIRST]][
// CHECK-NEXT: tile.free %[[FIRST]]
// CHECK-NEXT: arith.negf
// CHECK-NEXT: tile.load %[[SECOND]][
// CHECK: tile.store %
func.func @exchanges() {
  %x = arith.constant dense<1.0> : !parts
  %at = arith.constant dense<0> : !places
  %first = tile.shared purpose "change of layout" : !buffer
  tile.store %first[%at], %x
  %0 = tile.load %first[%at] : !parts
  tile.free %first
  %1 = arith.negf %0 : !parts
  %second = tile.shared purpose "change of layout" : !buffer
  tile.store %second[%at], %x
  %2 = tile.load %second[%at] : !parts
  %third = tile.shared purpose "change of layout" : !buffer
  tile.store %third[%at], %2
  return
}
