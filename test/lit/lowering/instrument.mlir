// RUN: tileir-opt %s --tile-instrument | FileCheck %s

// The checker hears of an access before it happens, and of a predicated one only if it does.
// CHECK-LABEL: gpu.func @copy
// CHECK: %[[GLOBAL:.*]] = llvm.inttoptr {{.*}} to !llvm.ptr<1>
// CHECK: %[[SHARED:.*]] = llvm.inttoptr {{.*}} to !llvm.ptr<3>
// CHECK: %[[FROM:.*]] = llvm.ptrtoint %[[GLOBAL]]
// CHECK: tile.thread_tell global values [%[[FROM]],
// CHECK-NEXT: llvm.load %[[GLOBAL]]
// CHECK-NEXT: scf.if
// CHECK: %[[TO:.*]] = llvm.ptrtoint %[[SHARED]]
// CHECK: tile.thread_tell shared values [%[[TO]],
// CHECK-NEXT: }
// CHECK-NEXT: tile.thread_store_if
module attributes {gpu.container_module} {
  gpu.module @module {
    gpu.func @copy(%if: i1, %from: i64, %to: i32) kernel {
      %global = llvm.inttoptr %from : i64 to !llvm.ptr<1>
      %shared = llvm.inttoptr %to : i32 to !llvm.ptr<3>
      %word = llvm.load %global : !llvm.ptr<1> -> i32
      tile.thread_store_if %if, %shared, %word
      gpu.return
    }
  }
}
