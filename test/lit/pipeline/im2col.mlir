// A convolution by TMA's im2col mode, down both branches of the fork.

// The map's pairs go W first.
// RUN: tileir-opt --tile-pipeline --convert-tile-to-gpu %s -o %t.gpu
// RUN: FileCheck %s --check-prefix=GPU < %t.gpu
// GPU: steps\22: [1, 2], \22lower\22: [0, -1], \22upper\22: [-4, -1]
// GPU: nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}}im2col[
// RUN: tileir-opt --tile-lower-to-host %t.gpu | FileCheck %s --check-prefix=HOST
// HOST: llvm.call @tileir_tma_load_im2col

#x = {align = 16, unit_axis = 3, whole_vectors = true, forward = true, nonempty = true, small = true}
#w = {align = 16, unit_axis = 1, whole_vectors = true, forward = true, nonempty = true, small = true}
!images = !tile.view<tensor<?x?x?x?xf16>, "const">
!matrix = !tile.view<tensor<?x?xf16>, "const">
!out = !tile.view<tensor<?x?xf32>, "mut">

func.func @convolve(%x: !images {tile.facts = #x}, %w: !matrix {tile.facts = #w}, %c: !out {tile.facts = {alias_group = 1}}) {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %block = tile.block_id axis 0
  %i = arith.muli %block, %c64 : i64
  %a = tile.im2col %x kernel [3, 2] stride [2, 1] padding [1, 0] dilation [1, 4] : !matrix
  %channels = tile.dim %x axis 3
  %c6 = arith.constant 6 : i64
  %columns = arith.muli %channels, %c6 : i64
  %depth = tile.assume %columns multiple_of 2
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %sum = scf.for %k = %c0 to %depth step %c64 iter_args(%acc = %zeros) -> tensor<64x64xf32> : i64 {
    %0 = tile.read %a[%i, %k] : tensor<64x64xf16>
    %1 = tile.read %w[%k, %c0] : tensor<64x64xf16>
    %2 = tile.dot %0, %1, %acc
    scf.yield %2 : tensor<64x64xf32>
  }
  tile.write %c[%i, %c0], %sum
  return
}
