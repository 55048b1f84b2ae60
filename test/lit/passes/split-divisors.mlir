// RUN: tileir-opt %s --tile-split-divisors | FileCheck %s

!input = !tile.view<tensor<?xf32>, "const">
!output = !tile.view<tensor<?xf32>, "mut">
!places = tensor<64xi64>

// A positive multiple of 16 is at least 16, and cuts no vector.
// CHECK-LABEL: @of_vectors
// CHECK: scf.if
// CHECK: arith.maxsi
// CHECK: tile.floor_mod
// CHECK: tile.store
// CHECK: else
// CHECK: arith.minsi
// CHECK: tile.floor_mod
// CHECK: tile.store
func.func @of_vectors(%x: !input, %y: !output, %period: i64 {tile.facts = {divisor = 16}}) {
  %lanes = tile.iota : !places
  %periods = tile.broadcast %period : !places
  %places = tile.floor_mod %lanes, %periods
  %0 = tile.load %x[%places] : tensor<64xf32>
  tile.store %y[%lanes], %0
  return
}

// CHECK-LABEL: @of_any_length
// CHECK-NOT: scf.if
func.func @of_any_length(%x: !input, %y: !output, %period: i64) {
  %lanes = tile.iota : !places
  %periods = tile.broadcast %period : !places
  %places = tile.floor_mod %lanes, %periods
  %0 = tile.load %x[%places] : tensor<64xf32>
  tile.store %y[%lanes], %0
  return
}
