// RUN: tileir-opt %s --tile-balance-arrivals | FileCheck %s

// One fill is a TMA load and the other is by threads. Each gains the other's arrivals: 1 + 128.
// CHECK: tile.new_pipe {{.*}} arrivals 129
// CHECK: %[[FIRST:.*]] = tile.acquire
// CHECK-NEXT: tile.arrive %[[FIRST]] each_thread
// CHECK: %[[SECOND:.*]] = tile.acquire
// CHECK-NEXT: tile.arrive %[[SECOND]]{{$}}
// CHECK-NEXT: tile.arrive %[[SECOND]] each_thread
// CHECK-NEXT: tile.receive %{{.*}} fence
!array = !tile.view<tensor<?x?xf16>, "const">
!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func @two_paths(%x: !array, %at: i64) attributes {tile.schedule = {producer_warps = 4}} {
  %ring = tile.new_pipe buffers [!buffer] stages 2
  %first = tile.acquire %ring
  %stage = tile.stage %ring index 0 : !buffer
  tile.tma_load %x[%at, %at] to %stage axes [0, 1] barrier %first
  %second = tile.acquire %ring
  tile.arrive %second each_thread readers_fence
  tile.receive %ring
  return
}
