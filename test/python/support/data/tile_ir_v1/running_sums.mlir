module attributes {tile.version = 1 : i64} {
  func.func @running_sums(%arg0: !tile.view<tensor<?x?xi32>, "const"> {tile.facts = {align = 16 : i64, forward = true, merges = [0], nonempty = true, small = true, unit_axis = 1 : i64, whole_vectors = true}}, %arg1: !tile.view<tensor<?x?xi32>, "mut"> {tile.facts = {alias_group = 1 : i64, align = 16 : i64, forward = true, merges = [0], nonempty = true, small = true, unit_axis = 1 : i64, whole_vectors = true}}, %arg2: !tile.view<tensor<?x?xi32>, "mut"> {tile.facts = {alias_group = 2 : i64, align = 16 : i64, forward = true, merges = [0], nonempty = true, small = true, unit_axis = 1 : i64, whole_vectors = true}}, %arg3: i64 {tile.facts = {small = true}}) attributes {tile.options = {}} {
    %0 = "tile.dim"(%arg0) {axis = 0 : i64} : (!tile.view<tensor<?x?xi32>, "const">) -> i64
    %1 = "tile.dim"(%arg0) {axis = 1 : i64} : (!tile.view<tensor<?x?xi32>, "const">) -> i64
    %2 = "tile.dim"(%arg1) {axis = 0 : i64} : (!tile.view<tensor<?x?xi32>, "mut">) -> i64
    %3 = "tile.dim"(%arg1) {axis = 1 : i64} : (!tile.view<tensor<?x?xi32>, "mut">) -> i64
    %4 = "tile.dim"(%arg2) {axis = 0 : i64} : (!tile.view<tensor<?x?xi32>, "mut">) -> i64
    %5 = "tile.dim"(%arg2) {axis = 1 : i64} : (!tile.view<tensor<?x?xi32>, "mut">) -> i64
    %6 = "tile.block_id"() {axis = 0 : i64} : () -> i64
    %c0_i64 = arith.constant 0 : i64
    %7 = "tile.read"(%arg0, %6, %c0_i64) : (!tile.view<tensor<?x?xi32>, "const">, i64, i64) -> tensor<1x32xi32>
    %8 = arith.cmpi slt, %6, %arg3 : i64
    %9 = scf.if %8 -> (tensor<1x32xi32>) {
      %11 = "tile.convert"(%7) : (tensor<1x32xi32>) -> tensor<1x32xi64>
      %12 = "tile.scan"(%11) {axis = 1 : i64, kind = "add"} : (tensor<1x32xi64>) -> tensor<1x32xi64>
      %13 = "tile.convert"(%12) : (tensor<1x32xi64>) -> tensor<1x32xi32>
      scf.yield %13 : tensor<1x32xi32>
    } else {
      scf.yield %7 : tensor<1x32xi32>
    }
    "tile.write"(%arg1, %9, %6, %c0_i64) : (!tile.view<tensor<?x?xi32>, "mut">, tensor<1x32xi32>, i64, i64) -> ()
    %10 = "tile.atomic"(%arg2, %9, %c0_i64, %c0_i64) {kind = "add", operandSegmentSizes = array<i32: 1, 1, 2, 0>} : (!tile.view<tensor<?x?xi32>, "mut">, tensor<1x32xi32>, i64, i64) -> tensor<1x32xi32>
    return
  }
}
