// RUN: tileir-opt %s --split-input-file --verify-diagnostics --tile-normalise | FileCheck %s \
// RUN:   --implicit-check-not=index --implicit-check-not=call --implicit-check-not=tensor.splat

// CHECK-LABEL: @loop(%end: i64, %narrow: i32)
// CHECK: %[[STEP:.*]] = arith.extsi %narrow : i32 to i64
// CHECK: scf.for %[[I:.*]] = %{{.*}} to %end step %[[STEP]] : i64
// CHECK: tile.print {{.*}} values [%[[I]]]
func.func @loop(%end: index, %narrow: i32) {
  %c0 = arith.constant 0 : index
  %step = arith.index_cast %narrow : i32 to index
  scf.for %i = %c0 to %end step %step {
    %wide = arith.index_cast %i : index to i64
    tile.print ["", ""] values [%wide] kinds [signed]
  }
  return
}

// -----

// Only the kernel is rewritten.
// CHECK-LABEL: private @filled
// CHECK-NEXT: tensor.splat
// CHECK-LABEL: @inlined
// CHECK-NEXT: %[[TILE:.*]] = tile.broadcast %x
// CHECK-NEXT: math.exp %[[TILE]]
// CHECK-NEXT: tile.assert %holds, ["why"]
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
// CHECK: tile.iota axis 1 : tensor<1x3xi64>
// CHECK-NOT: arith.select
// CHECK: %[[ROW:.*]] = arith.trunci {{.*}} to tensor<1x3xi32>
// CHECK-NEXT: tile.broadcast %[[ROW]] : tensor<2x3xi32>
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
