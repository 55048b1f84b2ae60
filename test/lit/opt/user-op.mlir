// A plugin's op lives until the stage that its pass names.
// RUN: tileir-opt %s --load-pass-plugin=%examples/user_op.py --emit=ptx --verify-diagnostics \
// RUN:   --mlir-print-ir-before=lower-hypot 2>&1 | FileCheck %s
// RUN: tileir-run %s --load-pass-plugin=%examples/user_op.py '[3, 5, 8]' '[4, 12, 15]' zeros:3 | FileCheck %s --check-prefix=RESULT

// CHECK: IR Dump Before lower-hypot
// CHECK-NEXT: tile.stage = "tile-normalise"
// CHECK: tile.hypot %
// CHECK: sqrt.rn.f32

// RESULT: argument 2:
// RESULT-NEXT: [5.0, 13.0, 17.0]

!in = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">

func.func @lengths(%xs: !in, %ys: !in, %out: !out) {
  %c0 = arith.constant 0 : i64
  %c4 = arith.constant 4 : i64
  %x = tile.read %xs[%c0] : tensor<4xf32>
  %y = tile.read %ys[%c0] : tensor<4xf32>
  %0 = tile.hypot %x, %y : tensor<4xf32>
  tile.write %out[%c0], %0
  // expected-warning @below {{both operands are the same}}
  %1 = tile.hypot %x, %x : tensor<4xf32>
  tile.write %out[%c4], %1
  return
}
