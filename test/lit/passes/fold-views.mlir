// RUN: tileir-opt %s --split-input-file --verify-diagnostics --tile-fold-views -o %t
// RUN: FileCheck %s < %t
// RUN: not grep -E '"tile\.read|"tile\.write|tile\.window|tile\.strided|tile\.decoded' %t

!in = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">

// A stack comes down to one masked load of the array under it.
// CHECK-LABEL: @stack
// CHECK: "tile.load"(%arg0,{{.*}}access = "0 read_checked"{{.*}}tensor<8xi1>) -> tensor<8xf32>
// CHECK-NOT: tile.load
// CHECK: "tile.store"(%arg1,{{.*}}access = "1 write_checked"
func.func @stack(%x: !in, %y: !out, %i: i64, %n: i64) {
  %c2 = arith.constant 2 : i64
  %0 = "tile.window"(%x, %i, %n) {operandSegmentSizes = array<i32: 1, 1, 1>} : (!in, i64, i64) -> !in
  %1 = "tile.strided"(%0, %i, %n, %c2) {axes = [0], operandSegmentSizes = array<i32: 1, 1, 1, 1>} : (!in, i64, i64, i64) -> !in
  %2 = "tile.read"(%1, %i) : (!in, i64) -> tensor<8xf32>
  "tile.write"(%y, %2, %i) : (!out, tensor<8xf32>, i64) -> ()
  return
}

// An unchecked access has no mask, and a reporting one also has a report.
// CHECK-LABEL: @modes
// CHECK-NOT: xi1>
// CHECK: "tile.load"{{.*}}, tensor<8xi64>) -> tensor<8xf32>
// CHECK: "tile.store"{{.*}}tensor<8xi1>
// CHECK: "tile.report"{{.*}}write: position ({},) is out of bounds
func.func @modes(%x: !in, %y: !out, %i: i64) {
  %0 = "tile.read"(%x, %i) {mode = "unchecked"} : (!in, i64) -> tensor<8xf32>
  "tile.write"(%y, %0, %i) {mode = "reporting"} : (!out, tensor<8xf32>, i64) -> ()
  return
}

// -----

!in = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">

// A view's function is inlined on whole tiles, and the fill comes after it.
// CHECK-NOT: @exponential
// CHECK-LABEL: @mapped
// CHECK: %[[LOADED:.*]] = "tile.load"
// CHECK: %[[MAPPED:.*]] = math.exp %[[LOADED]] : tensor<8xf32>
// CHECK: "tile.refill"(%[[MAPPED]], %arg3,
func.func private @exponential(%v: f32, %p: i64) -> f32 {
  %0 = math.exp %v : f32
  return %0 : f32
}
func.func @mapped(%x: !in, %y: !out, %i: i64, %fill: f32) {
  %0 = "tile.map"(%x) {function = @exponential} : (!in) -> !in
  %1 = "tile.read_masked"(%0, %fill, %i) : (!in, f32, i64) -> tensor<8xf32>
  "tile.write"(%y, %1, %i) : (!out, tensor<8xf32>, i64) -> ()
  return
}

// -----

!words = !tile.view<tensor<?xi32>, "const">
!in = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">

// Each scale level is one product, and a level that is absent makes no IR.
// CHECK-LABEL: @twice_scaled
// CHECK: "tile.load"(%arg0,
// CHECK: "tile.load"(%arg1,
// CHECK-COUNT-2: arith.mulf
// CHECK-NOT: arith.mulf
func.func @twice_scaled(%w: !words, %scales: !in, %global: f32, %y: !out, %i: i64) {
  %0 = "tile.decoded"(%w, %scales, %global) {format = "i4", axis = 0, block = [32], operandSegmentSizes = array<i32: 1, 1, 0, 0, 1>} : (!words, !in, f32) -> !in
  %1 = "tile.read"(%0, %i) : (!in, i64) -> tensor<64xf32>
  "tile.write"(%y, %1, %i) : (!out, tensor<64xf32>, i64) -> ()
  return
}

// CHECK-LABEL: @block_scaled
// CHECK: "tile.load"(%arg0,
// CHECK: "tile.load"(%arg1,
// CHECK: arith.mulf
// CHECK-NOT: arith.mulf
func.func @block_scaled(%w: !words, %scales: !in, %y: !out, %i: i64) {
  %0 = "tile.decoded"(%w, %scales) {format = "i4", axis = 0, block = [32], operandSegmentSizes = array<i32: 1, 1, 0, 0, 0>} : (!words, !in) -> !in
  %1 = "tile.read"(%0, %i) : (!in, i64) -> tensor<64xf32>
  "tile.write"(%y, %1, %i) : (!out, tensor<64xf32>, i64) -> ()
  return
}

// CHECK-LABEL: @unscaled
// CHECK-NOT: arith.mulf
// CHECK: "tile.load"(%arg0,
// CHECK-NOT: {{tile.load|arith.mulf}}
// CHECK: return
func.func @unscaled(%w: !words, %y: !out, %i: i64) {
  %0 = "tile.decoded"(%w) {format = "i4", axis = 0, operandSegmentSizes = array<i32: 1, 0, 0, 0, 0>} : (!words) -> !in
  %1 = "tile.read"(%0, %i) : (!in, i64) -> tensor<64xf32>
  "tile.write"(%y, %1, %i) : (!out, tensor<64xf32>, i64) -> ()
  return
}

// -----

!buffer = !tile.view<tensor<8xf32>, "shared">
!part = !tile.view<tensor<?xf32>, "mut">

func.func @use_after_free_through_a_window(%i: i64) {
  %buffer = "tile.shared"() : () -> !buffer
  %part = "tile.window"(%buffer, %i, %i) {operandSegmentSizes = array<i32: 1, 1, 1>} : (!buffer, i64, i64) -> !part
  "tile.free"(%part) : (!part) -> ()
  // expected-error-re @below {{this shared buffer was freed on line {{[0-9]+}}}}
  %0 = "tile.read"(%buffer, %i) : (!buffer, i64) -> f32
  return
}

// -----

!buffer = !tile.view<tensor<8xf32>, "shared">

func.func @free_in_a_loop(%i: i64, %n: i64) {
  %buffer = "tile.shared"() : () -> !buffer
  scf.for %k = %i to %n step %i : i64 {
    // expected-error @below {{the next trip would use it freed}}
    "tile.free"(%buffer) : (!buffer) -> ()
  }
  return
}

// -----

!in = !tile.view<tensor<?xf32>, "const">

func.func @free_an_argument(%x: !in) {
  // expected-error @below {{only a shared buffer can be freed}}
  "tile.free"(%x) : (!in) -> ()
  return
}

// -----

!in = !tile.view<tensor<?xf32>, "const">

func.func @chosen_view(%x: !in, %y: !in, %which: i1) {
  // expected-error @below {{arith.select cannot carry or choose a view}}
  %0 = arith.select %which, %x, %y : !in
  return
}

// -----

!out = !tile.view<tensor<?xf16>, "mut">
!buffer = !tile.view<tensor<1000000xf16>, "shared">

func.func @huge_box(%x: !out, %i: i64) {
  %0 = "tile.shared"() : () -> !buffer
  // expected-error @below {{the kernel needs 2000000 bytes of shared memory}}
  "tile.tensor_map_store"(%x, %0, %i) : (!out, !buffer, i64) -> ()
  return
}
