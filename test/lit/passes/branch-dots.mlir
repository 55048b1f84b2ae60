// RUN: tileir-opt %s --tile-branch-dots | FileCheck %s

!in = !tile.view<tensor<?x?xf16>, "const">
!out = !tile.view<tensor<?x?xf32>, "mut">

// CHECK-NOT: tile.choose
// CHECK: scf.for
// CHECK: tile.read %a
// CHECK: scf.if %is_first
// CHECK-NEXT: tile.read %first
// CHECK-NEXT: tile.dot
// CHECK: else
// CHECK-NEXT: tile.read %second
// CHECK-NEXT: tile.dot
func.func @product(%a: !in, %first: !in, %second: !in, %c: !out, %is_first: i1, %depth: i64) {
  %zero = arith.constant 0 : i64
  %step = arith.constant 64 : i64
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %b = tile.choose %is_first, %first, %second : !in
  %sums = scf.for %k = %zero to %depth step %step iter_args(%sum = %zeros) -> tensor<64x64xf32> : i64 {
    %x = tile.read %a[%zero, %k] : tensor<64x64xf16>
    %y = tile.read %b[%k, %zero] : tensor<64x64xf16>
    %next = tile.dot %x, %y, %sum
    scf.yield %next : tensor<64x64xf32>
  }
  tile.write %c[%zero, %zero], %sums
  return
}
