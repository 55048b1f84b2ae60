// RUN: tileir-opt %s --tile-split-dots | FileCheck %s

!sums = tensor<128x256xf32>

// CHECK-LABEL: @promoted
// CHECK: iter_args(%[[SUMS:.+]] =
// CHECK: %[[OLD:.+]] = tile.slice %[[SUMS]] starts [0, 0]
// CHECK: %[[B:.+]] = tile.slice %{{.+}} starts [0, 0]
// CHECK: %[[LEFT:.+]] = tile.dot %{{.+}}, %[[B]], %[[OLD]]
// CHECK: %[[OLD:.+]] = tile.slice %[[SUMS]] starts [0, 128]
// CHECK: %[[B:.+]] = tile.slice %{{.+}} starts [0, 128]
// CHECK: %[[RIGHT:.+]] = tile.dot %{{.+}}, %[[B]], %[[OLD]]
// CHECK-NEXT: tile.concatenate %[[LEFT]], %[[RIGHT]] axis 1

// Sums that stay in the accumulator need no second tile, and neither half would gain with twice the threads.
// RUN: sed 's/%%b, %%sums$/%%b, %%sums fast_accum/' %s | tileir-opt --tile-split-dots | FileCheck %s --check-prefix=WHOLE
// RUN: sed 's/warps = 8/warps = 16/' %s | tileir-opt --tile-split-dots | FileCheck %s --check-prefix=WHOLE
// WHOLE: tile.dot
// WHOLE-NEXT: scf.yield
func.func @promoted(%c: !tile.view<tensor<?x?xf32>, "mut">, %i: i64) attributes {tile.schedule = {warps = 8}} {
  %a = arith.constant dense<1.0> : tensor<128x64xf8E4M3FN>
  %b = arith.constant dense<1.0> : tensor<64x256xf8E4M3FN>
  %zeros = arith.constant dense<0.0> : !sums
  %total = scf.for %k = %i to %i step %i iter_args(%sums = %zeros) -> !sums : i64 {
    %next = tile.dot %a, %b, %sums
    scf.yield %next : !sums
  }
  tile.write %c[%i, %i], %total
  return
}
