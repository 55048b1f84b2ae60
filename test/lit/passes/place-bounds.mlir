// RUN: tileir-opt %s --tile-fold-views --tile-simplify --tile-place-bounds --tile-simplify -o %t
// RUN: filecheck %s < %t

!in = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">
!fixed = !tile.view<tensor<64xf32>, "mut">

// Five layers leave one load, with one fill, one mask, and one scalar test that lets inner tiles skip the mask.
// CHECK-LABEL: @deep_stack
// CHECK-NOT: {{tile.refill|arith.select}}
// CHECK: "tile.load"(%arg0, %{{\w+}}, %arg3, %{{\w+}}, %{{\w+}}){{.*}}tensor<8xi64>, f32, tensor<8xi1>, i1) -> tensor<8xf32>
// CHECK-NOT: {{tile.load|tile.refill|arith.select}}
// CHECK: return
func.func @deep_stack(%x: !in, %y: !out, %n: i64 {tile.facts = {small = true}}, %fill: f32) {
  %c1 = arith.constant 1 : i64
  %c3 = arith.constant -3 : i64
  %0 = "tile.window"(%x, %c3, %n) {operandSegmentSizes = array<i32: 1, 1, 1>} : (!in, i64, i64) -> !in
  %1 = "tile.strided"(%0, %c1, %n, %c1) {axes = [0], operandSegmentSizes = array<i32: 1, 1, 1, 1>} : (!in, i64, i64, i64) -> !in
  %2 = "tile.window"(%1, %c3, %n) {operandSegmentSizes = array<i32: 1, 1, 1>} : (!in, i64, i64) -> !in
  %3 = "tile.reshaped"(%2, %n) : (!in, i64) -> !in
  %4 = "tile.window"(%3, %c1, %n) {operandSegmentSizes = array<i32: 1, 1, 1>} : (!in, i64, i64) -> !in
  %i = "tile.block_id"() {axis = 0} : () -> i64
  %5 = "tile.read_masked"(%4, %fill, %i) : (!in, f32, i64) -> tensor<8xf32>
  "tile.write"(%y, %5, %i) {mode = "unchecked"} : (!out, tensor<8xf32>, i64) -> ()
  return
}

// With an extent too small to wrap, the layers' twelve tests merge into one lower and one upper bound for each lane.
// RUN: filecheck %s --check-prefix=LANES < %t
// LANES-LABEL: @deep_stack
// LANES-COUNT-2: arith.cmpi {{.*}} : tensor<8xi64>
// LANES-NOT: arith.cmpi {{.*}} : tensor<8xi64>
// LANES-LABEL: @static_shape

// CHECK-LABEL: @static_shape
// CHECK-NOT: {{arith.cmpi|xi1>}}
// CHECK: "tile.load"{{.*}}proved = true
// CHECK-NOT: {{arith.cmpi|xi1>}}
// CHECK: "tile.store"{{.*}}proved = true
// CHECK-NOT: {{xi1>|tile.report}}
// CHECK: return
func.func @static_shape(%x: !fixed) {
  %c0 = arith.constant 0 : i64
  %c56 = arith.constant 56 : i64
  %0 = "tile.read"(%x, %c56) : (!fixed, i64) -> tensor<8xf32>
  "tile.write"(%x, %0, %c0) {mode = "reporting"} : (!fixed, tensor<8xf32>, i64) -> ()
  return
}

// CHECK-LABEL: @one_past_a_static_shape
// CHECK: "tile.load"{{.*}}tensor<8xi1>
func.func @one_past_a_static_shape(%x: !fixed) {
  %c0 = arith.constant 0 : i64
  %c57 = arith.constant 57 : i64
  %0 = "tile.read"(%x, %c57) : (!fixed, i64) -> tensor<8xf32>
  "tile.write"(%x, %0, %c0) : (!fixed, tensor<8xf32>, i64) -> ()
  return
}

// The loop's bound proves the read of %x, and says nothing of %y.
// CHECK-LABEL: @loop_over_own_shape
// CHECK: "tile.load"(%arg0, %{{\w+}}) {{.*}}proved = true
// CHECK: "tile.store"(%arg1,{{.*}}xi1>
func.func @loop_over_own_shape(%x: !in, %y: !out) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %n = "tile.dim"(%x) {axis = 0} : (!in) -> i64
  scf.for %k = %c0 to %n step %c1 : i64 {
    %0 = "tile.read"(%x, %k) : (!in, i64) -> f32
    "tile.write"(%y, %0, %k) : (!out, f32, i64) -> ()
  }
  return
}
