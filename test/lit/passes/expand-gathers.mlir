// RUN: tileir-opt %s --tile-expand-gathers | FileCheck %s

!view = !tile.view<tensor<?xi32>, "mut">

// The loop does not change the tile, so it is stored once.
// CHECK-LABEL: @gather
// CHECK: %[[TABLE:.*]] = tile.load %x[
// CHECK: %[[BUFFER:.*]] = tile.shared purpose "tile that is indexed"
// CHECK: tile.store %[[BUFFER]][{{.*}}], %[[TABLE]]
// CHECK: scf.for
// CHECK: tile.load %[[BUFFER]][{{.*}} : tensor<4xi32>
// CHECK: }
// CHECK: tile.free %[[BUFFER]]
func.func @gather(%x: !view, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %at = tile.iota : tensor<64xi64>
  %table = tile.load %x[%at] : tensor<64xi32>
  scf.for %i = %c0 to %n step %c1 : i64 {
    %picks = tile.broadcast %i : tensor<4xi64>
    %picked = tile.gather %table, %picks axis 0 : tensor<4xi32>
    tile.store %x[%picks], %picked
  }
  return
}

// CHECK-LABEL: @bincount
// CHECK: %[[COUNTS:.*]] = tile.shared purpose "counts of bincount"
// CHECK: arith.minui
// CHECK: tile.atomic_rmw add %[[COUNTS]][
// CHECK: tile.load %[[COUNTS]][{{.*}} : tensor<10xi32>
func.func @bincount(%x: !view) {
  %at = tile.iota : tensor<64xi64>
  %keys = tile.load %x[%at] : tensor<64xi32>
  %counts = tile.bincount %keys : tensor<10xi32>
  %bins = tile.iota : tensor<10xi64>
  tile.store %x[%bins], %counts
  return
}
