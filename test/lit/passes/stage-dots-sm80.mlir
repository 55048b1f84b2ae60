// RUN: tileir-opt %s --tile-stage-dots | FileCheck %s

#ampere = {target = "sm_80"}
!halves = !tile.view<tensor<?x?xf16>, "const">
!fp8 = !tile.view<tensor<?x?xf8E4M3FN>, "const">
!floats = !tile.view<tensor<?x?xf32>, "mut">

// Eight warps, two down and four across, have 64 x 64 each. mma.sync has no fp8, so the buffers hold f16.
// CHECK-LABEL: @square_shares
// CHECK: %[[A:.*]] = tile.shared {{.*}}tensor<128x32xf16
// CHECK: %[[B:.*]] = tile.shared {{.*}}tensor<32x256xf16
// CHECK: tile.warp_mma %{{.*}}, %[[A]], %[[B]] column_warps 4
func.func @square_shares(%x: !fp8, %y: !floats) attributes {tile.options = #ampere, tile.schedule = {warps = 8}} {
  %a_rows = tile.iota : tensor<128x32xi64>
  %a_columns = tile.iota axis 1 : tensor<128x32xi64>
  %a = tile.load %x[%a_rows, %a_columns] : tensor<128x32xf8E4M3FN>
  %b_rows = tile.iota : tensor<32x256xi64>
  %b_columns = tile.iota axis 1 : tensor<32x256xi64>
  %b = tile.load %x[%b_rows, %b_columns] : tensor<32x256xf8E4M3FN>
  %zeros = arith.constant dense<0.0> : tensor<128x256xf32>
  %sums = tile.dot %a, %b, %zeros
  %rows = tile.iota : tensor<128x256xi64>
  %columns = tile.iota axis 1 : tensor<128x256xi64>
  tile.store %y[%rows, %columns], %sums
  return
}

// Each warp keeps whole rows, so the first product's sums are the second's operand without leaving their registers.
// CHECK-LABEL: @chained
// CHECK: %[[BUFFER:.*]] = tile.shared
// CHECK: %[[SUMS:.*]] = tile.warp_mma %{{[a-z0-9_]+}}, %[[BUFFER]], %[[BUFFER]]{{$}}
// CHECK: %[[HALVES:.*]] = arith.truncf %[[SUMS]]
// CHECK: tile.warp_mma %{{[a-z0-9_]+}}, %[[HALVES]], %[[BUFFER]]{{$}}
func.func @chained(%x: !halves, %y: !floats) attributes {tile.options = #ampere, tile.schedule = {warps = 4}} {
  %rows = tile.iota : tensor<64x64xi64>
  %columns = tile.iota axis 1 : tensor<64x64xi64>
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %a = tile.load %x[%rows, %columns] : tensor<64x64xf16>
  %square = tile.dot %a, %a, %zeros
  %halves = arith.truncf %square : tensor<64x64xf32> to tensor<64x64xf16>
  %cube = tile.dot %halves, %a, %zeros
  tile.store %y[%rows, %columns], %cube
  return
}
