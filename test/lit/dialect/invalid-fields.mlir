// The rules that every op gets from its declaration.
// RUN: tileir-opt %s --split-input-file --verify-diagnostics

!row = !tile.view<tensor<?xf32>, "const">
func.func private @missing_attribute(%row: !row) {
  // expected-error @below {{requires attribute 'axis'}}
  %0 = "tile.dim"(%row) : (!row) -> i64
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @attribute_kind(%row: !row) {
  // expected-error @below {{`axis` must be an integer, got "0"}}
  %0 = tile.dim %row axis "0"
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @wide_integer(%row: !row) {
  // expected-error @below {{`axis` must be an integer, got 0 : i128}}
  %0 = tile.dim %row axis(0 : i128)
  return
}

// -----

func.func private @flag_kind(%i: i64) {
  // expected-error @below {{`unsigned` must be true or false, got 1 : index}}
  %0 = tile.floor_div %i, %i unsigned(1 : index)
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @unknown_word(%row: !row, %i: i64) {
  // expected-error @below {{`mode` must be one of checked, reporting, unchecked, got "careful"}}
  %0 = tile.read %row[%i] mode careful : f32
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @unknown_attribute(%row: !row, %i: i64) {
  // expected-error @below {{unknown attribute `mood`}}
  %0 = tile.read %row[%i] {mood = "checked"} : f32
  return
}

// -----

func.func private @operand_count() {
  // expected-error @below {{requires a single operand}}
  %0 = "tile.dim"() {axis = 0} : () -> i64
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @operand_type(%row: !row, %n: i32) {
  // expected-error @below {{`pos` must be i64 or a tile of i64, got i32}}
  %0 = tile.read %row[%n] : f32
  return
}

// -----

func.func private @result_type() {
  // expected-error @below {{the result must be a tile of positive static shape}}
  %0 = tile.iota : tensor<0xi64>
  return
}

// -----

func.func private @huge_tile() {
  // expected-error @below {{at most 262144 elements, got tensor<1024x1024xi64>}}
  %0 = tile.iota : tensor<1024x1024xi64>
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @missing_segments(%row: !row, %i: i64) {
  // expected-error @below {{requires dense i32 array attribute 'operandSegmentSizes'}}
  %0 = "tile.window"(%row, %i, %i) : (!row, i64, i64) -> !row
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @segment_sum(%row: !row, %i: i64) {
  // expected-error @below {{operand count (3) does not match with the total size (4)}}
  %0 = "tile.window"(%row, %i, %i) {operandSegmentSizes = array<i32: 1, 1, 2>} : (!row, i64, i64) -> !row
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @negative_segment(%row: !row, %i: i64) {
  // expected-error @below {{cannot have negative elements}}
  %0 = "tile.window"(%row, %i, %i) {operandSegmentSizes = array<i32: 1, 3, -1>} : (!row, i64, i64) -> !row
  return
}

// -----

func.func private @unknown_op(%t: tensor<8xf32>) {
  // expected-error @below {{unregistered operation 'tile.transpose'}}
  %0 = "tile.transpose"(%t) : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func private @segment_of_a_single_operand(%i: i64) {
  // expected-error @below {{gives 1 to each operand that is neither optional nor a list}}
  %0 = "tile.window"(%i) {operandSegmentSizes = array<i32: 0, 1, 0>} : (i64) -> !tile.view<tensor<f32>, "const">
  return
}

// -----

func.func private @types_of_a_list(%m: !tile.view<tensor<?x?xf32>, "const">, %i: i64, %at: tensor<8xi64>) {
  // expected-error @below {{all of `pos` must have one type, got i64 and tensor<8xi64>}}
  %0 = tile.read %m[%i, %at] : tensor<8xf32>
  return
}
