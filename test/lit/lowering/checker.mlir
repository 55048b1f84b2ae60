// What the checker's three passes add, as the IR stands after each.
// RUN: tileir-opt %s --tile-add-checks --tile-pipeline --tile-add-notes --convert-tile-to-gpu --tile-instrument \
// RUN:   --mlir-print-ir-after-all -o %t 2>&1 | FileCheck %s

// CHECK-LABEL: IR Dump After tile-add-checks
// CHECK: "tile.note_block"
// CHECK: "tile.read"{{.*}}mode = "reporting", tile.was_unchecked

// CHECK-LABEL: IR Dump After tile-add-notes
// CHECK-DAG: "tile.check_multiple"{{.*}}multiple_of = 8
// CHECK-DAG: "tile.note_buffer"{{.*}}label = "stage"

// CHECK-LABEL: IR Dump After tile-instrument
// CHECK: "tile.thread_tell"{{.*}}event = "global"
// CHECK: "tile.thread_tell"{{.*}}event = "shared"

!view = !tile.view<tensor<?xf32>, "const">
!buffer = !tile.view<tensor<32xf32>, "shared">

func.func @stage(%x: !view, %n: i64) {
  %i = "tile.assume"(%n) {multiple_of = 8} : (i64) -> i64
  %buffer = "tile.shared"() {purpose = "stage"} : () -> !buffer
  %0 = "tile.read"(%x, %i) {mode = "unchecked"} : (!view, i64) -> tensor<32xf32>
  "tile.write"(%buffer, %0, %i) : (!buffer, tensor<32xf32>, i64) -> ()
  return
}
