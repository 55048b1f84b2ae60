// RUN: tileir-opt %s --cse | FileCheck %s

!row = !tile.view<tensor<?xf32>, "mut">

// CHECK-LABEL: @views_and_reads
// CHECK-NEXT: %[[PART:.+]] = tile.window
// CHECK-NEXT: %[[READ:.+]] = tile.read %[[PART]]
// CHECK-NEXT: arith.addf %[[READ]], %[[READ]]
func.func @views_and_reads(%x: !row, %i: i64) {
  %part = tile.window %x origin [%i] shape [%i] : !row
  %same = tile.window %x origin [%i] shape [%i] : !row
  %0 = tile.read %part[%i] : f32
  %1 = tile.read %same[%i] : f32
  %2 = arith.addf %0, %1 : f32
  tile.write %x[%i], %2
  return
}

// The two views may be of one array.
// CHECK-LABEL: @a_write_between
// CHECK-COUNT-2: tile.read
func.func @a_write_between(%x: !row, %y: !row, %i: i64) {
  %0 = tile.read %x[%i] : f32
  tile.write %y[%i], %0
  %1 = tile.read %x[%i] : f32
  %2 = arith.addf %0, %1 : f32
  tile.write %x[%i], %2
  return
}

// CHECK-LABEL: @a_wait_between
// CHECK-COUNT-2: tile.read
func.func @a_wait_between(%x: !row, %i: i64) {
  %landed = tile.new_barrier
  %0 = tile.read %x[%i] : f32
  tile.wait %landed
  %1 = tile.read %x[%i] : f32
  %2 = arith.addf %0, %1 : f32
  tile.write %x[%i], %2
  return
}

// CHECK-LABEL: @allocations_and_atomics
// CHECK-COUNT-2: tile.new_barrier
// CHECK-COUNT-2: tile.atomic
func.func private @allocations_and_atomics(%x: !row, %i: i64, %v: f32) -> (!tile.barrier, !tile.barrier) {
  %0 = tile.new_barrier
  %1 = tile.new_barrier
  %2 = tile.atomic add %x[%i], %v
  %3 = tile.atomic add %x[%i], %v
  return %0, %1 : !tile.barrier, !tile.barrier
}

// The caller's view may count its reads.
// CHECK-LABEL: @of_a_callers_view
// CHECK-COUNT-2: tile.read
func.func private @of_a_callers_view(%x: !row, %i: i64) -> (f32, f32) {
  %0 = tile.read %x[%i] : f32
  %1 = tile.read %x[%i] : f32
  return %0, %1 : f32, f32
}
