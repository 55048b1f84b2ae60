// RUN: tileir-opt %s --tile-balance-arrivals | filecheck %s

// One fill is a TMA load and the other is by threads. Each gains the other's arrivals: 1 + 128.
// CHECK: "tile.new_pipe"() {arrivals = 129
// CHECK: %[[FIRST:.*]] = "tile.acquire"
// CHECK-NEXT: "tile.arrive"(%[[FIRST]]) {each_thread = true
// CHECK: %[[SECOND:.*]] = "tile.acquire"
// CHECK-NEXT: "tile.arrive"(%[[SECOND]]) :
// CHECK-NEXT: "tile.arrive"(%[[SECOND]]) {each_thread = true
// CHECK-NEXT: "tile.receive"({{.*}}) {fence = true}
!array = !tile.view<tensor<?x?xf16>, "const">
!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func @two_paths(%x: !array, %at: i64) attributes {tile.schedule = {producer_warps = 4}} {
  %ring = "tile.new_pipe"() {buffers = [!buffer], stages = 2} : () -> !tile.pipe
  %first = "tile.acquire"(%ring) : (!tile.pipe) -> !tile.barrier
  %stage = "tile.stage"(%ring) {index = 0} : (!tile.pipe) -> !buffer
  "tile.tma_load"(%x, %stage, %at, %at, %first) {axes = [0, 1]} : (!array, !buffer, i64, i64, !tile.barrier) -> ()
  %second = "tile.acquire"(%ring) : (!tile.pipe) -> !tile.barrier
  "tile.arrive"(%second) {each_thread = true, readers_fence = true} : (!tile.barrier) -> ()
  "tile.receive"(%ring) : (!tile.pipe) -> ()
  return
}
