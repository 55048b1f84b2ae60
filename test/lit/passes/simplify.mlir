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

// A `while` that only counts becomes a `for`. With any i64 as its limit, the counter could wrap.
// CHECK-LABEL: @counting
// CHECK: scf.for %[[K:.*]] = %c0_i64 to %n step %c64_i64
// CHECK-NEXT: tile.write %y[%[[K]]], %[[K]]
// RUN: sed 's/ {tile.facts = {small = true}}//' %s | tileir-opt --tile-simplify | FileCheck %s --check-prefix=WRAPS
// WRAPS: scf.while
func.func @counting(%y: !out, %n: i64 {tile.facts = {small = true}}) {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %enters = arith.cmpi slt, %c0, %n : i64
  %last = scf.while (%goes_on = %enters, %k = %c0) : (i1, i64) -> i64 {
    scf.condition(%goes_on) %k : i64
  } do {
  ^bb0(%k: i64):
    tile.write %y[%k], %k
    %next = arith.addi %k, %c64 : i64
    %again = arith.cmpi slt, %next, %n : i64
    scf.yield %again, %next : i1, i64
  }
  return
}
