// RUN: tileir-opt %s --tile-anchor-arithmetic | FileCheck %s

// The inner loop changes %new, and not %held.
// CHECK-LABEL: @held
// CHECK: scf.for {{.*}} iter_args(%[[HELD:[a-z0-9]+]] =
// CHECK: scf.if
// CHECK-NEXT: %[[ANCHORED:[a-z0-9]+]] = tile.anchor %[[HELD]]
// CHECK-NEXT: arith.divf %[[ANCHORED]], %arg
func.func @held(%x: !tile.view<tensor<?xf32>, "mut">, %i: i64, %n: i64, %if: i1) {
  %ones = arith.constant dense<1.0> : tensor<8xf32>
  %0 = scf.for %j = %i to %n step %n iter_args(%held = %ones) -> tensor<8xf32> : i64 {
    %1 = scf.for %k = %i to %n step %n iter_args(%new = %ones) -> tensor<8xf32> : i64 {
      scf.if %if {
        %2 = arith.divf %held, %new : tensor<8xf32>
        tile.write %x[%i], %2
      }
      %3 = arith.addf %new, %ones : tensor<8xf32>
      scf.yield %3 : tensor<8xf32>
    }
    scf.yield %1 : tensor<8xf32>
  }
  return
}
