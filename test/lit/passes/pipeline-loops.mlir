// RUN: tileir-opt %s --tile-pipeline-loops | FileCheck %s

!in = !tile.view<tensor<?x?xf16>, "const">
!out = !tile.view<tensor<?x?xf32>, "mut">
!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
!places = tensor<64x64xi64>

// The producer gets the loads and the other warps the product. The kernel's option fixes the stages.
// CHECK-LABEL: @apart
// CHECK-SAME: tile.schedule = {producer_warps =
// CHECK-DAG: %[[ROLE:.*]] = tile.is_producer
// CHECK-DAG: %[[PIPE:.*]] = tile.new_pipe {{.*}} stages 3 fixed
// CHECK: scf.if %[[ROLE]]
// CHECK: scf.for
// CHECK: tile.acquire %[[PIPE]]
// CHECK-COUNT-2: tile.fill
// CHECK-NOT: tile.mma
// CHECK: } else {
// CHECK-NOT: tile.load
// CHECK: tile.receive %[[PIPE]]
// CHECK: tile.mma %
// CHECK: tile.release %[[PIPE]]
// CHECK: tile.store %c[
func.func @apart(%a: !in, %b: !in, %c: !out {tile.facts = {alias_group = 1}}, %i: i64, %n: i64)
    attributes {tile.options = {stages = 3}, tile.schedule = {warps = 4}} {
  %rows = tile.iota : !places
  %columns = tile.iota axis 1 : !places
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %acc = tile.new_accumulator %zeros
  scf.for %k = %i to %n step %i : i64 {
    %a_tile = tile.load %a[%rows, %columns] : tensor<64x64xf16>
    %b_tile = tile.load %b[%rows, %columns] : tensor<64x64xf16>
    %a_buffer = tile.shared purpose "operand of dot" : !buffer
    tile.fill %a_buffer, %a_tile
    %b_buffer = tile.shared purpose "operand of dot" : !buffer
    tile.fill %b_buffer, %b_tile
    tile.mma %acc, %a_buffer, %b_buffer k [0, 64]
    tile.free %b_buffer
    tile.free %a_buffer
  }
  %sums = tile.accumulated %acc : tensor<64x64xf32>
  tile.store %c[%rows, %columns], %sums
  return
}

// Nothing says that %y and %x are apart, so no read of %x may run ahead of a write.
// CHECK-LABEL: @may_overlap
// CHECK-NOT: {{tile.new_pipe|tile.is_producer}}
// CHECK: tile.mma %
func.func @may_overlap(%x: !in, %y: !out, %i: i64, %n: i64) attributes {tile.schedule = {warps = 4}} {
  %rows = tile.iota : !places
  %columns = tile.iota axis 1 : !places
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  scf.for %k = %i to %n step %i : i64 {
    %tile = tile.load %x[%rows, %columns] : tensor<64x64xf16>
    %buffer = tile.shared purpose "operand of dot" : !buffer
    tile.fill %buffer, %tile
    %acc = tile.new_accumulator %zeros
    tile.mma %acc, %buffer, %buffer k [0, 64]
    tile.free %buffer
    %sums = tile.accumulated %acc : tensor<64x64xf32>
    tile.store %y[%rows, %columns], %sums
  }
  return
}
