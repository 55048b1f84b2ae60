// What the syntax of all ops has in common.
// RUN: tileir-opt %s | tileir-opt | FileCheck %s

!row = !tile.view<tensor<?xf32>, "mut">
!placed = tensor<32xf32, #tile.registers<[], [[0, 0], [0, 1], [0, 2], [0, 3], [0, 4]], []>>

// CHECK: #registers = #tile.registers<[], {{\[}}[0, 0], [0, 1], [0, 2], [0, 3], [0, 4]], []>
// CHECK: @layouts_have_aliases(%t: tensor<32xf32, #registers>)
func.func private @layouts_have_aliases(%t: !placed) {
  return
}

// CHECK: @arguments_keep_their_names(%count: i64, %arg1: i64, %given: i64)
func.func private @arguments_keep_their_names(%count: i64, %arg7: i64, %other: i64 loc("given")) {
  return
}

// CHECK-LABEL: @clauses_in_any_order
// CHECK-NEXT: tile.write %row[%i], %v mode unchecked cache l2 {mine.note = 1 : i64}
func.func private @clauses_in_any_order(%row: !row, %i: i64, %v: f32) {
  tile.write %row[%i], %v cache l2 mode "unchecked" {mine.note = 1}
  return
}

// CHECK-LABEL: @a_type_that_could_be_left_out
// CHECK-NEXT: tile.floor_div %i, %i{{$}}
func.func private @a_type_that_could_be_left_out(%i: i64) {
  %0 = tile.floor_div %i, %i : i64
  return
}

// CHECK-LABEL: @generic_form
// CHECK-NEXT: tile.floor_div %i, %i unsigned(false) positive{{$}}
// CHECK-NEXT: tile.iota axis (0 : i32) : tensor<8xi64>
// CHECK-NEXT: tile.print ["\22}\0A\C3\A9"]{{$}}
func.func private @generic_form(%i: i64) {
  %0 = "tile.floor_div"(%i, %i) {unsigned = false, positive = true} : (i64, i64) -> i64
  %1 = "tile.iota"() {axis = 0 : i32} : () -> tensor<8xi64>
  "tile.print"() {pieces = ["\"}\né"]} : () -> ()
  return
}

// CHECK-LABEL: @defined_further_down
// CHECK: tile.reduce add %{{[0-9]+}}(tensor<8xf32>) axis 0
// CHECK-NEXT: tile.extract %{{[0-9]+}} : f32
func.func private @defined_further_down(%v: f32) -> f32 {
  cf.br ^define
^use:
  %sums = tile.reduce add %tile(tensor<8xf32>) axis 0 : tensor<1xf32>
  %sum = tile.extract %sums : f32
  return %sum : f32
^define:
  %tile = tile.broadcast %v : tensor<8xf32>
  cf.br ^use
}
