// RUN: tileir-opt %s --tile-factor-scales | FileCheck %s

!bytes = !tile.view<tensor<?x?xui8>, "const">

// CHECK-LABEL: @scaled
// CHECK: tile.load %words{{.*}} : tensor<64x64xf8E4M3FN>
// CHECK: %[[B:.+]] = tile.permute %{{.+}} axes [1, 0] : tensor<64x64xf8E4M3FN>
// CHECK: %[[SUMS:.+]] = tile.dot %{{.+}}, %[[B]],
// CHECK: %[[SCALE:.+]] = arith.mulf %scale, %scale
// CHECK: %[[SCALES:.+]] = tile.broadcast %[[SCALE]]
// CHECK: math.fma %[[SUMS]], %[[SCALES]],

// A kernel's own arithmetic rounds where it says.
// RUN: sed 's/ {tile.scaled_fp8}//' %s | tileir-opt --tile-factor-scales | FileCheck %s --check-prefix=AS_WRITTEN
// AS_WRITTEN: tile.permute %{{.+}} : tensor<64x64xbf16>
// AS_WRITTEN: tile.dot
// AS_WRITTEN-NEXT: tile.write
func.func @scaled(%words: !bytes {tile.facts = {unit_axis = 1}}, %c: !tile.view<tensor<?x?xf32>, "mut">, %scale: f32, %i: i64) {
  %rows = tile.iota : tensor<64x64xi64>
  %columns = tile.iota axis 1 : tensor<64x64xi64>
  %bytes = tile.load %words[%rows, %columns] : tensor<64x64xi8>
  %codes = arith.bitcast %bytes : tensor<64x64xi8> to tensor<64x64xf8E4M3FN>
  %wide = tile.convert %codes : tensor<64x64xf32>
  %scales = tile.broadcast %scale : tensor<64x64xf32>
  %values = arith.mulf %wide, %scales : tensor<64x64xf32>
  %a = tile.convert %values {tile.scaled_fp8} : tensor<64x64xbf16>
  %b = tile.permute %a axes [1, 0] : tensor<64x64xbf16>
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %product = tile.dot %a, %b, %zeros
  tile.write %c[%i, %i], %product
  return
}
