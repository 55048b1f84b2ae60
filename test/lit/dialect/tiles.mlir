// Every op on tiles and scalars prints, and parses back.
// RUN: tileir-opt %s --split-input-file | tileir-opt --split-input-file | FileCheck %s

// CHECK-LABEL: @scalars
// CHECK: "tile.block_id"() {axis = 2 : i64}
// CHECK: "tile.grid_size"() {axis = 0 : i64}
// CHECK: "tile.assume"(%arg0) {multiple_of = 8 : i64}
// CHECK: "tile.floor_div"
// CHECK: "tile.floor_mod"{{.*}}unsigned = true
// CHECK: "tile.print"{{.*}}kinds = ["signed"], pieces = ["at ", ""]
func.func @scalars(%n: i64 {tile.facts = {divisor = 4}}) {
  %0 = "tile.block_id"() {axis = 2} : () -> i64
  %1 = "tile.grid_size"() {axis = 0} : () -> i64
  %2 = "tile.assume"(%n) {multiple_of = 8} : (i64) -> i64
  %3 = "tile.floor_div"(%0, %2) : (i64, i64) -> i64
  %4 = "tile.floor_mod"(%3, %1) {unsigned = true} : (i64, i64) -> i64
  "tile.print"(%4) {pieces = ["at ", ""], kinds = ["signed"]} : (i64) -> ()
  return
}

// -----

!out = !tile.view<tensor<?xf32>, "mut">

func.func private @product(%a: f32, %b: f32) -> f32 {
  %0 = arith.mulf %a, %b : f32
  return %0 : f32
}

// CHECK-LABEL: @tiles
// CHECK: "tile.iota"() {axis = 1 : i64}
// CHECK: "tile.convert"
// CHECK: "tile.approximate"{{.*}}function = "exp2"
// CHECK: "tile.broadcast"
// CHECK: "tile.permute"{{.*}}axes = [1, 0]
// CHECK: "tile.dot"{{.*}}tf32 = true
// CHECK: "tile.reshape"
// CHECK: "tile.slice"{{.*}}starts = [8], steps = [-2]
// CHECK: "tile.concatenate"
// CHECK: "tile.scan"{{.*}}function = @product
// CHECK: "tile.reduce"{{.*}}kind = "max"
// CHECK: "tile.extract"
func.func @tiles(%y: !out, %i: i64) {
  %0 = "tile.iota"() {axis = 1} : () -> tensor<1x5xi64>
  %1 = "tile.convert"(%0) : (tensor<1x5xi64>) -> tensor<1x5xf32>
  %2 = "tile.approximate"(%1) {function = "exp2"} : (tensor<1x5xf32>) -> tensor<1x5xf32>
  %3 = "tile.broadcast"(%2) : (tensor<1x5xf32>) -> tensor<3x5xf32>
  %4 = "tile.permute"(%3) {axes = [1, 0]} : (tensor<3x5xf32>) -> tensor<5x3xf32>
  %zeros = arith.constant dense<0.0> : tensor<3x3xf32>
  %5 = "tile.dot"(%3, %4, %zeros) {tf32 = true} : (tensor<3x5xf32>, tensor<5x3xf32>, tensor<3x3xf32>) -> tensor<3x3xf32>
  %6 = "tile.reshape"(%5) : (tensor<3x3xf32>) -> tensor<9xf32>
  %7 = "tile.slice"(%6) {starts = [8], steps = [-2]} : (tensor<9xf32>) -> tensor<4xf32>
  %8 = "tile.concatenate"(%6, %7) {axis = 0} : (tensor<9xf32>, tensor<4xf32>) -> tensor<13xf32>
  %9 = "tile.scan"(%8) {axis = 0, function = @product} : (tensor<13xf32>) -> tensor<13xf32>
  %10 = "tile.reduce"(%9) {axis = 0, kind = "max"} : (tensor<13xf32>) -> tensor<1xf32>
  %11 = "tile.extract"(%10) : (tensor<1xf32>) -> f32
  "tile.write"(%y, %11, %i) : (!out, f32, i64) -> ()
  return
}
