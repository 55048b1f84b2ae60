// RUN: tileir-opt %s --tile-plan-resources | FileCheck %s
// RUN: sed 's/stages 6/stages 6 fixed/' %s | tileir-opt --tile-plan-resources | FileCheck %s --check-prefix=FIXED

!buffer = !tile.view<tensor<192x64xf16, #tile.panels<[192, 64], [1, 64, 128]>>, "shared">

// Two stages of 24 KiB fit an SM four times, and one warp is enough for the producer.
// CHECK: tile.schedule = {blocks_per_sm = 4 : i64, producer_warps = 1 : i64, warps = 4 : i64}

// Stages that were asked for win over blocks.
// FIXED: tile.schedule = {producer_registers = 40 : i64, producer_warps = 4 : i64, warps = 4 : i64}
func.func @small_tiles() attributes {tile.schedule = {warps = 4, producer_warps = 4}} {
  %pipe = tile.new_pipe buffers [!buffer] stages 6
  %role = tile.is_producer
  scf.if %role {
    %full = tile.acquire %pipe
  } else {
    tile.receive %pipe
    tile.release %pipe
  }
  return
}
