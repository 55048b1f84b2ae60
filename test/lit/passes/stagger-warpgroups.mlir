// RUN: tileir-opt %s --tile-stagger-warpgroups | FileCheck %s

!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">

// A warpgroup gives up its turn for the arithmetic between two products.
// CHECK-LABEL: @two_products
// CHECK: tile.new_ping_pong
// CHECK: scf.for
// CHECK: tile.mma %
// CHECK: tile.ping_pong_arrive
// CHECK: tile.ping_pong_wait
// CHECK: tile.mma %
func.func @two_products(%i: i64, %n: i64) attributes {tile.schedule = {warps = 8}} {
  %pipe = tile.new_pipe buffers [!buffer] stages 2
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %sums = tile.new_accumulator %zeros
  scf.for %k = %i to %n step %i : i64 {
    tile.receive %pipe
    %stage = tile.stage %pipe index 0 : !buffer
    tile.mma %sums, %stage, %stage k [0, 32]
    tile.mma_wait
    %0 = tile.accumulated %sums : tensor<64x64xf32>
    tile.mma %sums, %stage, %stage k [32, 64]
    tile.mma_wait
    tile.release %pipe
  }
  return
}

// A warpgroup may lag, unless the other would wait for it at a barrier.
// CHECK-LABEL: @lags
// CHECK: tile.lag staggered
// CHECK: tile.lag{{$}}
// Once they have read their sums, they are level again.
// CHECK: tile.lag staggered
func.func @lags(%i: i64, %n: i64) attributes {tile.schedule = {warps = 8}} {
  scf.for %k = %i to %n step %i : i64 {
    %0 = tile.lag
  }
  scf.for %k = %i to %n step %i : i64 {
    %0 = tile.lag
    tile.sync
  }
  %zeros = arith.constant dense<0.0> : tensor<128x64xf32>
  scf.for %k = %i to %n step %i : i64 {
    %acc = tile.new_accumulator %zeros
    %0 = tile.lag
    %sums = tile.accumulated %acc : tensor<128x64xf32>
    tile.sync
  }
  return
}

// One warpgroup has nobody to take turns with.
// RUN: sed 's/warps = 8/warps = 4/' %s | tileir-opt --tile-stagger-warpgroups -o %t
// RUN: grep -q 'tile.mma ' %t
// RUN: not grep ping_pong %t
