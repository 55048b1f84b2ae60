// DEFINE: %{choose} = tileir-opt --tile-fold-views --tile-place-bounds --tile-choose-warps --tile-stage-dots \
// DEFINE:   --tile-pipeline-loops --tile-choose-paths
// RUN: %{choose} %s --split-input-file --verify-diagnostics | FileCheck %s

// RUN: %{choose} %S/../Inputs/matmul.mlir | FileCheck %s --check-prefix=ALIGNED
// ALIGNED-COUNT-2: "tile.load"{{.*}}path = "tma"
// ALIGNED: "tile.store"{{.*}}path = "tma"

// RUN: sed 's/align = 16/align = 8/' %S/../Inputs/matmul.mlir | %{choose} | FileCheck %s --check-prefix=UNALIGNED
// UNALIGNED-COUNT-2: "tile.load"{{.*}}path = "async", reason = "{{.*}}16{{.*}}", vector = 4

!view = !tile.view<tensor<?xf32>, "mut">

// The vector's width follows from what is known of the address.
// CHECK-LABEL: @widths
// CHECK: "tile.load"(%arg0{{.*}}path = "vector"{{.*}}vector = 4
// CHECK: "tile.store"(%arg1{{.*}}path = "vector"{{.*}}vector = 2
// CHECK: "tile.store"(%arg2{{.*}}path = "scalar", reason = "{{.+}}"
// CHECK: "tile.atomic_rmw"(%arg0{{.*}}path = "scalar"
// CHECK: "tile.atomic_rmw"(%arg0{{.*}}path = "vector"{{.*}}vector = 4
func.func @widths(%x: !view {tile.facts = {align = 16, unit_axis = 0}}, %y: !view {tile.facts = {align = 8, unit_axis = 0}},
                  %strided: !view {tile.facts = {align = 4}}) {
  %c0 = arith.constant 0 : i64
  %0 = "tile.read"(%x, %c0) : (!view, i64) -> tensor<1024xf32>
  "tile.write"(%y, %0, %c0) : (!view, tensor<1024xf32>, i64) -> ()
  "tile.write"(%strided, %0, %c0) : (!view, tensor<1024xf32>, i64) -> ()
  %1 = "tile.atomic"(%x, %0, %c0) {kind = "max", operandSegmentSizes = array<i32: 1, 1, 1, 0>} : (!view, tensor<1024xf32>, i64) -> tensor<1024xf32>
  %2 = "tile.atomic"(%x, %0, %c0) {kind = "add", operandSegmentSizes = array<i32: 1, 1, 1, 0>} : (!view, tensor<1024xf32>, i64) -> tensor<1024xf32>
  return
}

// -----

!view = !tile.view<tensor<?xf32>, "const">
!buffer = !tile.view<tensor<64xf32>, "shared">

func.func @tensor_map_of_a_strided_array(%x: !view {tile.facts = {align = 4, forward = true, nonempty = true, small = true}}) {
  %c0 = arith.constant 0 : i64
  %stage = "tile.shared"() : () -> !buffer
  %ready = "tile.new_barrier"() : () -> !tile.barrier
  // expected-error-re @below {{tensor_map_load: {{.+}}. Use read_checked}}
  "tile.tensor_map_load"(%x, %ready, %stage, %c0) : (!view, !tile.barrier, !buffer, i64) -> ()
  return
}

// -----

!view = !tile.view<tensor<?xf32>, "const">
!buffer = !tile.view<tensor<64xf32>, "shared">

// A flag says that the user asked for TMA. The access's name is only for people.
// CHECK-LABEL: @asked_for
// CHECK: "tile.load"(%arg0{{.*}}explicit = true{{.*}}path = "tma"
func.func @asked_for(%x: !view {tile.facts = {align = 16, unit_axis = 0, forward = true, nonempty = true, small = true}}) {
  %c0 = arith.constant 0 : i64
  %stage = "tile.shared"() : () -> !buffer
  %ready = "tile.new_barrier"() : () -> !tile.barrier
  "tile.tensor_map_load"(%x, %ready, %stage, %c0) : (!view, !tile.barrier, !buffer, i64) -> ()
  return
}
