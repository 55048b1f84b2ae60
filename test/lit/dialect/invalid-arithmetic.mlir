// RUN: tileir-opt %s --split-input-file --verify-diagnostics

func.func @narrow_log_gamma(%x: f32) {
  // expected-error @below {{expected the element f64, got f32}}
  %0 = tile.log_gamma %x
  return
}

// -----

func.func @text_leaves_its_scope(%x: i32) {
  // expected-error @below {{the braces of the PTX do not match}}
  %0 = tile.inline_ptx "mov.b32 $0, 0; }" twin %x widths [32]
  return
}

// -----

func.func @operand_of_another_width(%x: i32) {
  // expected-error @below {{expected operands of}}
  %0 = tile.inline_ptx "mov.b32 $0, $1;" twin %x widths [32, 16] words [%x]
  return
}
