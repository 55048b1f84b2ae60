// Every op that makes a view prints, and parses back.
// RUN: tileir-opt %s --split-input-file | tileir-opt --split-input-file | FileCheck %s
// RUN: tileir-opt %s --split-input-file --mlir-print-op-generic | tileir-opt --split-input-file | FileCheck %s

!matrix = !tile.view<tensor<?x?xf32>, "const">
!row = !tile.view<tensor<?xf32>, "const">
!tiles = !tile.view<tensor<?x?x?x?xf32>, "const">

// CHECK-LABEL: @layouts
// CHECK-SAME: !tile.view<tensor<?x?xf32>, "const"> {tile.facts = {align = 16 : i64, unit_axis = 1 : i64}}
func.func @layouts(%x: !matrix {tile.facts = {align = 16, unit_axis = 1}}, %y: !tile.view<tensor<?xf32>, "mut">, %i: i64) {
  %c0 = arith.constant 0 : i64
  %c2 = arith.constant 2 : i64
  // CHECK: tile.dim %x axis 1{{$}}
  %n = tile.dim %x axis 1
  // CHECK: tile.has_tensor_map %x{{$}}
  %served = tile.has_tensor_map %x
  // CHECK: tile.strided %x origin [%{{.+}}, %i] shape [%{{.+}}, %{{.+}}] steps [%{{.+}}, %{{.+}}] axes [1, 0] : !tile.view<{{.+}}>
  %0 = tile.strided %x origin [%c0, %i] shape [%n, %n] steps [%c2, %c2] axes [1, 0] : !matrix
  // CHECK: tile.window %{{.+}} origin [%i, %i] shape [%{{.+}}, %{{.+}}] boundary [clamp, zero] : !tile.view<{{.+}}>
  %1 = tile.window %0 origin [%i, %i] shape [%n, %n] boundary [clamp, zero] : !matrix
  // CHECK: tile.tiled %{{.+}} tile_shape [%{{.+}}, %{{.+}}] : !tile.view<{{.+}}>
  %2 = tile.tiled %1 tile_shape [%c2, %c2] : !tiles
  // CHECK: tile.im2col %{{.+}} kernel [3, 3] padding [1, 1] : !tile.view<{{.+}}>
  %3 = tile.im2col %2 kernel [3, 3] padding [1, 1] : !matrix
  // CHECK: tile.reshaped %{{.+}} shape [%{{.+}}] : !tile.view<{{.+}}>
  %4 = tile.reshaped %3 shape [%n] : !row
  // CHECK: tile.read %{{.+}}[%i] : tensor<8xf32>
  %5 = tile.read %4[%i] : tensor<8xf32>
  // CHECK: tile.write %y[%i], %{{.+}}{{$}}
  tile.write %y[%i], %5
  return
}

// -----

!in = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">

func.func private @shifted(%p: i64, %by: i64) -> (i64, i1) {
  %q = arith.addi %p, %by : i64
  %true = arith.constant true
  return %q, %true : i64, i1
}
func.func private @squared(%v: f32, %p: i64) -> f32 {
  %0 = arith.mulf %v, %v : f32
  return %0 : f32
}
func.func private @ramp(%p: i64) -> f32 {
  %0 = arith.sitofp %p : i64 to f32
  return %0 : f32
}
func.func private @store(%v: f32, %p: i64, %y: !out) {
  // CHECK: tile.write %y[%p], %v{{$}}
  tile.write %y[%p], %v
  return
}

// CHECK-LABEL: @calls
func.func @calls(%y: !out, %n: i64) {
  // CHECK: tile.capture %n{{$}}
  %by = tile.capture %n
  // CHECK: tile.capture %y{{$}}
  %into = tile.capture %y
  // CHECK: tile.computed shape [%n] function @ramp : !tile.view<{{.+}}>
  %0 = tile.computed shape [%n] function @ramp : !in
  // CHECK: tile.relayout %{{.+}} shape [%n] function @shifted captures [%{{.+}}] : !tile.view<{{.+}}>
  %1 = tile.relayout %0 shape [%n] function @shifted captures [%by] : !in
  // CHECK: tile.map %{{.+}} function @squared : !tile.view<{{.+}}>
  %2 = tile.map %1 function @squared : !in
  // CHECK: tile.sink shape [%n] function @store captures [%{{.+}}] : !tile.view<{{.+}}>
  %3 = tile.sink shape [%n] function @store captures [%into] : !out
  // CHECK: tile.on_write %{{.+}} function @squared : !tile.view<{{.+}}>
  %4 = tile.on_write %3 function @squared : !out
  // CHECK: tile.block_id axis 0{{$}}
  %i = tile.block_id axis 0
  // CHECK: tile.read %{{.+}}[%{{.+}}] : tensor<8xf32>
  %5 = tile.read %2[%i] : tensor<8xf32>
  // CHECK: tile.write %{{.+}}[%{{.+}}], %{{.+}}{{$}}
  tile.write %4[%i], %5
  return
}

// -----

!words = !tile.view<tensor<?xui32>, "const">
!in = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">

// CHECK-LABEL: @packed
func.func @packed(%w: !words, %levels: !in, %y: !out, %scale: f32, %i: i64) {
  // CHECK: tile.decoded %w format u4 axis 0 scales %levels zeros %levels table %levels global_scale %scale block [32] : !tile.view<{{.+}}>
  %0 = tile.decoded %w format u4 axis 0 scales %levels zeros %levels table %levels global_scale %scale block [32] : !in
  // CHECK: tile.read %{{.+}}[%i] : tensor<8xf32>
  %1 = tile.read %0[%i] : tensor<8xf32>
  // CHECK: tile.write %y[%i], %{{.+}}{{$}}
  tile.write %y[%i], %1
  return
}

// -----

!view = !tile.view<tensor<?xf32>, "mut">

// CHECK-LABEL: @lists
func.func @lists(%xs: !tile.list<!view>, %spare: !view, %i: i64, %value: f32) {
  // CHECK: tile.length %xs{{$}}
  %length = tile.length %xs
  // CHECK: tile.member %xs[%i] : !tile.view<{{.+}}>
  %x = tile.member %xs[%i] : !view
  %is_listed = arith.cmpi slt, %i, %length : i64
  // CHECK: tile.choose %{{.+}}, %{{.+}}, %spare : !tile.view<{{.+}}>
  %0 = tile.choose %is_listed, %x, %spare : !view
  // CHECK: tile.write %{{.+}}[%i], %value{{$}}
  tile.write %0[%i], %value
  return
}
