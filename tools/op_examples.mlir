// The examples of docs/dialect.md. An op's example is the first line that has it, after any function that it names.

!vector = !tile.view<tensor<?xf32>, "const">
!matrix = !tile.view<tensor<?x?xf32>, "const">
!images = !tile.view<tensor<?x?x?x?xf32>, "const">
!words = !tile.view<tensor<?xui32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">
!buffer = !tile.view<tensor<64xf32>, "shared">

func.func private @reversed(%i: i64, %last: i64) -> (i64, i1) {
  %from = arith.subi %last, %i : i64
  %accepted = arith.constant true
  return %from, %accepted : i64, i1
}
func.func private @negated(%element: f32, %i: i64) -> f32 {
  %0 = arith.negf %element : f32
  return %0 : f32
}
func.func private @ramp(%i: i64) -> f32 {
  %0 = arith.sitofp %i : i64 to f32
  return %0 : f32
}
func.func private @discard(%element: f32, %i: i64) {
  return
}

func.func private @views(%x: !vector, %m: !matrix, %nhwc: !images, %packed: !words, %y: !out, %c0: i64, %c1: i64, %c8: i64, %last: i64, %columns: i64, %size: i64) {
  %rows = "tile.dim"(%m) {axis = 0} : (!matrix) -> i64
  %served = "tile.has_tensor_map"(%m) : (!matrix) -> i1
  %captured = "tile.capture"(%last) : (i64) -> !tile.captured
  %transposed = "tile.strided"(%m, %c0, %c0, %columns, %rows, %c1, %c1) {axes = [1, 0], operandSegmentSizes = array<i32: 1, 2, 2, 2>} : (!matrix, i64, i64, i64, i64, i64, i64) -> !matrix
  %clamped = "tile.window"(%x, %c1, %c8) {boundary = ["clamp"], operandSegmentSizes = array<i32: 1, 1, 1>} : (!vector, i64, i64) -> !vector
  %flat = "tile.reshaped"(%m, %size) : (!matrix, i64) -> !vector
  %eights = "tile.tiled"(%x, %c8) : (!vector, i64) -> !matrix
  %patches = "tile.im2col"(%nhwc) {kernel = [3, 3], padding = [1, 1]} : (!images) -> !matrix
  %backwards = "tile.relayout"(%x, %size, %captured) {function = @reversed, operandSegmentSizes = array<i32: 1, 1, 1>} : (!vector, i64, !tile.captured) -> !vector
  %minus_x = "tile.map"(%x) {function = @negated} : (!vector) -> !vector
  %minus_y = "tile.on_write"(%y) {function = @negated} : (!out) -> !out
  %counting = "tile.computed"(%size) {function = @ramp, operandSegmentSizes = array<i32: 1, 0>} : (i64) -> !vector
  %nowhere = "tile.sink"(%size) {function = @discard, operandSegmentSizes = array<i32: 1, 0>} : (i64) -> !out
  %weights = "tile.decoded"(%packed, %x) {format = "i4", axis = 0, block = [128], operandSegmentSizes = array<i32: 1, 1, 0, 0, 0>} : (!words, !vector) -> !vector
  return
}

func.func @lists(%xs: !tile.list<!vector>, %spare: !vector, %i: i64, %found: i1) {
  %count = "tile.length"(%xs) : (!tile.list<!vector>) -> i64
  %x = "tile.member"(%xs, %i) : (!tile.list<!vector>, i64) -> !vector
  %either = "tile.choose"(%found, %x, %spare) : (i1, !vector, !vector) -> !vector
  return
}

func.func private @accesses(%x: !vector, %m: !matrix, %y: !out, %i: i64, %j: i64, %fill: f32, %values: tensor<64xf32>, %wanted: tensor<64xi1>) {
  %block = "tile.read"(%m, %i, %j) : (!matrix, i64, i64) -> tensor<16x64xf32>
  %padded = "tile.read_masked"(%x, %fill, %i) : (!vector, f32, i64) -> tensor<64xf32>
  "tile.write"(%y, %values, %i) {mode = "reporting"} : (!out, tensor<64xf32>, i64) -> ()
  %old = "tile.atomic"(%y, %values, %i) {kind = "add", operandSegmentSizes = array<i32: 1, 1, 1, 0>} : (!out, tensor<64xf32>, i64) -> tensor<64xf32>
  %some = "tile.masked"(%x, %wanted) : (!vector, tensor<64xi1>) -> !vector
  %inside = "tile.in_bounds"(%x, %i) : (!vector, i64) -> i1
  "tile.assert"(%inside, %i) {pieces = ["no element ", ""], kinds = ["signed"]} : (i1, i64) -> ()
  %buffer = "tile.shared"() : () -> !buffer
  %landed = "tile.new_barrier"() {arrivals = 2} : () -> !tile.barrier
  "tile.tensor_map_load"(%x, %landed, %buffer, %i) : (!vector, !tile.barrier, !buffer, i64) -> ()
  "tile.arrive"(%landed) : (!tile.barrier) -> ()
  "tile.wait"(%landed) : (!tile.barrier) -> ()
  "tile.tensor_map_store"(%y, %buffer, %i) : (!out, !buffer, i64) -> ()
  "tile.store_wait"() : () -> ()
  "tile.free"(%buffer) : (!buffer) -> ()
  return
}

func.func private @tiles(%n: i64, %d: i64, %t: tensor<4x8xf32>, %row: tensor<1x8xf32>, %single: tensor<1xf32>, %a: tensor<64x32xf16>, %b: tensor<32x64xf16>, %acc: tensor<64x64xf32>, %keys: tensor<64xi32>, %picks: tensor<4x2xi64>) {
  %block = "tile.block_id"() {axis = 0} : () -> i64
  %blocks = "tile.grid_size"() {axis = 0} : () -> i64
  %aligned = "tile.assume"(%n) {multiple_of = 16} : (i64) -> i64
  "tile.print"(%n) {pieces = ["n is ", ""], kinds = ["signed"]} : (i64) -> ()
  %halves = "tile.convert"(%t) : (tensor<4x8xf32>) -> tensor<4x8xf16>
  %quotient = "tile.floor_div"(%n, %d) : (i64, i64) -> i64
  %remainder = "tile.floor_mod"(%n, %d) : (i64, i64) -> i64
  %wide = arith.constant 0.5 : f64
  %gamma = "tile.log_gamma"(%wide) : (f64) -> f64
  %doubled = arith.addi %n, %n : i64
  %shifted = "tile.inline_ptx"(%doubled, %n) {text = "shl.b64 $0, $1, 1;", widths = [64, 64], operandSegmentSizes = array<i32: 1, 0, 0, 0, 1>} : (i64, i64) -> i64
  %powers = "tile.approximate"(%t) {function = "exp2"} : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %columns = "tile.iota"() {axis = 1} : () -> tensor<4x8xi64>
  %rows = "tile.broadcast"(%row) : (tensor<1x8xf32>) -> tensor<4x8xf32>
  %flat = "tile.reshape"(%t) : (tensor<4x8xf32>) -> tensor<32xf32>
  %transposed = "tile.permute"(%t) {axes = [1, 0]} : (tensor<4x8xf32>) -> tensor<8x4xf32>
  %odd = "tile.slice"(%t) {starts = [0, 1], steps = [1, 2]} : (tensor<4x8xf32>) -> tensor<4x4xf32>
  %joined = "tile.concatenate"(%t, %row) {axis = 0} : (tensor<4x8xf32>, tensor<1x8xf32>) -> tensor<5x8xf32>
  %scalar = "tile.extract"(%single) : (tensor<1xf32>) -> f32
  %greatest = "tile.reduce"(%t) {axis = 1, kind = "max"} : (tensor<4x8xf32>) -> tensor<4x1xf32>
  %running = "tile.scan"(%t) {axis = 1, kind = "add"} : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %next = "tile.dot"(%a, %b, %acc) : (tensor<64x32xf16>, tensor<32x64xf16>, tensor<64x64xf32>) -> tensor<64x64xf32>
  %least = "tile.sort"(%keys) {axis = 0} : (tensor<64xi32>) -> tensor<8xi32>
  %picked = "tile.gather"(%t, %picks) {axis = 1} : (tensor<4x8xf32>, tensor<4x2xi64>) -> tensor<4x2xf32>
  %counts = "tile.bincount"(%keys) : (tensor<64xi32>) -> tensor<10xi32>
  return
}
