// RUN: tileir-opt %s --split-input-file --verify-diagnostics --tile-check-products | FileCheck %s

// A wait that leaves one product running covers the one before it.
// CHECK-LABEL: @older
!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func @older() attributes {tile.by_hand = {}} {
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %x = tile.shared : !buffer
  %first = tile.new_accumulator %zero
  %second = tile.new_accumulator %zero
  tile.mma %first, %x, %x k [0, 64]
  tile.mma %second, %x, %x k [0, 64]
  tile.mma_wait pending 1
  %sums = tile.accumulated %first : tensor<64x64xf32>
  tile.mma_wait
  return
}

// -----

!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func @next_trip(%n: i64) attributes {tile.by_hand = {}} {
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %one = arith.constant 1 : i64
  %x = tile.shared : !buffer
  scf.for %i = %one to %n step %one : i64 {
    // expected-error @below {{the next trip makes this accumulator again}}
    %sums = tile.new_accumulator %zero
    tile.mma %sums, %x, %x k [0, 64]
  }
  tile.mma_wait
  return
}

// -----

!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func @freed() attributes {tile.by_hand = {}} {
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %x = tile.shared : !buffer
  %sums = tile.new_accumulator %zero
  tile.mma %sums, %x, %x k [0, 64]
  // expected-error @below {{the buffer is freed}}
  tile.free %x
  tile.mma_wait
  return
}
