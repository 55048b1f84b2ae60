// Every op that the passes make prints, and parses back.
// RUN: tileir-opt %s --split-input-file | tileir-opt --split-input-file | FileCheck %s

!array = !tile.view<tensor<?xf32>, "mut">
!buffer = !tile.view<tensor<32xf32, #tile.panels<[32], [0, 32, 0]>>, "shared">
!placed = tensor<32xf32, #tile.registers<[], [[0, 0], [0, 1], [0, 2], [0, 3], [0, 4]], []>>

// CHECK-LABEL: @lanes
// CHECK-SAME: tile.schedule = {warps = 1 : i64}
// CHECK: "tile.load"{{.*}}path = "scalar"
// CHECK: "tile.refill"
// CHECK: "tile.atomic_rmw"{{.*}}kind = "add"
// CHECK: "tile.store"{{.*}}proved = true
// CHECK: "tile.report"{{.*}}message = "at {}"
// CHECK: "tile.shared"{{.*}}#tile.panels<[32], [0, 32, 0]>
// CHECK: "tile.skew"(%arg0) {axis = 0 : i64}
// CHECK: "tile.async_copy"
// CHECK: "tile.fill"
// CHECK: "tile.sync"() {fence = "shared"}
// CHECK: "tile.place"{{.*}}#tile.registers<[], {{\[\[}}0, 0], [0, 1], [0, 2], [0, 3], [0, 4]], []>
// CHECK: "tile.shuffle"
// CHECK: "tile.hardware_id"() {axis = 1 : i64, which = "origin"}
// CHECK: "tile.lag"() {staggered = true}
// CHECK: "tile.tile_id"({{.*}}) {pinned = true}
func.func @lanes(%x: !array, %fill: f32) attributes {tile.schedule = {warps = 1}} {
  %at = "tile.iota"() : () -> tensor<32xi64>
  %mask = arith.constant dense<true> : tensor<32xi1>
  %0 = "tile.load"(%x, %at, %mask) {path = "scalar", operandSegmentSizes = array<i32: 1, 1, 0, 0, 1, 0>} : (!array, tensor<32xi64>, tensor<32xi1>) -> tensor<32xf32>
  %1 = "tile.refill"(%0, %fill, %mask) {operandSegmentSizes = array<i32: 1, 1, 1, 0>} : (tensor<32xf32>, f32, tensor<32xi1>) -> tensor<32xf32>
  %2 = "tile.atomic_rmw"(%x, %1, %at) {kind = "add", operandSegmentSizes = array<i32: 1, 1, 1, 0, 0, 0>} : (!array, tensor<32xf32>, tensor<32xi64>) -> tensor<32xf32>
  "tile.store"(%x, %2, %at) {proved = true, operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>} : (!array, tensor<32xf32>, tensor<32xi64>) -> ()
  "tile.report"(%at, %mask) {message = "at {}", operandSegmentSizes = array<i32: 1, 0, 1, 0>} : (tensor<32xi64>, tensor<32xi1>) -> ()
  %buffer = "tile.shared"() {offset = 0} : () -> !buffer
  %ready = "tile.new_barrier"() {offset = 128} : () -> !tile.barrier
  %skew = "tile.skew"(%x) {axis = 0} : (!array) -> i64
  "tile.async_copy"(%x, %at, %buffer, %at, %ready) {operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 0, 0>} : (!array, tensor<32xi64>, !buffer, tensor<32xi64>, !tile.barrier) -> ()
  "tile.fill"(%buffer, %2) : (!buffer, tensor<32xf32>) -> ()
  "tile.sync"() {fence = "shared"} : () -> ()
  %ones = arith.constant dense<1.0> : tensor<32xf32>
  %3 = "tile.place"(%ones) : (tensor<32xf32>) -> !placed
  %copies = "tile.shuffle"(%3) : (!placed) -> tensor<32xf32, #tile.registers<[[0, 0]], [[], [0, 1], [0, 2], [0, 3], [0, 4]], []>>
  %4 = "tile.hardware_id"() {which = "origin", axis = 1} : () -> i64
  %6 = "tile.lag"() {staggered = true} : () -> i64
  %5 = "tile.tile_id"(%4) {pinned = true} : (i64) -> i64
  return
}

// -----

!array = !tile.view<tensor<?x?xf16>, "mut">
!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">

// CHECK-LABEL: @pipeline
// CHECK: "tile.new_pipe"{{.*}}stages = 3
// CHECK: "tile.is_producer"
// CHECK: "tile.acquire"
// CHECK: "tile.stage"
// CHECK: "tile.tma_load"{{.*}}axes = [0, 1]
// CHECK: "tile.new_accumulator"
// CHECK: "tile.receive"
// CHECK: "tile.mma"{{.*}}k = [0, 64]
// CHECK: "tile.mma_wait"
// CHECK: "tile.accumulated"
// CHECK: "tile.set_accumulator"
// CHECK: "tile.tma_store"
// CHECK: "tile.warp_store_wait"() {written = true}
// CHECK: "tile.release"
func.func @pipeline(%x: !array, %i: i64) {
  %pipe = "tile.new_pipe"() {buffers = [!buffer], stages = 3} : () -> !tile.pipe
  %role = "tile.is_producer"() : () -> i1
  scf.if %role {
    %full = "tile.acquire"(%pipe) : (!tile.pipe) -> !tile.barrier
    %stage = "tile.stage"(%pipe) {index = 0} : (!tile.pipe) -> !buffer
    "tile.tma_load"(%x, %stage, %i, %i, %full) {axes = [0, 1]} : (!array, !buffer, i64, i64, !tile.barrier) -> ()
  } else {
    %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
    %sums = "tile.new_accumulator"(%zeros) : (tensor<64x64xf32>) -> !tile.accumulator
    "tile.receive"(%pipe) : (!tile.pipe) -> ()
    %stage = "tile.stage"(%pipe) {index = 0} : (!tile.pipe) -> !buffer
    "tile.mma"(%sums, %stage, %stage) {k = [0, 64]} : (!tile.accumulator, !buffer, !buffer) -> ()
    "tile.mma_wait"() : () -> ()
    %0 = "tile.accumulated"(%sums) : (!tile.accumulator) -> tensor<64x64xf32>
    "tile.set_accumulator"(%sums, %0) : (!tile.accumulator, tensor<64x64xf32>) -> ()
    "tile.tma_store"(%x, %stage, %i, %i) {axes = [0, 1]} : (!array, !buffer, i64, i64) -> ()
    "tile.warp_store_wait"() {written = true} : () -> ()
    "tile.release"(%pipe) : (!tile.pipe) -> ()
  }
  return
}

// -----

!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
!image = !tile.view<tensor<?x?x?x?xf16>, "const">

// CHECK-LABEL: @around_products
// CHECK: "tile.new_ping_pong"
// CHECK: "tile.ping_pong_wait"
// CHECK: "tile.ping_pong_arrive"
// CHECK: "tile.field"{{.*}}bits = 4
// CHECK: "tile.tma_im2col_load"
// CHECK: "tile.warp_mma"
func.func private @around_products(%x: !image, %stage: !buffer, %ready: !tile.barrier, %sums: tensor<64x64xf32>, %word: i32, %i: i64) {
  %turns = "tile.new_ping_pong"() {offset = 0} : () -> !tile.ping_pong
  "tile.ping_pong_wait"(%turns) : (!tile.ping_pong) -> ()
  "tile.ping_pong_arrive"(%turns) : (!tile.ping_pong) -> ()
  %0 = "tile.field"(%word, %i) {bits = 4} : (i32, i64) -> i16
  "tile.tma_im2col_load"(%x, %stage, %i, %i, %ready) {axes = [0, 1], patches = [[3, 3], [1, 1], [1, 1], [1, 1]]} : (!image, !buffer, i64, i64, !tile.barrier) -> ()
  %1 = "tile.warp_mma"(%sums, %stage, %stage) : (tensor<64x64xf32>, !buffer, !buffer) -> tensor<64x64xf32>
  return
}

// -----

// CHECK-LABEL: @for_the_checker
// CHECK: "tile.note_block"
// CHECK: "tile.note_buffer"{{.*}}label = "ready"
// CHECK: "tile.check_multiple"
func.func @for_the_checker(%i: i64) {
  "tile.note_block"(%i, %i, %i) : (i64, i64, i64) -> ()
  "tile.note_buffer"() {label = "ready", offset = 0} : () -> ()
  "tile.check_multiple"(%i) {multiple_of = 8} : (i64) -> ()
  return
}

// -----

// CHECK-LABEL: @per_thread
// CHECK: "tile.thread_load_if"
// CHECK: "tile.thread_widen"{{.*}}format = "f16"
// CHECK: "tile.thread_narrow"{{.*}}format = "e4m3"
// CHECK: "tile.thread_store_if"
// CHECK: "tile.thread_atomic_if"{{.*}}element = "f16", kind = "add"
// CHECK: "tile.thread_wgmma"{{.*}}element = "bf16", n = 8
// CHECK: "tile.thread_pin"{{.*}}count = 4
// CHECK: "tile.thread_arrive_if"
// CHECK: "tile.thread_tell"() {event = "fence"}
// CHECK: "tile.thread_pair"{{.*}}kind = "mul"
// CHECK: "tile.thread_nibbles"
// CHECK: "tile.thread_poll"
// CHECK: "tile.thread_mma_sync"
gpu.module @module {
  gpu.func @per_thread(%if: i1, %at: !llvm.ptr<1>, %bits: i16, %sums: !llvm.ptr, %matrix: i64, %ready: !llvm.ptr<3>, %rank: i32) {
    %0 = "tile.thread_load_if"(%if, %at, %bits) : (i1, !llvm.ptr<1>, i16) -> i16
    %1 = "tile.thread_widen"(%0) {format = "f16"} : (i16) -> f32
    %2 = "tile.thread_narrow"(%1, %1) {format = "e4m3"} : (f32, f32) -> i16
    "tile.thread_store_if"(%if, %at, %2) : (i1, !llvm.ptr<1>, i16) -> ()
    "tile.thread_atomic_if"(%if, %at, %0) {kind = "add", element = "f16"} : (i1, !llvm.ptr<1>, i16) -> ()
    "tile.thread_wgmma"(%sums, %matrix, %matrix) {n = 8, element = "bf16"} : (!llvm.ptr, i64, i64) -> ()
    "tile.thread_pin"(%sums) {count = 4} : (!llvm.ptr) -> ()
    "tile.thread_arrive_if"(%if, %ready, %rank) : (i1, !llvm.ptr<3>, i32) -> ()
    "tile.thread_tell"() {event = "fence"} : () -> ()
    %3 = "tile.thread_pair"(%rank, %rank) {kind = "mul", format = "bf16"} : (i32, i32) -> i32
    %4, %other = "tile.thread_nibbles"(%3, %3, %rank) {flip = 8} : (i32, i32, i32) -> (i32, i32)
    "tile.thread_poll"(%ready, %4) : (!llvm.ptr<3>, i32) -> ()
    %a = arith.constant dense<0> : vector<4xi32>
    %b = arith.constant dense<0> : vector<2xi32>
    %5 = "tile.thread_mma_sync"(%a, %a, %b) {element = "s8"} : (vector<4xi32>, vector<4xi32>, vector<2xi32>) -> vector<4xi32>
    gpu.return
  }
}
