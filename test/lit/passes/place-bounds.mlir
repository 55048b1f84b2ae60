// RUN: tileir-opt %s --tile-place-bounds | FileCheck %s

!in = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">
!fixed = !tile.view<tensor<64xf32>, "mut">
!places = tensor<8xi64>

// With extents too small to wrap, the tests of a stack of views merge into one lower and one upper bound for each lane.
// One scalar test lets inner tiles skip the mask.
// CHECK-LABEL: @merged
// CHECK-COUNT-2: arith.cmpi {{.*}} : tensor<8xi64>
// CHECK-NOT: arith.cmpi {{.*}} : tensor<8xi64>
// CHECK: tile.load %x[%{{[0-9]+}}] fill %fill mask %{{[0-9]+}} inside %{{[0-9]+}} : tensor<8xf32>
// CHECK-NOT: {{arith.cmpi|tile.load|tile.refill|arith.select}}
// CHECK: return
func.func @merged(%x: !in, %y: !out, %n: i64 {tile.facts = {small = true}}, %fill: f32) {
  %block = tile.block_id axis 0
  %lanes = tile.iota : !places
  %start = tile.broadcast %block : !places
  %outer = arith.addi %start, %lanes : !places
  %shift = arith.constant dense<-3> : !places
  %inner = arith.addi %outer, %shift : !places
  %at = arith.addi %inner, %shift : !places
  %zeros = arith.constant dense<0> : !places
  %window = tile.broadcast %n : !places
  %length = tile.dim %x axis 0
  %end = tile.broadcast %length : !places
  %in_outer = arith.cmpi slt, %outer, %window : !places
  %from_inner = arith.cmpi sge, %inner, %zeros : !places
  %in_inner = arith.cmpi slt, %inner, %window : !places
  %from_array = arith.cmpi sge, %at, %zeros : !places
  %in_array = arith.cmpi slt, %at, %end : !places
  %two = arith.andi %in_outer, %from_inner : tensor<8xi1>
  %three = arith.andi %two, %in_inner : tensor<8xi1>
  %four = arith.andi %three, %from_array : tensor<8xi1>
  %all = arith.andi %four, %in_array : tensor<8xi1>
  %values = tile.load %x[%at] fill %fill mask %all : tensor<8xf32>
  tile.store %y[%outer], %values
  return
}

// CHECK-LABEL: @static_shape
// CHECK-NOT: {{arith.cmpi|xi1>}}
// CHECK: tile.load %x[%{{[0-9]+}}] proved
// CHECK-NEXT: tile.store %x[%{{[0-9]+}}], %{{[0-9]+}} proved
// CHECK-NEXT: return
func.func @static_shape(%x: !fixed) {
  %c64 = arith.constant 64 : i64
  %lanes = tile.iota : !places
  %start = arith.constant dense<56> : !places
  %at = arith.addi %start, %lanes : !places
  %end = tile.broadcast %c64 : !places
  %within = arith.cmpi slt, %at, %end : !places
  %values = tile.load %x[%at] mask %within : tensor<8xf32>
  tile.store %x[%at], %values mask %within
  tile.report "position {} is not below {}" coords [%at] values [%c64] mask %within
  return
}

// CHECK-LABEL: @one_past_a_static_shape
// CHECK: tile.load %x[%{{[0-9]+}}] mask %{{[0-9]+}} :
func.func @one_past_a_static_shape(%x: !fixed) {
  %lanes = tile.iota : !places
  %start = arith.constant dense<57> : !places
  %at = arith.addi %start, %lanes : !places
  %end = arith.constant dense<64> : !places
  %within = arith.cmpi slt, %at, %end : !places
  %values = tile.load %x[%at] mask %within : tensor<8xf32>
  tile.store %x[%lanes], %values
  return
}

// The loop's bound proves the read of %x, and says nothing of %y.
// CHECK-LABEL: @loop_over_own_shape
// CHECK: tile.load %x[%{{[0-9]+}}] proved
// CHECK: tile.store %y[{{.*}} mask %{{[0-9]+$}}
func.func @loop_over_own_shape(%x: !in, %y: !out) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %x_length = tile.dim %x axis 0
  %y_length = tile.dim %y axis 0
  %x_end = tile.broadcast %x_length : tensor<1xi64>
  %y_end = tile.broadcast %y_length : tensor<1xi64>
  scf.for %k = %c0 to %x_length step %c1 : i64 {
    %at = tile.broadcast %k : tensor<1xi64>
    %in_x = arith.cmpi slt, %at, %x_end : tensor<1xi64>
    %in_y = arith.cmpi slt, %at, %y_end : tensor<1xi64>
    %value = tile.load %x[%at] mask %in_x : tensor<1xf32>
    tile.store %y[%at], %value mask %in_y
  }
  return
}
