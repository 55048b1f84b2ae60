// RUN: tileir-opt %s --tile-add-checks | FileCheck %s

!in = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">

// The kernel says which block is running. Unchecked accesses report, and the others stay as they are.
// CHECK-LABEL: @copy
// CHECK-NEXT: %[[X:.*]] = tile.block_id axis 0
// CHECK-NEXT: %[[Y:.*]] = tile.block_id axis 1
// CHECK-NEXT: %[[Z:.*]] = tile.block_id axis 2
// CHECK-NEXT: tile.note_block ids [%[[X]], %[[Y]], %[[Z]]]
// CHECK-NEXT: %[[VALUES:.*]] = tile.read %x[%i] mode reporting {tile.was_unchecked}
// CHECK-NEXT: tile.write %y[%i], %[[VALUES]] mode reporting {tile.was_unchecked}
// CHECK-NEXT: tile.write %y[%i], %[[VALUES]]{{$}}
func.func @copy(%x: !in, %y: !out, %i: i64) {
  %values = tile.read %x[%i] mode unchecked : tensor<32xf32>
  tile.write %y[%i], %values mode unchecked
  tile.write %y[%i], %values
  return
}
