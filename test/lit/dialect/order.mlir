// Every op that orders, picks or counts prints, and parses back.
// RUN: tileir-opt %s | tileir-opt | FileCheck %s
// RUN: tileir-opt %s --mlir-print-op-generic | tileir-opt | FileCheck %s

func.func private @all(%t: tensor<2x8xi32>, %i: tensor<2x3xi64>) {
  // CHECK: tile.sort %t, %t axis 1 segment 4 : tensor<2x4xi32>, tensor<2x4xi32>
  %0:2 = tile.sort %t, %t axis 1 segment 4 : tensor<2x4xi32>, tensor<2x4xi32>
  // CHECK: tile.compare_exchange %t axis 1 bits [2, 0]{{$}}
  %1 = tile.compare_exchange %t axis 1 bits [2, 0]
  // CHECK: tile.gather %t, %i axis 1 : tensor<2x3xi32>
  %2 = tile.gather %t, %i axis 1 : tensor<2x3xi32>
  // CHECK: tile.bincount %t : tensor<5xi32>
  %3 = tile.bincount %t : tensor<5xi32>
  return
}
