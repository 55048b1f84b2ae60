// RUN: tileir-opt %s | tileir-opt | FileCheck %s

// CHECK-LABEL: @forms
// CHECK: "tile.exp"{{.*}}form = "flushing"
// CHECK: "tile.flushing_divide"
// CHECK: "tile.thread_saturate"
// CHECK: "tile.thread_widen_pair"{{.*}}format = "e5m2"
// CHECK: "tile.log_gamma"
// CHECK: "tile.inline_ptx"{{.*}}text = "neg.s16 $0, $1;", widths = [16, 16]
// CHECK: "tile.anchor"
// CHECK: "tile.thread_divide"
func.func @forms(%x: f32, %bits: i16, %wide: f64) {
  %0 = "tile.exp"(%x) {form = "flushing"} : (f32) -> f32
  %1 = "tile.flushing_divide"(%0, %x) : (f32, f32) -> f32
  %2 = "tile.thread_saturate"(%1) : (f32) -> f32
  %3:2 = "tile.thread_widen_pair"(%bits) {format = "e5m2"} : (i16) -> (f32, f32)
  %4 = "tile.log_gamma"(%wide) : (f64) -> f64
  %5 = "tile.inline_ptx"(%bits, %bits) {text = "neg.s16 $0, $1;", widths = [16, 16], operandSegmentSizes = array<i32: 1, 0, 1, 0, 0>} : (i16, i16) -> i16
  %6 = "tile.anchor"(%x) : (f32) -> f32
  %7 = "tile.thread_divide"(%x, %6) : (f32, f32) -> f32
  return
}
