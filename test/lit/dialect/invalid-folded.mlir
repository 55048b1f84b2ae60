// One chunk for each rule of the ops that the passes make.
// RUN: tileir-opt %s --split-input-file --verify-diagnostics

func.func private @no_lanes() {
  // expected-error @below {{an operand or the result must be a tile}}
  tile.report ""
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @scalar_mask(%row: !row, %k: tensor<8xi64>, %c: i1) {
  // expected-error @below {{`mask` must be a tile}}
  %0 = tile.load %row[%k] mask %c : tensor<8xf32>
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @lane_shapes(%row: !row, %k: tensor<8xi64>) {
  // expected-error @below {{expected tiles of shape (4,), got (8,)}}
  %0 = tile.load %row[%k] : tensor<4xf32>
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @fill_element(%row: !row, %k: tensor<8xi64>, %h: f16) {
  // expected-error @below {{expected `fill` to have the element f32, got f16}}
  %0 = tile.load %row[%k] fill %h : tensor<8xf32>
  return
}

// -----

!matrix = !tile.view<tensor<?x?xf32>, "const">
func.func private @coordinate_count(%matrix: !matrix, %k: tensor<8xi64>) {
  // expected-error @below {{expected the length of `coords` to be 2, got 1}}
  %0 = tile.load %matrix[%k] : tensor<8xf32>
  return
}

// -----

!ints = !tile.view<tensor<?xi32>, "const">
func.func private @load_element(%ints: !ints, %k: tensor<8xi64>) {
  // expected-error @below {{expected the element i32, got f32}}
  %0 = tile.load %ints[%k] : tensor<8xf32>
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @load_axis(%row: !row, %k: tensor<8xi64>) {
  // expected-error @below {{axis 1 is outside a tile of rank 1}}
  %0 = tile.load %row[%k] axis 1 : tensor<8xf32>
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @vector(%row: !row, %k: tensor<8xi64>) {
  // expected-error @below {{`vector` must be a power of two, got 3}}
  %0 = tile.load %row[%k] vector 3 : tensor<8xf32>
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @read_only(%row: !row, %t: tensor<8xf32>, %k: tensor<8xi64>) {
  // expected-error @below {{the array is read-only}}
  tile.store %row[%k], %t
  return
}

// -----

!out = !tile.view<tensor<?xf32>, "mut">
func.func private @cas_alone(%out: !out, %t: tensor<8xf32>, %k: tensor<8xi64>) {
  // expected-error @below {{`cas`, and no other kind, takes `expected`}}
  %0 = tile.atomic_rmw cas %out[%k], %t
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!square = !tile.view<tensor<8x8xf32>, "shared">
func.func private @async_destination(%row: !row, %k: tensor<8xi64>, %square: !square, %ready: !tile.barrier) {
  // expected-error @below {{expected the length of `to` to be 2, got 1}}
  tile.async_copy %row[%k] to %square[%k] barrier %ready
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!shorts = !tile.view<tensor<8xi16>, "shared">
func.func private @async_element(%row: !row, %k: tensor<8xi64>, %shorts: !shorts, %ready: !tile.barrier) {
  // expected-error @below {{expected a buffer of f32, got i16}}
  tile.async_copy %row[%k] to %shorts[%k] barrier %ready
  return
}

// -----

!cell = !tile.view<tensor<f32>, "const">
!buffer = !tile.view<tensor<8xf32>, "shared">
func.func private @async_source(%cell: !cell, %buffer: !buffer, %k: tensor<8xi64>, %ready: !tile.barrier) {
  // expected-error @below {{the array must have an axis}}
  tile.async_copy %cell[] to %buffer[%k] barrier %ready
  return
}

// -----

func.func private @message(%k: tensor<8xi64>, %m: tensor<8xi1>) {
  // expected-error @below {{in `message` to be 1, got 0}}
  tile.report "outside" coords [%k] mask %m
  return
}

// -----

!buffer = !tile.view<tensor<8xf32>, "shared">
func.func private @fill_shape(%buffer: !buffer, %u: tensor<4xf32>) {
  // expected-error @below {{expected a tile of shape (8,), got (4,)}}
  tile.fill %buffer, %u
  return
}

// -----

!shorts = !tile.view<tensor<8xi16>, "shared">
func.func private @filled_element(%shorts: !shorts, %t: tensor<8xf32>) {
  // expected-error @below {{expected the element i16, got f32}}
  tile.fill %shorts, %t
  return
}

// -----

!buffer = !tile.view<tensor<8xf32>, "shared">
func.func private @fill_axis(%buffer: !buffer, %t: tensor<8xf32>) {
  // expected-error @below {{axis 1 is outside a buffer of rank 1}}
  tile.fill %buffer, %t zero_axis 1
  return
}

// -----

!halves = !tile.view<tensor<?x?xf16>, "mut">
!panels = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func private @tma_origin(%halves: !halves, %panels: !panels, %i: i64) {
  // expected-error @below {{expected the length of `origin` to be 2, got 1}}
  tile.tma_store %panels to %halves[%i] axes [0, 1]
  return
}

// -----

!shorts = !tile.view<tensor<?x?xi16>, "mut">
!panels = !tile.view<tensor<64x64xi16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func private @tma_adds(%shorts: !shorts, %panels: !panels, %i: i64) {
  // expected-error @below {{`adds` takes an array of f32, f16 or bf16}}
  tile.tma_store %panels to %shorts[%i, %i] axes [0, 1] adds
  return
}

// -----

!halves = !tile.view<tensor<?x?xf16>, "mut">
!panels = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func private @tma_axis_count(%halves: !halves, %panels: !panels, %i: i64) {
  // expected-error @below {{expected the length of `axes` to be 2, got 1}}
  tile.tma_store %panels to %halves[%i, %i] axes [0]
  return
}

// -----

!out = !tile.view<tensor<?xf32>, "mut">
!buffer = !tile.view<tensor<8xf32>, "shared">
func.func private @tma_layout(%out: !out, %buffer: !buffer, %i: i64) {
  // expected-error @below {{the buffer has no layout}}
  tile.tma_store %buffer to %out[%i] axes [0]
  return
}

// -----

!halves = !tile.view<tensor<?x?xf16>, "mut">
!other = !tile.view<tensor<64x64xbf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func private @tma_element(%halves: !halves, %other: !other, %i: i64) {
  // expected-error @below {{expected a buffer of f16, got bf16}}
  tile.tma_store %other to %halves[%i, %i] axes [0, 1]
  return
}

// -----

!halves = !tile.view<tensor<?x?xf16>, "mut">
!panels = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func private @tma_axes(%halves: !halves, %panels: !panels, %i: i64) {
  // expected-error @below {{`axes` must be -1 or distinct axes of an array of rank 2, got [0, 2]}}
  tile.tma_store %panels to %halves[%i, %i] axes [0, 2]
  return
}

// -----

!panels = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func private @stages() {
  // expected-error @below {{`stages` must be from 1 to}}
  %0 = tile.new_pipe buffers [!panels] stages 0
  return
}

// -----

!panels = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func private @pipe_arrivals() {
  // expected-error @below {{`arrivals` must be from}}
  %0 = tile.new_pipe buffers [!panels] stages 2 arrivals -1
  return
}

// -----

!buffer = !tile.view<tensor<8xf32>, "shared">
func.func private @pipe_buffers() {
  // expected-error @below {{`buffers` must be shared buffers with layouts}}
  %0 = tile.new_pipe buffers [!buffer] stages 2
  return
}

// -----

func.func private @stray_pipe(%pipe: !tile.pipe) {
  // expected-error @below {{`pipe` must come from tile.new_pipe}}
  tile.receive %pipe
  return
}

// -----

!panels = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func private @stage_index() {
  %ring = tile.new_pipe buffers [!panels] stages 2
  // expected-error @below {{`index` must be from 0 to 0, got 1}}
  %0 = tile.stage %ring index 1 : !panels
  return
}

// -----

!buffer = !tile.view<tensor<8xf32>, "shared">
!panels = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func private @stage_type() {
  %ring = tile.new_pipe buffers [!panels] stages 2
  // expected-error @below {{expected a result of type !tile.view<tensor<64x64xf16}}
  %0 = tile.stage %ring index 0 : !buffer
  return
}

// -----

!panels = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func private @keep() {
  %ring = tile.new_pipe buffers [!panels] stages 2
  // expected-error @below {{`keep` must be from 0 to 1, got 2}}
  tile.release %ring keep 2
  return
}

// -----

func.func private @unit(%x: !tile.view<tensor<?xf16>, "const">) {
  // expected-error @below {{`unit` must be one of (16, 32), got 0}}
  %0 = tile.skew %x unit 0
  return
}

// -----

func.func private @hardware_axis() {
  // expected-error @below {{`axis` must be from 0 to 2, got 3}}
  %0 = tile.hardware_id block axis 3
  return
}

// -----

func.func private @stray_accumulator(%sums: !tile.accumulator) {
  // expected-error @below {{`accumulator` must come from tile.new_accumulator}}
  %0 = tile.accumulated %sums : tensor<8x8xf32>
  return
}

// -----

func.func private @accumulated_type(%sq: tensor<8x8xf32>) {
  %acc = tile.new_accumulator %sq
  // expected-error @below {{expected a result of type tensor<8x8xf32>, got tensor<8xf32>}}
  %0 = tile.accumulated %acc : tensor<8xf32>
  return
}

// -----

!square = !tile.view<tensor<8x8xf32>, "shared">
func.func private @mma_layouts(%sq: tensor<8x8xf32>, %square: !square) {
  %acc = tile.new_accumulator %sq
  // expected-error @below {{the buffers must be matrices with layouts}}
  tile.mma %acc, %square, %square k [0, 8]
  return
}

// -----

!panels = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
!other = !tile.view<tensor<64x64xbf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func private @mma_elements(%sq: tensor<8x8xf32>, %panels: !panels, %other: !other) {
  %acc = tile.new_accumulator %sq
  // expected-error @below {{expected `b` to have the element f16, got bf16}}
  tile.mma %acc, %panels, %other k [0, 64]
  return
}

// -----

!panels = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func private @mma_parts(%sums: tensor<128x64xf32>, %panels: !panels) {
  %acc = tile.new_accumulator %sums
  // expected-error @below {{`parts` needs `a` in registers}}
  tile.mma %acc, %panels, %panels k [0, 32] parts 2
  return
}

// -----

!panels = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func private @mma_axes(%sq: tensor<8x8xf32>, %panels: !panels) {
  %acc = tile.new_accumulator %sq
  // expected-error @below {{`k_axes` must be two of 0 and 1, got [1, 2]}}
  tile.mma %acc, %panels, %panels k [0, 64] k_axes [1, 2]
  return
}

// -----

!panels = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func private @mma_range(%sq: tensor<8x8xf32>, %panels: !panels) {
  %acc = tile.new_accumulator %sq
  // expected-error @below {{`k` must be a range within 64, got [0, 128]}}
  tile.mma %acc, %panels, %panels k [0, 128]
  return
}

// -----

!panels = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func private @mma_operand(%sq: tensor<8x8xf32>, %s: f32, %panels: !panels) {
  %acc = tile.new_accumulator %sq
  // expected-error @below {{`a` must be a buffer or a tile, got f32}}
  tile.mma %acc, %s, %panels k [0, 64]
  return
}

// -----

!panels = !tile.view<tensor<64x64xf16, #tile.panels<[64, 64], [1, 64, 128]>>, "shared">
func.func private @mma_registers(%sq: tensor<8x8xf32>, %hs: tensor<8x8xf16>, %panels: !panels) {
  %acc = tile.new_accumulator %sq
  // expected-error @below {{`a` in registers must be a matrix of 16-bit or 32-bit elements, summed along its rows}}
  tile.mma %acc, %hs, %panels k [0, 8] k_axes [0, 0]
  return
}

// -----

func.func private @pending_stores() {
  // expected-error @below {{`pending` must be from 0 to}}
  tile.warp_store_wait pending -1
  return
}

// -----

func.func private @block_ids(%i: i64) {
  // expected-error @below {{expected the length of `ids` to be 3, got 1}}
  tile.note_block ids [%i]
  return
}

// -----

!buffer = !tile.view<tensor<8xf32>, "shared">
func.func private @noted_buffer() {
  // expected-error @below {{`holds` must be one shared buffer with a layout, or none}}
  tile.note_buffer label "" offset 0 holds [!buffer]
  return
}

// -----

func.func private @checked_multiple(%i: i64) {
  // expected-error @below {{`multiple_of` must be positive, got 0}}
  tile.check_multiple %i multiple_of 0
  return
}

// -----

gpu.module @module {
  gpu.func @event_values(%i: i64) {
    // expected-error @below {{expected the length of `values` to be 0, got 1}}
    tile.thread_tell fence values [%i]
    gpu.return
  }
}

// -----

gpu.module @module {
  gpu.func @wgmma_operand(%p: !llvm.ptr, %n: i32, %i: i64) {
    // expected-error @below {{`a` must be i64 or a pointer, got i32}}
    tile.thread_wgmma %p, %n, %i n 8 element f16
    gpu.return
  }
}

// -----

func.func private @pending() {
  // expected-error @below {{`pending` must be from 0 to}}
  tile.mma_wait pending -1
  return
}

// -----

!by_warps = tensor<2xf32, #tile.registers<[], [[], [], [], [], []], [[0, 0]]>>
!by_lanes = tensor<2xf32, #tile.registers<[], [[0, 0], [], [], [], []], [[]]>>

func.func private @shuffle_between_warps(%u: !by_warps) {
  // expected-error @below {{no element may change its warp}}
  %0 = tile.shuffle %u : !by_lanes
  return
}

// -----

func.func private @place_shape(%u: tensor<4xf32>) {
  // expected-error @below {{expected a result of shape (4,), got (8,)}}
  %0 = tile.place %u : tensor<8xf32>
  return
}

// -----

gpu.module @module {
  gpu.func @loaded_type(%c: i1, %p: !llvm.ptr, %n: i32) {
    // expected-error @below {{expected a result of type i32, got i64}}
    %0 = tile.thread_load_if %c, %p otherwise %n : i64
    gpu.return
  }
}

// -----

gpu.module @module {
  gpu.func @float_maximum(%c: i1, %p: !llvm.ptr<1>, %v: i32) {
    // expected-error @below {{floats can only be added}}
    tile.thread_atomic_if max %c, %p, %v element f32
    gpu.return
  }
}

// -----

gpu.module @module {
  gpu.func @stored_type(%c: i1, %p: !llvm.ptr, %v: vector<3xi32>) {
    // expected-error @below {{`value` must be one of i8, i16}}
    tile.thread_store_if %c, %p, %v
    gpu.return
  }
}

// -----

gpu.module @module {
  gpu.func @narrow_count(%s: f32) {
    // expected-error @below {{expected the length of `values` to be 2, got 1}}
    %0 = tile.thread_narrow %s format f16 : i32
    gpu.return
  }
}

// -----

gpu.module @module {
  gpu.func @narrow_result(%s: f32) {
    // expected-error @below {{expected a result of type i16, got i32}}
    %0 = tile.thread_narrow %s, %s format e4m3 : i32
    gpu.return
  }
}

// -----

gpu.module @module {
  gpu.func @widen_bits(%n: i32) {
    // expected-error @below {{expected `bits` to have the type i16, got i32}}
    %0 = tile.thread_widen %n format f16
    gpu.return
  }
}

// -----

func.func @widen_pair_results(%bits: i16) {
  // expected-error @below {{the results must be two f32 or two i16}}
  %0 = tile.thread_widen_pair %bits format e4m3 : f32
  return
}

// -----

gpu.module @module {
  gpu.func @wgmma_range(%p: !llvm.ptr, %i: i64) {
    // expected-error @below {{`n` must be from 8 to 256, got 264}}
    tile.thread_wgmma %p, %i, %i n 264 element f16
    gpu.return
  }
}

// -----

gpu.module @module {
  gpu.func @wgmma_step(%p: !llvm.ptr, %i: i64) {
    // expected-error @below {{`n` must be a multiple of 8, got 12}}
    tile.thread_wgmma %p, %i, %i n 12 element f16
    gpu.return
  }
}

// -----

gpu.module @module {
  gpu.func @pin_count(%p: !llvm.ptr) {
    // expected-error @below {{`count` must be from 1 to}}
    tile.thread_pin %p count 0
    gpu.return
  }
}

// -----

!bytes = !tile.view<tensor<?xi8>, "mut">
func.func private @fp8_stored_as_bytes(%bytes: !bytes, %k: tensor<8xi64>) {
  %0 = tile.load %bytes[%k] : tensor<8xf8E4M3FN>
  // expected-error @below {{expected the element i8, got f8E4M3FN}}
  tile.store %bytes[%k], %0
  return
}
