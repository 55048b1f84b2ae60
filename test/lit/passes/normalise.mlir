// RUN: tileir-opt %s --split-input-file --verify-diagnostics --tile-normalise --symbol-dce | FileCheck %s \
// RUN:   --implicit-check-not=index --implicit-check-not=call --implicit-check-not=tensor.splat

// CHECK-LABEL: @loop(%arg0: i64, %arg1: i32)
// CHECK: %[[STEP:.*]] = arith.extsi %arg1 : i32 to i64
// CHECK: scf.for %[[I:.*]] = %{{.*}} to %arg0 step %[[STEP]] : i64
// CHECK: "tile.print"(%[[I]])
func.func @loop(%end: index, %narrow: i32) {
  %c0 = arith.constant 0 : index
  %step = arith.index_cast %narrow : i32 to index
  scf.for %i = %c0 to %end step %step {
    %wide = arith.index_cast %i : index to i64
    "tile.print"(%wide) {pieces = ["", ""], kinds = ["signed"]} : (i64) -> ()
  }
  return
}

// -----

// CHECK-LABEL: @inlined
// CHECK-NEXT: %[[TILE:.*]] = "tile.broadcast"(%arg0)
// CHECK-NEXT: math.exp %[[TILE]]
// CHECK-NEXT: "tile.assert"(%arg1) {pieces = ["why"]}
func.func private @filled(%x: f32) -> tensor<8xf32> {
  %0 = tensor.splat %x : tensor<8xf32>
  return %0 : tensor<8xf32>
}
func.func @inlined(%x: f32, %holds: i1) {
  %0 = call @filled(%x) : (f32) -> tensor<8xf32>
  %1 = math.exp %0 : tensor<8xf32>
  cf.assert %holds, "why"
  return
}

// -----

// Rows that repeat and count up need no search.
// CHECK-LABEL: @counting
// CHECK: "tile.iota"() {axis = 1 : i64} : () -> tensor<1x3xi64>
// CHECK-NOT: arith.select
// CHECK: "tile.broadcast"{{.*}}(tensor<1x3xi32>) -> tensor<2x3xi32>
func.func @counting() {
  %0 = arith.constant dense<[[5, 7, 9], [5, 7, 9]]> : tensor<2x3xi32>
  return
}

// -----

func.func private @again() {
  // expected-error @below {{@again is recursive}}
  call @again() : () -> ()
  return
}
func.func @recursion() {
  call @again() : () -> ()
  return
}

// -----

func.func private @elsewhere()
func.func @declaration() {
  // expected-error @below {{@elsewhere has no body}}
  call @elsewhere() : () -> ()
  return
}

// -----

func.func @kernel() {
  return
}
func.func @another() {
  // expected-error @below {{@kernel is public, so it is a kernel}}
  call @kernel() : () -> ()
  return
}

// -----

func.func @sparse() {
  // expected-error @below {{must be written as dense<...>}}
  %0 = arith.constant sparse<[[1]], [2.0]> : tensor<4xf32>
  return
}
