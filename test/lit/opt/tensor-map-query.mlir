// A front end asks whether TMA serves a view, and only the branch that applies is compiled.
// RUN: tileir-opt %s --split-input-file --verify-diagnostics --emit=ptx | FileCheck %s

#dense = {align = 16, unit_axis = 1, forward = true, nonempty = true, small = true}
!in = !tile.view<tensor<?x?xf32>, "const">
!box = !tile.view<tensor<8x32xf32>, "shared">

func.func private @fetch_if_possible(%x: !in) {
  %c0 = arith.constant 0 : i64
  %served = tile.has_tensor_map %x
  scf.if %served {
    %box = tile.shared : !box
    %landed = tile.new_barrier
    tile.tensor_map_load %x[%c0, %c0] to %box barrier %landed
    tile.wait %landed
  }
  return
}

// CHECK-LABEL: .entry tile_dense
// CHECK: cp.async.bulk.tensor.2d
func.func @dense(%x: !in {tile.facts = #dense}) {
  call @fetch_if_possible(%x) : (!in) -> ()
  return
}

// CHECK-LABEL: .entry tile_unknown
// CHECK-NOT: cp.async.bulk
func.func @unknown(%x: !in) {
  call @fetch_if_possible(%x) : (!in) -> ()
  return
}

// -----

!in = !tile.view<tensor<?xf32>, "const">
!box = !tile.view<tensor<32xf32>, "shared">

func.func private @fetch(%x: !in, %at: i64) {
  %box = tile.shared : !box
  %landed = tile.new_barrier
  // expected-error @below {{the argument has no `tile.facts`}}
  tile.tensor_map_load %x[%at] to %box barrier %landed
  tile.wait %landed
  return
}
func.func @without_asking(%x: !in, %at: i64) {
  // expected-note @below {{called from here}}
  call @fetch(%x, %at) : (!in, i64) -> ()
  return
}
