// RUN: tileir-opt %s --canonicalize | FileCheck %s

!row = !tile.view<tensor<?xf32>, "const">

// CHECK-LABEL: @unused
// CHECK-NEXT: return
func.func @unused(%x: !row, %i: i64) {
  %part = tile.window %x origin [%i] shape [%i] : !row
  %0 = tile.read %part[%i] : tensor<8xf32>
  %1 = tile.reduce add %0 axis 0 : tensor<1xf32>
  %2 = tile.shared : !tile.view<tensor<8xf32>, "shared">
  return
}

func.func private @looked_up(%element: f32, %i: i64, %table: !row) -> f32 {
  %0 = tile.read %table[%i] mode reporting : f32
  return %0 : f32
}

// CHECK-LABEL: @reads_that_do_more
// CHECK: tile.read %x[%i] mode reporting
// CHECK: tile.read
func.func @reads_that_do_more(%x: !row, %i: i64) {
  %0 = tile.read %x[%i] mode reporting : f32
  %table = tile.capture %x
  %mapped = tile.map %x function @looked_up captures [%table] : !row
  %part = tile.window %mapped origin [%i] shape [%i] : !row
  %1 = tile.read %part[%i] : f32
  return
}

// CHECK-LABEL: @extents
// CHECK-DAG: %[[ROWS:.+]] = tile.dim %m axis 0
// CHECK-DAG: %[[COLUMNS:.+]] = arith.constant 64 : i64
// CHECK: return %[[ROWS]], %[[COLUMNS]]
func.func private @extents(%m: !tile.view<tensor<?x64xf32>, "const">) -> (i64, i64) {
  %rows = tile.dim %m axis 0
  %columns = tile.dim %m axis 1
  return %rows, %columns : i64, i64
}

// CHECK-LABEL: @nothing_moves
// CHECK-NEXT: return %t
func.func private @nothing_moves(%t: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = tile.broadcast %t : tensor<4x4xf32>
  %1 = tile.permute %0 axes [0, 1] : tensor<4x4xf32>
  %2 = tile.reshape %1 : tensor<16xf32>
  %3 = tile.reshape %2 : tensor<4x4xf32>
  return %3 : tensor<4x4xf32>
}

// CHECK-LABEL: @square_transpose
// CHECK-NEXT: tile.permute
func.func private @square_transpose(%t: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = tile.permute %t axes [1, 0] : tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}
