// Every op that the passes make prints, and parses back.
// RUN: tileir-opt %s --split-input-file | tileir-opt --split-input-file | FileCheck %s
// RUN: tileir-opt %s --split-input-file --mlir-print-op-generic | tileir-opt --split-input-file | FileCheck %s

!array = !tile.view<tensor<?xf32>, "mut">
!buffer = !tile.view<tensor<32xf32, #tile.panels<[32], [0, 32, 0]>>, "shared">
!placed = tensor<32xf32, #tile.registers<[], [[0, 0], [0, 1], [0, 2], [0, 3], [0, 4]], []>>

// CHECK-LABEL: @lanes
// CHECK-SAME: tile.schedule = {warps = 1 : i64}
func.func @lanes(%x: !array, %fill: f32) attributes {tile.schedule = {warps = 1}} {
  // CHECK: tile.iota : tensor<32xi64>
  %at = tile.iota : tensor<32xi64>
  %mask = arith.constant dense<true> : tensor<32xi1>
  // CHECK: tile.load %x[%{{.+}}] mask %{{.+}} path scalar : tensor<32xf32>
  %0 = tile.load %x[%at] mask %mask path scalar : tensor<32xf32>
  // CHECK: tile.prefetch %x[%{{.+}}] mask %{{.+}}{{$}}
  tile.prefetch %x[%at] mask %mask
  // CHECK: tile.refill %{{.+}} fill %fill mask %{{.+}}{{$}}
  %1 = tile.refill %0 fill %fill mask %mask
  // CHECK: tile.atomic_rmw add %x[%{{.+}}], %{{.+}}{{$}}
  %2 = tile.atomic_rmw add %x[%at], %1
  // CHECK: tile.store %x[%{{.+}}], %{{.+}} proved{{$}}
  tile.store %x[%at], %2 proved
  // CHECK: tile.report "at {}" coords [%{{.+}}] mask %{{.+}}{{$}}
  tile.report "at {}" coords [%at] mask %mask
  // CHECK: tile.shared offset 0 : !tile.view<{{.+}}>
  %buffer = tile.shared offset 0 : !buffer
  // CHECK: tile.new_barrier offset 128{{$}}
  %ready = tile.new_barrier offset 128
  // CHECK: tile.skew %x axis 0{{$}}
  %skew = tile.skew %x axis 0
  // CHECK: tile.skew %x unit 32{{$}}
  %in_sector = tile.skew %x unit 32
  // CHECK: tile.async_copy %x[%{{.+}}] to %{{.+}}[%{{.+}}] barrier %{{.+}}{{$}}
  tile.async_copy %x[%at] to %buffer[%at] barrier %ready
  // CHECK: tile.fill %{{.+}}, %{{.+}}{{$}}
  tile.fill %buffer, %2
  // CHECK: tile.sync fence shared{{$}}
  tile.sync fence shared
  %ones = arith.constant dense<1.0> : tensor<32xf32>
  // CHECK: tile.place %{{.+}} : tensor<32xf32, #registers>
  %3 = tile.place %ones : !placed
  // CHECK: tile.shuffle %{{.+}} : tensor<32xf32, #registers{{.*}}>
  %copies = tile.shuffle %3 : tensor<32xf32, #tile.registers<[[0, 0]], [[], [0, 1], [0, 2], [0, 3], [0, 4]], []>>
  // CHECK: tile.hardware_id origin axis 1{{$}}
  %4 = tile.hardware_id origin axis 1
  // CHECK: tile.lag staggered{{$}}
  %6 = tile.lag staggered
  // CHECK: tile.tile_id %{{.+}} pinned{{$}}
  %5 = tile.tile_id %4 pinned
  return
}

// -----

!array = !tile.view<tensor<?x?xf16>, "mut">
!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">

// CHECK-LABEL: @pipeline
func.func @pipeline(%x: !array, %i: i64) {
  // CHECK: tile.new_pipe buffers [!tile.view<{{.+}}>] stages 3{{$}}
  %pipe = tile.new_pipe buffers [!buffer] stages 3
  // CHECK: tile.is_producer{{$}}
  %role = tile.is_producer
  scf.if %role {
    // CHECK: tile.acquire %{{.+}}{{$}}
    %full = tile.acquire %pipe
    // CHECK: tile.acquire %{{.+}} shared %{{.+}}{{$}}
    %paired = tile.acquire %pipe shared %role
    // CHECK: tile.stage %{{.+}} index 0 : !tile.view<{{.+}}>
    %stage = tile.stage %pipe index 0 : !buffer
    // CHECK: tile.tma_load %x[%i, %i] to %{{.+}} axes [0, 1] barrier %{{.+}}{{$}}
    tile.tma_load %x[%i, %i] to %stage axes [0, 1] barrier %full
  } else {
    %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
    // CHECK: tile.new_accumulator %{{.+}}{{$}}
    %sums = tile.new_accumulator %zeros
    // CHECK: tile.receive %{{.+}}{{$}}
    tile.receive %pipe
    // CHECK: tile.stage %{{.+}} index 0 : !tile.view<{{.+}}>
    %stage = tile.stage %pipe index 0 : !buffer
    // CHECK: tile.mma %{{.+}}, %{{.+}}, %{{.+}} k [0, 64]{{$}}
    tile.mma %sums, %stage, %stage k [0, 64]
    // CHECK: tile.mma_wait{{$}}
    tile.mma_wait
    // CHECK: tile.accumulated %{{.+}} : tensor<64x64xf32>
    %0 = tile.accumulated %sums : tensor<64x64xf32>
    // CHECK: tile.set_accumulator %{{.+}}, %{{.+}}{{$}}
    tile.set_accumulator %sums, %0
    // CHECK: tile.tma_store %{{.+}} to %x[%i, %i] axes [0, 1]{{$}}
    tile.tma_store %stage to %x[%i, %i] axes [0, 1]
    // CHECK: tile.warp_store_wait written{{$}}
    tile.warp_store_wait written
    // CHECK: tile.release %{{.+}}{{$}}
    tile.release %pipe
    // CHECK: tile.fence_reads{{$}}
    tile.fence_reads
    // CHECK: tile.drain %{{.+}}{{$}}
    tile.drain %pipe
    // CHECK: tile.await_launch{{$}}
    tile.await_launch
  }
  return
}

// -----

!buffer = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
!image = !tile.view<tensor<?x?x?x?xf16>, "const">

// CHECK-LABEL: @around_products
func.func private @around_products(%x: !image, %stage: !buffer, %ready: !tile.barrier, %sums: tensor<64x64xf32>, %word: i32, %i: i64) {
  // CHECK: tile.new_ping_pong offset 0{{$}}
  %turns = tile.new_ping_pong offset 0
  // CHECK: tile.ping_pong_wait %{{.+}}{{$}}
  tile.ping_pong_wait %turns
  // CHECK: tile.ping_pong_arrive %{{.+}}{{$}}
  tile.ping_pong_arrive %turns
  // CHECK: tile.new_mailbox{{$}}
  %mailbox = tile.new_mailbox
  // CHECK: tile.post %{{.+}} value %word{{$}}
  tile.post %mailbox value %word
  // CHECK: tile.collect %{{.+}} : i32{{$}}
  %posted = tile.collect %mailbox : i32
  // CHECK: tile.field %word, %i bits 4 : i16
  %0 = tile.field %word, %i bits 4 : i16
  // CHECK: tile.tma_im2col_load %x[%i, %i] to %stage axes [0, 1] barrier %ready patches {{\[}}[3, 3], [1, 1], [1, 1], [1, 1]]{{$}}
  tile.tma_im2col_load %x[%i, %i] to %stage axes [0, 1] barrier %ready patches [[3, 3], [1, 1], [1, 1], [1, 1]]
  // CHECK: tile.warp_mma %sums, %stage, %stage{{$}}
  %1 = tile.warp_mma %sums, %stage, %stage
  return
}

// -----

// CHECK-LABEL: @for_the_checker
func.func @for_the_checker(%i: i64) {
  // CHECK: tile.note_block ids [%i, %i, %i]{{$}}
  tile.note_block ids [%i, %i, %i]
  // CHECK: tile.note_buffer label "ready" offset 0{{$}}
  tile.note_buffer label "ready" offset 0
  // CHECK: tile.note_stage offset 0 received{{$}}
  tile.note_stage offset 0 received
  // CHECK: tile.check_multiple %i multiple_of 8{{$}}
  tile.check_multiple %i multiple_of 8
  return
}

// -----

// CHECK-LABEL: @per_thread
gpu.module @module {
  gpu.func @per_thread(%if: i1, %at: !llvm.ptr<1>, %bits: i16, %sums: !llvm.ptr, %matrix: i64, %ready: !llvm.ptr<3>, %rank: i32) {
    // CHECK: tile.thread_load_if %{{.+}}, %{{.+}} otherwise %{{.+}}{{$}}
    %0 = tile.thread_load_if %if, %at otherwise %bits
    // CHECK: tile.thread_widen %{{.+}} format f16{{$}}
    %1 = tile.thread_widen %0 format f16
    // CHECK: tile.thread_narrow %{{.+}}, %{{.+}} format e4m3 : i16
    %2 = tile.thread_narrow %1, %1 format e4m3 : i16
    // CHECK: tile.thread_store_if %{{.+}}, %{{.+}}, %{{.+}}{{$}}
    tile.thread_store_if %if, %at, %2
    // CHECK: tile.thread_atomic_if add %{{.+}}, %{{.+}}, %{{.+}} element f16{{$}}
    tile.thread_atomic_if add %if, %at, %0 element f16
    // CHECK: tile.thread_wgmma %{{.+}}, %{{.+}}, %{{.+}} n 8 element bf16{{$}}
    tile.thread_wgmma %sums, %matrix, %matrix n 8 element bf16
    // CHECK: tile.thread_pin %{{.+}} count 4{{$}}
    tile.thread_pin %sums count 4
    // CHECK: tile.thread_arrive_if %{{.+}}, %{{.+}} rank %{{.+}}{{$}}
    tile.thread_arrive_if %if, %ready rank %rank
    // CHECK: tile.thread_arrive_if %{{.+}}, %{{.+}} rank %{{.+}} expects 1024{{$}}
    tile.thread_arrive_if %if, %ready rank %rank expects 1024
    // CHECK: tile.thread_tell fence{{$}}
    tile.thread_tell fence
    // CHECK: tile.thread_pair mul %{{.+}}, %{{.+}} format bf16{{$}}
    %3 = tile.thread_pair mul %rank, %rank format bf16
    // CHECK: tile.thread_nibbles %{{.+}}, %{{.+}}, %{{.+}} flip 8 : i32, i32
    %4, %other = tile.thread_nibbles %3, %3, %rank flip 8 : i32, i32
    // CHECK: tile.thread_poll %{{.+}}, %{{.+}}{{$}}
    tile.thread_poll %ready, %4
    %a = arith.constant dense<0> : vector<4xi32>
    %b = arith.constant dense<0> : vector<2xi32>
    // CHECK: tile.thread_mma_sync %{{.+}}, %{{.+}}, %{{.+}} element s8{{$}}
    %5 = tile.thread_mma_sync %a, %a, %b element s8
    gpu.return
  }
}
