// RUN: tileir-opt %s --tile-stream-rereads | FileCheck %s

!input = !tile.view<tensor<?x?xf32>, "const">
!output = !tile.view<tensor<?x?xf32>, "mut">

// Only the second walk streams, with what it alone reads, but not over the row that all blocks share.
// CHECK: tile.load %x[{{.*}}] : tensor
// CHECK: tile.load %shared[{{.*}}] : tensor
// CHECK: tile.load %x[{{.*}} cache streaming
// CHECK: tile.load %shared[{{.*}}] : tensor
// CHECK: tile.load %noise[{{.*}} cache streaming
// CHECK: tile.store %y[{{.*}} cache streaming
func.func @twice(%x: !input, %shared: !input, %noise: !input, %y: !output {tile.facts = {alias_group = 1}}, %length: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %id = tile.block_id axis 0
  %row = tile.broadcast %id : tensor<1xi64>
  %top = tile.broadcast %c0 : tensor<1xi64>
  scf.for %j = %c0 to %length step %c1 : i64 {
    %column = tile.broadcast %j : tensor<1xi64>
    %0 = tile.load %x[%row, %column] : tensor<1xf32>
    %1 = tile.load %shared[%top, %column] : tensor<1xf32>
  }
  scf.for %j = %c0 to %length step %c1 : i64 {
    %column = tile.broadcast %j : tensor<1xi64>
    %0 = tile.load %x[%row, %column] : tensor<1xf32>
    %1 = tile.load %shared[%top, %column] : tensor<1xf32>
    %2 = tile.load %noise[%row, %column] : tensor<1xf32>
    %3 = math.fma %0, %1, %2 : tensor<1xf32>
    tile.store %y[%row, %column], %3
  }
  return
}
