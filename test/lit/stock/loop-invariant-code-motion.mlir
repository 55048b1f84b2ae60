// RUN: tileir-opt %s --loop-invariant-code-motion | FileCheck %s

!row = !tile.view<tensor<?xf32>, "mut">

// CHECK: tile.window
// CHECK-NEXT: scf.for
// CHECK-NEXT: tile.read
// CHECK-NEXT: tile.anchor
func.func @reads_and_anchors_stay(%x: !row, %i: i64, %v: f32) {
  scf.for %k = %i to %i step %i : i64 {
    %part = tile.window %x origin [%i] shape [%i] : !row
    %0 = tile.read %part[%i] : f32
    %1 = tile.anchor %v
    %2 = arith.addf %0, %1 : f32
    tile.write %x[%k], %2
  }
  return
}
