// RUN: tileir-opt %s --tile-schedule-blocks -o %t
// RUN: filecheck %s < %t
// RUN: not grep -E 'tile\.block_id' %t
// RUN: tileir-opt %S/../Inputs/matmul.mlir --tile-fold-views --tile-place-bounds --tile-choose-warps --tile-stage-dots \
// RUN:   --tile-pipeline-loops --tile-choose-paths --tile-expand-copies --tile-schedule-blocks=band=22 -o %t
// RUN: filecheck %s --check-prefix=MATMUL < %t
// RUN: not grep -E 'tile\.block_id' %t

// A pipelined kernel's blocks walk the grid in bands. Neighbours along its first axis share their tile of B.
// MATMUL: tile.schedule = {cluster = 2 : i64, persistent = true
// MATMUL: %[[FIRST:.*]] = "tile.hardware_id"() {which = "block"}
// MATMUL: %[[STEP:.*]] = "tile.hardware_id"() {which = "blocks"}
// MATMUL: scf.for %{{\w+}} = %[[FIRST]] to %{{\w+}} step %[[STEP]]
// MATMUL: arith.constant 22 : i64
// MATMUL: "tile.tma_load"(%arg0,{{((?!multicast).)*$}}
// MATMUL: "tile.tma_load"(%arg1,{{.*}}multicast = true

// Any other block is the hardware's own, moved by the origin of this piece of the grid.
// CHECK-LABEL: @plain
// CHECK-DAG: "tile.hardware_id"() {axis = 1 : i64, which = "origin"}
// CHECK-DAG: "tile.hardware_id"() {axis = 1 : i64, which = "block"}
// CHECK: %[[ID:.*]] = arith.addi
// CHECK: "tile.print"(%[[ID]])
func.func @plain() {
  %0 = "tile.block_id"() {axis = 1} : () -> i64
  "tile.print"(%0) {pieces = ["", ""], kinds = ["signed"]} : (i64) -> ()
  return
}

// RUN: not tileir-opt %s --tile-schedule-blocks=band=0 2>&1 | filecheck %s --check-prefix=BAND
// BAND: band must be from 1 to {{[0-9]+}}, got 0
