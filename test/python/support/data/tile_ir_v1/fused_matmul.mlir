module attributes {tile.version = 1 : i64} {
  func.func @matmul(%arg0: !tile.view<tensor<?x?xf16>, "const"> {tile.facts = {align = 16 : i64, forward = true, merges = [0], nonempty = true, small = true, unit_axis = 1 : i64, whole_vectors = true}}, %arg1: !tile.view<tensor<?x?xf16>, "const"> {tile.facts = {alias_group = 1 : i64, align = 16 : i64, forward = true, merges = [0], nonempty = true, small = true, unit_axis = 1 : i64, whole_vectors = true}}, %arg2: !tile.view<tensor<?x?xf32>, "mut"> {tile.facts = {alias_group = 2 : i64, align = 16 : i64, forward = true, merges = [0], nonempty = true, small = true, unit_axis = 1 : i64, whole_vectors = true}}, %arg3: !tile.view<tensor<?xf32>, "const"> {tile.facts = {alias_group = 3 : i64, align = 16 : i64, forward = true, nonempty = true, small = true, unit_axis = 0 : i64, whole_vectors = true}}) attributes {tile.options = {}} {
    %0 = "tile.dim"(%arg0) {axis = 0 : i64} : (!tile.view<tensor<?x?xf16>, "const">) -> i64
    %1 = "tile.dim"(%arg0) {axis = 1 : i64} : (!tile.view<tensor<?x?xf16>, "const">) -> i64
    %2 = "tile.dim"(%arg1) {axis = 0 : i64} : (!tile.view<tensor<?x?xf16>, "const">) -> i64
    %3 = "tile.dim"(%arg1) {axis = 1 : i64} : (!tile.view<tensor<?x?xf16>, "const">) -> i64
    %4 = "tile.dim"(%arg2) {axis = 0 : i64} : (!tile.view<tensor<?x?xf32>, "mut">) -> i64
    %5 = "tile.dim"(%arg2) {axis = 1 : i64} : (!tile.view<tensor<?x?xf32>, "mut">) -> i64
    %6 = "tile.dim"(%arg3) {axis = 0 : i64} : (!tile.view<tensor<?xf32>, "const">) -> i64
    %7 = "tile.block_id"() {axis = 0 : i64} : () -> i64
    %c64_i64 = arith.constant 64 : i64
    %8 = arith.muli %7, %c64_i64 : i64
    %9 = "tile.block_id"() {axis = 1 : i64} : () -> i64
    %10 = arith.muli %9, %c64_i64 : i64
    %cst = arith.constant 0.000000e+00 : f32
    %11 = "tile.broadcast"(%cst) : (f32) -> tensor<64x64xf32>
    %c0_i64 = arith.constant 0 : i64
    %12 = scf.for %arg4 = %c0_i64 to %1 step %c64_i64 iter_args(%arg5 = %11) -> (tensor<64x64xf32>)  : i64 {
      %15 = "tile.read"(%arg0, %8, %arg4) : (!tile.view<tensor<?x?xf16>, "const">, i64, i64) -> tensor<64x64xf16>
      %16 = "tile.read"(%arg1, %arg4, %10) : (!tile.view<tensor<?x?xf16>, "const">, i64, i64) -> tensor<64x64xf16>
      %17 = "tile.dot"(%15, %16, %arg5) : (tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf32>) -> tensor<64x64xf32>
      scf.yield %17 : tensor<64x64xf32>
    }
    %13 = "tile.capture"(%arg3) : (!tile.view<tensor<?xf32>, "const">) -> !tile.captured
    %14 = "tile.on_write"(%arg2, %13) {function = @on_write.0} : (!tile.view<tensor<?x?xf32>, "mut">, !tile.captured) -> !tile.view<tensor<?x?xf32>, "mut">
    "tile.write"(%14, %12, %8, %10) : (!tile.view<tensor<?x?xf32>, "mut">, tensor<64x64xf32>, i64, i64) -> ()
    return
  }
  func.func private @on_write.0(%arg0: f32, %arg1: i64, %arg2: i64, %arg3: !tile.view<tensor<?xf32>, "const">) -> f32 {
    %0 = "tile.read"(%arg3, %arg2) : (!tile.view<tensor<?xf32>, "const">, i64) -> f32
    %1 = arith.addf %arg0, %0 : f32
    %cst = arith.constant 0.000000e+00 : f32
    %2 = arith.maximumf %1, %cst : f32
    return %2 : f32
  }
}
