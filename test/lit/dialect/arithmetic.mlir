// RUN: tileir-opt %s | tileir-opt | FileCheck %s
// RUN: tileir-opt %s --mlir-print-op-generic | tileir-opt | FileCheck %s

// CHECK-LABEL: @forms
func.func @forms(%x: f32, %bits: i16, %wide: f64) {
  // CHECK: tile.exp flushing %x{{$}}
  %0 = tile.exp flushing %x
  // CHECK: tile.flushing_divide %{{.+}}, %x{{$}}
  %1 = tile.flushing_divide %0, %x
  // CHECK: tile.thread_saturate %{{.+}}{{$}}
  %2 = tile.thread_saturate %1
  // CHECK: tile.thread_widen_pair %bits format e5m2 : f32, f32
  %3:2 = tile.thread_widen_pair %bits format e5m2 : f32, f32
  // CHECK: tile.log_gamma %wide{{$}}
  %4 = tile.log_gamma %wide
  // CHECK: tile.inline_ptx "neg.s16 $0, $1;" twin %bits widths [16, 16] halves [%bits]{{$}}
  %5 = tile.inline_ptx "neg.s16 $0, $1;" twin %bits widths [16, 16] halves [%bits]
  // CHECK: tile.anchor %x{{$}}
  %6 = tile.anchor %x
  // CHECK: tile.thread_divide %x, %{{.+}}{{$}}
  %7 = tile.thread_divide %x, %6
  return
}

// CHECK-LABEL: @sums
func.func @sums(%x: f32) {
  %factors = tile.broadcast %x : tensor<4xf32, #tile.registers<[[0, 0]], [[0, 1], [], [], [], []], []>>
  %total = tile.broadcast %x : tensor<2xf32, #tile.registers<[], [[0, 0], [], [], [], []], []>>
  // CHECK: tile.sum_products %{{.+}}, %{{.+}}, %{{.+}} axis 0 factored{{$}}
  %0 = tile.sum_products %factors, %factors, %total axis 0 factored
  return
}
