// RUN: tileir-opt %s --split-input-file --verify-diagnostics --tile-assign-layouts | FileCheck %s

#dense = {align = 16, unit_axis = 0}
!view = !tile.view<tensor<?xf32>, "mut">

// One layout serves the load, the arithmetic and the store: four neighbours to a thread, and threads side by side.
// CHECK: #[[$SIDE_BY_SIDE:registers[0-9]*]] = #tile.registers<{{\[}}[0, 0], [0, 1]], {{\[}}[0, 2], [0, 3], [0, 4], [0, 5], [0, 6]], []>
// CHECK-LABEL: @elementwise
// CHECK-NOT: tile.shared
// CHECK: %[[LOADED:.*]] = tile.load {{.*}} : tensor<128xf32, #[[$SIDE_BY_SIDE]]>
// CHECK-NEXT: %[[POWERS:.*]] = math.exp %[[LOADED]] : tensor<128xf32, #[[$SIDE_BY_SIDE]]>
// CHECK-NOT: tile.shared
// CHECK: tile.store %x[{{.*}}], %[[POWERS]]
func.func @elementwise(%x: !view {tile.facts = #dense}) attributes {tile.schedule = {warps = 1}} {
  %at = tile.iota : tensor<128xi64>
  %values = tile.load %x[%at] path vector axis 0 vector 4 : tensor<128xf32>
  %powers = math.exp %values : tensor<128xf32>
  tile.store %x[%at], %powers path vector axis 0 vector 4
  return
}

// Each warp reduces its own part, and the four partial results meet in shared memory.
// CHECK-LABEL: @reduction_across_warps
// CHECK: %[[PARTS:.*]] = tile.reduce add {{.*}} : tensor<4xf32, #registers
// CHECK: %[[BUFFER:.*]] = tile.shared
// CHECK: tile.store %[[BUFFER]][{{.*}}], %[[PARTS]]
// CHECK: %[[ALL:.*]] = tile.load %[[BUFFER]][
// CHECK: tile.reduce add %[[ALL]] axis 0 : tensor<1xf32, #registers
func.func @reduction_across_warps(%x: !view {tile.facts = #dense}) attributes {tile.schedule = {warps = 4}} {
  %at = tile.iota : tensor<1024xi64>
  %values = tile.load %x[%at] path vector axis 0 vector 4 : tensor<1024xf32>
  %sum = tile.reduce add %values axis 0 : tensor<1xf32>
  %first = tile.iota : tensor<1xi64>
  tile.store %x[%first], %sum path scalar axis 0
  return
}

// A tile meets its own reverse, which other threads hold.
// CHECK-LABEL: @conversion
// CHECK: %[[BUFFER:.*]] = tile.shared
// CHECK: tile.store %[[BUFFER]][
// CHECK: tile.load %[[BUFFER]][
// CHECK: tile.free %[[BUFFER]]
// CHECK: arith.addf
func.func @conversion(%x: !view {tile.facts = #dense}) attributes {tile.schedule = {warps = 4}} {
  %at = tile.iota : tensor<1000xi64>
  %values = tile.load %x[%at] path vector axis 0 vector 4 : tensor<1000xf32>
  %reversed = tile.slice %values starts [999] steps [-1] : tensor<1000xf32>
  %sums = arith.addf %values, %reversed : tensor<1000xf32>
  tile.store %x[%at], %sums path vector axis 0 vector 4
  return
}

// -----

!view = !tile.view<tensor<?xf32>, "mut">

func.func @too_much_for_one_warp(%x: !view) attributes {tile.schedule = {warps = 1}} {
  %at = tile.iota : tensor<262144xi64>
  // expected-error @below {{gives each thread 8192 elements}}
  %values = tile.load %x[%at] path scalar axis 0 : tensor<262144xf32>
  tile.store %x[%at], %values path scalar axis 0
  return
}
