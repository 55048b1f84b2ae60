// RUN: tileir-opt %s --split-input-file --convert-tile-to-gpu | FileCheck %s

#lanes = #tile.registers<[], [[0, 0], [0, 1], [0, 2], [0, 3], [0, 4]], []>
!matrix = !tile.view<tensor<?x?xi64>, "mut">
!places = tensor<32xi64>
!placed = tensor<32xi64, #lanes>

// Flattening divides by the row's length. The launch works out a multiplier for it, and no thread divides.
// CHECK: tile.launch_plan = "{{.*}}multiplier
// CHECK-LABEL: gpu.func @tile_by_a_launch_constant
// CHECK-NOT: {{arith\.(div|rem|floordiv)}}
// CHECK: gpu.return
func.func @by_a_launch_constant(%x: !matrix) attributes {tile.schedule = {warps = 1}} {
  %block = tile.hardware_id block
  %start = tile.broadcast %block : !places
  %lanes = tile.iota : !places
  %flat = arith.addi %start, %lanes : !places
  %width = tile.dim %x axis 1
  %widths = tile.broadcast %width : !places
  %quotients = tile.floor_div %flat, %widths positive
  %remainders = tile.floor_mod %flat, %widths positive
  %rows = tile.place %quotients : !placed
  %columns = tile.place %remainders : !placed
  tile.store %x[%rows, %columns], %rows path scalar axis 0
  return
}

// -----

!view = !tile.view<tensor<?xi64>, "mut">
!one = tensor<1xi64, #tile.registers<[], [[], [], [], [], []], []>>

// The launch cannot know a divisor that comes from memory.
// CHECK-NOT: multiplier
// CHECK-LABEL: gpu.func @tile_by_data
// CHECK: arith.div
func.func @by_data(%x: !view) attributes {tile.schedule = {warps = 1}} {
  %block = tile.hardware_id block
  %at = tile.broadcast %block : !one
  %loaded = tile.load %x[%at] path scalar axis 0 : !one
  %divisor = tile.extract %loaded : i64
  %quotient = tile.floor_div %block, %divisor
  %result = tile.broadcast %quotient : !one
  tile.store %x[%at], %result path scalar axis 0
  return
}
