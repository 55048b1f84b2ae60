// RUN: tileir-opt %s --split-input-file --verify-diagnostics --tile-allocate-shared | FileCheck %s

// 128 x 128 x 4 = 65536 bytes.
!buffer = !tile.view<tensor<128x128xf32, #tile.panels<[128, 128], [1, 32, 128]>>, "shared">

// The third buffer takes the freed bytes of the first.
// CHECK-LABEL: @reuse
// CHECK-SAME: shared_bytes = 131072
// CHECK-NEXT: tile.shared offset [[FIRST:[0-9]+]] :
// CHECK-NEXT: tile.shared
// CHECK-NEXT: tile.shared offset [[FIRST]] :
// CHECK-NEXT: return
func.func @reuse() {
  %0 = tile.shared : !buffer
  %1 = tile.shared : !buffer
  tile.free %0
  %2 = tile.shared : !buffer
  return
}

// Three of these fit Hopper's 227 KiB.
// CHECK-LABEL: @as_many_stages_as_fit
// CHECK: tile.new_pipe {{.*}} stages 3 offset
func.func @as_many_stages_as_fit() {
  %0 = tile.new_pipe buffers [!buffer] stages 8
  return
}

// -----

!buffer = !tile.view<tensor<128x128xf32, #tile.panels<[128, 128], [1, 32, 128]>>, "shared">

func.func @too_many_fixed_stages() {
  // expected-error @below {{4 stages of f32[128, 128]}}
  %0 = tile.new_pipe buffers [!buffer] stages 4 fixed
  return
}

// -----

!small = !tile.view<tensor<128x128xf32, #tile.panels<[128, 128], [1, 32, 128]>>, "shared">
!large = !tile.view<tensor<384x128xf32, #tile.panels<[384, 128], [1, 32, 128]>>, "shared">

// The error is at the largest buffer, and lists them all.
func.func @too_much() {
  %0 = tile.shared : !small
  // expected-error-re @below {{needs 262144 bytes of shared memory, and the limit is 232448{{.*\n.*}}65536 bytes{{\n.*}}196608 bytes}}
  %1 = tile.shared : !large
  return
}
