// RUN: tileir-opt %S/../Inputs/matmul.mlir --tile-fold-views --tile-choose-warps --tile-stage-dots --tile-pipeline-loops \
// RUN:   | filecheck %s --check-prefix=MATMUL
// RUN: tileir-opt %s --tile-fold-views --tile-choose-warps --tile-stage-dots --tile-pipeline-loops | filecheck %s

// The producer gets the loads and the other warps the product. The kernel's option fixes the stages.
// MATMUL: tile.schedule = {producer_warps =
// MATMUL-DAG: %[[ROLE:.*]] = "tile.is_producer"
// MATMUL-DAG: %[[PIPE:.*]] = "tile.new_pipe"{{.*}}fixed = true, stages = 3
// MATMUL: scf.if %[[ROLE]]
// MATMUL: scf.for
// MATMUL: "tile.acquire"(%[[PIPE]])
// MATMUL-COUNT-2: "tile.fill"
// MATMUL-NOT: tile.mma
// MATMUL: } else {
// MATMUL-NOT: tile.load
// MATMUL: "tile.receive"(%[[PIPE]])
// MATMUL: "tile.mma"
// MATMUL: "tile.release"(%[[PIPE]])
// MATMUL: "tile.store"

!in = !tile.view<tensor<?x?xf16>, "const">
!out = !tile.view<tensor<?x?xf32>, "mut">

// Nothing says that %y and %x are apart, so no read of %x may run ahead of a write.
// CHECK-LABEL: @may_overlap
// CHECK-NOT: {{tile.new_pipe|tile.is_producer}}
// CHECK: "tile.mma"
func.func @may_overlap(%x: !in, %y: !out, %i: i64, %n: i64) {
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  scf.for %k = %i to %n step %i : i64 {
    %a = "tile.read"(%x, %i, %k) : (!in, i64, i64) -> tensor<64x64xf16>
    %0 = "tile.dot"(%a, %a, %zeros) : (tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf32>) -> tensor<64x64xf32>
    "tile.write"(%y, %0, %k, %i) : (!out, tensor<64x64xf32>, i64, i64) -> ()
  }
  return
}
