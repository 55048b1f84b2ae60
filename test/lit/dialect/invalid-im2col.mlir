// One chunk for each rule of the ops that know of an im2col matrix.
// RUN: tileir-opt %s --split-input-file --verify-diagnostics

!images = !tile.view<tensor<?x?xf16>, "const">
!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">

func.func private @not_images(%x: !images, %stage: !buffer, %i: i64, %full: !tile.barrier) {
  // expected-error @below {{expected an array of rank 4, got 2}}
  tile.tma_im2col_load %x[%i, %i] to %stage axes [0, 1] barrier %full patches [[3, 3], [1, 1], [1, 1], [1, 1]]
  return
}

// -----

!images = !tile.view<tensor<?x?x?x?xf16>, "const">
!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">

func.func private @three_pairs(%x: !images, %stage: !buffer, %i: i64, %full: !tile.barrier) {
  // expected-error @below {{`patches` must be four pairs}}
  tile.tma_im2col_load %x[%i, %i] to %stage axes [0, 1] barrier %full patches [[3, 3], [1, 1], [1, 1]]
  return
}

// -----

!images = !tile.view<tensor<?x?x?x?xf16>, "const">
!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">

func.func private @no_taps(%x: !images, %stage: !buffer, %i: i64, %full: !tile.barrier) {
  // expected-error @below {{the kernel must be two integers from 1, got (0, 3)}}
  tile.tma_im2col_load %x[%i, %i] to %stage axes [0, 1] barrier %full patches [[0, 3], [1, 1], [1, 1], [1, 1]]
  return
}

// -----

!images = !tile.view<tensor<?x?x?x?xf16>, "const">
!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">

func.func private @long_stride(%x: !images, %stage: !buffer, %i: i64, %full: !tile.barrier) {
  // expected-error @below {{TMA's im2col mode takes at most 8}}
  tile.tma_im2col_load %x[%i, %i] to %stage axes [0, 1] barrier %full patches [[3, 3], [1, 9], [1, 1], [1, 1]]
  return
}

// -----

!images = !tile.view<tensor<?x?x?x?xf16>, "const">
!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">

func.func private @rows_of_pixels(%x: !images, %stage: !buffer, %i: i64, %full: !tile.barrier) {
  // expected-error @below {{`axes` must put the matrix's rows along the buffer's}}
  tile.tma_im2col_load %x[%i, %i] to %stage axes [1, 0] barrier %full patches [[3, 3], [1, 1], [1, 1], [1, 1]]
  return
}

// -----

!images = !tile.view<tensor<?x?x?x?xf16>, "const">
!at = tensor<8x8xi64>

func.func private @patches_without_an_origin(%x: !images, %k: !at) {
  // expected-error @below {{expected the length of `box_origin` to be 2, got 0}}
  %0 = tile.load %x[%k, %k, %k, %k] patches [[3, 3], [1, 1], [1, 1], [1, 1]] : tensor<8x8xf16>
  return
}
