// RUN: tileir-opt %s --tile-split-scans | FileCheck %s

!view = !tile.view<tensor<?xi32>, "mut">

// CHECK-LABEL: @long
// CHECK: %[[VALUES:.*]] = tile.load %x[
// CHECK: tile.scan add %[[VALUES]] axis 0 segment {{[0-9]+$}}
// CHECK: tile.shared purpose "totals of a scan"
// CHECK: tile.scan add
// CHECK: arith.addi {{.*}} : tensor<4096xi32>
func.func @long(%x: !view) {
  %at = tile.iota : tensor<4096xi64>
  %values = tile.load %x[%at] : tensor<4096xi32>
  %running = tile.scan add %values axis 0
  tile.store %x[%at], %running
  return
}

// CHECK-LABEL: @short
// CHECK: tile.scan add %{{.*}} axis 0{{$}}
// CHECK-NOT: {{tile.scan|tile.shared}}
func.func @short(%x: !view) {
  %at = tile.iota : tensor<32xi64>
  %values = tile.load %x[%at] : tensor<32xi32>
  %running = tile.scan add %values axis 0
  tile.store %x[%at], %running
  return
}
