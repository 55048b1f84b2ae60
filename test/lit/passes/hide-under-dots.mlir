// RUN: tileir-opt %s --tile-hide-under-dots | FileCheck %s
// RUN: sed 's|// STORE ||' %s | tileir-opt --tile-hide-under-dots | FileCheck %s --check-prefix=STORE

!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">

// The fence and the next trip's load run under the dot, in that order. A load that this trip uses stays.
// CHECK: tile.broadcast
// CHECK-NEXT: %[[NOW:.*]] = scf.if
// CHECK: tile.mma %
// CHECK-NEXT: tile.fence_reads
// CHECK-NEXT: %[[NEXT:.*]] = scf.if
// CHECK: tile.mma_wait
// CHECK-NEXT: tile.release %{{[a-z0-9_]+$}}
// CHECK-NEXT: arith.addf %[[NOW]]
// CHECK-NEXT: scf.yield %[[NEXT]]

// No load passes a store.
// STORE: tile.load
// STORE: tile.load
// STORE: tile.store
// STORE-NOT: tile.load
func.func @scaled(%x: !tile.view<tensor<?xf32>, "mut">, %i: i64, %n: i64, %comes: i1) attributes {tile.schedule = {warps = 4}} {
  %pipe = tile.new_pipe buffers [!buffer] stages 3
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %zero = arith.constant dense<0.0> : tensor<1xf32>
  %sums = tile.new_accumulator %zeros
  %last:2 = scf.for %k = %i to %n step %i iter_args(%held = %zero, %total = %zero) -> (tensor<1xf32>, tensor<1xf32>) : i64 {
    %at = tile.broadcast %k : tensor<1xi64>
    %next = scf.if %comes -> tensor<1xf32> {
      %0 = tile.load %x[%at] : tensor<1xf32>
      scf.yield %0 : tensor<1xf32>
    } else {
      scf.yield %zero : tensor<1xf32>
    }
    %now = scf.if %comes -> tensor<1xf32> {
      %0 = tile.load %x[%at] : tensor<1xf32>
      scf.yield %0 : tensor<1xf32>
    } else {
      scf.yield %held : tensor<1xf32>
    }
    // STORE tile.store %x[%at], %total
    tile.receive %pipe
    %stage = tile.stage %pipe index 0 : !buffer
    tile.mma %sums, %stage, %stage k [0, 64] overwrite
    tile.mma_wait
    tile.release %pipe fence
    %sum = arith.addf %now, %total : tensor<1xf32>
    scf.yield %next, %sum : tensor<1xf32>, tensor<1xf32>
  }
  return
}
