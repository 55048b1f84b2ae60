// RUN: tileir-opt %s --inline | FileCheck %s --implicit-check-not=@first

!row = !tile.view<tensor<?xf32>, "mut">

func.func private @first(%x: !row) -> f32 {
  %c0 = arith.constant 0 : i64
  %0 = tile.read %x[%c0] : f32
  return %0 : f32
}

// CHECK: %[[FIRST:.+]] = tile.read %x
// CHECK-NEXT: tile.write %x[%i], %[[FIRST]]
func.func @caller(%x: !row, %i: i64) {
  %0 = call @first(%x) : (!row) -> f32
  tile.write %x[%i], %0
  return
}
