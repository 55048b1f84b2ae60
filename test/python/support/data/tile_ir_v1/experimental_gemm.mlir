module attributes {tile.version = 1 : i64} {
  func.func @gemm(%arg0: !tile.view<tensor<?x?xf16>, "const"> {tile.facts = {align = 16 : i64, forward = true, merges = [0], nonempty = true, small = true, unit_axis = 1 : i64, whole_vectors = true}}, %arg1: !tile.view<tensor<?x?xf16>, "const"> {tile.facts = {alias_group = 1 : i64, align = 16 : i64, forward = true, merges = [0], nonempty = true, small = true, unit_axis = 1 : i64, whole_vectors = true}}, %arg2: !tile.view<tensor<?x?xf32>, "mut"> {tile.facts = {alias_group = 2 : i64, align = 16 : i64, forward = true, merges = [0], nonempty = true, small = true, unit_axis = 1 : i64, whole_vectors = true}}) attributes {tile.by_hand = {cluster = 2 : i64, persistent = true, registers = [40, 232]}, tile.options = {}} {
    %0 = "tile.dim"(%arg0) {axis = 0 : i64} : (!tile.view<tensor<?x?xf16>, "const">) -> i64
    %1 = "tile.dim"(%arg0) {axis = 1 : i64} : (!tile.view<tensor<?x?xf16>, "const">) -> i64
    %2 = "tile.dim"(%arg1) {axis = 0 : i64} : (!tile.view<tensor<?x?xf16>, "const">) -> i64
    %3 = "tile.dim"(%arg1) {axis = 1 : i64} : (!tile.view<tensor<?x?xf16>, "const">) -> i64
    %4 = "tile.dim"(%arg2) {axis = 0 : i64} : (!tile.view<tensor<?x?xf32>, "mut">) -> i64
    %5 = "tile.dim"(%arg2) {axis = 1 : i64} : (!tile.view<tensor<?x?xf32>, "mut">) -> i64
    %6 = "tile.block_id"() {axis = 0 : i64} : () -> i64
    %c128_i64 = arith.constant 128 : i64
    %7 = arith.muli %6, %c128_i64 : i64
    %8 = "tile.block_id"() {axis = 1 : i64} : () -> i64
    %c256_i64 = arith.constant 256 : i64
    %9 = arith.muli %8, %c256_i64 : i64
    %10 = "tile.new_pipe"() {buffers = [!tile.view<tensor<128x64xf16, #tile.panels<[128, 64], [1, 64, 128]>>, "shared">, !tile.view<tensor<256x64xf16, #tile.panels<[256, 64], [1, 64, 128]>>, "shared">], common = [1], fixed = true, stages = 4 : i64} : () -> !tile.pipe
    %11 = "tile.is_producer"() : () -> i1
    scf.if %11 {
      %c0_i64 = arith.constant 0 : i64
      %c64_i64 = arith.constant 64 : i64
      scf.for %arg3 = %c0_i64 to %1 step %c64_i64  : i64 {
        %12 = "tile.read"(%arg0, %7, %arg3) : (!tile.view<tensor<?x?xf16>, "const">, i64, i64) -> tensor<128x64xf16>
        %13 = "tile.read"(%arg1, %9, %arg3) : (!tile.view<tensor<?x?xf16>, "const">, i64, i64) -> tensor<256x64xf16>
        %14 = "tile.acquire"(%10) : (!tile.pipe) -> !tile.barrier
        %15 = "tile.stage"(%10) {index = 0 : i64} : (!tile.pipe) -> !tile.view<tensor<128x64xf16, #tile.panels<[128, 64], [1, 64, 128]>>, "shared">
        "tile.fill"(%15, %12, %14) : (!tile.view<tensor<128x64xf16, #tile.panels<[128, 64], [1, 64, 128]>>, "shared">, tensor<128x64xf16>, !tile.barrier) -> ()
        %16 = "tile.stage"(%10) {index = 1 : i64} : (!tile.pipe) -> !tile.view<tensor<256x64xf16, #tile.panels<[256, 64], [1, 64, 128]>>, "shared">
        "tile.fill"(%16, %13, %14) : (!tile.view<tensor<256x64xf16, #tile.panels<[256, 64], [1, 64, 128]>>, "shared">, tensor<256x64xf16>, !tile.barrier) -> ()
      }
    } else {
      %cst = arith.constant 0.000000e+00 : f32
      %12 = "tile.broadcast"(%cst) : (f32) -> tensor<128x256xf32>
      %13 = "tile.new_accumulator"(%12) : (tensor<128x256xf32>) -> !tile.accumulator
      %c0_i64 = arith.constant 0 : i64
      %c64_i64 = arith.constant 64 : i64
      scf.for %arg3 = %c0_i64 to %1 step %c64_i64  : i64 {
        "tile.receive"(%10) : (!tile.pipe) -> ()
        %15 = "tile.stage"(%10) {index = 0 : i64} : (!tile.pipe) -> !tile.view<tensor<128x64xf16, #tile.panels<[128, 64], [1, 64, 128]>>, "shared">
        %16 = "tile.stage"(%10) {index = 1 : i64} : (!tile.pipe) -> !tile.view<tensor<256x64xf16, #tile.panels<[256, 64], [1, 64, 128]>>, "shared">
        "tile.mma"(%13, %15, %16) {k = [0, 64], k_axes = [1, 1]} : (!tile.accumulator, !tile.view<tensor<128x64xf16, #tile.panels<[128, 64], [1, 64, 128]>>, "shared">, !tile.view<tensor<256x64xf16, #tile.panels<[256, 64], [1, 64, 128]>>, "shared">) -> ()
        "tile.mma_wait"() {pending = 1 : i64} : () -> ()
        "tile.release"(%10) {keep = 1 : i64} : (!tile.pipe) -> ()
      }
      "tile.mma_wait"() : () -> ()
      "tile.release"(%10) : (!tile.pipe) -> ()
      %14 = "tile.accumulated"(%13) : (!tile.accumulator) -> tensor<128x256xf32>
      "tile.write"(%arg2, %14, %7, %9) : (!tile.view<tensor<?x?xf32>, "mut">, tensor<128x256xf32>, i64, i64) -> ()
    }
    return
  }
}
