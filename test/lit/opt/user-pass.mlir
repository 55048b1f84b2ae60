// RUN: tileir-opt %s --load-pass-plugin=%examples/user_pass.py --use-fast-math=functions=tanh,sqrt | FileCheck %s

// CHECK-LABEL: @kernel
// CHECK-NEXT: %[[TANH:.*]] = tile.approximate tanh %single
// CHECK-NEXT: math.sin %[[TANH]]
// CHECK-NEXT: math.sqrt %double : f64
func.func @kernel(%single: f32, %double: f64) {
  %0 = math.tanh %single : f32
  %1 = math.sin %0 : f32
  %2 = math.sqrt %double : f64
  return
}
