// RUN: tileir-opt %s --split-input-file --verify-diagnostics --tile-lower-to-nvvm -o %t
// RUN: FileCheck %s < %t
// RUN: not grep -E '^ *(%[^=]+= )?"?tile\.' %t

// CHECK-LABEL: llvm.func @named_ops
// CHECK: llvm.inline_asm {{.*}}"@$1 ld.global.b32 {$0}, [$2];"
// CHECK: llvm.inline_asm {{.*}}ex2.approx.ftz.f32
// CHECK: llvm.inline_asm {{.*}}cvt.rn.satfinite.e4m3x2.f32
// CHECK: llvm.inline_asm {{.*}}"@$0 st.shared.b16 [$1], {$2};"
// CHECK: llvm.inline_asm {{.*}}mapa.shared::cluster{{.*}}mbarrier.arrive
// CHECK: llvm.inline_asm {{.*}}mbarrier.arrive.expect_tx.shared::cluster.b64 _, [at], 1024;
module attributes {gpu.container_module} {
  gpu.module @module attributes {tile.target = "sm_90a"} {
    gpu.func @named_ops(%if: i1, %from: i64, %to: i32, %otherwise: i32) kernel {
      %global = llvm.inttoptr %from : i64 to !llvm.ptr<1>
      %shared = llvm.inttoptr %to : i32 to !llvm.ptr<3>
      %0 = tile.thread_load_if %if, %global otherwise %otherwise
      %1 = arith.bitcast %0 : i32 to f32
      %2 = tile.approximate exp2 %1
      %3 = tile.thread_narrow %1, %2 format e4m3 : i16
      tile.thread_store_if %if, %shared, %3
      tile.thread_arrive_if %if, %shared rank %0
      tile.thread_arrive_if %if, %shared rank %0 expects 1024
      gpu.return
    }
  }
}

// -----

// expected-error @below {{`tile.target` must be one of}}
gpu.module @no_target {
}

// -----

gpu.module @module attributes {tile.target = "sm_90a"} {
  gpu.func @left_over() kernel {
    // expected-error-re @below {{tile.sync {{.*}}has no lowering}}
    tile.sync
    gpu.return
  }
}
