// RUN: tileir-opt %s --split-input-file --verify-diagnostics --tile-fold-views --tile-choose-warps --tile-choose-paths \
// RUN:   --tile-assign-layouts | filecheck %s

#dense = {align = 16, unit_axis = 0}
!view = !tile.view<tensor<?xf32>, "mut">

// One layout serves the load, the arithmetic and the store: four neighbours to a thread, and threads side by side.
// CHECK-LABEL: @elementwise
// CHECK-NOT: tile.shared
// CHECK: "tile.load"{{.*}} -> [[TILE:tensor<128xf32, #tile.registers<..0, 0., .0, 1.., ..0, 2.,.*>>]]
// CHECK: math.exp %{{\w+}} : [[TILE]]
// CHECK-NOT: tile.shared
// CHECK: "tile.store"{{.*}}[[TILE]]
func.func @elementwise(%x: !view {tile.facts = #dense}) attributes {tile.options = {warps = 1}} {
  %c0 = arith.constant 0 : i64
  %0 = "tile.read"(%x, %c0) : (!view, i64) -> tensor<128xf32>
  %1 = math.exp %0 : tensor<128xf32>
  "tile.write"(%x, %1, %c0) : (!view, tensor<128xf32>, i64) -> ()
  return
}

// Each warp reduces its own part, and the four partial results meet in shared memory.
// CHECK-LABEL: @reduction_across_warps
// CHECK: %[[PARTS:.*]] = "tile.reduce"{{.*}} -> tensor<4xf32, #tile.registers
// CHECK: "tile.store"(%[[BUFFER:\w+]], %[[PARTS]],
// CHECK: "tile.load"(%[[BUFFER]],
// CHECK: "tile.reduce"{{.*}} -> tensor<1xf32, #tile.registers
func.func @reduction_across_warps(%x: !view {tile.facts = #dense}) attributes {tile.options = {warps = 4}} {
  %c0 = arith.constant 0 : i64
  %0 = "tile.read"(%x, %c0) : (!view, i64) -> tensor<1024xf32>
  %1 = "tile.reduce"(%0) {axis = 0, kind = "add"} : (tensor<1024xf32>) -> tensor<1xf32>
  "tile.write"(%x, %1, %c0) : (!view, tensor<1xf32>, i64) -> ()
  return
}

// A tile meets its own reverse, which other threads hold.
// CHECK-LABEL: @conversion
// CHECK: %[[BUFFER:.*]] = "tile.shared"
// CHECK: "tile.store"(%[[BUFFER]],
// CHECK: "tile.load"(%[[BUFFER]],
// CHECK: "tile.free"(%[[BUFFER]])
// CHECK: arith.addf
func.func @conversion(%x: !view {tile.facts = #dense}) attributes {tile.options = {warps = 4}} {
  %c0 = arith.constant 0 : i64
  %0 = "tile.read"(%x, %c0) : (!view, i64) -> tensor<1000xf32>
  %1 = "tile.slice"(%0) {starts = [999], steps = [-1]} : (tensor<1000xf32>) -> tensor<1000xf32>
  %2 = arith.addf %0, %1 : tensor<1000xf32>
  "tile.write"(%x, %2, %c0) : (!view, tensor<1000xf32>, i64) -> ()
  return
}

// -----

!view = !tile.view<tensor<?xf32>, "mut">

func.func @too_much_for_one_warp(%x: !view, %i: i64) attributes {tile.options = {warps = 1}} {
  // expected-error @below {{gives each thread 8192 elements}}
  %0 = "tile.read"(%x, %i) : (!view, i64) -> tensor<262144xf32>
  "tile.write"(%x, %0, %i) : (!view, tensor<262144xf32>, i64) -> ()
  return
}
