// One chunk for each rule of the accesses, and of the hardware that a program drives by hand.
// RUN: tileir-opt %s --split-input-file --verify-diagnostics

!matrix = !tile.view<tensor<?x?xf32>, "const">
func.func private @position_count(%matrix: !matrix, %i: i64) {
  // expected-error @below {{expected the length of `pos` to be 2, got 1}}
  %0 = "tile.read"(%matrix, %i) : (!matrix, i64) -> f32
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @element(%row: !row, %i: i64) {
  // expected-error @below {{expected the element f32, got f16}}
  %0 = "tile.read"(%row, %i) : (!row, i64) -> f16
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @tile_rank(%row: !row, %i: i64) {
  // expected-error @below {{a tile of rank 2 exceeds the view's rank 1}}
  %0 = "tile.read"(%row, %i) : (!row, i64) -> tensor<8x8xf32>
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @gather_shape(%row: !row, %k: tensor<8xi64>) {
  // expected-error @below {{expected positions of shape (4,), got (8,)}}
  %0 = "tile.read"(%row, %k) : (!row, tensor<8xi64>) -> tensor<4xf32>
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @fill(%row: !row, %h: f16, %i: i64) {
  // expected-error @below {{expected a fill of type f32, got f16}}
  %0 = "tile.read_masked"(%row, %h, %i) : (!row, f16, i64) -> tensor<8xf32>
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @read_only(%row: !row, %t: tensor<8xf32>, %i: i64) {
  // expected-error @below {{tile.write: the view is read-only}}
  "tile.write"(%row, %t, %i) : (!row, tensor<8xf32>, i64) -> ()
  return
}

// -----

!out = !tile.view<tensor<?xf32>, "mut">
func.func private @atomic_result(%out: !out, %t: tensor<8xf32>, %i: i64) {
  // expected-error @below {{expected a result of type tensor<8xf32>, got f32}}
  %0 = "tile.atomic"(%out, %t, %i) {kind = "add", operandSegmentSizes = array<i32: 1, 1, 1, 0>} : (!out, tensor<8xf32>, i64) -> f32
  return
}

// -----

!bytes = !tile.view<tensor<?xf8E4M3FN>, "mut">
func.func private @atomic_element(%bytes: !bytes, %e: tensor<8xf8E4M3FN>, %i: i64) {
  // expected-error @below {{there are no atomics on e4m3}}
  %0 = "tile.atomic"(%bytes, %e, %i) {kind = "add", operandSegmentSizes = array<i32: 1, 1, 1, 0>} : (!bytes, tensor<8xf8E4M3FN>, i64) -> tensor<8xf8E4M3FN>
  return
}

// -----

!out = !tile.view<tensor<?xf32>, "mut">
func.func private @cas_alone(%out: !out, %s: f32, %i: i64) {
  // expected-error @below {{expected `expected` to have the type f32, got None}}
  %0 = "tile.atomic"(%out, %s, %i) {kind = "cas", operandSegmentSizes = array<i32: 1, 1, 1, 0>} : (!out, f32, i64) -> f32
  return
}

// -----

!matrix = !tile.view<tensor<?x?xf32>, "const">
func.func private @in_bounds_count(%matrix: !matrix, %i: i64) {
  // expected-error @below {{expected the length of `pos` to be 2, got 1}}
  %0 = "tile.in_bounds"(%matrix, %i) : (!matrix, i64) -> i1
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @in_bounds_shape(%row: !row, %k: tensor<8xi64>) {
  // expected-error @below {{expected a result of shape (8,), got ()}}
  %0 = "tile.in_bounds"(%row, %k) : (!row, tensor<8xi64>) -> i1
  return
}

// -----

func.func private @dynamic_buffer() {
  // expected-error @below {{the result must be a shared buffer of static, positive shape}}
  %0 = "tile.shared"() : () -> !tile.view<tensor<?xf32>, "shared">
  return
}

// -----

!buffer = !tile.view<tensor<8xf32>, "shared">
func.func private @offset() {
  // expected-error @below {{`offset` must be from 0 to}}
  %0 = "tile.shared"() {offset = -16} : () -> !buffer
  return
}

// -----

func.func private @arrivals() {
  // expected-error @below {{`arrivals` must be from 1 to 1048575, got 0}}
  %0 = "tile.new_barrier"() {arrivals = 0} : () -> !tile.barrier
  return
}

// -----

!matrix = !tile.view<tensor<?x?xf32>, "const">
!buffer = !tile.view<tensor<8xf32>, "shared">
func.func private @copy_position(%matrix: !matrix, %ready: !tile.barrier, %buffer: !buffer, %i: i64) {
  // expected-error @below {{expected the length of `pos` to be 2, got 1}}
  "tile.tensor_map_load"(%matrix, %ready, %buffer, %i) : (!matrix, !tile.barrier, !buffer, i64) -> ()
  return
}

// -----

!ints = !tile.view<tensor<?xi32>, "const">
!buffer = !tile.view<tensor<8xf32>, "shared">
func.func private @copy_element(%ints: !ints, %ready: !tile.barrier, %buffer: !buffer, %i: i64) {
  // expected-error @below {{expected a buffer of i32, got f32}}
  "tile.tensor_map_load"(%ints, %ready, %buffer, %i) : (!ints, !tile.barrier, !buffer, i64) -> ()
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">
func.func private @copy_shape(%row: !row, %ready: !tile.barrier, %out: !out, %i: i64) {
  // expected-error @below {{the buffer must have a static, positive shape}}
  "tile.tensor_map_load"(%row, %ready, %out, %i) : (!row, !tile.barrier, !out, i64) -> ()
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!square = !tile.view<tensor<8x8xf32>, "shared">
func.func private @copy_rank(%row: !row, %ready: !tile.barrier, %square: !square, %i: i64) {
  // expected-error @below {{a buffer of rank 2 exceeds the view's rank 1}}
  "tile.tensor_map_load"(%row, %ready, %square, %i) : (!row, !tile.barrier, !square, i64) -> ()
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!buffer = !tile.view<tensor<8xf32>, "shared">
func.func private @copy_destination(%row: !row, %buffer: !buffer, %i: i64) {
  // expected-error @below {{the destination is read-only}}
  "tile.tensor_map_store"(%row, %buffer, %i) : (!row, !buffer, i64) -> ()
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @mask_shape(%row: !row, %mask: tensor<4xi1>, %i: i64) {
  %kept = "tile.masked"(%row, %mask) : (!row, tensor<4xi1>) -> !row
  // expected-error @below {{expected a mask of shape (8,), got (4,)}}
  %0 = "tile.read"(%kept, %i) : (!row, i64) -> tensor<8xf32>
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @mask_user(%row: !row, %mask: i1) {
  // expected-error @below {{only a read, a write or an atomic can use the result}}
  %kept = "tile.masked"(%row, %mask) : (!row, i1) -> !row
  %0 = "tile.dim"(%kept) {axis = 0} : (!row) -> i64
  return
}
