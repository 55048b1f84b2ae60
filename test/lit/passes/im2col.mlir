// DEFINE: %{choose} = tileir-opt --tile-fold-views --tile-place-bounds --tile-choose-warps --tile-stage-dots \
// DEFINE:   --tile-pipeline-loops --tile-choose-paths

// The folded load remembers its box in the matrix.
// RUN: tileir-opt --tile-fold-views %s | FileCheck %s --check-prefix=FOLDED
// FOLDED: "tile.load"(%arg0{{.*}}array<i32: 1, 4, 0, 2, 1, 0>, patches = {{..}}3, 2], [2, 1], [1, 0], [1, 4]]

// Tiles within one tap go by TMA, and the others by cp.async, which the readers must fence.
// RUN: %{choose} --tile-expand-copies %s | FileCheck %s --check-prefix=GUARDED
// GUARDED: "tile.acquire"
// GUARDED: scf.if
// GUARDED: "tile.tma_im2col_load"(%arg0{{.*}}axes = [0, 1]
// GUARDED: else
// GUARDED: "tile.async_copy"(%arg0
// GUARDED: "tile.receive"{{.*}}fence = true

// If 6 * C is a multiple of 384, no tile straddles two taps.
// RUN: sed 's/multiple_of = 2/multiple_of = 384/' %s | %{choose} --tile-expand-copies -o %t
// RUN: grep tile.tma_im2col_load %t
// RUN: not grep tile.async_copy %t

// RUN: sed 's/stride = .2, 1./stride = [9, 1]/' %s | %{choose} | FileCheck %s --check-prefix=STRIDE
// STRIDE: "tile.load"(%arg0{{.*}}path = "async", reason = "the stride is (9, 1), and TMA's im2col mode takes at most 8"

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
  %block = "tile.block_id"() {axis = 0} : () -> i64
  %i = arith.muli %block, %c64 : i64
  %a = "tile.im2col"(%x) {kernel = [3, 2], stride = [2, 1], padding = [1, 0], dilation = [1, 4]} : (!images) -> !matrix
  %channels = "tile.dim"(%x) {axis = 3} : (!images) -> i64
  %c6 = arith.constant 6 : i64
  %columns = arith.muli %channels, %c6 : i64
  %depth = "tile.assume"(%columns) {multiple_of = 2} : (i64) -> i64
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %sum = scf.for %k = %c0 to %depth step %c64 iter_args(%acc = %zeros) -> tensor<64x64xf32> : i64 {
    %0 = "tile.read"(%a, %i, %k) : (!matrix, i64, i64) -> tensor<64x64xf16>
    %1 = "tile.read"(%w, %k, %c0) : (!matrix, i64, i64) -> tensor<64x64xf16>
    %2 = "tile.dot"(%0, %1, %acc) : (tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf32>) -> tensor<64x64xf32>
    scf.yield %2 : tensor<64x64xf32>
  }
  "tile.write"(%c, %sum, %i, %c0) : (!out, tensor<64x64xf32>, i64, i64) -> ()
  return
}
