// RUN: tileir-opt %s --tile-fold-views --tile-split-scans | filecheck %s

!view = !tile.view<tensor<?xi32>, "mut">

// CHECK-LABEL: @long
// CHECK: "tile.scan"{{.*}}segment = {{.*}} -> tensor<4096xi32>
// CHECK: purpose = "totals of a scan"
// CHECK: "tile.scan"
// CHECK: arith.addi {{.*}} : tensor<4096xi32>
func.func @long(%x: !view, %i: i64) {
  %0 = "tile.read"(%x, %i) : (!view, i64) -> tensor<4096xi32>
  %1 = "tile.scan"(%0) {axis = 0, kind = "add"} : (tensor<4096xi32>) -> tensor<4096xi32>
  "tile.write"(%x, %1, %i) : (!view, tensor<4096xi32>, i64) -> ()
  return
}

// CHECK-LABEL: @short
// CHECK: "tile.scan"(%{{\w+}}) {axis = 0 : i64, kind = "add"}
// CHECK-NOT: {{tile.scan|tile.shared}}
func.func @short(%x: !view, %i: i64) {
  %0 = "tile.read"(%x, %i) : (!view, i64) -> tensor<32xi32>
  %1 = "tile.scan"(%0) {axis = 0, kind = "add"} : (tensor<32xi32>) -> tensor<32xi32>
  "tile.write"(%x, %1, %i) : (!view, tensor<32xi32>, i64) -> ()
  return
}
