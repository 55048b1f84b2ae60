// RUN: tileir-opt %s --split-input-file --verify-diagnostics

func.func private @undefined(%t: tensor<8xf32>) {
  // expected-error @below {{use of undeclared SSA value name '%u'}}
  %0 = tile.reshape %u : tensor<2x4xf32>
  return
}

// -----

func.func private @result_number(%t: tensor<8xf32>) {
  %0 = tile.reshape %t : tensor<2x4xf32>
  // expected-error @below {{use of undeclared SSA value name '%0#1'}}
  %1 = tile.reshape %0#1 : tensor<8xf32>
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @missing_clause(%row: !row, %i: i64) {
  // expected-error @below {{expected 'shape'}}
  %0 = tile.window %row origin [%i] : !row
  return
}

// -----

func.func private @repeated_clause(%i: i64) {
  // expected-error @below {{`unsigned` clause can appear at most once}}
  %0 = tile.floor_div %i, %i unsigned unsigned
  return
}

// -----

func.func private @clause_and_attribute(%i: i64) {
  // expected-error @below {{attribute 'unsigned' occurs more than once}}
  %0 = tile.floor_div %i, %i unsigned {unsigned = false}
  return
}

// -----

func.func private @missing_word(%t: tensor<8xf32>) {
  // expected-error @below {{expected a word}}
  %0 = tile.approximate %t
  return
}

// -----

func.func private @huge_number() {
  // expected-error @below {{integer value too large}}
  %0 = tile.block_id axis 18446744073709551616
  return
}

// -----

// expected-error @below {{a view's access must be "const", "mut" or "shared", got "write"}}
func.func private @access(!tile.view<tensor<?xf32>, "write">)

// -----

func.func private @truth_for_a_number(%row: !tile.view<tensor<?xf32>, "mut">, %i: i64, %v: f32) {
  // expected-error @below {{`axis` must be an integer, got false}}
  %0 = tile.block_id axis false
  return
}

// -----

func.func private @operands_type(%row: !tile.view<tensor<?xf32>, "mut">, %i: i64, %v: f32) {
  // expected-error @below {{tile.write takes no type here}}
  tile.write %row[%i], %v : f32
  return
}

// -----

func.func private @fixed_type(%row: !tile.view<tensor<?xf32>, "mut">, %i: i64, %v: f32) {
  // expected-error @below {{tile.block_id takes no type here}}
  %0 = tile.block_id axis 0 : i64
  return
}

// -----

func.func private @literal_position(%row: !tile.view<tensor<?xf32>, "mut">, %i: i64, %v: f32) {
  // expected-error @below {{a value belongs here, such as one from arith.constant}}
  %0 = tile.read %row[0] : f32
  return
}

// -----

func.func private @misspelt_clause(%row: !tile.view<tensor<?xf32>, "mut">, %i: i64, %v: f32) {
  // expected-error @below {{`mod` cannot stand here in tile.read. Before its type, it may have: mode, cache}}
  %0 = tile.read %row[%i] mod reporting : f32
  return
}

// -----

func.func private @late_clause(%row: !tile.view<tensor<?xf32>, "mut">, %i: i64, %v: f32) {
  // expected-error @below {{`mode` cannot stand here in tile.read}}
  %0 = tile.read %row[%i] : f32 mode reporting
  return
}

// -----

func.func private @op_of_an_earlier_pass(%row: !tile.view<tensor<?xf32>, "mut">, %i: i64, %v: f32) {
  // expected-error @below {{Start from its tile IR}}
  %0 = "tile.new_turns"() : () -> i64
  return
}
