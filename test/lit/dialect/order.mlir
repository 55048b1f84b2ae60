// Every op that orders, picks or counts prints, and parses back.
// RUN: tileir-opt %s | tileir-opt | FileCheck %s

// CHECK: "tile.sort"{{.*}}segment = 4 : i64{{.*}} -> (tensor<2x4xi32>, tensor<2x4xi32>)
// CHECK: "tile.compare_exchange"{{.*}}bits = [2, 0]
// CHECK: "tile.gather"{{.*}} -> tensor<2x3xi32>
// CHECK: "tile.bincount"{{.*}} -> tensor<5xi32>
func.func private @all(%t: tensor<2x8xi32>, %i: tensor<2x3xi64>) {
  %0:2 = "tile.sort"(%t, %t) {axis = 1, segment = 4}
      : (tensor<2x8xi32>, tensor<2x8xi32>) -> (tensor<2x4xi32>, tensor<2x4xi32>)
  %1 = "tile.compare_exchange"(%t) {axis = 1, bits = [2, 0]} : (tensor<2x8xi32>) -> tensor<2x8xi32>
  %2 = "tile.gather"(%t, %i) {axis = 1} : (tensor<2x8xi32>, tensor<2x3xi64>) -> tensor<2x3xi32>
  %3 = "tile.bincount"(%t) : (tensor<2x8xi32>) -> tensor<5xi32>
  return
}
