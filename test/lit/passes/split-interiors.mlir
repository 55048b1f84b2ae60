// RUN: tileir-opt %s --tile-split-interiors | FileCheck %s

!input = !tile.view<tensor<?xf32>, "const">
!places = tensor<64xi64>

// A tile that starts at 0 or later needs no clamp.
// CHECK: %[[CLAMPED:.*]] = arith.maxsi
// CHECK: %[[PLAIN:.*]] = arith.addi
// CHECK: scf.if
// CHECK-NEXT: tile.load %x[%[[PLAIN]]]
// CHECK: else
// CHECK-NEXT: tile.load %x[%[[CLAMPED]]]
func.func @clamped(%x: !input {tile.facts = {align = 16, unit_axis = 0}}, %start: i64 {tile.facts = {small = true}}) {
  %zeros = arith.constant dense<0> : !places
  %lanes = tile.iota : !places
  %first = tile.broadcast %start : !places
  %places = arith.addi %first, %lanes : !places
  %clamped = arith.maxsi %places, %zeros : !places
  %0 = tile.load %x[%clamped] : tensor<64xf32>
  return
}
