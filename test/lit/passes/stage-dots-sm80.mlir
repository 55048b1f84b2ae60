// RUN: tileir-opt %s --tile-fold-views --tile-choose-warps --tile-stage-dots | filecheck %s

!halves = !tile.view<tensor<?x?xf16>, "const">
!fp8 = !tile.view<tensor<?x?xf8E4M3FN>, "const">
!floats = !tile.view<tensor<?x?xf32>, "mut">

// Eight warps, two down and four across, have 64 x 64 each. mma.sync has no fp8, so the buffers hold f16.
// CHECK-LABEL: @square_shares
// CHECK: "tile.shared"{{.*}}tensor<128x32xf16
// CHECK: "tile.shared"{{.*}}tensor<32x256xf16
// CHECK: "tile.warp_mma"{{.*}}column_warps = 4
func.func @square_shares(%x: !fp8, %y: !floats, %i: i64) attributes {tile.options = {target = "sm_80"}} {
  %zeros = arith.constant dense<0.0> : tensor<128x256xf32>
  %a = "tile.read"(%x, %i, %i) : (!fp8, i64, i64) -> tensor<128x32xf8E4M3FN>
  %b = "tile.read"(%x, %i, %i) : (!fp8, i64, i64) -> tensor<32x256xf8E4M3FN>
  %0 = "tile.dot"(%a, %b, %zeros) : (tensor<128x32xf8E4M3FN>, tensor<32x256xf8E4M3FN>, tensor<128x256xf32>) -> tensor<128x256xf32>
  "tile.write"(%y, %0, %i, %i) : (!floats, tensor<128x256xf32>, i64, i64) -> ()
  return
}

// Each warp keeps whole rows, so the first product's sums are the second's operand without leaving their registers.
// CHECK-LABEL: @chained
// CHECK: "tile.warp_mma"(%{{\w+}}, %{{\w+}}, %{{\w+}}) : (tensor<64x64xf32>, !tile.view
// CHECK: "tile.warp_mma"(%{{\w+}}, %{{\w+}}, %{{\w+}}) : (tensor<64x64xf32>, tensor<64x64xf16>,
func.func @chained(%x: !halves, %y: !floats, %i: i64) attributes {tile.options = {target = "sm_80"}} {
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %a = "tile.read"(%x, %i, %i) : (!halves, i64, i64) -> tensor<64x64xf16>
  %0 = "tile.dot"(%a, %a, %zeros) : (tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf32>) -> tensor<64x64xf32>
  %1 = arith.truncf %0 : tensor<64x64xf32> to tensor<64x64xf16>
  %2 = "tile.dot"(%1, %a, %zeros) : (tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf32>) -> tensor<64x64xf32>
  "tile.write"(%y, %2, %i, %i) : (!floats, tensor<64x64xf32>, i64, i64) -> ()
  return
}
