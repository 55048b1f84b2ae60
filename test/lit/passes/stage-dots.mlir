// RUN: tileir-opt %s --tile-fold-views --tile-choose-warps --tile-stage-dots -o %t
// RUN: filecheck %s < %t
// RUN: not grep -E 'tile\.dot' %t

!halves = !tile.view<tensor<?x?xf16>, "const">
!floats = !tile.view<tensor<?x?xf32>, "mut">

// A sum that only the product touches stays in the accumulator for the whole loop.
// CHECK-LABEL: @by_wgmma
// CHECK: %[[SUMS:.*]] = "tile.new_accumulator"
// CHECK: scf.for
// CHECK: "tile.fill"(%[[A:\w+]],
// CHECK: "tile.mma"(%[[SUMS]], %[[A]],
// CHECK-NOT: tile.accumulated
// CHECK: {{^    [}]$}}
// CHECK: "tile.accumulated"(%[[SUMS]])
func.func @by_wgmma(%x: !halves, %y: !floats, %i: i64, %n: i64) {
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %sum = scf.for %k = %i to %n step %i iter_args(%acc = %zeros) -> tensor<64x64xf32> : i64 {
    %a = "tile.read"(%x, %i, %k) : (!halves, i64, i64) -> tensor<64x64xf16>
    %b = "tile.read"(%x, %k, %i) : (!halves, i64, i64) -> tensor<64x64xf16>
    %0 = "tile.dot"(%a, %b, %acc) : (tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf32>) -> tensor<64x64xf32>
    scf.yield %0 : tensor<64x64xf32>
  }
  "tile.write"(%y, %sum, %i, %i) : (!floats, tensor<64x64xf32>, i64, i64) -> ()
  return
}

// The tensor cores would round f32.
// CHECK-LABEL: @full_precision
// CHECK-NOT: tile.mma
// CHECK: math.fma
// CHECK-NOT: tile.mma
func.func @full_precision(%y: !floats, %i: i64) {
  %a = "tile.read"(%y, %i, %i) : (!floats, i64, i64) -> tensor<8x8xf32>
  %0 = "tile.dot"(%a, %a, %a) : (tensor<8x8xf32>, tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  "tile.write"(%y, %0, %i, %i) : (!floats, tensor<8x8xf32>, i64, i64) -> ()
  return
}

// With tf32 it may. So few rows go to mma.sync.
// CHECK-LABEL: @tf32
// CHECK: "tile.warp_mma"{{.*}} -> tensor<8x8xf32>
func.func @tf32(%y: !floats, %i: i64) {
  %a = "tile.read"(%y, %i, %i) : (!floats, i64, i64) -> tensor<8x8xf32>
  %0 = "tile.dot"(%a, %a, %a) {tf32 = true} : (tensor<8x8xf32>, tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  "tile.write"(%y, %0, %i, %i) : (!floats, tensor<8x8xf32>, i64, i64) -> ()
  return
}

// A tile has one buffer, for both its dots and for the threads. The branch leaves the accumulator where it is.
// CHECK-LABEL: @shared_tile
// CHECK: "tile.fill"(%[[A:[a-z0-9_]+]],
// CHECK-NOT: tile.fill
// CHECK: scf.if
// CHECK-NEXT: "tile.mma"(%[[ACC:[a-z0-9_]+]], %[[A]], %[[A]])
// CHECK-NOT: {{tile.accumulated|tile.fill}}
// CHECK: "tile.mma"(%[[ACC]], %[[A]], %[[A]])
// CHECK: "tile.load"(%[[A]],
func.func @shared_tile(%x: !halves, %y: !floats, %i: i64, %flag: i1) {
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %a = "tile.read"(%x, %i, %i) : (!halves, i64, i64) -> tensor<64x64xf16>
  %0 = scf.if %flag -> tensor<64x64xf32> {
    %1 = "tile.dot"(%a, %a, %zeros) : (tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf32>) -> tensor<64x64xf32>
    scf.yield %1 : tensor<64x64xf32>
  } else {
    scf.yield %zeros : tensor<64x64xf32>
  }
  %2 = "tile.dot"(%a, %a, %0) : (tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf32>) -> tensor<64x64xf32>
  %3 = arith.extf %a : tensor<64x64xf16> to tensor<64x64xf32>
  %4 = arith.mulf %2, %3 : tensor<64x64xf32>
  "tile.write"(%y, %4, %i, %i) : (!floats, tensor<64x64xf32>, i64, i64) -> ()
  return
}
