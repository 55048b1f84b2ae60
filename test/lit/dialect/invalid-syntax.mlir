// RUN: tileir-opt %s --split-input-file --verify-diagnostics

func.func private @undefined(%t: tensor<8xf32>) {
  // expected-error @below {{use of undeclared SSA value name '%u'}}
  %0 = tile.reshape %u : tensor<2x4xf32>
  return
}

// -----

func.func private @result_number(%t: tensor<8xf32>) {
  %0 = tile.reshape %t : tensor<2x4xf32>
  // expected-error @below {{use of undeclared SSA value name '%0'}}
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
