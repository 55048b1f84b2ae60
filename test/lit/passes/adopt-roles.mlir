// RUN: tileir-opt %s --split-input-file --verify-diagnostics --tile-adopt-roles | FileCheck %s

// The ring stays outside. The consumers take over the rest, and the producer computes again what it needs.
// CHECK-LABEL: @prologue
// CHECK-SAME: tile.schedule = {producer_warps = 4 : i64, warps = 4 : i64}
// CHECK: tile.new_pipe {{.*}} fixed
// CHECK-NEXT: tile.is_producer
// CHECK-NEXT: scf.if
// CHECK-NEXT: tile.block_id
// CHECK-NOT: tile.print
// CHECK: tile.fill
// CHECK-NEXT: } else {
// CHECK-NEXT: tile.block_id
// CHECK-NEXT: tile.print
// CHECK-NEXT: tile.receive
!buffer = !tile.view<tensor<8x16xi64, #tile.panels<[8, 16], [1, 16, 128]>>, "shared">
func.func @prologue() attributes {tile.by_hand = {warpgroups = 1}} {
  %id = tile.block_id axis 0
  tile.print ["", ""] values [%id] kinds [signed]
  %ring = tile.new_pipe buffers [!buffer] stages 2
  %producing = tile.is_producer
  scf.if %producing {
    %tile = tile.broadcast %id : tensor<8x16xi64>
    %full = tile.acquire %ring
    %stage = tile.stage %ring index 0 : !buffer
    tile.fill %stage, %tile barrier %full
  } else {
    tile.receive %ring
    tile.release %ring
  }
  return
}

// -----

!buffer = !tile.view<tensor<8x16xi64, #tile.panels<[8, 16], [1, 16, 128]>>, "shared">
func.func @unfilled_stage() attributes {tile.by_hand = {}} {
  %ring = tile.new_pipe buffers [!buffer] stages 2
  %producing = tile.is_producer
  scf.if %producing {
    // expected-error @below {{one tile.fill of each of the stage's buffers}}
    %full = tile.acquire %ring
  } else {
    tile.receive %ring
    tile.release %ring
  }
  return
}

// -----

!buffer = !tile.view<tensor<8x16xi64, #tile.panels<[8, 16], [1, 16, 128]>>, "shared">
func.func @no_roles() attributes {tile.by_hand = {}} {
  %ring = tile.new_pipe buffers [!buffer] stages 2
  // expected-error @below {{a ring needs a producer}}
  tile.receive %ring
  return
}

// -----

!buffer = !tile.view<tensor<8x16xi64, #tile.panels<[8, 16], [1, 16, 128]>>, "shared">
func.func @unknown_buffer() attributes {tile.by_hand = {}} {
  // expected-error @below {{`common` must name some of the 1 buffers, got [1]}}
  %ring = tile.new_pipe buffers [!buffer] stages 2 common [1]
  return
}

// -----

// expected-error @below {{too many registers}}
func.func @over_budget() attributes {tile.by_hand = {registers = [48, 232]}} {
  return
}
