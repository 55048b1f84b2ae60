// RUN: tileir-opt %s --tile-merge-pipes | FileCheck %s

!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">

// CHECK-LABEL: @in_turn
// CHECK-NEXT: %[[RING:.*]] = tile.new_pipe
// CHECK-NEXT: tile.receive %[[RING]]
// CHECK-NEXT: tile.release %[[RING]]
// CHECK-NEXT: tile.receive %[[RING]]
func.func @in_turn() {
  %a = tile.new_pipe buffers [!buffer] stages 2
  %b = tile.new_pipe buffers [!buffer] stages 2
  tile.receive %a
  tile.release %a
  tile.receive %b
  tile.release %b
  return
}

// CHECK-LABEL: @held_together
// CHECK-COUNT-2: tile.new_pipe
func.func @held_together() {
  %a = tile.new_pipe buffers [!buffer] stages 2
  %b = tile.new_pipe buffers [!buffer] stages 2
  tile.receive %a
  tile.receive %b
  tile.release %b
  tile.release %a
  return
}
