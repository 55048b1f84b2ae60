// RUN: tileir-opt %s --split-input-file --tile-pipeline --convert-tile-to-gpu | FileCheck %s

!matrix = !tile.view<tensor<?x?xi64>, "const">
!flat = !tile.view<tensor<?xi64>, "const">
!out = !tile.view<tensor<?xi64>, "mut">

// Flattening divides by the row's length. The launch works out a multiplier for it, and no thread divides.
// CHECK: tile.launch_plan = "{{.*}}multiplier
// CHECK-LABEL: gpu.func @tile_by_a_launch_constant
// CHECK-NOT: {{arith\.(div|rem|floordiv)}}
// CHECK: gpu.return
func.func @by_a_launch_constant(%x: !matrix, %y: !out, %n: i64) {
  %i = "tile.block_id"() {axis = 0} : () -> i64
  %0 = "tile.reshaped"(%x, %n) : (!matrix, i64) -> !flat
  %1 = "tile.read"(%0, %i) : (!flat, i64) -> tensor<32xi64>
  "tile.write"(%y, %1, %i) : (!out, tensor<32xi64>, i64) -> ()
  return
}

// -----

!view = !tile.view<tensor<?xi64>, "mut">

// The launch cannot know a divisor that comes from memory.
// CHECK-NOT: multiplier
// CHECK-LABEL: gpu.func @tile_by_data
// CHECK: arith.div
func.func @by_data(%x: !view) {
  %i = "tile.block_id"() {axis = 0} : () -> i64
  %0 = "tile.read"(%x, %i) : (!view, i64) -> i64
  %1 = "tile.floor_div"(%i, %0) : (i64, i64) -> i64
  "tile.write"(%x, %1, %i) : (!view, i64, i64) -> ()
  return
}
