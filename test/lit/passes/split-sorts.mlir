// RUN: tileir-opt %s --tile-split-sorts | FileCheck %s

!view = !tile.view<tensor<?xi32>, "mut">

// Four warps each sort a segment. Each merge then steps across the segments, and within them.
// CHECK-LABEL: @long
// CHECK: tile.sort %{{.*}} axis 0 segment 1024{{$}}
// CHECK: tile.compare_exchange {{.*}} bits [10]
// CHECK: tile.compare_exchange {{.*}} bits [9, 8, 7, 6, 5, 4, 3, 2, 1, 0]
// CHECK: tile.compare_exchange {{.*}} bits [11, 10]
// CHECK: tile.compare_exchange {{.*}} bits [9, 8, 7, 6, 5, 4, 3, 2, 1, 0]
func.func @long(%x: !view) attributes {tile.schedule = {warps = 4}} {
  %at = tile.iota : tensor<4096xi64>
  %keys = tile.load %x[%at] : tensor<4096xi32>
  %sorted = tile.sort %keys axis 0
  tile.store %x[%at], %sorted
  return
}

// CHECK-LABEL: @least
// CHECK: %[[CANDIDATES:.*]] = tile.sort %{{.*}} axis 0 segment 1024 : tensor<24xi32>
// CHECK-NEXT: tile.sort %[[CANDIDATES]] axis 0 : tensor<5xi32>
func.func @least(%x: !view) attributes {tile.schedule = {warps = 4}} {
  %at = tile.iota : tensor<3000xi64>
  %keys = tile.load %x[%at] : tensor<3000xi32>
  %least = tile.sort %keys axis 0 : tensor<5xi32>
  %front = tile.iota : tensor<5xi64>
  tile.store %x[%front], %least
  return
}
