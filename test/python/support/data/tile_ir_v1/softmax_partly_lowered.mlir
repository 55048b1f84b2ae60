module attributes {tile.passes_done = 1 : i64, tile.version = 1 : i64} {
  func.func @softmax(%arg0: !tile.view<tensor<?x?xf32>, "const"> {tile.facts = {align = 16 : i64, forward = true, merges = [0], nonempty = true, small = true, unit_axis = 1 : i64, whole_vectors = true}}, %arg1: !tile.view<tensor<?x?xf32>, "mut"> {tile.facts = {alias_group = 1 : i64, align = 16 : i64, forward = true, merges = [0], nonempty = true, small = true, unit_axis = 1 : i64, whole_vectors = true}}) attributes {tile.options = {}} {
    %0 = "tile.block_id"() {axis = 0 : i64} : () -> i64
    %cst = arith.constant 0xFF800000 : f32
    %1 = "tile.broadcast"(%0) : (i64) -> tensor<1x128xi64>
    %2 = "tile.iota"() {axis = 1 : i64} : () -> tensor<1x128xi64>
    %3 = "tile.dim"(%arg0) {axis = 0 : i64} : (!tile.view<tensor<?x?xf32>, "const">) -> i64
    %c-1_i64 = arith.constant -1 : i64
    %4 = arith.muli %3, %c-1_i64 : i64
    %5 = arith.addi %0, %4 : i64
    %c0_i64 = arith.constant 0 : i64
    %6 = arith.cmpi slt, %5, %c0_i64 : i64
    %7 = "tile.dim"(%arg0) {axis = 1 : i64} : (!tile.view<tensor<?x?xf32>, "const">) -> i64
    %8 = "tile.broadcast"(%7) : (i64) -> tensor<1x128xi64>
    %9 = arith.cmpi slt, %2, %8 : tensor<1x128xi64>
    %10 = "tile.broadcast"(%6) : (i1) -> tensor<1x128xi1>
    %11 = arith.andi %10, %9 : tensor<1x128xi1>
    %12 = "tile.load"(%arg0, %1, %2, %cst, %11) {access = "0 read_masked", operandSegmentSizes = array<i32: 1, 2, 1, 0, 1, 0>} : (!tile.view<tensor<?x?xf32>, "const">, tensor<1x128xi64>, tensor<1x128xi64>, f32, tensor<1x128xi1>) -> tensor<1x128xf32>
    %13 = "tile.reduce"(%12) {axis = 1 : i64, kind = "max"} : (tensor<1x128xf32>) -> tensor<1x1xf32>
    %14 = "tile.broadcast"(%13) : (tensor<1x1xf32>) -> tensor<1x128xf32>
    %15 = arith.subf %12, %14 : tensor<1x128xf32>
    %16 = math.exp %15 : tensor<1x128xf32>
    %17 = "tile.reduce"(%16) {axis = 1 : i64, kind = "add"} : (tensor<1x128xf32>) -> tensor<1x1xf32>
    %18 = "tile.broadcast"(%17) : (tensor<1x1xf32>) -> tensor<1x128xf32>
    %19 = arith.divf %16, %18 : tensor<1x128xf32>
    %20 = "tile.broadcast"(%0) : (i64) -> tensor<1x128xi64>
    %21 = "tile.iota"() {axis = 1 : i64} : () -> tensor<1x128xi64>
    %22 = "tile.dim"(%arg1) {axis = 0 : i64} : (!tile.view<tensor<?x?xf32>, "mut">) -> i64
    %c-1_i64_0 = arith.constant -1 : i64
    %23 = arith.muli %22, %c-1_i64_0 : i64
    %24 = arith.addi %0, %23 : i64
    %c0_i64_1 = arith.constant 0 : i64
    %25 = arith.cmpi slt, %24, %c0_i64_1 : i64
    %26 = "tile.dim"(%arg1) {axis = 1 : i64} : (!tile.view<tensor<?x?xf32>, "mut">) -> i64
    %27 = "tile.broadcast"(%26) : (i64) -> tensor<1x128xi64>
    %28 = arith.cmpi slt, %21, %27 : tensor<1x128xi64>
    %29 = "tile.broadcast"(%25) : (i1) -> tensor<1x128xi1>
    %30 = arith.andi %29, %28 : tensor<1x128xi1>
    "tile.store"(%arg1, %19, %20, %21, %30) {access = "1 write_checked", operandSegmentSizes = array<i32: 1, 1, 2, 1, 0>} : (!tile.view<tensor<?x?xf32>, "mut">, tensor<1x128xf32>, tensor<1x128xi64>, tensor<1x128xi64>, tensor<1x128xi1>) -> ()
    return
  }
}
