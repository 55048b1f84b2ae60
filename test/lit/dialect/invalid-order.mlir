// The rules of the ops that order, pick or count.
// RUN: tileir-opt %s --split-input-file --verify-diagnostics

func.func private @float_words(%t: tensor<8xf32>) {
  // expected-error @below {{words of i32, got f32}}
  %0 = tile.sort %t axis 0
  return
}

// -----

func.func private @too_many(%t: tensor<8xi32>) {
  // expected-error @below {{cannot keep 9 of 8 keys}}
  %0 = tile.sort %t axis 0 : tensor<9xi32>
  return
}

// -----

func.func private @other_axis(%t: tensor<2x8xi32>) {
  // expected-error @below {{may differ only on axis 1}}
  %0 = tile.sort %t axis 1 : tensor<1x8xi32>
  return
}

// -----

func.func private @share(%t: tensor<8xi32>) {
  // expected-error @below {{each of 2 runs must keep a power of two up to 4, got 6 in all}}
  %0 = tile.sort %t axis 0 segment 4 : tensor<6xi32>
  return
}

// -----

func.func private @bits(%t: tensor<8xi32>) {
  // expected-error @below {{an extent of 8 does not have all of the bits [3]}}
  %0 = tile.compare_exchange %t axis 0 bits [3]
  return
}

// -----

func.func private @narrow_indices(%t: tensor<8xi32>) {
  // expected-error @below {{indices of i64, got i32}}
  %0 = tile.gather %t, %t axis 0 : tensor<8xi32>
  return
}

// -----

func.func private @float_bins(%t: tensor<8xf32>) {
  // expected-error @below {{must be a tile of i32 or i64, got f32}}
  %0 = tile.bincount %t : tensor<4xi32>
  return
}
