// RUN: tileir-opt %s --tile-choose-warps | FileCheck %s

// CHECK-LABEL: @scalars
// CHECK-SAME: tile.schedule = {warps = 1 : i64}
func.func @scalars() {
  %0 = tile.block_id axis 0
  return
}

// CHECK-LABEL: @large_tile
// CHECK-SAME: tile.schedule = {warps = {{8|16|32}} : i64}
func.func @large_tile() {
  %0 = tile.iota : tensor<32768xi64>
  return
}

// wgmma takes a whole warpgroup, however small the product.
// CHECK-LABEL: @product
// CHECK-SAME: tile.schedule = {warps = 4 : i64}
func.func @product() {
  %a = arith.constant dense<1.0> : tensor<8x8xf16>
  %zeros = arith.constant dense<0.0> : tensor<8x8xf32>
  %0 = tile.dot %a, %a, %zeros
  return
}

// CHECK-LABEL: @option
// CHECK-SAME: tile.schedule = {warps = 16 : i64}
func.func @option() attributes {tile.options = {warps = 16}} {
  return
}
