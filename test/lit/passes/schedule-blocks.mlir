// RUN: tileir-opt %s --tile-schedule-blocks=band=22 | FileCheck %s --implicit-check-not=tile.block_id

// RUN: not tileir-opt %s --tile-schedule-blocks=band=0 2>&1 | FileCheck %s --check-prefix=BAND
// BAND: band must be from 1 to {{[0-9]+}}, got 0

!in = !tile.view<tensor<?x?xf16>, "const">
!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">

// A pipelined kernel's blocks walk the grid in bands. Neighbours along its first axis share their tile of B.
// CHECK-LABEL: @pipelined
// CHECK-SAME: tile.schedule = {cluster = 2 : i64, pairs_any_grid = true, persistent = true
// CHECK: %[[FIRST:.*]] = tile.hardware_id block{{$}}
// CHECK: %[[STEP:.*]] = tile.hardware_id blocks
// An odd number of tiles is rounded up, but only if the number of blocks is even.
// CHECK: %[[ONE_MORE:.*]] = arith.addi %[[STEP]], %c1
// CHECK: %[[IS_EVEN:.*]] = arith.andi %[[ONE_MORE]], %c1
// CHECK: %[[IDLE:.*]] = arith.andi %[[TILES:.*]], %[[IS_EVEN]]
// CHECK: %[[END:.*]] = arith.addi %[[TILES]], %[[IDLE]]
// CHECK: scf.for %{{.*}} = %[[FIRST]] to %[[END]] step %[[STEP]]
// CHECK: arith.constant 22 : i64
// CHECK: %[[SAME:.*]] = arith.cmpi eq
// CHECK: tile.acquire %{{.*}} shared %[[SAME]]
// CHECK: tile.tma_load %a[{{.*}} barrier %{{[0-9]+$}}
// CHECK: tile.tma_load %b[{{.*}} barrier %{{[0-9]+}} multicast
// The other warps walk their own tiles, and then take the stages of one that only their partner has.
// CHECK: tile.receive
// CHECK: scf.for %{{.*}} step
// CHECK: tile.receive
// CHECK-NEXT: tile.release
func.func @pipelined(%a: !in, %b: !in, %depth: i64)
    attributes {tile.options = {cluster = 2}, tile.schedule = {producer_warps = 4, warps = 4}} {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %ring = tile.new_pipe buffers [!buffer, !buffer] stages 3 arrivals 2
  %producing = tile.is_producer
  scf.if %producing {
    %x = tile.block_id axis 0
    %y = tile.block_id axis 1
    %i = arith.muli %x, %c64 : i64
    %j = arith.muli %y, %c64 : i64
    scf.for %k = %c0 to %depth step %c64 : i64 {
      %full = tile.acquire %ring
      %a_stage = tile.stage %ring index 0 : !buffer
      tile.tma_load %a[%i, %k] to %a_stage axes [0, 1] barrier %full
      %b_stage = tile.stage %ring index 1 : !buffer
      tile.tma_load %b[%k, %j] to %b_stage axes [0, 1] barrier %full
    }
  } else {
    scf.for %k = %c0 to %depth step %c64 : i64 {
      tile.receive %ring
      tile.release %ring
    }
  }
  return
}

// Any other block is the hardware's own, moved by the origin of this piece of the grid.
// CHECK-LABEL: @plain
// CHECK-DAG: tile.hardware_id origin axis 1
// CHECK-DAG: tile.hardware_id block axis 1
// CHECK: %[[ID:.*]] = arith.addi
// CHECK: tile.print {{.*}} values [%[[ID]]]
func.func @plain() {
  %id = tile.block_id axis 1
  tile.print ["", ""] values [%id] kinds [signed]
  return
}
