// RUN: tileir-opt %s --tile-simplify | FileCheck %s

!out = !tile.view<tensor<?xi64>, "mut">

// CHECK-LABEL: @equal_and_dead_ops
// CHECK-NEXT: %[[ID:.*]] = tile.block_id
// CHECK-NEXT: tile.write %y[%[[ID]]], %[[ID]]
// CHECK-NEXT: return
func.func @equal_and_dead_ops(%y: !out) {
  %c0 = arith.constant 0 : i64
  %0 = tile.block_id axis 0
  %1 = tile.block_id axis 0
  %2 = arith.addi %1, %c0 : i64
  %dead = tile.iota : tensor<8xi64>
  tile.write %y[%2], %0
  return
}

// Memory may change between two equal reads.
// CHECK-LABEL: @equal_reads
// CHECK: tile.read %
// CHECK: tile.write
// CHECK: tile.read %
func.func @equal_reads(%y: !out, %i: i64) {
  %0 = tile.read %y[%i] : i64
  tile.write %y[%0], %i
  %1 = tile.read %y[%i] : i64
  tile.write %y[%1], %i
  return
}

// CHECK-LABEL: @unused_reads
// CHECK-NEXT: tile.read %y[%i] mode reporting
// CHECK-NEXT: return
func.func @unused_reads(%y: !out, %i: i64) {
  %0 = tile.read %y[%i] : i64
  %1 = tile.read %y[%i] mode reporting : i64
  return
}
