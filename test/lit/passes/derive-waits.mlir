// RUN: tileir-opt %s --tile-derive-waits | FileCheck %s

!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">

// A dot runs on into the next trip, and its stage goes back once the next dot has started.
// CHECK-LABEL: @runs_on
// CHECK: tile.mma %
// CHECK-NEXT: tile.mma_wait pending 1
// CHECK-NEXT: tile.release %{{.*}} keep 1
// CHECK-NEXT: }
// CHECK-NEXT: tile.mma_wait{{$}}
// CHECK-NEXT: tile.release %{{[0-9]+$}}
// CHECK-NEXT: tile.accumulated

// With one stage, the producer needs it back first.
// RUN: sed 's/stages 2/stages 1/' %s | tileir-opt --tile-derive-waits | FileCheck %s --check-prefix=ONE
// ONE: scf.for
// ONE-NEXT: tile.mma_wait{{$}}
// ONE-NEXT: tile.release %{{[0-9]+$}}
// ONE-NEXT: tile.receive
func.func @runs_on(%i: i64, %n: i64) {
  %pipe = tile.new_pipe buffers [!buffer] stages 2
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %acc = tile.new_accumulator %zeros
  scf.for %k = %i to %n step %i : i64 {
    tile.receive %pipe
    %stage = tile.stage %pipe index 0 : !buffer
    tile.mma %acc, %stage, %stage k [0, 64]
    tile.release %pipe
  }
  %0 = tile.accumulated %acc : tensor<64x64xf32>
  return
}

// An operand in registers is never in flight across a back edge, in a hand schedule either.
// CHECK-LABEL: @from_registers
// CHECK: tile.mma %
// CHECK-NEXT: tile.mma_wait{{$}}
// CHECK-NEXT: }
func.func @from_registers(%i: i64, %n: i64) attributes {tile.by_hand = {}} {
  %b = tile.shared offset 0 : !buffer
  %a = arith.constant dense<1.0> : tensor<64x64xf16>
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %acc = tile.new_accumulator %zeros
  scf.for %k = %i to %n step %i : i64 {
    tile.mma_wait
    tile.mma %acc, %a, %b k [0, 64]
  }
  tile.mma_wait
  return
}
