// Every access, and every op that drives the hardware by hand, prints and parses back.
// RUN: tileir-opt %s --split-input-file | tileir-opt --split-input-file | FileCheck %s

!view = !tile.view<tensor<?xi32>, "mut">

// CHECK-LABEL: @accesses
// CHECK: "tile.read"{{.*}}mode = "reporting"
// CHECK: "tile.read_masked"
// CHECK: "tile.in_bounds"{{.*}}-> tensor<8xi1>
// CHECK: "tile.atomic"{{.*}}kind = "cas", {{.*}}order = "acq_rel"
// CHECK: "tile.write"{{.*}}mode = "unchecked"
func.func @accesses(%x: !view, %i: i64, %fill: i32) {
  %at = "tile.iota"() : () -> tensor<8xi64>
  %0 = "tile.read"(%x, %i) {mode = "reporting"} : (!view, i64) -> tensor<8xi32>
  %1 = "tile.read_masked"(%x, %fill, %at) : (!view, i32, tensor<8xi64>) -> tensor<8xi32>
  %2 = "tile.in_bounds"(%x, %at) : (!view, tensor<8xi64>) -> tensor<8xi1>
  %3 = "tile.atomic"(%x, %0, %i, %1) {kind = "cas", order = "acq_rel", operandSegmentSizes = array<i32: 1, 1, 1, 1>} : (!view, tensor<8xi32>, i64, tensor<8xi32>) -> tensor<8xi32>
  %inside = "tile.convert"(%2) : (tensor<8xi1>) -> tensor<8xi32>
  %4 = arith.addi %inside, %3 : tensor<8xi32>
  "tile.write"(%x, %4, %i) {mode = "unchecked"} : (!view, tensor<8xi32>, i64) -> ()
  return
}

// -----

#dense = {align = 16, unit_axis = 1, whole_vectors = true, forward = true, nonempty = true, small = true}
!view = !tile.view<tensor<?x?xf16>, "mut">
!buffer = !tile.view<tensor<8x64xf16>, "shared">

// CHECK-LABEL: @hardware
// CHECK: "tile.shared"{{.*}}-> !tile.view<tensor<8x64xf16>, "shared">
// CHECK: "tile.new_barrier"() {arrivals = 2 : i64} : () -> !tile.barrier
// CHECK: "tile.tensor_map_load"
// CHECK: "tile.arrive"
// CHECK: "tile.wait"
// CHECK: "tile.tensor_map_store"
// CHECK: "tile.store_wait"()
// CHECK: "tile.free"
func.func @hardware(%x: !view {tile.facts = #dense}, %i: i64) attributes {tile.options = {warps = 2}} {
  %stage = "tile.shared"() : () -> !buffer
  %ready = "tile.new_barrier"() {arrivals = 2} : () -> !tile.barrier
  "tile.tensor_map_load"(%x, %ready, %stage, %i, %i) : (!view, !tile.barrier, !buffer, i64, i64) -> ()
  "tile.arrive"(%ready) : (!tile.barrier) -> ()
  "tile.wait"(%ready) : (!tile.barrier) -> ()
  "tile.tensor_map_store"(%x, %stage, %i, %i) : (!view, !buffer, i64, i64) -> ()
  "tile.store_wait"() : () -> ()
  "tile.free"(%stage) : (!buffer) -> ()
  return
}

// -----

!view = !tile.view<tensor<?xi32>, "mut">

// CHECK-LABEL: @masks
// CHECK: "tile.masked"
// CHECK: "tile.read"{{.*}}cache = "streaming"
// CHECK: "tile.assert"{{.*}}pieces = ["at ", ""]
func.func @masks(%x: !view, %i: i64, %keep: i1) {
  %kept = "tile.masked"(%x, %keep) : (!view, i1) -> !view
  %0 = "tile.read"(%kept, %i) {cache = "streaming"} : (!view, i64) -> tensor<8xi32>
  "tile.assert"(%keep, %i) {pieces = ["at ", ""], kinds = ["signed"]} : (i1, i64) -> ()
  return
}
