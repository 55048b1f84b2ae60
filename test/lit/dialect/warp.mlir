// The ops of chips without wgmma: a round trip, then one chunk for each rule.
// RUN: tileir-opt %s --split-input-file --verify-diagnostics | FileCheck %s

!buffer = !tile.view<tensor<16x16xf16, #tile.panels<[16, 16], [1, 16, 32]>>, "shared">
!sums = tensor<16x16xf32>
// CHECK-LABEL: @valid
func.func private @valid(%sums: !sums, %a: tensor<16x16xf16>, %b: !buffer) {
  // CHECK: tile.warp_mma %sums, %a, %b column_warps 2{{$}}
  %0 = tile.warp_mma %sums, %a, %b column_warps 2
  return
}

gpu.module @per_thread {
  gpu.func @valid(%four: vector<4xi32>, %two: vector<2xi32>, %barrier: !llvm.ptr<3>, %parity: i32) {
    // CHECK: tile.thread_mma_sync %{{.+}}, %{{.+}}, %{{.+}} element s8{{$}}
    %0 = tile.thread_mma_sync %four, %four, %two element s8
    // CHECK: tile.thread_poll %{{.+}}, %{{.+}}{{$}}
    tile.thread_poll %barrier, %parity
    gpu.return
  }
}

// -----

!buffer = !tile.view<tensor<16x16xf16, #tile.panels<[16, 16], [1, 16, 32]>>, "shared">
func.func private @few_columns(%sums: tensor<16x4xf32>, %b: !buffer) {
  // expected-error @below {{`acc` must be a matrix of 8 columns or more, got [16, 4]}}
  %0 = tile.warp_mma %sums, %b, %b
  return
}

// -----

!buffer = !tile.view<tensor<32x32xi8, #tile.panels<[32, 32], [1, 32, 32]>>, "shared">
func.func private @transposed_bytes(%sums: tensor<32x32xi32>, %b: !buffer) {
  // expected-error @below {{ldmatrix transposes only 16-bit elements}}
  %0 = tile.warp_mma %sums, %b, %b
  return
}

// -----

!buffer = !tile.view<tensor<8x16xf16, #tile.panels<[8, 16], [1, 16, 32]>>, "shared">
func.func private @half_an_instruction(%sums: tensor<16x16xf32>, %a: tensor<16x8xf16>, %b: !buffer) {
  // expected-error @below {{K a multiple of 32 bytes}}
  %0 = tile.warp_mma %sums, %a, %b
  return
}

// -----

gpu.module @per_thread {
  gpu.func @integer_sums_of_floats(%four: vector<4xi32>, %two: vector<2xi32>) {
    // expected-error @below {{vector<4xf32>}}
    %0 = tile.thread_mma_sync %four, %four, %two element f16
    gpu.return
  }
}
