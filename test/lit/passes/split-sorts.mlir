// RUN: tileir-opt %s --tile-fold-views --tile-choose-warps --tile-split-sorts | filecheck %s

!view = !tile.view<tensor<?xi32>, "mut">

// Four warps each sort a segment. Each merge then steps across the segments, and within them.
// CHECK-LABEL: @long
// CHECK: "tile.sort"{{.*}}segment = 1024 {{.*}} -> tensor<4096xi32>
// CHECK: "tile.compare_exchange"{{.*}}bits = [10]
// CHECK: "tile.compare_exchange"{{.*}}bits = [9, 8, 7, 6, 5, 4, 3, 2, 1, 0]
// CHECK: "tile.compare_exchange"{{.*}}bits = [11, 10]
// CHECK: "tile.compare_exchange"{{.*}}bits = [9, 8, 7, 6, 5, 4, 3, 2, 1, 0]
func.func @long(%x: !view, %i: i64) {
  %0 = "tile.read"(%x, %i) : (!view, i64) -> tensor<4096xi32>
  %1 = "tile.sort"(%0) {axis = 0} : (tensor<4096xi32>) -> tensor<4096xi32>
  "tile.write"(%x, %1, %i) : (!view, tensor<4096xi32>, i64) -> ()
  return
}

// CHECK-LABEL: @least
// CHECK: "tile.sort"{{.*}}segment = 1024 {{.*}} -> tensor<24xi32>
// CHECK-NEXT: "tile.sort"(%{{\w+}}) {axis = 0 : i64} : (tensor<24xi32>) -> tensor<5xi32>
func.func @least(%x: !view, %i: i64) {
  %0 = "tile.read"(%x, %i) : (!view, i64) -> tensor<3000xi32>
  %1 = "tile.sort"(%0) {axis = 0} : (tensor<3000xi32>) -> tensor<5xi32>
  "tile.write"(%x, %1, %i) : (!view, tensor<5xi32>, i64) -> ()
  return
}
