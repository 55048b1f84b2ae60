// RUN: tileir-opt %s --split-input-file --verify-diagnostics --tile-fold-views -o %t
// RUN: FileCheck %s < %t
// RUN: not grep -E 'tile\.(read|write|window|strided|reshaped|im2col|decoded)' %t

!in = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">

// A stack comes down to one masked load of the array under it.
// CHECK-LABEL: @stack
// CHECK: tile.load %x[%{{[0-9]+}}] mask %{{[0-9]+}} access "0 read_checked" : tensor<8xf32>
// CHECK-NOT: tile.load
// CHECK: tile.store %y[{{.*}} access "1 write_checked"
func.func @stack(%x: !in, %y: !out, %i: i64, %n: i64) {
  %c2 = arith.constant 2 : i64
  %0 = tile.window %x origin [%i] shape [%n] : !in
  %1 = tile.strided %0 origin [%i] shape [%n] steps [%c2] axes [0] : !in
  %2 = tile.read %1[%i] : tensor<8xf32>
  tile.write %y[%i], %2
  return
}

// Five layers leave one load, with one fill and one mask.
// CHECK-LABEL: @deep_stack
// CHECK-NOT: {{tile.load|tile.refill|arith.select}}
// CHECK: tile.load %x[%{{[0-9]+}}] fill %fill mask %{{[0-9]+}} access "0 read_masked" : tensor<8xf32>
// CHECK-NOT: {{tile.load|tile.refill|arith.select}}
// CHECK: return
func.func @deep_stack(%x: !in, %y: !out, %n: i64 {tile.facts = {small = true}}, %fill: f32) {
  %c1 = arith.constant 1 : i64
  %before = arith.constant -3 : i64
  %0 = tile.window %x origin [%before] shape [%n] : !in
  %1 = tile.strided %0 origin [%c1] shape [%n] steps [%c1] axes [0] : !in
  %2 = tile.window %1 origin [%before] shape [%n] : !in
  %3 = tile.reshaped %2 shape [%n] : !in
  %4 = tile.window %3 origin [%c1] shape [%n] : !in
  %i = tile.block_id axis 0
  %5 = tile.read_masked %4[%i] fill %fill : tensor<8xf32>
  tile.write %y[%i], %5 mode unchecked
  return
}

// A constant position inside a static shape needs no test, and one past it does.
// CHECK-LABEL: @static_shape
// CHECK-NOT: {{arith.cmpi|xi1>}}
// CHECK: tile.load %x[%{{[0-9]+}}] access
// CHECK-NOT: {{arith.cmpi|xi1>}}
// CHECK: tile.store %x[%{{[0-9]+}}], %{{[0-9]+}} access
// CHECK-NOT: tile.report
// CHECK: tile.load %x[%{{[0-9]+}}] mask
func.func @static_shape(%x: !tile.view<tensor<64xf32>, "mut">) {
  %c0 = arith.constant 0 : i64
  %c56 = arith.constant 56 : i64
  %c57 = arith.constant 57 : i64
  %last = tile.read %x[%c56] : tensor<8xf32>
  tile.write %x[%c0], %last mode reporting
  %past = tile.read %x[%c57] : tensor<8xf32>
  tile.write %x[%c0], %past
  return
}

// An unchecked access has no mask, and a reporting one also has a report.
// CHECK-LABEL: @modes
// CHECK-NOT: {{xi1>|arith.cmpi}}
// CHECK: tile.load %x[%{{[0-9]+}}] access "0 read_unchecked" : tensor<8xf32>
// CHECK: tile.store %y[{{.*}} mask %
// CHECK: tile.report "write: position ({},) is out of bounds
func.func @modes(%x: !in, %y: !out, %i: i64) {
  %0 = tile.read %x[%i] mode unchecked : tensor<8xf32>
  tile.write %y[%i], %0 mode reporting
  return
}

// -----

!in = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">

// A view's function is inlined on whole tiles, and the fill comes after it.
// CHECK-NOT: @exponential
// CHECK-LABEL: @mapped
// CHECK: %[[LOADED:.*]] = tile.load
// CHECK: %[[MAPPED:.*]] = math.exp %[[LOADED]] : tensor<8xf32>
// CHECK: tile.refill %[[MAPPED]] fill %fill
func.func private @exponential(%v: f32, %p: i64) -> f32 {
  %0 = math.exp %v : f32
  return %0 : f32
}
func.func @mapped(%x: !in, %y: !out, %i: i64, %fill: f32) {
  %0 = tile.map %x function @exponential : !in
  %1 = tile.read_masked %0[%i] fill %fill : tensor<8xf32>
  tile.write %y[%i], %1
  return
}

// -----

!words = !tile.view<tensor<?xi32>, "const">
!in = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">

// Each scale level is one product, and a level that is absent makes no IR.
// CHECK-LABEL: @twice_scaled
// CHECK: tile.load %w[
// CHECK: tile.load %scales[
// CHECK-COUNT-2: arith.mulf
// CHECK-NOT: arith.mulf
func.func @twice_scaled(%w: !words, %scales: !in, %global: f32, %y: !out, %i: i64) {
  %0 = tile.decoded %w format i4 axis 0 scales %scales global_scale %global block [32] : !in
  %1 = tile.read %0[%i] : tensor<64xf32>
  tile.write %y[%i], %1
  return
}

// CHECK-LABEL: @block_scaled
// CHECK: tile.load %w[
// CHECK: tile.load %scales[
// CHECK: arith.mulf
// CHECK-NOT: arith.mulf
func.func @block_scaled(%w: !words, %scales: !in, %y: !out, %i: i64) {
  %0 = tile.decoded %w format i4 axis 0 scales %scales block [32] : !in
  %1 = tile.read %0[%i] : tensor<64xf32>
  tile.write %y[%i], %1
  return
}

// CHECK-LABEL: @unscaled
// CHECK-NOT: arith.mulf
// CHECK: tile.load %w[
// CHECK-NOT: {{tile.load|arith.mulf}}
// CHECK: return
func.func @unscaled(%w: !words, %y: !out, %i: i64) {
  %0 = tile.decoded %w format i4 axis 0 : !in
  %1 = tile.read %0[%i] : tensor<64xf32>
  tile.write %y[%i], %1
  return
}

// -----

!in = !tile.view<tensor<?xf32>, "const">
!buffer = !tile.view<tensor<64xf32>, "shared">

// A flag says that the user asked for TMA.
// CHECK-LABEL: @asked_for
// CHECK: %[[BOX:.*]] = tile.load %x[{{.*}} access "0 tensor_map_load" explicit
// CHECK: tile.fill %{{.*}}, %[[BOX]] barrier
func.func @asked_for(%x: !in, %i: i64) {
  %stage = tile.shared : !buffer
  %ready = tile.new_barrier
  tile.tensor_map_load %x[%i] to %stage barrier %ready
  return
}

// -----

!images = !tile.view<tensor<?x?x?x?xf16>, "const">
!matrix = !tile.view<tensor<?x?xf16>, "const">
!out = !tile.view<tensor<?x?xf16>, "mut">

// The load is from the images, and remembers its box in the matrix.
// CHECK-LABEL: @im2col
// CHECK: tile.load %x[{{(%[0-9]+, ){3}%[0-9]+}}] box_origin [%i, %k] mask %{{[0-9]+}}
// CHECK-SAME: patches {{\[}}[3, 2], [2, 1], [1, 0], [1, 4]]
func.func @im2col(%x: !images, %y: !out, %i: i64, %k: i64) {
  %matrix = tile.im2col %x kernel [3, 2] stride [2, 1] padding [1, 0] dilation [1, 4] : !matrix
  %box = tile.read %matrix[%i, %k] : tensor<64x64xf16>
  tile.write %y[%i, %k], %box
  return
}

// -----

!buffer = !tile.view<tensor<8xf32>, "shared">
!part = !tile.view<tensor<?xf32>, "mut">

func.func @use_after_free_through_a_window(%i: i64) {
  %buffer = tile.shared : !buffer
  %part = tile.window %buffer origin [%i] shape [%i] : !part
  tile.free %part
  // expected-error-re @below {{this shared buffer was freed on line {{[0-9]+}}}}
  %0 = tile.read %buffer[%i] : f32
  return
}

// -----

!buffer = !tile.view<tensor<8xf32>, "shared">

func.func @free_in_a_loop(%i: i64, %n: i64) {
  %buffer = tile.shared : !buffer
  scf.for %k = %i to %n step %i : i64 {
    // expected-error @below {{the next trip would use it freed}}
    tile.free %buffer
  }
  return
}

// -----

!in = !tile.view<tensor<?xf32>, "const">

func.func @free_an_argument(%x: !in) {
  // expected-error @below {{only a shared buffer can be freed}}
  tile.free %x
  return
}

// -----

!in = !tile.view<tensor<?xf32>, "const">

func.func @chosen_view(%x: !in, %y: !in, %which: i1) {
  // expected-error @below {{arith.select cannot carry or choose a view}}
  %0 = arith.select %which, %x, %y : !in
  return
}

// -----

!out = !tile.view<tensor<?xf16>, "mut">
!buffer = !tile.view<tensor<1000000xf16>, "shared">

func.func @huge_box(%x: !out, %i: i64) {
  %0 = tile.shared : !buffer
  // expected-error @below {{the kernel needs 2000000 bytes of shared memory}}
  tile.tensor_map_store %0 to %x[%i]
  return
}
