// One chunk for each rule of the accesses, and of the hardware that a program drives by hand.
// RUN: tileir-opt %s --split-input-file --verify-diagnostics

!matrix = !tile.view<tensor<?x?xf32>, "const">
func.func private @position_count(%matrix: !matrix, %i: i64) {
  // expected-error @below {{expected the length of `pos` to be 2, got 1}}
  %0 = tile.read %matrix[%i] : f32
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @element(%row: !row, %i: i64) {
  // expected-error @below {{expected the element f32, got f16}}
  %0 = tile.read %row[%i] : f16
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @tile_rank(%row: !row, %i: i64) {
  // expected-error @below {{a tile of rank 2 exceeds the view's rank 1}}
  %0 = tile.read %row[%i] : tensor<8x8xf32>
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @gather_shape(%row: !row, %k: tensor<8xi64>) {
  // expected-error @below {{expected positions of shape (4,), got (8,)}}
  %0 = tile.read %row[%k] : tensor<4xf32>
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @fill(%row: !row, %h: f16, %i: i64) {
  // expected-error @below {{expected a fill of type f32, got f16}}
  %0 = tile.read_masked %row[%i] fill %h : tensor<8xf32>
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @read_only(%row: !row, %t: tensor<8xf32>, %i: i64) {
  // expected-error @below {{tile.write: the view is read-only}}
  tile.write %row[%i], %t
  return
}

// -----

!out = !tile.view<tensor<?xf32>, "mut">
func.func private @atomic_result(%out: !out, %t: tensor<8xf32>, %i: i64) {
  // expected-error @below {{expected a result of type tensor<8xf32>, got f32}}
  %0 = tile.atomic add %out[%i], %t : f32
  return
}

// -----

!bytes = !tile.view<tensor<?xf8E4M3FN>, "mut">
func.func private @atomic_element(%bytes: !bytes, %e: tensor<8xf8E4M3FN>, %i: i64) {
  // expected-error @below {{there are no atomics on e4m3}}
  %0 = tile.atomic add %bytes[%i], %e
  return
}

// -----

!out = !tile.view<tensor<?xf32>, "mut">
func.func private @cas_alone(%out: !out, %s: f32, %i: i64) {
  // expected-error @below {{expected `expected` to have the type f32, got None}}
  %0 = tile.atomic cas %out[%i], %s
  return
}

// -----

!matrix = !tile.view<tensor<?x?xf32>, "const">
func.func private @in_bounds_count(%matrix: !matrix, %i: i64) {
  // expected-error @below {{expected the length of `pos` to be 2, got 1}}
  %0 = tile.in_bounds %matrix[%i] : i1
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @in_bounds_shape(%row: !row, %k: tensor<8xi64>) {
  // expected-error @below {{expected a result of shape (8,), got ()}}
  %0 = tile.in_bounds %row[%k] : i1
  return
}

// -----

func.func private @dynamic_buffer() {
  // expected-error @below {{the result must be a shared buffer of static, positive shape}}
  %0 = tile.shared : !tile.view<tensor<?xf32>, "shared">
  return
}

// -----

!buffer = !tile.view<tensor<8xf32>, "shared">
func.func private @offset() {
  // expected-error @below {{`offset` must be from 0 to}}
  %0 = tile.shared offset -16 : !buffer
  return
}

// -----

func.func private @arrivals() {
  // expected-error @below {{`arrivals` must be from 1 to 1048575, got 0}}
  %0 = tile.new_barrier arrivals 0
  return
}

// -----

!matrix = !tile.view<tensor<?x?xf32>, "const">
!buffer = !tile.view<tensor<8xf32>, "shared">
func.func private @copy_position(%matrix: !matrix, %ready: !tile.barrier, %buffer: !buffer, %i: i64) {
  // expected-error @below {{expected the length of `pos` to be 2, got 1}}
  tile.tensor_map_load %matrix[%i] to %buffer barrier %ready
  return
}

// -----

!ints = !tile.view<tensor<?xi32>, "const">
!buffer = !tile.view<tensor<8xf32>, "shared">
func.func private @copy_element(%ints: !ints, %ready: !tile.barrier, %buffer: !buffer, %i: i64) {
  // expected-error @below {{expected a buffer of i32, got f32}}
  tile.tensor_map_load %ints[%i] to %buffer barrier %ready
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">
func.func private @copy_shape(%row: !row, %ready: !tile.barrier, %out: !out, %i: i64) {
  // expected-error @below {{the buffer must have a static, positive shape}}
  tile.tensor_map_load %row[%i] to %out barrier %ready
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!square = !tile.view<tensor<8x8xf32>, "shared">
func.func private @copy_rank(%row: !row, %ready: !tile.barrier, %square: !square, %i: i64) {
  // expected-error @below {{a buffer of rank 2 exceeds the view's rank 1}}
  tile.tensor_map_load %row[%i] to %square barrier %ready
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!buffer = !tile.view<tensor<8xf32>, "shared">
func.func private @copy_destination(%row: !row, %buffer: !buffer, %i: i64) {
  // expected-error @below {{the destination is read-only}}
  tile.tensor_map_store %buffer to %row[%i]
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @mask_shape(%row: !row, %mask: tensor<4xi1>, %i: i64) {
  %kept = tile.masked %row, %mask
  // expected-error @below {{expected a mask of shape (8,), got (4,)}}
  %0 = tile.read %kept[%i] : tensor<8xf32>
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @mask_user(%row: !row, %mask: i1) {
  // expected-error @below {{only a read, a write or an atomic can use the result}}
  %kept = tile.masked %row, %mask
  %0 = tile.dim %kept axis 0
  return
}
