// RUN: tileir-opt %s --tile-defer-stores | FileCheck %s

// The sums go on to the next tile, which stores them between stretches of its products.
// The last tile's follow the loop.
// CHECK: tile.tma_load
// CHECK: %[[LAST:.*]]:5 = scf.for {{.*}} -> (i1, tensor<64x32xf32>, tensor<64x32xf32>, i64, i64)
// CHECK: scf.for
// CHECK: scf.for
// CHECK: tile.mma %
// CHECK-COUNT-2: tile.tma_store {{.*}}tile.of_an_earlier_block
// CHECK: tile.tile_id %{{.*}} pinned
// CHECK: tile.accumulated
// CHECK-NOT: tile.tma_store
// CHECK: scf.yield
// CHECK: tile.store %{{.*}}, %[[LAST]]#1
// CHECK: tile.tma_store
// CHECK: tile.store %{{.*}}, %[[LAST]]#2
// CHECK: tile.tma_store

// With one stage, no product runs on while they are stored.
// RUN: sed 's/stages 3/stages 1/' %s | tileir-opt --tile-defer-stores | FileCheck %s --check-prefix=AT_ONCE
// AT_ONCE-NOT: tile.tma_store
// AT_ONCE: tile.accumulated
// AT_ONCE-COUNT-2: tile.tma_store
// AT_ONCE-NOT: tile.tma_store

!in = !tile.view<tensor<?x?xf16>, "const">
!out = !tile.view<tensor<?x?xf32>, "mut">
!operand = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
!chunk = !tile.view<tensor<64x32xf32, #tile.panels<[64, 32], [1, 32, 128]>>, "shared">

func.func @persistent(%a: !in {tile.facts = {small = true}}, %c: !out {tile.facts = {alias_group = 1}}, %tiles: i64)
    attributes {tile.schedule = {persistent = true, producer_warps = 4, warps = 4}} {
  %c0 = arith.constant 0 : i64
  %c32 = arith.constant 32 : i64
  %c64 = arith.constant 64 : i64
  %depth = tile.dim %a axis 1
  %first = tile.hardware_id block
  %blocks = tile.hardware_id blocks
  %left_buffer = tile.shared by_warps : !chunk
  %right_buffer = tile.shared by_warps : !chunk
  %ring = tile.new_pipe buffers [!operand] stages 3
  %producing = tile.is_producer
  scf.if %producing {
    scf.for %tile = %first to %tiles step %blocks : i64 {
      scf.for %k = %c0 to %depth step %c64 : i64 {
        %full = tile.acquire %ring
        %stage = tile.stage %ring index 0 : !operand
        tile.tma_load %a[%c0, %k] to %stage axes [0, 1] barrier %full
      }
    }
  } else {
    scf.for %tile = %first to %tiles step %blocks : i64 {
      %quotient = tile.floor_div %tile, %c32
      %remainder = tile.floor_mod %tile, %c32
      %x = tile.tile_id %quotient
      %y = tile.tile_id %remainder
      %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
      %acc = tile.new_accumulator %zeros
      scf.for %k = %c0 to %depth step %c64 : i64 {
        tile.receive %ring
        %stage = tile.stage %ring index 0 : !operand
        tile.mma %acc, %stage, %stage k [0, 64]
        tile.release %ring
      }
      %sums = tile.accumulated %acc : tensor<64x64xf32>
      %rows = tile.iota : tensor<64x32xi64>
      %columns = tile.iota axis 1 : tensor<64x32xi64>
      %i = arith.muli %x, %c64 : i64
      %j = arith.muli %y, %c64 : i64
      %middle = arith.addi %j, %c32 : i64

      tile.warp_store_wait pending 1
      %left = tile.slice %sums starts [0, 0] steps [1, 1] : tensor<64x32xf32>
      tile.store %left_buffer[%rows, %columns], %left
      tile.tma_store %left_buffer to %c[%i, %j] axes [0, 1]

      tile.warp_store_wait pending 1
      %right = tile.slice %sums starts [0, 32] steps [1, 1] : tensor<64x32xf32>
      tile.store %right_buffer[%rows, %columns], %right
      tile.tma_store %right_buffer to %c[%i, %middle] axes [0, 1]
    }
  }
  return
}
