// RUN: tileir-opt %s --tile-stage-dots | FileCheck %s --implicit-check-not=tile.dot

!halves = !tile.view<tensor<?x?xf16>, "const">
!floats = !tile.view<tensor<?x?xf32>, "mut">

// A sum that only the product touches stays in the accumulator for the whole loop.
// CHECK-LABEL: @by_wgmma
// CHECK: %[[SUMS:.*]] = tile.new_accumulator
// CHECK: scf.for
// CHECK: tile.fill %[[A:[0-9]+]],
// CHECK: tile.mma %[[SUMS]], %[[A]],
// CHECK-NOT: tile.accumulated
// CHECK: {{^ *[}]$}}
// CHECK: tile.accumulated %[[SUMS]]
func.func @by_wgmma(%x: !halves, %w: !halves, %y: !floats, %i: i64, %n: i64) attributes {tile.schedule = {warps = 4}} {
  %rows = tile.iota : tensor<64x64xi64>
  %columns = tile.iota axis 1 : tensor<64x64xi64>
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %sums = scf.for %k = %i to %n step %i iter_args(%acc = %zeros) -> tensor<64x64xf32> : i64 {
    %a = tile.load %x[%rows, %columns] : tensor<64x64xf16>
    %b = tile.load %w[%rows, %columns] : tensor<64x64xf16>
    %next = tile.dot %a, %b, %acc
    scf.yield %next : tensor<64x64xf32>
  }
  tile.store %y[%rows, %columns], %sums
  return
}

// The tensor cores would round f32.
// CHECK-LABEL: @full_precision
// CHECK-NOT: {{tile.mma|tile.warp_mma}}
// CHECK: math.fma
// CHECK-NOT: {{tile.mma|tile.warp_mma}}
func.func @full_precision(%y: !floats) attributes {tile.schedule = {warps = 4}} {
  %rows = tile.iota : tensor<8x8xi64>
  %columns = tile.iota axis 1 : tensor<8x8xi64>
  %a = tile.load %y[%rows, %columns] : tensor<8x8xf32>
  %sums = tile.dot %a, %a, %a
  tile.store %y[%rows, %columns], %sums
  return
}

// With tf32 it may. So few rows go to mma.sync.
// CHECK-LABEL: @tf32
// CHECK: %[[SUMS:.*]] = tile.warp_mma
// CHECK: tile.store %y[{{.*}}], %[[SUMS]]
func.func @tf32(%y: !floats) attributes {tile.schedule = {warps = 4}} {
  %rows = tile.iota : tensor<8x8xi64>
  %columns = tile.iota axis 1 : tensor<8x8xi64>
  %a = tile.load %y[%rows, %columns] : tensor<8x8xf32>
  %sums = tile.dot %a, %a, %a tf32
  tile.store %y[%rows, %columns], %sums
  return
}

// A tile has one buffer, for both its dots and for the threads. The branch leaves the accumulator where it is.
// CHECK-LABEL: @shared_tile
// CHECK: tile.fill %[[A:[0-9]+]],
// CHECK-NOT: tile.fill
// CHECK: scf.if
// CHECK-NEXT: tile.mma %[[ACC:[0-9]+]], %[[A]], %[[A]] k
// CHECK-NOT: {{tile.accumulated|tile.fill}}
// CHECK: tile.mma %[[ACC]], %[[A]], %[[A]] k
// CHECK: tile.load %[[A]][
func.func @shared_tile(%x: !halves, %y: !floats, %flag: i1) attributes {tile.schedule = {warps = 4}} {
  %rows = tile.iota : tensor<64x64xi64>
  %columns = tile.iota axis 1 : tensor<64x64xi64>
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %a = tile.load %x[%rows, %columns] : tensor<64x64xf16>
  %start = scf.if %flag -> tensor<64x64xf32> {
    %square = tile.dot %a, %a, %zeros
    scf.yield %square : tensor<64x64xf32>
  } else {
    scf.yield %zeros : tensor<64x64xf32>
  }
  %sums = tile.dot %a, %a, %start
  %wide = arith.extf %a : tensor<64x64xf16> to tensor<64x64xf32>
  %scaled = arith.mulf %sums, %wide : tensor<64x64xf32>
  tile.store %y[%rows, %columns], %scaled
  return
}
