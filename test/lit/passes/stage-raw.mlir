// RUN: tileir-opt %s --tile-stage-raw | FileCheck %s

// Rows that start off 16 bytes land in a wider buffer, and a shifted read of that fills the operand's.
// CHECK: tile.skew %a
// CHECK: %[[AROUND:.*]] = tile.load %a[{{.*}} path async {{.*}} shifted :
// CHECK: %[[RAW:.*]] = tile.shared purpose "unaligned rows"
// CHECK: tile.fill %[[RAW]], %[[AROUND]]
// CHECK: %[[SHIFTED:.*]] = tile.load %[[RAW]][{{.*}} shifted :
// CHECK: tile.fill %{{.*}}, %[[SHIFTED]]

// An operand that TMA can take straight to its buffer is left alone.
// RUN: sed 's/align = 2/align = 16/' %s | tileir-opt --tile-stage-raw \
// RUN:   | FileCheck %s --check-prefix=ALIGNED --implicit-check-not=tile.skew --implicit-check-not=shifted
// ALIGNED: %[[TILE:.*]] = tile.load %a[
// ALIGNED: tile.fill %{{.*}}, %[[TILE]]

#a = {align = 2, unit_axis = 1, whole_vectors = true, forward = true, nonempty = true, small = true}
!in = !tile.view<tensor<?x?xf16>, "const">
!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">

func.func @operand(%a: !in {tile.facts = #a}, %i: i64, %n: i64) attributes {tile.schedule = {warps = 4}} {
  %rows = tile.iota : tensor<64x64xi64>
  %columns = tile.iota axis 1 : tensor<64x64xi64>
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %acc = tile.new_accumulator %zeros
  scf.for %k = %i to %n step %i : i64 {
    %tile = tile.load %a[%rows, %columns] : tensor<64x64xf16>
    %buffer = tile.shared purpose "operand of dot" : !buffer
    tile.fill %buffer, %tile
    tile.mma %acc, %buffer, %buffer k [0, 64]
    tile.free %buffer
  }
  return
}
