// Every access, and every op that drives the hardware by hand, prints and parses back.
// RUN: tileir-opt %s --split-input-file | tileir-opt --split-input-file | FileCheck %s
// RUN: tileir-opt %s --split-input-file --mlir-print-op-generic | tileir-opt --split-input-file | FileCheck %s

!view = !tile.view<tensor<?xi32>, "mut">

// CHECK-LABEL: @accesses
func.func @accesses(%x: !view, %i: i64, %fill: i32) {
  // CHECK: tile.iota : tensor<8xi64>
  %at = tile.iota : tensor<8xi64>
  // CHECK: tile.read %x[%i] mode reporting : tensor<8xi32>
  %0 = tile.read %x[%i] mode reporting : tensor<8xi32>
  // CHECK: tile.read_masked %x[%{{.+}}] fill %fill : tensor<8xi32>
  %1 = tile.read_masked %x[%at] fill %fill : tensor<8xi32>
  // CHECK: tile.in_bounds %x[%{{.+}}] : tensor<8xi1>
  %2 = tile.in_bounds %x[%at] : tensor<8xi1>
  // CHECK: tile.atomic cas %x[%i], %{{.+}} expected %{{.+}} order acq_rel{{$}}
  %3 = tile.atomic cas %x[%i], %0 expected %1 order acq_rel
  // CHECK: tile.convert %{{.+}} : tensor<8xi32>
  %inside = tile.convert %2 : tensor<8xi32>
  %4 = arith.addi %inside, %3 : tensor<8xi32>
  // CHECK: tile.write %x[%i], %{{.+}} mode unchecked{{$}}
  tile.write %x[%i], %4 mode unchecked
  return
}

// -----

#dense = {align = 16, unit_axis = 1, whole_vectors = true, forward = true, nonempty = true, small = true}
!view = !tile.view<tensor<?x?xf16>, "mut">
!buffer = !tile.view<tensor<8x64xf16>, "shared">

// CHECK-LABEL: @hardware
func.func @hardware(%x: !view {tile.facts = #dense}, %i: i64) attributes {tile.options = {warps = 2}} {
  // CHECK: tile.shared : !tile.view<{{.+}}>
  %stage = tile.shared : !buffer
  // CHECK: tile.new_barrier arrivals 2{{$}}
  %ready = tile.new_barrier arrivals 2
  // CHECK: tile.tensor_map_load %x[%i, %i] to %{{.+}} barrier %{{.+}}{{$}}
  tile.tensor_map_load %x[%i, %i] to %stage barrier %ready
  // CHECK: tile.arrive %{{.+}}{{$}}
  tile.arrive %ready
  // CHECK: tile.wait %{{.+}}{{$}}
  tile.wait %ready
  // CHECK: tile.tensor_map_store %{{.+}} to %x[%i, %i]{{$}}
  tile.tensor_map_store %stage to %x[%i, %i]
  // CHECK: tile.store_wait{{$}}
  tile.store_wait
  // CHECK: tile.free %{{.+}}{{$}}
  tile.free %stage
  return
}

// -----

!view = !tile.view<tensor<?xi32>, "mut">

// CHECK-LABEL: @masks
func.func @masks(%x: !view, %i: i64, %keep: i1) {
  // CHECK: tile.masked %x, %keep{{$}}
  %kept = tile.masked %x, %keep
  // CHECK: tile.read %{{.+}}[%i] cache streaming : tensor<8xi32>
  %0 = tile.read %kept[%i] cache streaming : tensor<8xi32>
  // CHECK: tile.assert %keep, ["at ", ""] values [%i] kinds [signed]{{$}}
  tile.assert %keep, ["at ", ""] values [%i] kinds [signed]
  return
}
