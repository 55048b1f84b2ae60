// RUN: tileir-opt %s --tile-fold-views --tile-orient-dots | filecheck %s

!halves = !tile.view<tensor<?x?xf16>, "const">
!floats = !tile.view<tensor<?x?xf32>, "mut">

// Few rows become few columns. The loop carries the transpose, which is turned back once, after it.
// CHECK: scf.for {{.*}} -> (tensor<64x16xf32>)
// CHECK: "tile.dot"{{.*}}(tensor<64x32xf16>, tensor<32x16xf16>, tensor<64x16xf32>)
// CHECK-NEXT: scf.yield
// CHECK: "tile.permute"{{.*}} -> tensor<16x64xf32>

// RUN: sed 's/16x/128x/g' %s | tileir-opt --tile-fold-views --tile-orient-dots -o %t
// RUN: grep -q tile.dot %t
// RUN: not grep tile.permute %t
func.func @few_rows(%x: !halves, %y: !floats, %i: i64, %n: i64) {
  %zeros = arith.constant dense<0.0> : tensor<16x64xf32>
  %sum = scf.for %k = %i to %n step %i iter_args(%acc = %zeros) -> tensor<16x64xf32> : i64 {
    %a = "tile.read"(%x, %i, %k) : (!halves, i64, i64) -> tensor<16x32xf16>
    %b = "tile.read"(%x, %k, %i) : (!halves, i64, i64) -> tensor<32x64xf16>
    %0 = "tile.dot"(%a, %b, %acc) : (tensor<16x32xf16>, tensor<32x64xf16>, tensor<16x64xf32>) -> tensor<16x64xf32>
    scf.yield %0 : tensor<16x64xf32>
  }
  "tile.write"(%y, %sum, %i, %i) : (!floats, tensor<16x64xf32>, i64, i64) -> ()
  return
}
