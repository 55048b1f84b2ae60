// RUN: tileir-opt %s --tile-fold-views --tile-expand-gathers | FileCheck %s

!view = !tile.view<tensor<?xi32>, "mut">

// The loop does not change the tile, so it is stored once.
// CHECK-LABEL: @gather
// CHECK: purpose = "tile that is indexed"
// CHECK: "tile.store"
// CHECK: scf.for
// CHECK: "tile.load"{{.*}}"shared">{{.*}} -> tensor<4xi32>
// CHECK: }
// CHECK: "tile.free"
func.func @gather(%x: !view, %n: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %0 = "tile.read"(%x, %zero) : (!view, i64) -> tensor<64xi32>
  scf.for %i = %zero to %n step %one : i64 {
    %1 = "tile.broadcast"(%i) : (i64) -> tensor<4xi64>
    %2 = "tile.gather"(%0, %1) {axis = 0} : (tensor<64xi32>, tensor<4xi64>) -> tensor<4xi32>
    "tile.write"(%x, %2, %i) : (!view, tensor<4xi32>, i64) -> ()
  }
  return
}

// CHECK-LABEL: @bincount
// CHECK: purpose = "counts of bincount"
// CHECK: arith.minui
// CHECK: "tile.atomic_rmw"{{.*}}kind = "add"
// CHECK: "tile.load"{{.*}} -> tensor<10xi32>
func.func @bincount(%x: !view, %i: i64) {
  %0 = "tile.read"(%x, %i) : (!view, i64) -> tensor<64xi32>
  %1 = "tile.bincount"(%0) : (tensor<64xi32>) -> tensor<10xi32>
  "tile.write"(%x, %1, %i) : (!view, tensor<10xi32>, i64) -> ()
  return
}
