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
  %rows = tile.dim %m axis 0
  %served = tile.has_tensor_map %m
  %captured = tile.capture %last
  %transposed = tile.strided %m origin [%c0, %c0] shape [%columns, %rows] steps [%c1, %c1] axes [1, 0] : !matrix
  %clamped = tile.window %x origin [%c1] shape [%c8] boundary [clamp] : !vector
  %flat = tile.reshaped %m shape [%size] : !vector
  %eights = tile.tiled %x tile_shape [%c8] : !matrix
  %patches = tile.im2col %nhwc kernel [3, 3] padding [1, 1] : !matrix
  %backwards = tile.relayout %x shape [%size] function @reversed captures [%captured] : !vector
  %minus_x = tile.map %x function @negated : !vector
  %minus_y = tile.on_write %y function @negated : !out
  %counting = tile.computed shape [%size] function @ramp : !vector
  %nowhere = tile.sink shape [%size] function @discard : !out
  %weights = tile.decoded %packed format i4 axis 0 scales %x block [128] : !vector
  return
}

func.func @lists(%xs: !tile.list<!vector>, %spare: !vector, %i: i64, %found: i1) {
  %count = tile.length %xs
  %x = tile.member %xs[%i] : !vector
  %either = tile.choose %found, %x, %spare : !vector
  return
}

func.func private @accesses(%x: !vector, %m: !matrix, %y: !out, %i: i64, %j: i64, %fill: f32, %values: tensor<64xf32>, %wanted: tensor<64xi1>) {
  %block = tile.read %m[%i, %j] : tensor<16x64xf32>
  %padded = tile.read_masked %x[%i] fill %fill : tensor<64xf32>
  tile.write %y[%i], %values mode reporting
  %old = tile.atomic add %y[%i], %values
  %some = tile.masked %x, %wanted
  %inside = tile.in_bounds %x[%i] : i1
  tile.assert %inside, ["no element ", ""] values [%i] kinds [signed]
  %buffer = tile.shared : !buffer
  %landed = tile.new_barrier arrivals 2
  tile.tensor_map_load %x[%i] to %buffer barrier %landed
  tile.arrive %landed
  tile.wait %landed
  tile.tensor_map_store %buffer to %y[%i]
  tile.store_wait
  tile.free %buffer
  return
}

func.func private @tiles(%n: i64, %d: i64, %t: tensor<4x8xf32>, %row: tensor<1x8xf32>, %single: tensor<1xf32>, %a: tensor<64x32xf16>, %b: tensor<32x64xf16>, %acc: tensor<64x64xf32>, %keys: tensor<64xi32>, %picks: tensor<4x2xi64>) {
  %block = tile.block_id axis 0
  %blocks = tile.grid_size axis 0
  %aligned = tile.assume %n multiple_of 16
  tile.print ["n is ", ""] values [%n] kinds [signed]
  %halves = tile.convert %t : tensor<4x8xf16>
  %quotient = tile.floor_div %n, %d
  %remainder = tile.floor_mod %n, %d
  %wide = arith.constant 0.5 : f64
  %gamma = tile.log_gamma %wide
  %doubled = arith.addi %n, %n : i64
  %shifted = tile.inline_ptx "shl.b64 $0, $1, 1;" twin %doubled widths [64, 64] doubles [%n]
  %powers = tile.approximate exp2 %t
  %columns = tile.iota axis 1 : tensor<4x8xi64>
  %rows = tile.broadcast %row : tensor<4x8xf32>
  %flat = tile.reshape %t : tensor<32xf32>
  %transposed = tile.permute %t axes [1, 0] : tensor<8x4xf32>
  %odd = tile.slice %t starts [0, 1] steps [1, 2] : tensor<4x4xf32>
  %joined = tile.concatenate %t, %row axis 0 : tensor<5x8xf32>
  %scalar = tile.extract %single : f32
  %greatest = tile.reduce max %t axis 1 : tensor<4x1xf32>
  %running = tile.scan add %t axis 1
  %next = tile.dot %a, %b, %acc
  %least = tile.sort %keys axis 0 : tensor<8xi32>
  %picked = tile.gather %t, %picks axis 1 : tensor<4x2xf32>
  %counts = tile.bincount %keys : tensor<10xi32>
  return
}
