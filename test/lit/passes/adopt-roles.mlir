// RUN: tileir-opt %s --split-input-file --verify-diagnostics --tile-adopt-roles | filecheck %s

// The ring stays outside. The consumers take over the rest, and the producer computes again what it needs.
// CHECK-LABEL: @prologue
// CHECK-SAME: tile.schedule = {producer_warps = 4 : i64, warps = 4 : i64}
// CHECK: "tile.new_pipe"() {{.*}}fixed = true
// CHECK-NEXT: "tile.is_producer"
// CHECK-NEXT: scf.if
// CHECK-NEXT: "tile.block_id"
// CHECK-NOT: tile.print
// CHECK: "tile.fill"
// CHECK-NEXT: } else {
// CHECK-NEXT: "tile.block_id"
// CHECK-NEXT: "tile.print"
// CHECK-NEXT: "tile.receive"
!buffer = !tile.view<tensor<8x16xi64, #tile.panels<[8, 16], [1, 16, 128]>>, "shared">
func.func @prologue() attributes {tile.by_hand = {warpgroups = 1}} {
  %id = "tile.block_id"() {axis = 0} : () -> i64
  "tile.print"(%id) {pieces = ["", ""], kinds = ["signed"]} : (i64) -> ()
  %ring = "tile.new_pipe"() {buffers = [!buffer], stages = 2} : () -> !tile.pipe
  %producing = "tile.is_producer"() : () -> i1
  scf.if %producing {
    %tile = "tile.broadcast"(%id) : (i64) -> tensor<8x16xi64>
    %full = "tile.acquire"(%ring) : (!tile.pipe) -> !tile.barrier
    %stage = "tile.stage"(%ring) {index = 0} : (!tile.pipe) -> !buffer
    "tile.fill"(%stage, %tile, %full) : (!buffer, tensor<8x16xi64>, !tile.barrier) -> ()
  } else {
    "tile.receive"(%ring) : (!tile.pipe) -> ()
    "tile.release"(%ring) : (!tile.pipe) -> ()
  }
  return
}

// -----

!buffer = !tile.view<tensor<8x16xi64, #tile.panels<[8, 16], [1, 16, 128]>>, "shared">
func.func @unfilled_stage() attributes {tile.by_hand = {}} {
  %ring = "tile.new_pipe"() {buffers = [!buffer], stages = 2} : () -> !tile.pipe
  %producing = "tile.is_producer"() : () -> i1
  scf.if %producing {
    // expected-error @below {{one tile.fill of each of the stage's buffers}}
    %full = "tile.acquire"(%ring) : (!tile.pipe) -> !tile.barrier
  } else {
    "tile.receive"(%ring) : (!tile.pipe) -> ()
    "tile.release"(%ring) : (!tile.pipe) -> ()
  }
  return
}

// -----

!buffer = !tile.view<tensor<8x16xi64, #tile.panels<[8, 16], [1, 16, 128]>>, "shared">
func.func @no_roles() attributes {tile.by_hand = {}} {
  %ring = "tile.new_pipe"() {buffers = [!buffer], stages = 2} : () -> !tile.pipe
  // expected-error @below {{a ring needs a producer}}
  "tile.receive"(%ring) : (!tile.pipe) -> ()
  return
}

// -----

!buffer = !tile.view<tensor<8x16xi64, #tile.panels<[8, 16], [1, 16, 128]>>, "shared">
func.func @unknown_buffer() attributes {tile.by_hand = {}} {
  // expected-error @below {{`common` must name some of the 1 buffers, got [1]}}
  %ring = "tile.new_pipe"() {buffers = [!buffer], stages = 2, common = [1]} : () -> !tile.pipe
  return
}

// -----

// expected-error @below {{too many registers}}
func.func @over_budget() attributes {tile.by_hand = {registers = [48, 232]}} {
  return
}
