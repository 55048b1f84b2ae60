// RUN: tileir-opt %s --tile-insert-barriers | FileCheck %s

!view = !tile.view<tensor<?xf32>, "mut">
!buffer = !tile.view<tensor<256xf32, #tile.panels<[256], [0, 256, 0]>>, "shared">
!places = tensor<256xi64>

// CHECK-LABEL: @apart
// CHECK-NOT: tile.sync
func.func @apart(%x: !view, %y: !view {tile.facts = {alias_group = 1}}) {
  %at = tile.iota : !places
  %values = tile.load %x[%at] : tensor<256xf32>
  tile.store %y[%at], %values
  return
}

// CHECK-LABEL: @may_overlap
// CHECK-NOT: tile.sync
// CHECK: tile.load
// CHECK-NEXT: tile.sync{{$}}
// CHECK-NEXT: tile.store %y[
// CHECK-NOT: tile.sync
func.func @may_overlap(%x: !view, %y: !view, %j: i64) {
  %at = tile.iota : !places
  %start = tile.broadcast %j : !places
  %to = arith.addi %start, %at : !places
  %values = tile.load %x[%at] : tensor<256xf32>
  tile.store %y[%to], %values
  return
}

// The write must also wait for the read of the trip before.
// CHECK-LABEL: @around_a_loop
// CHECK: scf.for
// CHECK-NEXT: tile.sync{{$}}
// CHECK-NEXT: tile.store %
// CHECK: tile.sync{{$}}
// CHECK-NEXT: tile.load
func.func @around_a_loop(%i: i64, %n: i64) {
  %ones = arith.constant dense<1.0> : tensor<256xf32>
  %at = tile.iota : !places
  %buffer = tile.shared offset 0 : !buffer
  scf.for %k = %i to %n step %i : i64 {
    tile.store %buffer[%at], %ones
    %place = tile.broadcast %k : tensor<1xi64>
    %one = tile.load %buffer[%place] : tensor<1xf32>
  }
  return
}

// TMA sees ordinary writes only after a proxy fence.
// CHECK-LABEL: @before_tma
// CHECK: tile.store %
// CHECK-NEXT: tile.sync fence shared
// CHECK-NEXT: tile.tma_store
func.func @before_tma(%y: !view, %i: i64) {
  %ones = arith.constant dense<1.0> : tensor<256xf32>
  %at = tile.iota : !places
  %buffer = tile.shared offset 0 : !buffer
  tile.store %buffer[%at], %ones
  tile.tma_store %buffer to %y[%i] axes [0]
  return
}

// Trips that each take their own part of a row need no order. Those whose parts meet do.
// CHECK-LABEL: @along_a_row
// CHECK-NOT: tile.sync
// CHECK: tile.store %x[
// CHECK: scf.for
// CHECK: tile.sync
// CHECK-NEXT: tile.store %y[
func.func @along_a_row(
    %x: !view {tile.facts = {unit_axis = 0}}, %y: !view {tile.facts = {alias_group = 1, unit_axis = 0}}, %end: i64) {
  %c0 = arith.constant 0 : i64
  %c255 = arith.constant 255 : i64
  %c256 = arith.constant 256 : i64
  %at = tile.iota : !places
  %zeros = arith.constant dense<0.0> : tensor<256xf32>
  scf.for %j = %c0 to %end step %c256 : i64 {
    %start = tile.broadcast %j : !places
    %to = arith.addi %start, %at : !places
    tile.store %x[%to], %zeros
  }
  scf.for %j = %c0 to %end step %c255 : i64 {
    %start = tile.broadcast %j : !places
    %to = arith.addi %start, %at : !places
    tile.store %y[%to], %zeros
  }
  return
}
