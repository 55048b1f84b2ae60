// RUN: tileir-opt %s --tile-fill-sectors | FileCheck %s

!input = !tile.view<tensor<?x?xf32>, "const">
!output = !tile.view<tensor<?x?xf32>, "mut">

// Eight columns of the tile before come too. The grid's last block writes what is left of its own.
// CHECK: tile.load %x[{{.*}} : tensor<32x32xf32>
// CHECK: tile.load %x[{{.*}} : tensor<32x8xf32>
// CHECK: tile.shared {{.*}} : !tile.view<tensor<32x40xf32
// CHECK: tile.skew %y unit 32
// CHECK: tile.store %y[
// CHECK: scf.if
// CHECK: tile.store %y[
func.func @transpose(
    %x: !input {tile.facts = {align = 4, unit_axis = 1}},
    %y: !output {tile.facts = {alias_group = 1, align = 4, unit_axis = 1}}) {
  %c32 = arith.constant 32 : i64
  %id = tile.block_id axis 0
  %j = arith.muli %id, %c32 : i64
  %first = tile.broadcast %j : tensor<32x32xi64>
  %rows = tile.iota : tensor<32x32xi64>
  %lanes = tile.iota axis 1 : tensor<32x32xi64>
  %columns = arith.addi %first, %lanes : tensor<32x32xi64>
  %0 = tile.load %x[%columns, %rows] : tensor<32x32xf32>
  tile.store %y[%rows, %columns], %0
  return
}
