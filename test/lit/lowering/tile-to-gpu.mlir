// RUN: tileir-opt %s --tile-pipeline --convert-tile-to-gpu > %t
// RUN: filecheck %s < %t

// What may remain: no tile, no view, and of the dialect only its per-thread ops.
// RUN: filecheck %s --check-prefix=REMAINS < %t
// REMAINS: gpu.container_module
// REMAINS-NOT: {{tensor<|!tile\.|func\.func|"tile\.(?!thread_|approximate)}}

#x = {align = 16, unit_axis = 0, small = true}
#y = {align = 16, unit_axis = 0, small = true, alias_group = 1}
!in = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">

// A thread moves its four elements at once, and tests nothing.
// CHECK-LABEL: gpu.func @tile_unchecked_copy
// CHECK-SAME: known_block_size = array<i32: 32, 1, 1>
// CHECK-NOT: scf.if
// CHECK: llvm.load {{.*}}alignment = 16{{.*}} -> vector<4xi32>
// CHECK-NOT: {{scf.if|llvm.load}}
// CHECK: llvm.store {{.*}}alignment = 16
// CHECK-NEXT: gpu.return
func.func @unchecked_copy(%x: !in {tile.facts = #x}, %y: !out {tile.facts = #y}) attributes {tile.options = {warps = 1}} {
  %c0 = arith.constant 0 : i64
  %0 = "tile.read"(%x, %c0) {mode = "unchecked"} : (!in, i64) -> tensor<128xf32>
  "tile.write"(%y, %0, %c0) {mode = "unchecked"} : (!out, tensor<128xf32>, i64) -> ()
  return
}

// A short tile pays one predicated load, which holds the select. A long one that lies inside takes plain loads.
// CHECK-LABEL: gpu.func @tile_masked_stack
// CHECK-NOT: scf.if
// CHECK: "tile.thread_load_if"
// CHECK-NOT: {{thread_load_if|arith.select}}
// CHECK: scf.if
// CHECK-NOT: thread_load_if
// CHECK: llvm.load
// CHECK: } else {
// CHECK-COUNT-8: "tile.thread_load_if"
// CHECK-NOT: {{thread_load_if|arith.select}}
// CHECK: gpu.return
func.func @masked_stack(%x: !in {tile.facts = #x}, %y: !out {tile.facts = #y}, %n: i64, %fill: f32) attributes {tile.options = {warps = 1}} {
  %c0 = arith.constant 0 : i64
  %c3 = arith.constant 3 : i64
  %0 = "tile.window"(%x, %c3, %n) {operandSegmentSizes = array<i32: 1, 1, 1>} : (!in, i64, i64) -> !in
  %1 = "tile.window"(%0, %c3, %n) {operandSegmentSizes = array<i32: 1, 1, 1>} : (!in, i64, i64) -> !in
  %2 = "tile.window"(%1, %c3, %n) {operandSegmentSizes = array<i32: 1, 1, 1>} : (!in, i64, i64) -> !in
  %3 = "tile.read_masked"(%2, %fill, %c0) : (!in, f32, i64) -> tensor<32xf32>
  %4 = "tile.read_masked"(%2, %fill, %c0) : (!in, f32, i64) -> tensor<256xf32>
  "tile.write"(%y, %3, %c0) {mode = "unchecked"} : (!out, tensor<32xf32>, i64) -> ()
  "tile.write"(%y, %4, %c3) {mode = "unchecked"} : (!out, tensor<256xf32>, i64) -> ()
  return
}

// Five exchanges sum a warp's 32 lanes.
// CHECK-LABEL: gpu.func @tile_reduction
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK-NOT: {{gpu.shuffle +xor|gpu.barrier}}
// CHECK: gpu.return
func.func @reduction(%x: !in {tile.facts = #x}, %y: !out {tile.facts = #y}) attributes {tile.options = {warps = 1}} {
  %c0 = arith.constant 0 : i64
  %0 = "tile.read"(%x, %c0) : (!in, i64) -> tensor<128xf32>
  %1 = "tile.reduce"(%0) {axis = 0, kind = "add"} : (tensor<128xf32>) -> tensor<1xf32>
  "tile.write"(%y, %1, %c0) : (!out, tensor<1xf32>, i64) -> ()
  return
}

// A failure claims the status word and goes on.
// CHECK: OutOfBoundsError
// CHECK-LABEL: gpu.func @tile_reporting
// CHECK-NOT: trap
// CHECK: llvm.cmpxchg
// CHECK-NOT: trap
// CHECK: gpu.return
func.func @reporting(%y: !out {tile.facts = #y}, %i: i64, %value: f32) {
  "tile.write"(%y, %value, %i) {mode = "reporting"} : (!out, f32, i64) -> ()
  return
}
