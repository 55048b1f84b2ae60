// RUN: tileir-opt %s --tile-unmask-operands --tile-place-bounds | FileCheck %s

#in = {align = 16, unit_axis = 1, whole_vectors = true, forward = true, nonempty = true, small = true}
!in = !tile.view<tensor<64x64xf16>, "const">
!out = !tile.view<tensor<64x64xf32>, "mut">

// Rows past %end are never stored. Those of the second operand lie along the summed axis, and must stay zero.
// CHECK: tile.load %a[{{.*}}] proved : tensor
// CHECK: tile.load %b[{{.*}}] mask
// CHECK: tile.store %c[{{.*}} mask
func.func @product(%a: !in {tile.facts = #in}, %b: !in {tile.facts = #in}, %c: !out {tile.facts = {alias_group = 1}}, %end: i64) {
  %rows = tile.iota : tensor<64x64xi64>
  %columns = tile.iota axis 1 : tensor<64x64xi64>
  %ends = tile.broadcast %end : tensor<64x64xi64>
  %mask = arith.cmpi slt, %rows, %ends : tensor<64x64xi64>
  %x = tile.load %a[%rows, %columns] mask %mask : tensor<64x64xf16>
  %y = tile.load %b[%rows, %columns] mask %mask : tensor<64x64xf16>
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %sums = tile.dot %x, %y, %zeros
  tile.store %c[%rows, %columns], %sums mask %mask
  return
}
