// RUN: tileir-opt %s --tile-orient-dots | FileCheck %s

!halves = !tile.view<tensor<?x?xf16>, "const">
!floats = !tile.view<tensor<?x?xf32>, "mut">

// Few rows become few columns. The loop carries the transpose, which is turned back once, after it.
// CHECK: %[[SUMS:.*]] = scf.for {{.*}} iter_args(%[[ACC:.*]] = %{{.*}}) -> (tensor<64x16xf32>)
// CHECK: %[[B:.*]] = tile.permute {{.*}} : tensor<64x32xf16>
// CHECK: %[[A:.*]] = tile.permute {{.*}} : tensor<32x16xf16>
// CHECK: tile.dot %[[B]], %[[A]], %[[ACC]]
// CHECK-NEXT: scf.yield
// CHECK: tile.permute %[[SUMS]] axes [1, 0] : tensor<16x64xf32>

// RUN: sed 's/<16x/<128x/g' %s | tileir-opt --tile-orient-dots \
// RUN:   | FileCheck %s --check-prefix=MANY --implicit-check-not=tile.permute
// MANY: tile.dot
func.func @few_rows(%x: !halves, %y: !floats, %i: i64, %n: i64) {
  %a_rows = tile.iota : tensor<16x32xi64>
  %a_columns = tile.iota axis 1 : tensor<16x32xi64>
  %b_rows = tile.iota : tensor<32x64xi64>
  %b_columns = tile.iota axis 1 : tensor<32x64xi64>
  %zeros = arith.constant dense<0.0> : tensor<16x64xf32>
  %sums = scf.for %k = %i to %n step %i iter_args(%acc = %zeros) -> tensor<16x64xf32> : i64 {
    %a = tile.load %x[%a_rows, %a_columns] : tensor<16x32xf16>
    %b = tile.load %x[%b_rows, %b_columns] : tensor<32x64xf16>
    %next = tile.dot %a, %b, %acc
    scf.yield %next : tensor<16x64xf32>
  }
  %rows = tile.iota : tensor<16x64xi64>
  %columns = tile.iota axis 1 : tensor<16x64xi64>
  tile.store %y[%rows, %columns], %sums
  return
}
