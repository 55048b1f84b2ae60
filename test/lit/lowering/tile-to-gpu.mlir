// RUN: tileir-opt %s --convert-tile-to-gpu -o %t
// RUN: FileCheck %s < %t

// What may remain: no tile, no view, and of the dialect only its per-thread ops.
// RUN: FileCheck %s --check-prefix=REMAINS < %t
// RUN: grep -E '^ *(%[^=]+= )?"?tile\.' %t | not grep -vE 'tile\.(thread_|approximate)'
// REMAINS: gpu.container_module
// REMAINS-NOT: {{tensor<|!tile\.|func\.func}}

#dense = {align = 16, unit_axis = 0, small = true}
#single = #tile.registers<[], [[], [], [], [], []], []>
#one_each = #tile.registers<[], [[0, 0], [0, 1], [0, 2], [0, 3], [0, 4]], []>
#four_each = #tile.registers<[[0, 0], [0, 1]], [[0, 2], [0, 3], [0, 4], [0, 5], [0, 6]], []>
#eight_each = #tile.registers<[[0, 5], [0, 6], [0, 7]], [[0, 0], [0, 1], [0, 2], [0, 3], [0, 4]], []>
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
func.func @unchecked_copy(%x: !in {tile.facts = #dense}, %y: !out {tile.facts = #dense})
    attributes {tile.schedule = {warps = 1}} {
  %lanes = tile.iota : tensor<128xi64>
  %at = tile.place %lanes : tensor<128xi64, #four_each>
  %values = tile.load %x[%at] path vector axis 0 vector 4 : tensor<128xf32, #four_each>
  tile.store %y[%at], %values path vector axis 0 vector 4
  return
}

// A short tile pays one predicated load, which holds the select.
// CHECK-LABEL: gpu.func @tile_short_masked
// CHECK-NOT: scf.if
// CHECK: tile.thread_load_if
// CHECK-NOT: {{scf.if|thread_load_if|arith.select}}
// CHECK: gpu.return
func.func @short_masked(%x: !in {tile.facts = #dense}, %y: !out {tile.facts = #dense}, %fill: f32)
    attributes {tile.schedule = {warps = 1}} {
  %last = arith.constant 31 : i64
  %length = tile.dim %x axis 0
  %inside = arith.cmpi slt, %last, %length : i64
  %lanes = tile.iota : tensor<32xi64>
  %end = tile.broadcast %length : tensor<32xi64>
  %within = arith.cmpi slt, %lanes, %end : tensor<32xi64>
  %at = tile.place %lanes : tensor<32xi64, #one_each>
  %mask = tile.place %within : tensor<32xi1, #one_each>
  %values = tile.load %x[%at] fill %fill mask %mask inside %inside path scalar axis 0 : tensor<32xf32, #one_each>
  tile.store %y[%at], %values path scalar axis 0
  return
}

// A long one that lies inside takes plain loads.
// CHECK-LABEL: gpu.func @tile_long_masked
// CHECK-NOT: {{thread_load_if|arith.select}}
// CHECK: scf.if
// CHECK-NOT: thread_load_if
// CHECK: llvm.load
// CHECK-NOT: thread_load_if
// CHECK: } else {
// CHECK-COUNT-8: tile.thread_load_if
// CHECK-NOT: {{thread_load_if|arith.select}}
// CHECK: gpu.return
func.func @long_masked(%x: !in {tile.facts = #dense}, %y: !out {tile.facts = #dense}, %fill: f32)
    attributes {tile.schedule = {warps = 1}} {
  %last = arith.constant 255 : i64
  %length = tile.dim %x axis 0
  %inside = arith.cmpi slt, %last, %length : i64
  %lanes = tile.iota : tensor<256xi64>
  %end = tile.broadcast %length : tensor<256xi64>
  %within = arith.cmpi slt, %lanes, %end : tensor<256xi64>
  %at = tile.place %lanes : tensor<256xi64, #eight_each>
  %mask = tile.place %within : tensor<256xi1, #eight_each>
  %values = tile.load %x[%at] fill %fill mask %mask inside %inside path scalar axis 0 : tensor<256xf32, #eight_each>
  tile.store %y[%at], %values path scalar axis 0
  return
}

// Five exchanges sum a warp's 32 lanes.
// CHECK-LABEL: gpu.func @tile_reduction
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK-NOT: {{gpu.shuffle +xor|gpu.barrier}}
// CHECK: gpu.return
func.func @reduction(%x: !in {tile.facts = #dense}, %y: !out {tile.facts = #dense}, %i: i64)
    attributes {tile.schedule = {warps = 1}} {
  %lanes = tile.iota : tensor<128xi64>
  %at = tile.place %lanes : tensor<128xi64, #four_each>
  %values = tile.load %x[%at] path vector axis 0 vector 4 : tensor<128xf32, #four_each>
  %sum = tile.reduce add %values axis 0 : tensor<1xf32, #single>
  %to = tile.broadcast %i : tensor<1xi64, #single>
  tile.store %y[%to], %sum path scalar axis 0
  return
}

// A failure claims the status word and goes on.
// CHECK: OutOfBoundsError
// CHECK-LABEL: gpu.func @tile_reporting
// CHECK-NOT: trap
// CHECK: llvm.cmpxchg
// CHECK-NOT: trap
// CHECK: gpu.return
func.func @reporting(%i: i64, %length: i64) attributes {tile.schedule = {warps = 1}} {
  %within = arith.cmpi ult, %i, %length : i64
  %at = tile.broadcast %i : tensor<1xi64, #single>
  %mask = tile.broadcast %within : tensor<1xi1, #single>
  tile.report "position {} is not below {}" coords [%at] values [%length] mask %mask
  return
}
