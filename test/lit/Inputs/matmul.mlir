// A small matrix product on aligned, dense arrays, for the tests that go through the whole pipeline.

#a = {align = 16, unit_axis = 1, whole_vectors = true, forward = true, nonempty = true, small = true}
#c = {align = 16, unit_axis = 1, whole_vectors = true, forward = true, nonempty = true, small = true, alias_group = 1}
!in = !tile.view<tensor<?x?xf16>, "const">
!out = !tile.view<tensor<?x?xf32>, "mut">

func.func @matmul(%a: !in {tile.facts = #a}, %b: !in {tile.facts = #a}, %c: !out {tile.facts = #c})
    attributes {tile.options = {stages = 3, cluster = 2}} {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %x = tile.block_id axis 0
  %y = tile.block_id axis 1
  %i = arith.muli %x, %c64 : i64
  %j = arith.muli %y, %c64 : i64
  %depth = tile.dim %a axis 1
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %sum = scf.for %k = %c0 to %depth step %c64 iter_args(%acc = %zeros) -> tensor<64x64xf32> : i64 {
    %0 = tile.read %a[%i, %k] : tensor<64x64xf16>
    %1 = tile.read %b[%k, %j] : tensor<64x64xf16>
    %2 = tile.dot %0, %1, %acc
    scf.yield %2 : tensor<64x64xf32>
  }
  tile.write %c[%i, %j], %sum
  return
}
