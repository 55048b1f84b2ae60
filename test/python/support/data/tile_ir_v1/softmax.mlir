module attributes {tile.version = 1 : i64} {
  func.func @softmax(%arg0: !tile.view<tensor<?x?xf32>, "const"> {tile.facts = {align = 16 : i64, forward = true, merges = [0], nonempty = true, small = true, unit_axis = 1 : i64, whole_vectors = true}}, %arg1: !tile.view<tensor<?x?xf32>, "mut"> {tile.facts = {alias_group = 1 : i64, align = 16 : i64, forward = true, merges = [0], nonempty = true, small = true, unit_axis = 1 : i64, whole_vectors = true}}) attributes {tile.options = {}} {
    %0 = "tile.dim"(%arg0) {axis = 0 : i64} : (!tile.view<tensor<?x?xf32>, "const">) -> i64
    %1 = "tile.dim"(%arg0) {axis = 1 : i64} : (!tile.view<tensor<?x?xf32>, "const">) -> i64
    %2 = "tile.dim"(%arg1) {axis = 0 : i64} : (!tile.view<tensor<?x?xf32>, "mut">) -> i64
    %3 = "tile.dim"(%arg1) {axis = 1 : i64} : (!tile.view<tensor<?x?xf32>, "mut">) -> i64
    %4 = "tile.block_id"() {axis = 0 : i64} : () -> i64
    %c0_i64 = arith.constant 0 : i64
    %cst = arith.constant 0xFF800000 : f32
    %5 = "tile.read_masked"(%arg0, %cst, %4, %c0_i64) : (!tile.view<tensor<?x?xf32>, "const">, f32, i64, i64) -> tensor<1x128xf32>
    %6 = "tile.reduce"(%5) {axis = 1 : i64, kind = "max"} : (tensor<1x128xf32>) -> tensor<1x1xf32>
    %7 = "tile.broadcast"(%6) : (tensor<1x1xf32>) -> tensor<1x128xf32>
    %8 = arith.subf %5, %7 : tensor<1x128xf32>
    %9 = math.exp %8 : tensor<1x128xf32>
    %10 = "tile.reduce"(%9) {axis = 1 : i64, kind = "add"} : (tensor<1x128xf32>) -> tensor<1x1xf32>
    %11 = "tile.broadcast"(%10) : (tensor<1x1xf32>) -> tensor<1x128xf32>
    %12 = arith.divf %9, %11 : tensor<1x128xf32>
    "tile.write"(%arg1, %12, %4, %c0_i64) : (!tile.view<tensor<?x?xf32>, "mut">, tensor<1x128xf32>, i64, i64) -> ()
    return
  }
}
