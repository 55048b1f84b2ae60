// Every op on tiles and scalars prints, and parses back.
// RUN: tileir-opt %s --split-input-file | tileir-opt --split-input-file | FileCheck %s
// RUN: tileir-opt %s --split-input-file --mlir-print-op-generic | tileir-opt --split-input-file | FileCheck %s

// CHECK-LABEL: @scalars
func.func @scalars(%n: i64 {tile.facts = {divisor = 4}}) {
  // CHECK: tile.block_id axis 2{{$}}
  %0 = tile.block_id axis 2
  // CHECK: tile.grid_size axis 0{{$}}
  %1 = tile.grid_size axis 0
  // CHECK: tile.assume %n multiple_of 8{{$}}
  %2 = tile.assume %n multiple_of 8
  // CHECK: tile.floor_div %{{.+}}, %{{.+}}{{$}}
  %3 = tile.floor_div %0, %2
  // CHECK: tile.floor_mod %{{.+}}, %{{.+}} unsigned{{$}}
  %4 = tile.floor_mod %3, %1 unsigned
  // CHECK: tile.print ["at ", ""] values [%{{.+}}] kinds [signed]{{$}}
  tile.print ["at ", ""] values [%4] kinds [signed]
  return
}

// -----

!out = !tile.view<tensor<?xf32>, "mut">

func.func private @product(%a: f32, %b: f32) -> f32 {
  %0 = arith.mulf %a, %b : f32
  return %0 : f32
}

// CHECK-LABEL: @tiles
func.func @tiles(%y: !out, %i: i64) {
  // CHECK: tile.iota axis 1 : tensor<1x5xi64>
  %0 = tile.iota axis 1 : tensor<1x5xi64>
  // CHECK: tile.convert %{{.+}} : tensor<1x5xf32>
  %1 = tile.convert %0 : tensor<1x5xf32>
  // CHECK: tile.approximate exp2 %{{.+}}{{$}}
  %2 = tile.approximate exp2 %1
  // CHECK: tile.broadcast %{{.+}} : tensor<3x5xf32>
  %3 = tile.broadcast %2 : tensor<3x5xf32>
  // CHECK: tile.permute %{{.+}} axes [1, 0] : tensor<5x3xf32>
  %4 = tile.permute %3 axes [1, 0] : tensor<5x3xf32>
  %zeros = arith.constant dense<0.0> : tensor<3x3xf32>
  // CHECK: tile.dot %{{.+}}, %{{.+}}, %{{.+}} tf32{{$}}
  %5 = tile.dot %3, %4, %zeros tf32
  // CHECK: tile.reshape %{{.+}} : tensor<9xf32>
  %6 = tile.reshape %5 : tensor<9xf32>
  // CHECK: tile.slice %{{.+}} starts [8] steps [-2] : tensor<4xf32>
  %7 = tile.slice %6 starts [8] steps [-2] : tensor<4xf32>
  // CHECK: tile.concatenate %{{.+}}, %{{.+}} axis 0 : tensor<13xf32>
  %8 = tile.concatenate %6, %7 axis 0 : tensor<13xf32>
  // CHECK: tile.scan %{{.+}} axis 0 function @product{{$}}
  %9 = tile.scan %8 axis 0 function @product
  // CHECK: tile.reduce max %{{.+}} axis 0 : tensor<1xf32>
  %10 = tile.reduce max %9 axis 0 : tensor<1xf32>
  // CHECK: tile.extract %{{.+}} : f32
  %11 = tile.extract %10 : f32
  // CHECK: tile.write %y[%i], %{{.+}}{{$}}
  tile.write %y[%i], %11
  return
}
