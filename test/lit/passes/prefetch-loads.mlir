// RUN: tileir-opt %s --tile-prefetch-loads | FileCheck %s

!input = !tile.view<tensor<?xf32>, "const">
!output = !tile.view<tensor<?xf32>, "mut">
!one = tensor<1xf32, #tile.registers<[], [[], [], [], [], []], []>>
!place = tensor<1xi64, #tile.registers<[], [[], [], [], [], []], []>>

// The input is read a trip early, and only for trips that come. The output, which the loop writes, is read in place.
// CHECK: %[[ANY:.*]] = arith.cmpi slt, %c0_i64, %n
// CHECK: %[[FIRST:.*]] = scf.if %[[ANY]]
// CHECK: tile.load %x[
// CHECK: scf.for %[[I:[a-z0-9_]+]] = {{.*}} iter_args(%[[CURRENT:[a-z0-9_]+]] = %[[FIRST]])
// CHECK: %[[NEXT:.*]] = arith.addi %[[I]], %c1_i64
// CHECK: arith.cmpi slt, %[[NEXT]], %n
// CHECK: %[[FOLLOWING:.*]] = scf.if
// CHECK-NEXT: tile.broadcast %[[NEXT]]
// CHECK-NEXT: tile.load %x[
// CHECK: %[[OLD:.*]] = tile.load %y[
// CHECK-NEXT: arith.addf %[[CURRENT]], %[[OLD]]
// CHECK: scf.yield %[[FOLLOWING]]
func.func @accumulate(%x: !input, %y: !output {tile.facts = {alias_group = 1}}, %n: i64) attributes {tile.schedule = {warps = 1}} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  scf.for %i = %c0 to %n step %c1 : i64 {
    %at = tile.broadcast %i : !place
    %0 = tile.load %x[%at] : !one
    %1 = tile.load %y[%at] : !one
    %2 = arith.addf %0, %1 : !one
    tile.store %y[%at], %2
  }
  return
}

// A recurrence also asks for the operands of the fourth trip on, if that comes and the grid is small.
// CHECK-LABEL: @running_sum
// CHECK-COUNT-3: tile.hardware_id
// CHECK: %[[SMALL:.*]] = arith.cmpi ule, %{{.*}}, %c1024_i64
// CHECK: scf.for %[[I:[a-z0-9_]+]] =
// CHECK: %[[TO_END:.*]] = arith.subi %n, %[[I]]
// CHECK-NEXT: %[[LEFT:.*]] = arith.subi %[[TO_END]], %c1_i64
// CHECK-NEXT: %[[FOURTH:.*]] = arith.divui %[[LEFT]], %c4_i64
// CHECK-NEXT: %[[COMES:.*]] = arith.cmpi uge, %[[FOURTH]], %step
// CHECK-NEXT: %[[ASKS:.*]] = arith.andi %[[COMES]], %[[SMALL]]
// CHECK-NEXT: scf.if %[[ASKS]]
// CHECK-NEXT: %[[DISTANCE:.*]] = arith.muli %step, %c4_i64
// CHECK-NEXT: %[[LATER:.*]] = arith.addi %[[I]], %[[DISTANCE]]
// CHECK-NEXT: %[[AT:.*]] = tile.broadcast %[[LATER]]
// CHECK-NEXT: tile.prefetch %x[%[[AT]]]
// CHECK-NEXT: }
func.func @running_sum(%x: !input, %y: !output {tile.facts = {alias_group = 1}}, %n: i64, %step: i64) attributes {tile.schedule = {warps = 1}} {
  %c0 = arith.constant 0 : i64
  %zero = arith.constant dense<0.0> : !one
  scf.for %i = %c0 to %n step %step iter_args(%total = %zero) -> !one : i64 {
    %at = tile.broadcast %i : !place
    %0 = tile.load %x[%at] : !one
    %1 = arith.addf %0, %total : !one
    tile.store %y[%at], %1
    scf.yield %1 : !one
  }
  return
}
