// Every op that makes a view prints, and parses back.
// RUN: tileir-opt %s --split-input-file | tileir-opt --split-input-file | FileCheck %s

!matrix = !tile.view<tensor<?x?xf32>, "const">
!row = !tile.view<tensor<?xf32>, "const">
!tiles = !tile.view<tensor<?x?x?x?xf32>, "const">

// CHECK-LABEL: @layouts
// CHECK-SAME: !tile.view<tensor<?x?xf32>, "const"> {tile.facts = {align = 16 : i64, unit_axis = 1 : i64}}
// CHECK: "tile.dim"(%arg0) {axis = 1 : i64}
// CHECK: "tile.has_tensor_map"(%arg0)
// CHECK: "tile.strided"{{.*}}axes = [1, 0]
// CHECK: "tile.window"{{.*}}boundary = ["clamp", "zero"]
// CHECK: "tile.tiled"
// CHECK: "tile.im2col"{{.*}}kernel = [3, 3], padding = [1, 1]
// CHECK: "tile.reshaped"
func.func @layouts(%x: !matrix {tile.facts = {align = 16, unit_axis = 1}}, %y: !tile.view<tensor<?xf32>, "mut">, %i: i64) {
  %c0 = arith.constant 0 : i64
  %c2 = arith.constant 2 : i64
  %n = "tile.dim"(%x) {axis = 1} : (!matrix) -> i64
  %served = "tile.has_tensor_map"(%x) : (!matrix) -> i1
  %0 = "tile.strided"(%x, %c0, %i, %n, %n, %c2, %c2) {axes = [1, 0], operandSegmentSizes = array<i32: 1, 2, 2, 2>} : (!matrix, i64, i64, i64, i64, i64, i64) -> !matrix
  %1 = "tile.window"(%0, %i, %i, %n, %n) {boundary = ["clamp", "zero"], operandSegmentSizes = array<i32: 1, 2, 2>} : (!matrix, i64, i64, i64, i64) -> !matrix
  %2 = "tile.tiled"(%1, %c2, %c2) : (!matrix, i64, i64) -> !tiles
  %3 = "tile.im2col"(%2) {kernel = [3, 3], padding = [1, 1]} : (!tiles) -> !matrix
  %4 = "tile.reshaped"(%3, %n) : (!matrix, i64) -> !row
  %5 = "tile.read"(%4, %i) : (!row, i64) -> tensor<8xf32>
  "tile.write"(%y, %5, %i) : (!tile.view<tensor<?xf32>, "mut">, tensor<8xf32>, i64) -> ()
  return
}

// -----

!in = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">

func.func private @shifted(%p: i64, %by: i64) -> (i64, i1) {
  %q = arith.addi %p, %by : i64
  %true = arith.constant true
  return %q, %true : i64, i1
}
func.func private @squared(%v: f32, %p: i64) -> f32 {
  %0 = arith.mulf %v, %v : f32
  return %0 : f32
}
func.func private @ramp(%p: i64) -> f32 {
  %0 = arith.sitofp %p : i64 to f32
  return %0 : f32
}
func.func private @store(%v: f32, %p: i64, %y: !out) {
  "tile.write"(%y, %v, %p) : (!out, f32, i64) -> ()
  return
}

// CHECK-LABEL: @calls
// CHECK: "tile.capture"{{.*}}-> !tile.captured
// CHECK: "tile.computed"{{.*}}function = @ramp
// CHECK: "tile.relayout"{{.*}}function = @shifted
// CHECK: "tile.map"{{.*}}function = @squared
// CHECK: "tile.sink"{{.*}}function = @store
// CHECK: "tile.on_write"{{.*}}function = @squared
func.func @calls(%y: !out, %n: i64) {
  %by = "tile.capture"(%n) : (i64) -> !tile.captured
  %into = "tile.capture"(%y) : (!out) -> !tile.captured
  %0 = "tile.computed"(%n) {function = @ramp, operandSegmentSizes = array<i32: 1, 0>} : (i64) -> !in
  %1 = "tile.relayout"(%0, %n, %by) {function = @shifted, operandSegmentSizes = array<i32: 1, 1, 1>} : (!in, i64, !tile.captured) -> !in
  %2 = "tile.map"(%1) {function = @squared} : (!in) -> !in
  %3 = "tile.sink"(%n, %into) {function = @store, operandSegmentSizes = array<i32: 1, 1>} : (i64, !tile.captured) -> !out
  %4 = "tile.on_write"(%3) {function = @squared} : (!out) -> !out
  %i = "tile.block_id"() {axis = 0} : () -> i64
  %5 = "tile.read"(%2, %i) : (!in, i64) -> tensor<8xf32>
  "tile.write"(%4, %5, %i) : (!out, tensor<8xf32>, i64) -> ()
  return
}

// -----

!words = !tile.view<tensor<?xui32>, "const">
!in = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">

// CHECK-LABEL: @packed
// CHECK: "tile.decoded"{{.*}}block = [32], format = "u4"
func.func @packed(%w: !words, %levels: !in, %y: !out, %scale: f32, %i: i64) {
  %0 = "tile.decoded"(%w, %levels, %levels, %levels, %scale) {format = "u4", axis = 0, block = [32], operandSegmentSizes = array<i32: 1, 1, 1, 1, 1>} : (!words, !in, !in, !in, f32) -> !in
  %1 = "tile.read"(%0, %i) : (!in, i64) -> tensor<8xf32>
  "tile.write"(%y, %1, %i) : (!out, tensor<8xf32>, i64) -> ()
  return
}

// -----

!view = !tile.view<tensor<?xf32>, "mut">

// CHECK-LABEL: @lists
// CHECK: "tile.length"{{.*}}(!tile.list<!tile.view<tensor<?xf32>, "mut">>) -> i64
// CHECK: "tile.member"
// CHECK: "tile.choose"
func.func @lists(%xs: !tile.list<!view>, %spare: !view, %i: i64, %value: f32) {
  %length = "tile.length"(%xs) : (!tile.list<!view>) -> i64
  %x = "tile.member"(%xs, %i) : (!tile.list<!view>, i64) -> !view
  %is_listed = arith.cmpi slt, %i, %length : i64
  %0 = "tile.choose"(%is_listed, %x, %spare) : (i1, !view, !view) -> !view
  "tile.write"(%0, %value, %i) : (!view, f32, i64) -> ()
  return
}
