// RUN: tileir-opt %s --tile-peel-edges | FileCheck %s

!array = !tile.view<tensor<?xf32>, "mut">
#row = #tile.registers<[[0, 5], [0, 6], [0, 7]], [[0, 0], [0, 1], [0, 2], [0, 3], [0, 4]], []>
!values = tensor<256xf32, #row>
!places = tensor<256xi64, #row>

// The whole trips come first, with no masks. The loop as written takes over where they end.
// CHECK: scf.for %{{.+}} = %c0_i64 to %[[MIDDLE:[0-9]+]] step
// CHECK-NOT: mask
// CHECK: scf.for %{{.+}} = %[[MIDDLE]] to %n step
// CHECK-COUNT-4: mask
func.func @copies(%x: !array {tile.facts = {small = true}}, %n: i64 {tile.facts = {small = true}}) {
  %c0 = arith.constant 0 : i64
  %c255 = arith.constant 255 : i64
  %c256 = arith.constant 256 : i64
  %extent = tile.dim %x axis 0
  scf.for %i = %c0 to %n step %c256 : i64 {
    %lanes = tile.iota : tensor<256xi64>
    %placed = tile.place %lanes : !places
    %first = tile.broadcast %i : !places
    %at = arith.addi %first, %placed : !places
    %limit = tile.broadcast %extent : !places
    %mask = arith.cmpi slt, %at, %limit : !places
    %last = arith.addi %i, %c255 : i64
    %inside = arith.cmpi slt, %last, %extent : i64
    %0 = tile.load %x[%at] mask %mask inside %inside : !values
    tile.store %x[%at], %0 mask %mask inside %inside
    %1 = tile.load %x[%at] mask %mask inside %inside : !values
    tile.store %x[%at], %1 mask %mask inside %inside
  }
  return
}
