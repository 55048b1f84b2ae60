// Our passes and MLIR's mix, as flags and in a pipeline, and run in the order of the command line.
// RUN: tileir-opt %s --cse --pass-pipeline='builtin.module(tile-fold-views,func.func(tile-simplify,canonicalize{max-iterations=2}))' \
// RUN:   -tile-choose-warps --mlir-print-ir-after-all --mlir-print-debuginfo --mlir-print-op-generic -o %t 2>&1 | FileCheck %s
// RUN: FileCheck %s --check-prefix=OUTPUT < %t

// CHECK: IR Dump After cse
// CHECK: "tile.write"
// CHECK: IR Dump After tile-fold-views
// CHECK: "tile.store"
// CHECK: IR Dump After tile-simplify
// CHECK: IR Dump After canonicalize
// CHECK: IR Dump After tile-choose-warps

// OUTPUT: "func.func"
// OUTPUT: "tile.store"
// OUTPUT: tile.schedule
// OUTPUT: pipelines.mlir":23:3)

!out = !tile.view<tensor<?xi64>, "mut">

func.func @kernel(%y: !out) {
  %i = tile.block_id axis 0
  tile.write %y[%i], %i
  return
}
