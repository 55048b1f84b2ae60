// RUN: tileir-opt %s --split-input-file --verify-diagnostics --tile-choose-paths | FileCheck %s

!view = !tile.view<tensor<?xf32>, "mut">

// The vector's width follows from what is known of the address.
// CHECK-LABEL: @widths
// CHECK: tile.load %x[{{.*}} path vector axis 0 vector 4
// CHECK: tile.store %y[{{.*}} path vector axis 0 vector 2
// CHECK: tile.store %strided[{{.*}} reason "{{.+}}" path scalar
// CHECK: tile.atomic_rmw max %x[{{.*}} path scalar
// CHECK: tile.atomic_rmw add %x[{{.*}} path vector axis 0 vector 4
func.func @widths(%x: !view {tile.facts = {align = 16, unit_axis = 0}},
                  %y: !view {tile.facts = {align = 8, unit_axis = 0}},
                  %strided: !view {tile.facts = {align = 4}}) attributes {tile.schedule = {warps = 4}} {
  %at = tile.iota : tensor<1024xi64>
  %values = tile.load %x[%at] : tensor<1024xf32>
  tile.store %y[%at], %values
  tile.store %strided[%at], %values
  %before_max = tile.atomic_rmw max %x[%at], %values
  %before_add = tile.atomic_rmw add %x[%at], %values
  return
}

// -----

#in = {align = 16, unit_axis = 1, whole_vectors = true, forward = true, nonempty = true, small = true}
#off = {align = 8, unit_axis = 1, whole_vectors = true, forward = true, nonempty = true, small = true}
#out = {align = 16, unit_axis = 1, whole_vectors = true, forward = true, nonempty = true, small = true, alias_group = 1}
!in = !tile.view<tensor<?x?xf16>, "const">
!out = !tile.view<tensor<?x?xf32>, "mut">
!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">

// A load that fills a buffer goes by TMA, or by cp.async if its array is not aligned for that.
// CHECK-LABEL: @operands
// CHECK: tile.load %aligned[{{.*}}] mask %{{[0-9]+}} path tma
// CHECK: tile.load %unaligned[{{.*}}] reason "{{.*}}TMA needs 16{{.*}}" path async axis 1 vector 4
func.func @operands(%aligned: !in {tile.facts = #in}, %unaligned: !in {tile.facts = #off})
    attributes {tile.schedule = {warps = 4, producer_warps = 4}} {
  %rows = tile.iota : tensor<64x64xi64>
  %columns = tile.iota axis 1 : tensor<64x64xi64>
  %height = tile.dim %aligned axis 0
  %heights = tile.broadcast %height : tensor<64x64xi64>
  %within = arith.cmpi slt, %rows, %heights : tensor<64x64xi64>
  %ring = tile.new_pipe buffers [!buffer, !buffer] stages 3
  %a = tile.load %aligned[%rows, %columns] mask %within : tensor<64x64xf16>
  %b = tile.load %unaligned[%rows, %columns] : tensor<64x64xf16>
  %full = tile.acquire %ring
  %a_stage = tile.stage %ring index 0 : !buffer
  tile.fill %a_stage, %a barrier %full
  %b_stage = tile.stage %ring index 1 : !buffer
  tile.fill %b_stage, %b barrier %full
  return
}

// The sums of wgmma leave by TMA.
// CHECK-LABEL: @result
// CHECK: tile.store %c[{{.*}} path tma
func.func @result(%c: !out {tile.facts = #out}) attributes {tile.schedule = {warps = 4}} {
  %rows = tile.iota : tensor<64x64xi64>
  %columns = tile.iota axis 1 : tensor<64x64xi64>
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %acc = tile.new_accumulator %zeros
  %sums = tile.accumulated %acc : tensor<64x64xf32>
  tile.store %c[%rows, %columns], %sums
  return
}

// -----

#x = {align = 16, unit_axis = 3, whole_vectors = true, forward = true, nonempty = true, small = true}
!images = !tile.view<tensor<?x?x?x?xf16>, "const">
!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">

// TMA's im2col mode goes by the box and the patches alone, so the coordinates are only those of the first tap.
// CHECK-LABEL: @im2col
// CHECK: tile.load %x[{{.*}} [1, 4]] path tma
// CHECK: tile.load %x[{{.*}} reason "the stride is (9, 1), and TMA's im2col mode takes at most 8" path async
func.func @im2col(%x: !images {tile.facts = #x}, %row: i64, %column: i64)
    attributes {tile.schedule = {warps = 4, producer_warps = 4}} {
  %zeros = arith.constant dense<0> : tensor<64x64xi64>
  %pixels = tile.iota : tensor<64x64xi64>
  %channels = tile.iota axis 1 : tensor<64x64xi64>
  %ring = tile.new_pipe buffers [!buffer, !buffer] stages 3
  %near = tile.load %x[%zeros, %zeros, %pixels, %channels] box_origin [%row, %column]
      patches [[3, 2], [2, 1], [1, 0], [1, 4]] : tensor<64x64xf16>
  %far = tile.load %x[%zeros, %zeros, %pixels, %channels] box_origin [%row, %column]
      patches [[3, 2], [9, 1], [1, 0], [1, 4]] : tensor<64x64xf16>
  %full = tile.acquire %ring
  %near_stage = tile.stage %ring index 0 : !buffer
  tile.fill %near_stage, %near barrier %full
  %far_stage = tile.stage %ring index 1 : !buffer
  tile.fill %far_stage, %far barrier %full
  return
}

// -----

#strided = {align = 4, forward = true, nonempty = true, small = true}
!view = !tile.view<tensor<?xf32>, "const">
!buffer = !tile.view<tensor<64xf32, #tile.panels<[64], [0, 64, 0]>>, "shared">

func.func @tensor_map_of_a_strided_array(%x: !view {tile.facts = #strided}) attributes {tile.schedule = {warps = 1}} {
  %stage = tile.shared : !buffer
  %ready = tile.new_barrier
  %at = tile.iota : tensor<64xi64>
  // expected-error-re @below {{tensor_map_load: {{.+}}. Use read_checked}}
  %box = tile.load %x[%at] access "0 tensor_map_load" explicit : tensor<64xf32>
  tile.fill %stage, %box barrier %ready
  return
}

// -----

#dense = {align = 16, unit_axis = 0, forward = true, nonempty = true, small = true}
!view = !tile.view<tensor<?xf32>, "mut">
!buffer = !tile.view<tensor<64xf32, #tile.panels<[64], [0, 64, 0]>>, "shared">

// A flag says that the user asked for TMA, even after a write. The access's name is only for people.
// CHECK-LABEL: @asked_for
// CHECK: tile.load %x[{{.*}}] explicit path tma
// CHECK: tile.load %x[{{.*}} reason "it cannot be read ahead{{.*}}" path vector
func.func @asked_for(%x: !view {tile.facts = #dense}) attributes {tile.schedule = {warps = 1}} {
  %at = tile.iota : tensor<64xi64>
  %ones = arith.constant dense<1.0> : tensor<64xf32>
  tile.store %x[%at], %ones
  %stage = tile.shared : !buffer
  %ready = tile.new_barrier
  %flagged = tile.load %x[%at] explicit : tensor<64xf32>
  tile.fill %stage, %flagged barrier %ready
  %named = tile.load %x[%at] access "0 tensor_map_load" : tensor<64xf32>
  tile.fill %stage, %named
  return
}
