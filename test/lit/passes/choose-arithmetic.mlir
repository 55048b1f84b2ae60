// RUN: tileir-opt %s --tile-choose-arithmetic | FileCheck %s

!view = !tile.view<tensor<?xf32>, "mut">
!halves = !tile.view<tensor<?xf16>, "mut">

// CHECK-LABEL: @below_its_maximum
// CHECK: tile.exp nonpositive
// CHECK: math.exp %{{.*}} : f32
func.func @below_its_maximum(%x: !view, %i: i64, %a: f32, %b: f32) {
  %peak = arith.maximumf %a, %b : f32
  %0 = arith.subf %a, %peak : f32
  %1 = math.exp %0 : f32
  %2 = arith.subf %peak, %a : f32
  %3 = math.exp %2 : f32
  %4 = arith.addf %1, %3 : f32
  tile.write %x[%i], %4
  return
}

// CHECK-LABEL: @narrowed_quotient
// CHECK: tile.flushing_divide
func.func @narrowed_quotient(%x: !halves, %i: i64, %a: f32, %b: f32) {
  %0 = arith.divf %a, %b : f32
  %1 = tile.convert %0 : f16
  tile.write %x[%i], %1
  return
}

// CHECK-LABEL: @fast
// CHECK: tile.approximate rcp %b
// CHECK: math.fma
func.func @fast(%x: !view, %i: i64, %a: f32, %b: f32) attributes {tile.options = {fast_math = true}} {
  %0 = arith.divf %a, %b : f32
  %1 = arith.addf %0, %b : f32
  tile.write %x[%i], %1
  return
}
