// RUN: tileir-opt %s --tile-add-notes | FileCheck %s

!buffer = !tile.view<tensor<32xf32, #tile.panels<[32], [0, 32, 0]>>, "shared">

// CHECK-LABEL: @assumption
// CHECK-NEXT: tile.check_multiple %n multiple_of 8
func.func @assumption(%n: i64) {
  %aligned = tile.assume %n multiple_of 8
  return
}

// What the user did not name goes by its line.
// CHECK-LABEL: @names
// CHECK: tile.note_buffer label "stage" offset 0 holds [!tile.view<tensor<32xf32,
// CHECK: tile.note_buffer label "<barrier at add-notes.mlir:[[#@LINE+3]]>" offset 128
func.func @names() {
  %stage = tile.shared purpose "stage" offset 0 : !buffer
  %ready = tile.new_barrier offset 128
  return
}

// CHECK-LABEL: @ring_by_hand
// CHECK: tile.note_stage offset 256{{$}}
// CHECK-NEXT: tile.acquire
// CHECK-NEXT: tile.note_stage offset 256 received
// CHECK-NEXT: tile.receive
func.func @ring_by_hand() attributes {tile.by_hand = {}} {
  %ring = tile.new_pipe buffers [!buffer] stages 2 offset 256
  %full = tile.acquire %ring
  tile.receive %ring
  return
}
