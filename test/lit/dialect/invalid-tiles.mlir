// One chunk for each rule of the ops on tiles and scalars.
// RUN: tileir-opt %s --split-input-file --verify-diagnostics

func.func private @grid_axis() {
  // expected-error @below {{`axis` must be 0, 1 or 2, got 3}}
  %0 = tile.block_id axis 3
  return
}

// -----

func.func @in_threads(%x: f32) {
  %t = tile.broadcast %x : tensor<8xf32>
  // expected-error @+1 {{`in_threads` takes a placed tile}}
  %0 = tile.reduce add %t axis 0 in_threads : tensor<1xf32>
  return
}

// -----

func.func private @multiple(%i: i64) {
  // expected-error @below {{`multiple_of` must be positive, got 0}}
  %0 = tile.assume %i multiple_of 0
  return
}

// -----

func.func private @print_kinds(%i: i64) {
  // expected-error @below {{expected the length of `kinds` to be 1, got 0}}
  tile.print ["", ""] values [%i]
  return
}

// -----

func.func private @print_pieces() {
  // expected-error @below {{expected the length of `pieces` to be 1, got 0}}
  tile.print []
  return
}

// -----

func.func private @mixed_operands(%i: i64, %n: i32) {
  // expected-error @below {{expected operands of type i64, got i32}}
  %0 = tile.floor_div %i, %n
  return
}

// -----

func.func private @convert_shape(%t: tensor<8xf32>) {
  // expected-error @below {{expected a result of shape (8,), got ()}}
  %0 = tile.convert %t : f16
  return
}

// -----

func.func private @iota_element() {
  // expected-error @below {{expected the element i64, got f32}}
  %0 = tile.iota : tensor<8xf32>
  return
}

// -----

func.func private @iota_axis() {
  // expected-error @below {{axis 1 is outside a tile of rank 1}}
  %0 = tile.iota axis 1 : tensor<8xi64>
  return
}

// -----

func.func private @rearranged_element(%t: tensor<8xf32>) {
  // expected-error @below {{expected the result to have the element f32, got f16}}
  %0 = tile.reshape %t : tensor<8xf16>
  return
}

// -----

func.func private @broadcast(%u: tensor<4xf32>) {
  // expected-error @below {{cannot broadcast (4,) to (8,)}}
  %0 = tile.broadcast %u : tensor<8xf32>
  return
}

// -----

func.func private @reshape(%t: tensor<8xf32>) {
  // expected-error @below {{expected the number of elements to stay 8, got 64}}
  %0 = tile.reshape %t : tensor<8x8xf32>
  return
}

// -----

func.func private @permute_axes(%sq: tensor<8x8xf32>) {
  // expected-error @below {{[1, 1] does not permute 2 axes}}
  %0 = tile.permute %sq axes [1, 1] : tensor<8x8xf32>
  return
}

// -----

func.func private @permute_shape(%w: tensor<4x8xf32>) {
  // expected-error @below {{expected a result of shape (8, 4), got (4, 8)}}
  %0 = tile.permute %w axes [1, 0] : tensor<4x8xf32>
  return
}

// -----

func.func private @slice_rank(%t: tensor<8xf32>) {
  // expected-error @below {{must all have the operand's rank 1}}
  %0 = tile.slice %t starts [0, 0] steps [1] : tensor<8xf32>
  return
}

// -----

func.func private @slice_range(%t: tensor<8xf32>) {
  // expected-error @below {{axis 0: elements 2 to 8 are outside the extent 8}}
  %0 = tile.slice %t starts [2] steps [2] : tensor<4xf32>
  return
}

// -----

func.func private @concatenate_element(%t: tensor<8xf32>, %k: tensor<8xi64>) {
  // expected-error @below {{expected the element f32, got i64}}
  %0 = tile.concatenate %t, %k axis 0 : tensor<16xf32>
  return
}

// -----

func.func private @concatenate_parts(%sq: tensor<8x8xf32>, %w: tensor<4x8xf32>) {
  // expected-error @below {{cannot join (8, 8) and (4, 8) on axis 1}}
  %0 = tile.concatenate %sq, %w axis 1 : tensor<8x16xf32>
  return
}

// -----

func.func private @concatenate_shape(%t: tensor<8xf32>, %u: tensor<4xf32>) {
  // expected-error @below {{expected a result of shape (12,), got (8,)}}
  %0 = tile.concatenate %t, %u axis 0 : tensor<8xf32>
  return
}

// -----

func.func private @extract_size(%t: tensor<8xf32>) {
  // expected-error @below {{expected the number of elements to be 1, got 8}}
  %0 = tile.extract %t : f32
  return
}

// -----

func.func private @extract_type(%one: tensor<1xf32>) {
  // expected-error @below {{expected a result of type f32, got f16}}
  %0 = tile.extract %one : f16
  return
}

// -----

func.func private @no_combination(%t: tensor<8xf32>) {
  // expected-error @below {{give either `kind` or `function`}}
  %0 = tile.reduce %t axis 0 : tensor<1xf32>
  return
}

// -----

func.func private @kind_of_two(%t: tensor<8xf32>) {
  // expected-error @below {{`kind` combines one tile, got 2}}
  %0:2 = tile.reduce add %t, %t axis 0 : tensor<1xf32>, tensor<1xf32>
  return
}

// -----

func.func private @result_count(%t: tensor<8xf32>) {
  // expected-error @below {{expected the number of results to be 1, got 0}}
  "tile.reduce"(%t) {axis = 0, kind = "add"} : (tensor<8xf32>) -> ()
  return
}

// -----

func.func private @reduce_element(%t: tensor<8xf32>) {
  // expected-error @below {{expected the result to have the element f32, got f16}}
  %0 = tile.reduce add %t axis 0 : tensor<1xf16>
  return
}

// -----

func.func private @unsigned_floats(%t: tensor<8xf32>) {
  // expected-error @below {{umax takes integers}}
  %0 = tile.reduce umax %t axis 0 : tensor<1xf32>
  return
}

// -----

func.func private @f() {
  return
}
func.func private @combining_function(%t: tensor<8xf32>) {
  // expected-error @below {{expected @f to have the type (f32, f32) -> f32}}
  %0 = tile.reduce %t axis 0 function @f : tensor<1xf32>
  return
}

// -----

func.func private @reduce_shape(%sq: tensor<8x8xf32>) {
  // expected-error @below {{expected a result of shape (8, 1), got (8,)}}
  %0 = tile.reduce add %sq axis 1 : tensor<8xf32>
  return
}

// -----

func.func private @scan_shape(%t: tensor<8xf32>) {
  // expected-error @below {{expected a result of shape (8,), got (1,)}}
  %0 = tile.scan add %t axis 0 : tensor<1xf32>
  return
}

// -----

func.func private @scan_segment(%t: tensor<8xf32>) {
  // expected-error @below {{`segment` must be a power of two, got -4}}
  %0 = tile.scan add %t axis 0 segment -4
  return
}

// -----

func.func private @dot_shapes(%sq: tensor<8x8xf32>, %w: tensor<4x8xf32>) {
  // expected-error @below {{cannot multiply (8, 8) by (4, 8)}}
  %0 = tile.dot %sq, %w, %sq
  return
}

// -----

func.func private @dot_elements(%sq: tensor<8x8xf32>, %hs: tensor<8x8xf16>) {
  // expected-error @below {{expected `b` to have the element f32, got f16}}
  %0 = tile.dot %sq, %hs, %sq
  return
}

// -----

func.func private @dot_of_bools(%ms: tensor<8x8xi1>, %sq: tensor<8x8xf32>) {
  // expected-error @below {{the operands must be numbers, got i1}}
  %0 = tile.dot %ms, %ms, %sq
  return
}

// -----

func.func private @dot_acc_shape(%w: tensor<4x8xf32>, %sq: tensor<8x8xf32>) {
  // expected-error @below {{expected `acc` to have the shape (4, 8), got (8, 8)}}
  %0 = tile.dot %w, %sq, %sq
  return
}

// -----

func.func private @dot_acc_element(%hs: tensor<8x8xf16>) {
  // expected-error @below {{expected `acc` to have the element f32, got f16}}
  %0 = tile.dot %hs, %hs, %hs
  return
}

// -----

func.func private @dot_result(%sq: tensor<8x8xf32>) {
  // expected-error @below {{expected a result of type tensor<8x8xf32>, got tensor<8xf32>}}
  %0 = tile.dot %sq, %sq, %sq : tensor<8xf32>
  return
}

// -----

func.func @sum_products(%x: f32) {
  %t = tile.broadcast %x : tensor<8xf32>
  // expected-error @+1 {{the factors must be placed tiles}}
  %0 = tile.sum_products %t, %t, %t axis 0
  return
}
