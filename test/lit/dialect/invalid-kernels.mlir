// One chunk for each rule of a module, a kernel and the types in it.
// RUN: tileir-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{this is tile IR of version 2}}
module attributes {tile.version = 2} {
}

// -----

// expected-error @below {{tile.block_id: it must be in a func.func}}
%0 = tile.block_id axis 0

// -----

// expected-error @below {{a kernel has one block and no results}}
func.func @result(%i: i64) -> i64 {
  return %i : i64
}

// -----

// expected-error @below {{a kernel has one block and no results}}
func.func @two_blocks() {
  return
^other:
  return
}

// -----

// expected-error @below {{argument 0 must be a scalar or a const or mut view, got tensor<8xf32>}}
func.func @tile_argument(%t: tensor<8xf32>) {
  return
}

// -----

!buffer = !tile.view<tensor<8xf32>, "shared">
// expected-error @below {{argument 0 must be a scalar or a const or mut view}}
func.func @shared_argument(%x: !buffer) {
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
// expected-error @below {{`tile.facts` is a dictionary of align (an integer)}}
func.func @unknown_fact(%x: !row {tile.facts = {aligned = 16}}) {
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
// expected-error @below {{argument 0 has facts that cannot hold}}
func.func @unit_axis(%x: !row {tile.facts = {unit_axis = 1}}) {
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
// expected-error @below {{argument 0 has facts that cannot hold}}
func.func @alignment(%x: !row {tile.facts = {align = 12}}) {
  return
}

// -----

// expected-error @below {{argument 0 has facts that cannot hold}}
func.func @divisor(%i: i64 {tile.facts = {divisor = 0}}) {
  return
}

// -----

// expected-error @below {{the option `warps` must be one of [1, 2, 4, 8, 16, 32], got 3}}
func.func @warps() attributes {tile.options = {warps = 3}} {
  return
}

// -----

// expected-error @below {{the option `stages` must be one of}}
func.func @stages() attributes {tile.options = {stages = 0}} {
  return
}

// -----

// expected-error @below {{the option `cluster` must be one of}}
func.func @cluster() attributes {tile.options = {cluster = 3}} {
  return
}

// -----

// expected-error @below {{the option `target` must be one of}}
func.func @target() attributes {tile.options = {target = "sm_10"}} {
  return
}

// -----

// expected-error @below {{the hardware cannot run this `tile.schedule`}}
func.func @schedule() attributes {tile.schedule = {warps = 32, producer_warps = 4}} {
  return
}

// -----

func.func @vector() {
  // expected-error @below {{a value must be a view, a scalar or a tile}}
  %0 = arith.constant dense<0> : vector<4xi32>
  return
}

// -----

func.func @odd_width() {
  // expected-error @below {{got tensor<8xi7>}}
  %0 = arith.constant dense<0> : tensor<8xi7>
  return
}

// -----

func.func @register_layout() {
  // expected-error @below {{a value must be a view, a scalar or a tile}}
  %0 = arith.constant dense<0> : tensor<8xi32, #tile.registers<[[0, 0]], [], []>>
  return
}

// -----

func.func @shared_layout() {
  // expected-error @below {{a layout must be a shared buffer's, and cover it}}
  %0 = tile.shared : !tile.view<tensor<128x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
  return
}

// -----

func.func @no_terminator() {
  // expected-error @below {{the block must end in a terminator}}
  %0 = arith.constant 0 : i64
}
