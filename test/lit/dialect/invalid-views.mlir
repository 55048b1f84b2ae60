// One chunk for each rule of the ops that make views.
// RUN: tileir-opt %s --split-input-file --verify-diagnostics

!row = !tile.view<tensor<?xf32>, "const">
func.func private @dim_axis(%row: !row) {
  // expected-error @below {{axis 1 is outside a view of rank 1}}
  %0 = tile.dim %row axis 1
  return
}

// -----

func.func private @captured_tile(%t: tensor<8xf32>) {
  // expected-error @below {{only scalars and views are captured, got tensor<8xf32>}}
  %0 = tile.capture %t
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!ints = !tile.view<tensor<?xi32>, "const">
func.func private @layer_element(%row: !row, %i: i64) {
  // expected-error @below {{expected the result to have the element f32, got i32}}
  %0 = tile.reshaped %row shape [%i] : !ints
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">
func.func private @layer_access(%row: !row, %i: i64) {
  // expected-error @below {{the result must be const, got mut}}
  %0 = tile.reshaped %row shape [%i] : !out
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!matrix = !tile.view<tensor<?x?xf32>, "const">
func.func private @reshaped_shape(%row: !row, %i: i64) {
  // expected-error @below {{expected the length of `shape` to be 2, got 1}}
  %0 = tile.reshaped %row shape [%i] : !matrix
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @strided_origin(%row: !row, %i: i64) {
  // expected-error @below {{expected the length of `origin` to be 1, got 0}}
  %0 = tile.strided %row origin [] shape [%i] steps [%i] axes [0] : !row
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @strided_steps(%row: !row, %i: i64) {
  // expected-error @below {{expected the length of `steps` to be 1, got 0}}
  %0 = tile.strided %row origin [%i] shape [%i] steps [] axes [0] : !row
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!matrix = !tile.view<tensor<?x?xf32>, "const">
func.func private @strided_axes(%row: !row, %i: i64) {
  // expected-error @below {{`axes` must be -1 or distinct axes of a source of rank 1, got [0, 0]}}
  %0 = tile.strided %row origin [%i] shape [%i, %i] steps [%i, %i] axes [0, 0] : !matrix
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!matrix = !tile.view<tensor<?x?xf32>, "const">
func.func private @window_rank(%row: !row, %i: i64) {
  // expected-error @below {{expected the result to have rank 1, got 2}}
  %0 = tile.window %row origin [%i] shape [%i] : !matrix
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @window_boundary(%row: !row, %i: i64) {
  // expected-error @below {{expected the length of `boundary` to be 1, got 2}}
  %0 = tile.window %row origin [%i] shape [%i] boundary [wrap, wrap] : !row
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @tiled_rank(%row: !row, %i: i64) {
  // expected-error @below {{expected the result to have rank 2, got 1}}
  %0 = tile.tiled %row tile_shape [%i] : !row
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!matrix = !tile.view<tensor<?x?xf32>, "const">
func.func private @tiled_shape(%row: !row, %i: i64) {
  // expected-error @below {{expected the length of `tile_shape` to be 1, got 2}}
  %0 = tile.tiled %row tile_shape [%i, %i] : !matrix
  return
}

// -----

!matrix = !tile.view<tensor<?x?xf32>, "const">
func.func private @im2col_source(%matrix: !matrix) {
  // expected-error @below {{expected a source of rank 4, got 2}}
  %0 = tile.im2col %matrix kernel [3, 3] : !matrix
  return
}

// -----

!matrix = !tile.view<tensor<?x?xf32>, "const">
!nhwc = !tile.view<tensor<?x?x?x?xf32>, "const">
func.func private @im2col_stride(%nhwc: !nhwc) {
  // expected-error @below {{`stride` must be two integers from 1 to 32767, got [1, 0]}}
  %0 = tile.im2col %nhwc kernel [3, 3] stride [1, 0] : !matrix
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @no_function(%row: !row) {
  // expected-error @below {{no function is named @absent}}
  %0 = tile.map %row function @absent : !row
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @f() {
  return
}
func.func private @stray_capture(%row: !row, %any: !tile.captured) {
  // expected-error @below {{each of `captures` must come from tile.capture}}
  %0 = tile.map %row function @f captures [%any] : !row
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @f() {
  return
}
func.func private @map_function(%row: !row) {
  // expected-error @below {{expected @f to have the type (f32, i64) -> f32, got () -> ()}}
  %0 = tile.map %row function @f : !row
  return
}

// -----

!out = !tile.view<tensor<?xf32>, "mut">
func.func private @f() {
  return
}
func.func private @map_access(%out: !out) {
  // expected-error @below {{the result must be const, got mut}}
  %0 = tile.map %out function @f : !out
  return
}

// -----

!out = !tile.view<tensor<?xf32>, "mut">
func.func private @f() {
  return
}
func.func private @on_write_function(%out: !out) {
  // expected-error @below {{expected @f to have the type (f32, i64) -> f32}}
  %0 = tile.on_write %out function @f : !out
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!matrix = !tile.view<tensor<?x?xf32>, "const">
func.func private @f() {
  return
}
func.func private @relayout_function(%matrix: !matrix, %i: i64) {
  // expected-error @below {{expected @f to have the type (i64) -> (i64, i64, i1)}}
  %0 = tile.relayout %matrix shape [%i] function @f : !row
  return
}

// -----

!out = !tile.view<tensor<?xf32>, "mut">
func.func private @f() {
  return
}
func.func private @computed_access(%i: i64) {
  // expected-error @below {{expected the result to be const, got mut}}
  %0 = tile.computed shape [%i] function @f : !out
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @f() {
  return
}
func.func private @computed_function(%i: i64) {
  // expected-error @below {{expected @f to have the type (i64) -> f32}}
  %0 = tile.computed shape [%i] function @f : !row
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @f() {
  return
}
func.func private @sink_access(%i: i64) {
  // expected-error @below {{expected the result to be mut, got const}}
  %0 = tile.sink shape [%i] function @f : !row
  return
}

// -----

!out = !tile.view<tensor<?xf32>, "mut">
func.func private @f() {
  return
}
func.func private @sink_function(%i: i64) {
  // expected-error @below {{expected @f to have the type (f32, i64) -> ()}}
  %0 = tile.sink shape [%i] function @f : !out
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
func.func private @words(%row: !row) {
  // expected-error @below {{words must be 8- or 32-bit integers, got f32}}
  %0 = tile.decoded %row format u4 axis 0 : !row
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!ints = !tile.view<tensor<?xi32>, "const">
func.func private @packed_axis(%ints: !ints) {
  // expected-error @below {{axis 1 is outside a view of rank 1}}
  %0 = tile.decoded %ints format u4 axis 1 : !row
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!matrix = !tile.view<tensor<?x?xf32>, "const">
!ints = !tile.view<tensor<?xi32>, "const">
func.func private @scales_rank(%ints: !ints, %matrix: !matrix) {
  // expected-error @below {{expected `scales` to have rank 1, got 2}}
  %0 = tile.decoded %ints format u4 axis 0 scales %matrix block [8] : !row
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!ints = !tile.view<tensor<?xi32>, "const">
func.func private @no_block(%ints: !ints, %row: !row) {
  // expected-error @below {{expected the length of `block` to be 1, got 0}}
  %0 = tile.decoded %ints format u4 axis 0 scales %row : !row
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!ints = !tile.view<tensor<?xi32>, "const">
func.func private @empty_block(%ints: !ints, %row: !row) {
  // expected-error @below {{`block` must be positive extents, got [0]}}
  %0 = tile.decoded %ints format u4 axis 0 scales %row block [0] : !row
  return
}

// -----

!row = !tile.view<tensor<?xf32>, "const">
!ints = !tile.view<tensor<?xi32>, "const">
func.func private @global_scale(%ints: !ints, %h: f16) {
  // expected-error @below {{expected `global_scale` to be f32, got f16}}
  %0 = tile.decoded %ints format u4 axis 0 global_scale %h : !row
  return
}

// -----

!list = !tile.list<!tile.view<tensor<?xf32>, "const">>
func.func private @member_type(%xs: !list, %i: i64) {
  // expected-error @below {{the result must have the list's view type}}
  %0 = tile.member %xs[%i] : !tile.view<tensor<?xf32>, "mut">
  return
}

// -----

!in = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">
func.func private @choose_access(%x: !in, %y: !out, %c: i1) {
  // expected-error @below {{a read-only view gives a const result}}
  %0 = tile.choose %c, %x, %y : !out
  return
}
