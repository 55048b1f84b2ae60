// RUN: tileir-opt %s --tile-expand-copies | FileCheck %s --implicit-check-not=tile.fill --implicit-check-not=tile.load

#in = {align = 16, unit_axis = 1, whole_vectors = true, forward = true, nonempty = true, small = true}
#off = {align = 8, unit_axis = 1, whole_vectors = true, forward = true, nonempty = true, small = true}
#images = {align = 16, unit_axis = 3, whole_vectors = true, forward = true, nonempty = true, small = true}
#roles = {warps = 4, producer_warps = 4}
!in = !tile.view<tensor<?x?xf16>, "const">
!out = !tile.view<tensor<?x?xf32>, "mut">
!images = !tile.view<tensor<?x?x?x?xf16>, "const">
!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
!places = tensor<64x64xi64>

// TMA tests the array's own bounds, so no masked path remains.
// CHECK-LABEL: @by_tma
// CHECK: tile.new_pipe {{.*}} arrivals 2{{$}}
// CHECK: %[[FULL:.*]] = tile.acquire
// CHECK-NOT: scf.if
// CHECK: tile.tma_load %a[{{.*}} barrier %[[FULL]]
// CHECK-NOT: {{scf.if|tile.async_copy}}
// CHECK: tile.tma_load %b[{{.*}} barrier %[[FULL]]
// CHECK-NEXT: return
func.func @by_tma(%a: !in {tile.facts = #in}, %b: !in {tile.facts = #in}) attributes {tile.schedule = #roles} {
  %rows = tile.iota : !places
  %columns = tile.iota axis 1 : !places
  %height = tile.dim %a axis 0
  %heights = tile.broadcast %height : !places
  %within = arith.cmpi slt, %rows, %heights : !places
  %ring = tile.new_pipe buffers [!buffer, !buffer] stages 3
  %a_tile = tile.load %a[%rows, %columns] mask %within path tma axis 1 vector 8 : tensor<64x64xf16>
  %b_tile = tile.load %b[%rows, %columns] path tma axis 1 vector 8 : tensor<64x64xf16>
  %full = tile.acquire %ring
  %a_stage = tile.stage %ring index 0 : !buffer
  tile.fill %a_stage, %a_tile barrier %full
  %b_stage = tile.stage %ring index 1 : !buffer
  tile.fill %b_stage, %b_tile barrier %full
  return
}

// With cp.async each thread arrives, and the readers need a fence before wgmma.
// CHECK-LABEL: @by_cp_async
// CHECK: %[[FULL:.*]] = tile.acquire
// CHECK: tile.async_copy %a[
// CHECK: tile.async_copy %b[
// CHECK: tile.arrive %[[FULL]] each_thread
// CHECK: tile.receive %{{.*}} fence
func.func @by_cp_async(%a: !in {tile.facts = #off}, %b: !in {tile.facts = #off}) attributes {tile.schedule = #roles} {
  %rows = tile.iota : !places
  %columns = tile.iota axis 1 : !places
  %ring = tile.new_pipe buffers [!buffer, !buffer] stages 3
  %a_tile = tile.load %a[%rows, %columns] path async axis 1 vector 4 : tensor<64x64xf16>
  %b_tile = tile.load %b[%rows, %columns] path async axis 1 vector 4 : tensor<64x64xf16>
  %full = tile.acquire %ring
  %a_stage = tile.stage %ring index 0 : !buffer
  tile.fill %a_stage, %a_tile barrier %full
  %b_stage = tile.stage %ring index 1 : !buffer
  tile.fill %b_stage, %b_tile barrier %full
  tile.receive %ring
  return
}

// A result leaves through shared memory.
// CHECK-LABEL: @result
// CHECK: tile.store %[[STAGED:[0-9]+]][
// CHECK: tile.tma_store %[[STAGED]] to %c[
// CHECK-NOT: tile.store %c
func.func @result(%c: !out {tile.facts = #in}) attributes {tile.schedule = {warps = 4}} {
  %rows = tile.iota : !places
  %columns = tile.iota axis 1 : !places
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %acc = tile.new_accumulator %zeros
  %sums = tile.accumulated %acc : tensor<64x64xf32>
  tile.store %c[%rows, %columns], %sums path tma axis 1 vector 4
  return
}

// Tiles within one tap go by TMA, and the others by cp.async, which the readers must fence.
// The choice goes by the box alone, so the coordinates are only those of the first tap.
// CHECK-LABEL: @im2col
// CHECK: tile.acquire
// CHECK: scf.if
// CHECK: tile.tma_im2col_load %x[{{.*}} axes [0, 1]
// CHECK: } else {
// CHECK: tile.async_copy %x[
// CHECK: tile.receive %{{.*}} fence

// If 6 * C is a multiple of 384, no tile straddles two taps.
// RUN: sed 's/multiple_of 2/multiple_of 384/' %s | tileir-opt --tile-expand-copies | FileCheck %s --check-prefix=WHOLE
// WHOLE-LABEL: @im2col
// WHOLE-NOT: {{scf.if|tile.async_copy}}
// WHOLE: tile.tma_im2col_load %x[
// WHOLE-NOT: tile.async_copy
func.func @im2col(%x: !images {tile.facts = #images}) attributes {tile.schedule = #roles} {
  %c0 = arith.constant 0 : i64
  %c6 = arith.constant 6 : i64
  %c64 = arith.constant 64 : i64
  %zeros = arith.constant dense<0> : !places
  %pixels = tile.iota : !places
  %channels = tile.iota axis 1 : !places
  %channel_count = tile.dim %x axis 3
  %width = arith.muli %channel_count, %c6 : i64
  %depth = tile.assume %width multiple_of 2 always
  %ring = tile.new_pipe buffers [!buffer] stages 3
  scf.for %k = %c0 to %depth step %c64 : i64 {
    %box = tile.load %x[%zeros, %zeros, %pixels, %channels] box_origin [%c0, %k]
        patches [[3, 2], [2, 1], [1, 0], [1, 4]] path tma axis 1 vector 8 : tensor<64x64xf16>
    %full = tile.acquire %ring
    %stage = tile.stage %ring index 0 : !buffer
    tile.fill %stage, %box barrier %full
    tile.receive %ring
  }
  return
}
