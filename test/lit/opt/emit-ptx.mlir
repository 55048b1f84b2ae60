// RUN: not tileir-opt %s --split-input-file --emit=ptx 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=ERRORS < %t

// A chunk that fails does not stop the next.
// ERRORS: emit-ptx.mlir:7:8: error: tile.is_producer is made by the passes
func.func @half_lowered() {
  %0 = tile.is_producer
  return
}

// -----

// ERRORS: error: there is no kernel to emit
func.func private @no_kernel()

// -----

// CHECK: .visible .entry tile_first
// CHECK: .visible .entry tile_second
func.func @first() {
  return
}
func.func @second() {
  return
}
