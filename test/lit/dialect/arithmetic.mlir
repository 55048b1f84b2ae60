// RUN: tileir-opt %s | tileir-opt | FileCheck %s

// CHECK-LABEL: @forms
// CHECK: "tile.exp"{{.*}}form = "flushing"
// CHECK: "tile.flushing_divide"
// CHECK: "tile.thread_saturate"
// CHECK: "tile.thread_widen_pair"{{.*}}format = "e5m2"
func.func @forms(%x: f32, %bits: i16) {
  %0 = "tile.exp"(%x) {form = "flushing"} : (f32) -> f32
  %1 = "tile.flushing_divide"(%0, %x) : (f32, f32) -> f32
  %2 = "tile.thread_saturate"(%1) : (f32) -> f32
  %3:2 = "tile.thread_widen_pair"(%bits) {format = "e5m2"} : (i16) -> (f32, f32)
  return
}
