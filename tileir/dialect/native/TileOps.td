// tools/op_definitions.py writes this file from the Python classes. Do not edit it.

include "TileBase.td"

def Tile_BlockIdOp : Tile_Op<"block_id", [Pure]> {
  let summary = "This block's place in the launch's grid, whichever hardware block runs it.";
  let arguments = (ins AnyAttr:$axis);
  let results = (outs I64:$result);
  let assemblyFormat = [{
    `axis` custom<Plain>($axis)
    attr-dict
  }];
}

def Tile_GridSizeOp : Tile_Op<"grid_size", [Pure]> {
  let summary = "The extent of the launch's grid.";
  let arguments = (ins AnyAttr:$axis);
  let results = (outs I64:$result);
  let assemblyFormat = [{
    `axis` custom<Plain>($axis)
    attr-dict
  }];
}

def Tile_AssumeOp : Tile_Op<"assume", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Gives `value`, known to be a multiple of `multiple_of`.";
  let arguments = (ins I64:$value, AnyAttr:$multiple_of, OptionalAttr<AnyAttr>:$always);
  let results = (outs I64:$result);
  let assemblyFormat = [{
    $value `multiple_of` custom<Plain>($multiple_of)
    oilist(`always` `` custom<Flag>($always))
    attr-dict
  }];
}

def Tile_PrintOp : Tile_Op<"print", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Prints once for the block: `pieces`, with a value between each two. A `float` value holds an f64's bits.";
  let arguments = (ins Variadic<I64>:$values, AnyAttr:$pieces, OptionalAttr<AnyAttr>:$kinds);
  let assemblyFormat = [{
    custom<Plain>($pieces)
    oilist(`values` ` ` `[` $values `]`
         | `kinds` custom<Word>($kinds))
    attr-dict
  }];
}

def Tile_ConvertOp : Tile_Op<"convert", [Pure]> {
  let summary = "Floats round to nearest even; to fp8 or an integer they saturate, and NaN gives the integer 0.";
  let arguments = (ins AnyType:$value, OptionalAttr<AnyAttr>:$from_unsigned, OptionalAttr<AnyAttr>:$to_unsigned);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    custom<Value>($value, type($value))
    oilist(`from_unsigned` `` custom<Flag>($from_unsigned)
         | `to_unsigned` `` custom<Flag>($to_unsigned))
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_FloorDivOp : Tile_Op<"floor_div", [Pure]> {
  let summary = "Python's `//`, wrapping, and 0 for a zero divisor.";
  let arguments = (ins AnyType:$lhs, AnyType:$rhs, OptionalAttr<AnyAttr>:$unsigned, OptionalAttr<AnyAttr>:$positive);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    custom<Value>($lhs, type($lhs)) `,` custom<Value>($rhs, type($rhs))
    oilist(`unsigned` `` custom<Flag>($unsigned)
         | `positive` `` custom<Flag>($positive))
    attr-dict `` custom<TypeLike>(ref(type($lhs)), type($result))
  }];
}

def Tile_FloorModOp : Tile_Op<"floor_mod", [Pure]> {
  let summary = "Python's `%`, and 0 for a zero divisor.";
  let arguments = (ins AnyType:$lhs, AnyType:$rhs, OptionalAttr<AnyAttr>:$unsigned, OptionalAttr<AnyAttr>:$positive);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    custom<Value>($lhs, type($lhs)) `,` custom<Value>($rhs, type($rhs))
    oilist(`unsigned` `` custom<Flag>($unsigned)
         | `positive` `` custom<Flag>($positive))
    attr-dict `` custom<TypeLike>(ref(type($lhs)), type($result))
  }];
}

def Tile_ApproximateOp : Tile_Op<"approximate", [Pure]> {
  let summary = "The hardware's fast approximation of a function. It may flush subnormals to zero.";
  let arguments = (ins AnyType:$value, AnyAttr:$function);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    custom<Word>($function) custom<Value>($value, type($value))
    attr-dict `` custom<TypeLike>(ref(type($value)), type($result))
  }];
}

def Tile_LogGammaOp : Tile_Op<"log_gamma", [Pure]> {
  let summary = "The natural logarithm of the magnitude of the gamma function, in f64.";
  let arguments = (ins AnyType:$value);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    custom<Value>($value, type($value))
    attr-dict `` custom<TypeLike>(ref(type($value)), type($result))
  }];
}

def Tile_InlinePtxOp : Tile_Op<"inline_ptx", [Pure, AttrSizedOperandSegments, Tile_SingleOperands<[0]>]> {
  let summary = "On a GPU, the register `$output` after `text`, which must be a function of its operands. On the CPU, `twin`.";
  let arguments = (ins AnyType:$twin, Variadic<AnyType>:$predicates, Variadic<AnyType>:$halves,
      Variadic<AnyType>:$words, Variadic<AnyType>:$doubles, AnyAttr:$text, AnyAttr:$widths,
      OptionalAttr<AnyAttr>:$output);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    custom<Plain>($text) `twin` custom<Value>($twin, type($twin)) `widths` custom<Plain>($widths)
    oilist(`predicates` ` ` `[` custom<Values>($predicates, type($predicates)) `]`
         | `halves` ` ` `[` custom<Values>($halves, type($halves)) `]`
         | `words` ` ` `[` custom<Values>($words, type($words)) `]`
         | `doubles` ` ` `[` custom<Values>($doubles, type($doubles)) `]`
         | `output` custom<Plain>($output))
    attr-dict `` custom<TypeLike>(ref(type($twin)), type($result))
  }];
}

def Tile_IotaOp : Tile_Op<"iota", [Pure]> {
  let summary = "Each element is its own coordinate on `axis`.";
  let arguments = (ins OptionalAttr<AnyAttr>:$axis);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    oilist(`axis` custom<Plain>($axis))
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_BroadcastOp : Tile_Op<"broadcast", [Pure]> {
  let summary = "Repeats a scalar, or a tile of the result's rank along its axes of extent 1.";
  let arguments = (ins AnyType:$value);
  let results = (outs AnyRankedTensor:$result);
  let hasFolder = 1;
  let assemblyFormat = [{
    custom<Value>($value, type($value))
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_ReshapeOp : Tile_Op<"reshape", [Pure]> {
  let summary = "The same elements in row-major order.";
  let arguments = (ins AnyRankedTensor:$value);
  let results = (outs AnyRankedTensor:$result);
  let hasFolder = 1;
  let assemblyFormat = [{
    custom<Value>($value, type($value))
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_PermuteOp : Tile_Op<"permute", [Pure]> {
  let summary = "Axis `i` of the result is axis `axes[i]` of `value`.";
  let arguments = (ins AnyRankedTensor:$value, AnyAttr:$axes);
  let results = (outs AnyRankedTensor:$result);
  let hasFolder = 1;
  let assemblyFormat = [{
    custom<Value>($value, type($value)) `axes` custom<Plain>($axes)
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_SliceOp : Tile_Op<"slice", [Pure]> {
  let summary = "Element `p` is the element `starts + p * steps` of `value`.";
  let arguments = (ins AnyRankedTensor:$value, AnyAttr:$starts, AnyAttr:$steps);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    custom<Value>($value, type($value)) `starts` custom<Plain>($starts) `steps` custom<Plain>($steps)
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_ConcatenateOp : Tile_Op<"concatenate", [Pure]> {
  let summary = "`head`, then `tail`, along `axis`.";
  let arguments = (ins AnyRankedTensor:$head, AnyRankedTensor:$tail, AnyAttr:$axis);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    custom<Value>($head, type($head)) `,` custom<Value>($tail, type($tail)) `axis` custom<Plain>($axis)
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_ExtractOp : Tile_Op<"extract", [Pure]> {
  let summary = "The scalar in a tile of one element.";
  let arguments = (ins AnyRankedTensor:$value);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    custom<Value>($value, type($value))
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_ReduceOp : Tile_Op<"reduce", [Pure]> {
  let summary = "Leaves `axis` with extent 1. The combination must be associative and commutative.";
  let arguments = (ins Variadic<AnyRankedTensor>:$values, AnyAttr:$axis, OptionalAttr<AnyAttr>:$kind,
      OptionalAttr<AnyAttr>:$function, OptionalAttr<AnyAttr>:$in_threads);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let assemblyFormat = [{
    (custom<WordIfAny>($kind)^)? custom<Values>($values, type($values)) `axis` custom<Plain>($axis)
    oilist(`function` custom<Plain>($function)
         | `in_threads` `` custom<Flag>($in_threads))
    attr-dict `` custom<TypeLike>(ref(type($values)), type($outputs))
  }];
}

def Tile_ScanOp : Tile_Op<"scan", [Pure]> {
  let summary = "An inclusive scan, which starts anew every `segment` elements if that is given. It need not commute.";
  let arguments = (ins Variadic<AnyRankedTensor>:$values, AnyAttr:$axis, OptionalAttr<AnyAttr>:$kind,
      OptionalAttr<AnyAttr>:$function, OptionalAttr<AnyAttr>:$segment);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let assemblyFormat = [{
    (custom<WordIfAny>($kind)^)? custom<Values>($values, type($values)) `axis` custom<Plain>($axis)
    oilist(`function` custom<Plain>($function)
         | `segment` custom<Plain>($segment))
    attr-dict `` custom<TypeLike>(ref(type($values)), type($outputs))
  }];
}

def Tile_DotOp : Tile_Op<"dot", [Pure]> {
  let summary = "`a @ b + acc`, summed in f32, f64, i32 or, for 64-bit integers, i64.";
  let arguments = (ins AnyRankedTensor:$a, AnyRankedTensor:$b, AnyRankedTensor:$acc, OptionalAttr<AnyAttr>:$unsigned,
      OptionalAttr<AnyAttr>:$tf32, OptionalAttr<AnyAttr>:$fast_accum);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    custom<Value>($a, type($a)) `,` custom<Value>($b, type($b)) `,` custom<Value>($acc, type($acc))
    oilist(`unsigned` `` custom<Flag>($unsigned)
         | `tf32` `` custom<Flag>($tf32)
         | `fast_accum` `` custom<Flag>($fast_accum))
    attr-dict `` custom<TypeLike>(ref(type($acc)), type($result))
  }];
}

def Tile_ExpOp : Tile_Op<"exp", [Pure]> {
  let summary = "e to the power of `value`, within 4 ulp.";
  let arguments = (ins AnyType:$value, AnyAttr:$form);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    custom<Word>($form) custom<Value>($value, type($value))
    attr-dict `` custom<TypeLike>(ref(type($value)), type($result))
  }];
}

def Tile_FlushingDivideOp : Tile_Op<"flushing_divide", [Pure]> {
  let summary = "The correctly rounded quotient. One below 2^-36 may come out as any number of its sign below 2^-35.";
  let arguments = (ins AnyType:$lhs, AnyType:$rhs);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    custom<Value>($lhs, type($lhs)) `,` custom<Value>($rhs, type($rhs))
    attr-dict `` custom<TypeLike>(ref(type($lhs)), type($result))
  }];
}

def Tile_SumProductsOp : Tile_Op<"sum_products", [Pure]> {
  let summary = "`total` plus the sum of `lhs * rhs` along `axis`, by fused multiply-adds. Each thread keeps its own part.";
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs, AnyRankedTensor:$total, AnyAttr:$axis,
      OptionalAttr<AnyAttr>:$factored);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    custom<Value>($lhs, type($lhs)) `,` custom<Value>($rhs, type($rhs)) `,` custom<Value>($total, type($total)) `axis`
        custom<Plain>($axis)
    oilist(`factored` `` custom<Flag>($factored))
    attr-dict `` custom<TypeLike>(ref(type($total)), type($result))
  }];
}

def Tile_AnchorOp : Tile_Op<"anchor", [NoMemoryEffect]> {
  let summary = "`value` itself. What is computed from it is not lifted out of the branch or the loop that this is in.";
  let arguments = (ins AnyType:$value, OptionalAttr<AnyAttr>:$pinned);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    custom<Value>($value, type($value))
    oilist(`pinned` `` custom<Flag>($pinned))
    attr-dict `` custom<TypeLike>(ref(type($value)), type($result))
  }];
}

def Tile_NoteBlockOp : Tile_Op<"note_block", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "What follows is the work of the grid's block `ids`, whichever of the hardware's runs it.";
  let arguments = (ins Variadic<I64>:$ids);
  let assemblyFormat = [{
    `ids` ` ` `[` $ids `]`
    attr-dict
  }];
}

def Tile_NoteBufferOp : Tile_Op<"note_buffer", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "From here on the bytes at `offset` are called `label`, and hold nothing yet. `holds` is empty for an mbarrier.";
  let arguments = (ins AnyAttr:$label, AnyAttr:$offset, OptionalAttr<AnyAttr>:$holds, OptionalAttr<AnyAttr>:$stages,
      OptionalAttr<AnyAttr>:$stage_bytes);
  let assemblyFormat = [{
    `label` custom<Plain>($label) `offset` custom<Plain>($offset)
    oilist(`holds` custom<Plain>($holds)
         | `stages` custom<Plain>($stages)
         | `stage_bytes` custom<Plain>($stage_bytes))
    attr-dict
  }];
}

def Tile_NoteStageOp : Tile_Op<"note_stage", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "These warps fill a stage of the ring at `offset`, or receive one. Each block must do both equally often.";
  let arguments = (ins AnyAttr:$offset, OptionalAttr<AnyAttr>:$received);
  let assemblyFormat = [{
    `offset` custom<Plain>($offset)
    oilist(`received` `` custom<Flag>($received))
    attr-dict
  }];
}

def Tile_CheckMultipleOp : Tile_Op<"check_multiple", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Fails the launch unless `value` is a multiple of `multiple_of`, whatever the passes take as known.";
  let arguments = (ins I64:$value, AnyAttr:$multiple_of);
  let assemblyFormat = [{
    $value `multiple_of` custom<Plain>($multiple_of)
    attr-dict
  }];
}

def Tile_TellOp : Tile_Op<"thread_tell", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "A thread's call of the CPU model's `tileir_check_<event>`.";
  let arguments = (ins AnyAttr:$event, Variadic<I64>:$values);
  let assemblyFormat = [{
    custom<Word>($event)
    oilist(`values` ` ` `[` $values `]`)
    attr-dict
  }];
}

def Tile_MaskedViewOp : Tile_Op<"masked", [Pure]> {
  let summary = "`view`, for accesses of the shape of `mask`. Where that is false, they touch nothing and report nothing.";
  let arguments = (ins Tile_View:$view, AnyType:$mask);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    custom<Value>($view, type($view)) `,` custom<Value>($mask, type($mask))
    attr-dict `` custom<TypeLike>(ref(type($view)), type($result))
  }];
}

def Tile_ReadOp : Tile_ViewReadOp<"read", []> {
  let summary = "Out of bounds, `checked` gives 0, `reporting` gives 0 and fails the launch, and `unchecked` is undefined.";
  let arguments = (ins Tile_View:$view, Variadic<AnyType>:$pos, OptionalAttr<AnyAttr>:$mode,
      OptionalAttr<AnyAttr>:$cache);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    custom<Value>($view, type($view)) `[` custom<Values>($pos, type($pos)) `]`
    oilist(`mode` custom<Word>($mode)
         | `cache` custom<Word>($cache))
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_ReadMaskedOp : Tile_ViewReadOp<"read_masked", []> {
  let summary = "Gives `fill` out of bounds, whichever layer refused.";
  let arguments = (ins Tile_View:$view, AnyType:$fill, Variadic<AnyType>:$pos, OptionalAttr<AnyAttr>:$cache);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    custom<Value>($view, type($view)) `[` custom<Values>($pos, type($pos)) `]` `fill` custom<Value>($fill, type($fill))
    oilist(`cache` custom<Word>($cache))
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_WriteOp : Tile_Op<"write", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Out of bounds, `checked` drops the element, `reporting` also fails the launch, and `unchecked` is undefined.";
  let arguments = (ins Tile_View:$view, AnyType:$value, Variadic<AnyType>:$pos, OptionalAttr<AnyAttr>:$mode,
      OptionalAttr<AnyAttr>:$cache);
  let assemblyFormat = [{
    custom<Value>($view, type($view)) `[` custom<Values>($pos, type($pos)) `]` `,` custom<Value>($value, type($value))
    oilist(`mode` custom<Word>($mode)
         | `cache` custom<Word>($cache))
    attr-dict
  }];
}

def Tile_AtomicOp : Tile_Op<"atomic", [MemoryEffects<[MemRead, MemWrite]>, AttrSizedOperandSegments,
    Tile_SingleOperands<[0, 1]>]> {
  let summary = "Gives the old values, and 0 out of bounds. `cas` stores `value` where the bits equal those of `expected`.";
  let arguments = (ins Tile_View:$view, AnyType:$value, Variadic<AnyType>:$pos, AnyAttr:$kind,
      OptionalAttr<AnyAttr>:$order, Optional<AnyType>:$expected);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    custom<Word>($kind) custom<Value>($view, type($view)) `[` custom<Values>($pos, type($pos)) `]` `,`
        custom<Value>($value, type($value))
    oilist(`expected` custom<Value>($expected, type($expected))
         | `order` custom<Word>($order))
    attr-dict `` custom<TypeLike>(ref(type($value)), type($result))
  }];
}

def Tile_InBoundsOp : Tile_ViewReadOp<"in_bounds", []> {
  let summary = "Whether every layer accepts `pos`.";
  let arguments = (ins Tile_View:$view, Variadic<AnyType>:$pos);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    custom<Value>($view, type($view)) `[` custom<Values>($pos, type($pos)) `]`
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_AssertOp : Tile_Op<"assert", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Fails the launch if an element of `condition` is false, and goes on.";
  let arguments = (ins AnyType:$condition, Variadic<AnyType>:$values, AnyAttr:$pieces, OptionalAttr<AnyAttr>:$kinds);
  let assemblyFormat = [{
    custom<Value>($condition, type($condition)) `,` custom<Plain>($pieces)
    oilist(`values` ` ` `[` custom<Values>($values, type($values)) `]`
         | `kinds` custom<Word>($kinds))
    attr-dict
  }];
}

def Tile_SharedOp : Tile_Op<"shared", []> {
  let summary = "A buffer in shared memory, at `offset` in the block's arena once that is known. `purpose` names it in errors.";
  let arguments = (ins OptionalAttr<AnyAttr>:$purpose, OptionalAttr<AnyAttr>:$offset,
      OptionalAttr<AnyAttr>:$by_warps);
  let results = (outs Res<Tile_View, "", [MemAlloc]>:$result);
  let assemblyFormat = [{
    oilist(`purpose` custom<Plain>($purpose)
         | `offset` custom<Plain>($offset)
         | `by_warps` `` custom<Flag>($by_warps))
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_FreeOp : Tile_Op<"free", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Ends the life of the shared buffer under `view`.";
  let arguments = (ins Tile_View:$view);
  let assemblyFormat = [{
    custom<Value>($view, type($view))
    attr-dict
  }];
}

def Tile_BarrierOp : Tile_Op<"new_barrier", []> {
  let summary = "An mbarrier whose phase completes after `arrivals` arrivals, and the bytes that they announced.";
  let arguments = (ins OptionalAttr<AnyAttr>:$arrivals, OptionalAttr<AnyAttr>:$offset);
  let results = (outs Res<Tile_Barrier, "", [MemAlloc]>:$result);
  let assemblyFormat = [{
    oilist(`arrivals` custom<Plain>($arrivals)
         | `offset` custom<Plain>($offset))
    attr-dict
  }];
}

def Tile_ArriveOp : Tile_Op<"arrive", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "One arrival for the whole block; with `each_thread`, one for each thread, after its own shared writes.";
  let arguments = (ins Tile_Barrier:$barrier, OptionalAttr<AnyAttr>:$each_thread,
      OptionalAttr<AnyAttr>:$readers_fence, OptionalAttr<AnyAttr>:$of_copies);
  let assemblyFormat = [{
    $barrier
    oilist(`each_thread` `` custom<Flag>($each_thread)
         | `readers_fence` `` custom<Flag>($readers_fence)
         | `of_copies` `` custom<Flag>($of_copies))
    attr-dict
  }];
}

def Tile_WaitOp : Tile_Op<"wait", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Waits for the barrier's next phase.";
  let arguments = (ins Tile_Barrier:$barrier);
  let assemblyFormat = [{
    $barrier
    attr-dict
  }];
}

def Tile_TensorMapLoadOp : Tile_Op<"tensor_map_load", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Starts a TMA copy of the box at `pos` into `buffer`, as one arrival on `barrier`. Refused elements read 0.";
  let arguments = (ins Tile_View:$view, Tile_Barrier:$barrier, Tile_View:$buffer, Variadic<I64>:$pos);
  let assemblyFormat = [{
    custom<Value>($view, type($view)) `[` $pos `]` `to` custom<Value>($buffer, type($buffer)) `barrier` $barrier
    attr-dict
  }];
}

def Tile_TensorMapStoreOp : Tile_Op<"tensor_map_store", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Starts a TMA copy of `buffer` to the box at `pos`. Refused elements are dropped.";
  let arguments = (ins Tile_View:$view, Tile_View:$buffer, Variadic<I64>:$pos);
  let assemblyFormat = [{
    custom<Value>($buffer, type($buffer)) `to` custom<Value>($view, type($view)) `[` $pos `]`
    attr-dict
  }];
}

def Tile_StoreWaitOp : Tile_Op<"store_wait", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Waits for the block's TMA stores.";
  let assemblyFormat = [{
    attr-dict
  }];
}

def Tile_LoadOp : Tile_Op<"load", [MemoryEffects<[MemRead]>, AttrSizedOperandSegments, Tile_SingleOperands<[0]>]> {
  let summary = "Refused lanes touch no memory, and give `fill` or 0. An array of bytes may be read as fp8.";
  let arguments = (ins Tile_View:$array, Variadic<AnyType>:$coords, Optional<AnyType>:$fill,
      Variadic<I64>:$box_origin, OptionalAttr<AnyAttr>:$patches, OptionalAttr<AnyAttr>:$transposed,
      OptionalAttr<AnyAttr>:$updated, OptionalAttr<AnyAttr>:$access, OptionalAttr<AnyAttr>:$reason,
      OptionalAttr<AnyAttr>:$proved, OptionalAttr<AnyAttr>:$cache, OptionalAttr<AnyAttr>:$explicit,
      Optional<AnyType>:$mask, Optional<I1>:$inside, OptionalAttr<AnyAttr>:$path, OptionalAttr<AnyAttr>:$axis,
      OptionalAttr<AnyAttr>:$vector, OptionalAttr<AnyAttr>:$shifted);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    custom<Value>($array, type($array)) `[` custom<Values>($coords, type($coords)) `]`
    oilist(`fill` custom<Value>($fill, type($fill))
         | `box_origin` ` ` `[` $box_origin `]`
         | `mask` custom<Value>($mask, type($mask))
         | `inside` $inside
         | `patches` custom<Plain>($patches)
         | `transposed` `` custom<Flag>($transposed)
         | `updated` `` custom<Flag>($updated)
         | `access` custom<Plain>($access)
         | `reason` custom<Plain>($reason)
         | `proved` `` custom<Flag>($proved)
         | `cache` custom<Word>($cache)
         | `explicit` `` custom<Flag>($explicit)
         | `path` custom<Word>($path)
         | `axis` custom<Plain>($axis)
         | `vector` custom<Plain>($vector)
         | `shifted` `` custom<Flag>($shifted))
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_PrefetchOp : Tile_Op<"prefetch", [MemoryEffects<[MemRead, MemWrite]>, AttrSizedOperandSegments,
    Tile_SingleOperands<[0]>]> {
  let summary = "Brings the accepted lanes into L2 for a later load, and does not wait for them.";
  let arguments = (ins Tile_View:$array, Variadic<AnyType>:$coords, OptionalAttr<AnyAttr>:$access,
      OptionalAttr<AnyAttr>:$reason, OptionalAttr<AnyAttr>:$proved, OptionalAttr<AnyAttr>:$cache,
      OptionalAttr<AnyAttr>:$explicit, Optional<AnyType>:$mask, Optional<I1>:$inside, OptionalAttr<AnyAttr>:$path,
      OptionalAttr<AnyAttr>:$axis, OptionalAttr<AnyAttr>:$vector, OptionalAttr<AnyAttr>:$shifted);
  let assemblyFormat = [{
    custom<Value>($array, type($array)) `[` custom<Values>($coords, type($coords)) `]`
    oilist(`mask` custom<Value>($mask, type($mask))
         | `inside` $inside
         | `access` custom<Plain>($access)
         | `reason` custom<Plain>($reason)
         | `proved` `` custom<Flag>($proved)
         | `cache` custom<Word>($cache)
         | `explicit` `` custom<Flag>($explicit)
         | `path` custom<Word>($path)
         | `axis` custom<Plain>($axis)
         | `vector` custom<Plain>($vector)
         | `shifted` `` custom<Flag>($shifted))
    attr-dict
  }];
}

def Tile_StoreOp : Tile_Op<"store", [MemoryEffects<[MemRead, MemWrite]>, AttrSizedOperandSegments,
    Tile_SingleOperands<[0, 1]>]> {
  let summary = "Of the threads that hold copies of an element, one stores it.";
  let arguments = (ins Tile_View:$array, AnyRankedTensor:$value, Variadic<AnyType>:$coords,
      OptionalAttr<AnyAttr>:$access, OptionalAttr<AnyAttr>:$reason, OptionalAttr<AnyAttr>:$proved,
      OptionalAttr<AnyAttr>:$cache, OptionalAttr<AnyAttr>:$explicit, Optional<AnyType>:$mask, Optional<I1>:$inside,
      OptionalAttr<AnyAttr>:$path, OptionalAttr<AnyAttr>:$axis, OptionalAttr<AnyAttr>:$vector,
      OptionalAttr<AnyAttr>:$shifted);
  let assemblyFormat = [{
    custom<Value>($array, type($array)) `[` custom<Values>($coords, type($coords)) `]` `,` custom<Value>($value,
        type($value))
    oilist(`mask` custom<Value>($mask, type($mask))
         | `inside` $inside
         | `access` custom<Plain>($access)
         | `reason` custom<Plain>($reason)
         | `proved` `` custom<Flag>($proved)
         | `cache` custom<Word>($cache)
         | `explicit` `` custom<Flag>($explicit)
         | `path` custom<Word>($path)
         | `axis` custom<Plain>($axis)
         | `vector` custom<Plain>($vector)
         | `shifted` `` custom<Flag>($shifted))
    attr-dict
  }];
}

def Tile_AtomicRmwOp : Tile_Op<"atomic_rmw", [MemoryEffects<[MemRead, MemWrite]>, AttrSizedOperandSegments,
    Tile_SingleOperands<[0, 1]>]> {
  let summary = "An atomic. Of the threads that hold copies of an element, only the one that applies it gets the old value.";
  let arguments = (ins Tile_View:$array, AnyRankedTensor:$value, Variadic<AnyType>:$coords, AnyAttr:$kind,
      OptionalAttr<AnyAttr>:$order, Optional<AnyRankedTensor>:$expected, OptionalAttr<AnyAttr>:$access,
      OptionalAttr<AnyAttr>:$reason, OptionalAttr<AnyAttr>:$proved, OptionalAttr<AnyAttr>:$cache,
      OptionalAttr<AnyAttr>:$explicit, Optional<AnyType>:$mask, Optional<I1>:$inside, OptionalAttr<AnyAttr>:$path,
      OptionalAttr<AnyAttr>:$axis, OptionalAttr<AnyAttr>:$vector, OptionalAttr<AnyAttr>:$shifted);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    custom<Word>($kind) custom<Value>($array, type($array)) `[` custom<Values>($coords, type($coords)) `]` `,`
        custom<Value>($value, type($value))
    oilist(`expected` custom<Value>($expected, type($expected))
         | `mask` custom<Value>($mask, type($mask))
         | `inside` $inside
         | `order` custom<Word>($order)
         | `access` custom<Plain>($access)
         | `reason` custom<Plain>($reason)
         | `proved` `` custom<Flag>($proved)
         | `cache` custom<Word>($cache)
         | `explicit` `` custom<Flag>($explicit)
         | `path` custom<Word>($path)
         | `axis` custom<Plain>($axis)
         | `vector` custom<Plain>($vector)
         | `shifted` `` custom<Flag>($shifted))
    attr-dict `` custom<TypeLike>(ref(type($value)), type($result))
  }];
}

def Tile_AsyncCopyOp : Tile_Op<"async_copy", [MemoryEffects<[MemRead, MemWrite]>, AttrSizedOperandSegments,
    Tile_SingleOperands<[0, 2]>]> {
  let summary = "`cp.async` from `array` to the places `to` of `buffer`, which `barrier` then waits for. Refused lanes write 0.";
  let arguments = (ins Tile_View:$array, Variadic<AnyType>:$coords, Tile_View:$buffer, Variadic<AnyType>:$to,
      Optional<Tile_Barrier>:$barrier, OptionalAttr<AnyAttr>:$access, OptionalAttr<AnyAttr>:$reason,
      OptionalAttr<AnyAttr>:$proved, OptionalAttr<AnyAttr>:$cache, OptionalAttr<AnyAttr>:$explicit,
      Optional<AnyType>:$mask, Optional<I1>:$inside, OptionalAttr<AnyAttr>:$path, OptionalAttr<AnyAttr>:$axis,
      OptionalAttr<AnyAttr>:$vector, OptionalAttr<AnyAttr>:$shifted);
  let assemblyFormat = [{
    custom<Value>($array, type($array)) `[` custom<Values>($coords, type($coords)) `]` `to` custom<Value>($buffer,
        type($buffer)) `[` custom<Values>($to, type($to)) `]`
    oilist(`barrier` $barrier
         | `mask` custom<Value>($mask, type($mask))
         | `inside` $inside
         | `access` custom<Plain>($access)
         | `reason` custom<Plain>($reason)
         | `proved` `` custom<Flag>($proved)
         | `cache` custom<Word>($cache)
         | `explicit` `` custom<Flag>($explicit)
         | `path` custom<Word>($path)
         | `axis` custom<Plain>($axis)
         | `vector` custom<Plain>($vector)
         | `shifted` `` custom<Flag>($shifted))
    attr-dict
  }];
}

def Tile_SkewOp : Tile_Op<"skew", [Pure]> {
  let summary = "By how many elements an argument's address, or its stride along `axis`, exceeds a multiple of `unit` bytes.";
  let arguments = (ins Tile_View:$array, OptionalAttr<AnyAttr>:$axis, OptionalAttr<AnyAttr>:$unit);
  let results = (outs I64:$result);
  let assemblyFormat = [{
    custom<Value>($array, type($array))
    oilist(`axis` custom<Plain>($axis)
         | `unit` custom<Plain>($unit))
    attr-dict
  }];
}

def Tile_RefillOp : Tile_Op<"refill", [Pure, AttrSizedOperandSegments, Tile_SingleOperands<[0, 1]>]> {
  let summary = "`value`, with `fill` in the refused lanes.";
  let arguments = (ins AnyRankedTensor:$value, AnyType:$fill, OptionalAttr<AnyAttr>:$access,
      OptionalAttr<AnyAttr>:$reason, OptionalAttr<AnyAttr>:$proved, OptionalAttr<AnyAttr>:$cache,
      OptionalAttr<AnyAttr>:$explicit, Optional<AnyType>:$mask, Optional<I1>:$inside);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    custom<Value>($value, type($value)) `fill` custom<Value>($fill, type($fill))
    oilist(`mask` custom<Value>($mask, type($mask))
         | `inside` $inside
         | `access` custom<Plain>($access)
         | `reason` custom<Plain>($reason)
         | `proved` `` custom<Flag>($proved)
         | `cache` custom<Word>($cache)
         | `explicit` `` custom<Flag>($explicit))
    attr-dict `` custom<TypeLike>(ref(type($value)), type($result))
  }];
}

def Tile_FieldOp : Tile_Op<"field", [Pure]> {
  let summary = "The `bits` bits of an i32 from bit `shift` on, as an i16, XOR `flip`.";
  let arguments = (ins AnyType:$words, AnyType:$shift, AnyAttr:$bits, OptionalAttr<AnyAttr>:$flip);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    custom<Value>($words, type($words)) `,` custom<Value>($shift, type($shift)) `bits` custom<Plain>($bits)
    oilist(`flip` custom<Plain>($flip))
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_ReportOp : Tile_Op<"report", [MemoryEffects<[MemRead, MemWrite]>, AttrSizedOperandSegments]> {
  let summary = "Fails the launch if a lane is refused. `message` is formatted with that lane's `coords`, then `values`.";
  let arguments = (ins Variadic<AnyType>:$coords, Variadic<I64>:$values, AnyAttr:$message,
      OptionalAttr<AnyAttr>:$is_assertion, OptionalAttr<AnyAttr>:$access, OptionalAttr<AnyAttr>:$reason,
      OptionalAttr<AnyAttr>:$proved, OptionalAttr<AnyAttr>:$cache, OptionalAttr<AnyAttr>:$explicit,
      Optional<AnyType>:$mask, Optional<I1>:$inside);
  let assemblyFormat = [{
    custom<Plain>($message)
    oilist(`coords` ` ` `[` custom<Values>($coords, type($coords)) `]`
         | `values` ` ` `[` $values `]`
         | `mask` custom<Value>($mask, type($mask))
         | `inside` $inside
         | `is_assertion` `` custom<Flag>($is_assertion)
         | `access` custom<Plain>($access)
         | `reason` custom<Plain>($reason)
         | `proved` `` custom<Flag>($proved)
         | `cache` custom<Word>($cache)
         | `explicit` `` custom<Flag>($explicit))
    attr-dict
  }];
}

def Tile_FillOp : Tile_Op<"fill", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Writes a whole buffer by the best path that `value` allows, and zeros in the padding along `zero_axis`.";
  let arguments = (ins Tile_View:$buffer, AnyRankedTensor:$value, Optional<Tile_Barrier>:$barrier,
      OptionalAttr<AnyAttr>:$zero_axis);
  let assemblyFormat = [{
    custom<Value>($buffer, type($buffer)) `,` custom<Value>($value, type($value))
    oilist(`barrier` $barrier
         | `zero_axis` custom<Plain>($zero_axis))
    attr-dict
  }];
}

def Tile_TmaLoadOp : Tile_Op<"tma_load", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "One arrival on `barrier`. With `multicast`, the blocks of a cluster each fetch a share for all.";
  let arguments = (ins Tile_View:$array, Tile_View:$buffer, Variadic<I64>:$origin, AnyAttr:$axes,
      Tile_Barrier:$barrier, OptionalAttr<AnyAttr>:$multicast, OptionalAttr<AnyAttr>:$apart,
      OptionalAttr<AnyAttr>:$access, OptionalAttr<AnyAttr>:$reason, OptionalAttr<AnyAttr>:$proved,
      OptionalAttr<AnyAttr>:$cache, OptionalAttr<AnyAttr>:$explicit, OptionalAttr<AnyAttr>:$page);
  let assemblyFormat = [{
    custom<Value>($array, type($array)) `[` $origin `]` `to` custom<Value>($buffer, type($buffer)) `axes`
        custom<Plain>($axes) `barrier` $barrier
    oilist(`multicast` `` custom<Flag>($multicast)
         | `apart` custom<Plain>($apart)
         | `access` custom<Plain>($access)
         | `reason` custom<Plain>($reason)
         | `proved` `` custom<Flag>($proved)
         | `cache` custom<Word>($cache)
         | `explicit` `` custom<Flag>($explicit)
         | `page` custom<Plain>($page))
    attr-dict
  }];
}

def Tile_TmaIm2colLoadOp : Tile_Op<"tma_im2col_load", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "A `tma_load` from the im2col matrix of an NHWC array, in which `origin` and `axes` then count.";
  let arguments = (ins Tile_View:$array, Tile_View:$buffer, Variadic<I64>:$origin, AnyAttr:$axes,
      Tile_Barrier:$barrier, OptionalAttr<AnyAttr>:$multicast, OptionalAttr<AnyAttr>:$apart,
      OptionalAttr<AnyAttr>:$access, OptionalAttr<AnyAttr>:$reason, OptionalAttr<AnyAttr>:$proved,
      OptionalAttr<AnyAttr>:$cache, OptionalAttr<AnyAttr>:$explicit, OptionalAttr<AnyAttr>:$page, AnyAttr:$patches);
  let assemblyFormat = [{
    custom<Value>($array, type($array)) `[` $origin `]` `to` custom<Value>($buffer, type($buffer)) `axes`
        custom<Plain>($axes) `barrier` $barrier `patches` custom<Plain>($patches)
    oilist(`multicast` `` custom<Flag>($multicast)
         | `apart` custom<Plain>($apart)
         | `access` custom<Plain>($access)
         | `reason` custom<Plain>($reason)
         | `proved` `` custom<Flag>($proved)
         | `cache` custom<Word>($cache)
         | `explicit` `` custom<Flag>($explicit)
         | `page` custom<Plain>($page))
    attr-dict
  }];
}

def Tile_TmaStoreOp : Tile_Op<"tma_store", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Leaves out the last bytes of rows that do not end on 16, because the hardware would write past them.";
  let arguments = (ins Tile_View:$array, Tile_View:$buffer, Variadic<I64>:$origin, AnyAttr:$axes,
      OptionalAttr<AnyAttr>:$adds, OptionalAttr<AnyAttr>:$access, OptionalAttr<AnyAttr>:$reason,
      OptionalAttr<AnyAttr>:$proved, OptionalAttr<AnyAttr>:$cache, OptionalAttr<AnyAttr>:$explicit,
      OptionalAttr<AnyAttr>:$page);
  let assemblyFormat = [{
    custom<Value>($buffer, type($buffer)) `to` custom<Value>($array, type($array)) `[` $origin `]` `axes`
        custom<Plain>($axes)
    oilist(`adds` `` custom<Flag>($adds)
         | `access` custom<Plain>($access)
         | `reason` custom<Plain>($reason)
         | `proved` `` custom<Flag>($proved)
         | `cache` custom<Word>($cache)
         | `explicit` `` custom<Flag>($explicit)
         | `page` custom<Plain>($page))
    attr-dict
  }];
}

def Tile_WarpStoreWaitOp : Tile_Op<"warp_store_wait", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Each warp waits until all but `pending` of its TMA stores have read their buffers, or until all are `written`.";
  let arguments = (ins OptionalAttr<AnyAttr>:$pending, OptionalAttr<AnyAttr>:$written);
  let assemblyFormat = [{
    oilist(`pending` custom<Plain>($pending)
         | `written` `` custom<Flag>($written))
    attr-dict
  }];
}

def Tile_PlaceOp : Tile_Op<"place", [Pure]> {
  let summary = "Evaluates a tile that has no layout, because it depends on coordinates and scalars alone, in the result's.";
  let arguments = (ins AnyRankedTensor:$value);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    custom<Value>($value, type($value))
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_ShuffleOp : Tile_Op<"shuffle", [Pure]> {
  let summary = "The same tile in another register layout, in which each warp needs only elements that it holds.";
  let arguments = (ins AnyRankedTensor:$value);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    custom<Value>($value, type($value))
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_SyncOp : Tile_Op<"sync", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "A barrier over these warps. `fence` first orders their ordinary accesses before TMA's and wgmma's.";
  let arguments = (ins OptionalAttr<AnyAttr>:$fence);
  let assemblyFormat = [{
    oilist(`fence` custom<Word>($fence))
    attr-dict
  }];
}

def Tile_NewMailboxOp : Tile_Op<"new_mailbox", []> {
  let summary = "Room for one message to the producer. Both roles must meet its `tile.post`s and `tile.collect`s in one order.";
  let arguments = (ins OptionalAttr<AnyAttr>:$offset);
  let results = (outs Res<Tile_Mailbox, "", [MemAlloc]>:$result);
  let assemblyFormat = [{
    oilist(`offset` custom<Plain>($offset))
    attr-dict
  }];
}

def Tile_PostOp : Tile_Op<"post", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Sends `value` to the producer. With none, it says that the block's writes so far have landed.";
  let arguments = (ins Tile_Mailbox:$mailbox, Optional<AnyType>:$value);
  let assemblyFormat = [{
    $mailbox
    oilist(`value` custom<Value>($value, type($value)))
    attr-dict
  }];
}

def Tile_CollectOp : Tile_Op<"collect", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "The producer waits for the next `tile.post`, and gets its value if it has one.";
  let arguments = (ins Tile_Mailbox:$mailbox);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    $mailbox
    attr-dict (`:` type($outputs)^)?
  }];
}

def Tile_NewPipeOp : Tile_Op<"new_pipe", []> {
  let summary = "A ring of stages that the producer fills and the other warps read. A stage holds one of each of `buffers`.";
  let arguments = (ins AnyAttr:$buffers, AnyAttr:$stages, OptionalAttr<AnyAttr>:$fixed,
      OptionalAttr<AnyAttr>:$arrivals, OptionalAttr<AnyAttr>:$multicast, OptionalAttr<AnyAttr>:$offset,
      OptionalAttr<AnyAttr>:$common, OptionalAttr<AnyAttr>:$overlays);
  let results = (outs Res<Tile_Pipe, "", [MemAlloc]>:$result);
  let assemblyFormat = [{
    `buffers` custom<Plain>($buffers) `stages` custom<Plain>($stages)
    oilist(`fixed` `` custom<Flag>($fixed)
         | `arrivals` custom<Plain>($arrivals)
         | `multicast` `` custom<Flag>($multicast)
         | `offset` custom<Plain>($offset)
         | `common` custom<Plain>($common)
         | `overlays` custom<Plain>($overlays))
    attr-dict
  }];
}

def Tile_AcquireOp : Tile_Op<"acquire", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "The producer moves to the next stage, waits until it is free, and gets the barrier that its fills arrive on.";
  let arguments = (ins Tile_Pipe:$pipe, Optional<I1>:$shared);
  let results = (outs Tile_Barrier:$result);
  let assemblyFormat = [{
    $pipe
    oilist(`shared` $shared)
    attr-dict
  }];
}

def Tile_ReceiveOp : Tile_Op<"receive", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "The readers move to the next stage, and wait until it is full. `fence` shows `cp.async`'s writes to wgmma.";
  let arguments = (ins Tile_Pipe:$pipe, OptionalAttr<AnyAttr>:$fence);
  let assemblyFormat = [{
    $pipe
    oilist(`fence` `` custom<Flag>($fence))
    attr-dict
  }];
}

def Tile_StageOp : Tile_Op<"stage", [MemoryEffects<[MemRead]>]> {
  let summary = "Buffer `index` of the stage that these warps last moved to.";
  let arguments = (ins Tile_Pipe:$pipe, AnyAttr:$index);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    $pipe `index` custom<Plain>($index)
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_ReleaseOp : Tile_Op<"release", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Hands back the oldest stage, if the readers hold more than `keep`. `fence` first ends their ordinary reads.";
  let arguments = (ins Tile_Pipe:$pipe, OptionalAttr<AnyAttr>:$keep, OptionalAttr<AnyAttr>:$fence);
  let assemblyFormat = [{
    $pipe
    oilist(`keep` custom<Plain>($keep)
         | `fence` `` custom<Flag>($fence))
    attr-dict
  }];
}

def Tile_FenceReadsOp : Tile_Op<"fence_reads", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Ends these warps' ordinary reads of shared memory, as the `fence` of a later `tile.release` would.";
  let assemblyFormat = [{
    attr-dict
  }];
}

def Tile_DrainOp : Tile_Op<"drain", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Ends the producer's use of the pipe: it waits until the readers have handed back every stage.";
  let arguments = (ins Tile_Pipe:$pipe);
  let assemblyFormat = [{
    $pipe
    attr-dict
  }];
}

def Tile_NewPingPongOp : Tile_Op<"new_ping_pong", []> {
  let summary = "A right that two warpgroups hand back and forth, the first one starting. It takes 16 bytes at `offset`.";
  let arguments = (ins AnyAttr:$offset);
  let results = (outs Res<Tile_PingPong, "", [MemAlloc]>:$result);
  let assemblyFormat = [{
    `offset` custom<Plain>($offset)
    attr-dict
  }];
}

def Tile_PingPongWaitOp : Tile_Op<"ping_pong_wait", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Waits until the other warpgroup has passed the turn. With an `mma` next, its operands are made first.";
  let arguments = (ins Tile_PingPong:$ping_pong);
  let assemblyFormat = [{
    $ping_pong
    attr-dict
  }];
}

def Tile_PingPongArriveOp : Tile_Op<"ping_pong_arrive", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Lets the other warpgroup take the turn.";
  let arguments = (ins Tile_PingPong:$ping_pong);
  let assemblyFormat = [{
    $ping_pong
    attr-dict
  }];
}

def Tile_LagOp : Tile_Op<"lag", [Pure]> {
  let summary = "Gives 0, or with `staggered` 1 in every second warpgroup. Where it decides, warpgroups must share no barrier.";
  let arguments = (ins OptionalAttr<AnyAttr>:$staggered);
  let results = (outs I64:$result);
  let assemblyFormat = [{
    oilist(`staggered` `` custom<Flag>($staggered))
    attr-dict
  }];
}

def Tile_IsProducerOp : Tile_Op<"is_producer", [Pure]> {
  let summary = "The condition of the `scf.if` that splits the block: the producer's warps take its first branch.";
  let results = (outs I1:$result);
  let assemblyFormat = [{
    attr-dict
  }];
}

def Tile_AwaitLaunchOp : Tile_Op<"await_launch", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Waits for the kernel before this one to end. A kernel that has none waits before its first access.";
  let assemblyFormat = [{
    attr-dict
  }];
}

def Tile_TileIdOp : Tile_Op<"tile_id", [NoMemoryEffect]> {
  let summary = "Gives `value`, which is a block id that a persistent block has worked out.";
  let arguments = (ins I64:$value, OptionalAttr<AnyAttr>:$pinned);
  let results = (outs I64:$result);
  let assemblyFormat = [{
    $value
    oilist(`pinned` `` custom<Flag>($pinned))
    attr-dict
  }];
}

def Tile_HardwareIdOp : Tile_Op<"hardware_id", [Pure]> {
  let summary = "Where this block runs. `origin` is the place in the launch's grid of the hardware's block 0.";
  let arguments = (ins AnyAttr:$which, OptionalAttr<AnyAttr>:$axis);
  let results = (outs I64:$result);
  let assemblyFormat = [{
    custom<Word>($which)
    oilist(`axis` custom<Plain>($axis))
    attr-dict
  }];
}

def Tile_LoadIfOp : Tile_Op<"thread_load_if", [MemoryEffects<[MemRead]>]> {
  let summary = "One predicated, naturally aligned load of up to 16 bytes.";
  let arguments = (ins I1:$condition, Tile_AnyPointer:$address, AnyType:$otherwise, OptionalAttr<AnyAttr>:$cache);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $condition `,` custom<Value>($address, type($address)) `otherwise` custom<Value>($otherwise, type($otherwise))
    oilist(`cache` custom<Word>($cache))
    attr-dict `` custom<TypeLike>(ref(type($otherwise)), type($result))
  }];
}

def Tile_StoreIfOp : Tile_Op<"thread_store_if", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "One predicated, naturally aligned store of up to 16 bytes.";
  let arguments = (ins I1:$condition, Tile_AnyPointer:$address, AnyType:$value, OptionalAttr<AnyAttr>:$cache);
  let assemblyFormat = [{
    $condition `,` custom<Value>($address, type($address)) `,` custom<Value>($value, type($value))
    oilist(`cache` custom<Word>($cache))
    attr-dict
  }];
}

def Tile_AtomicIfOp : Tile_Op<"thread_atomic_if", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "One predicated, relaxed and naturally aligned atomic on each `element` of up to 16 bytes.";
  let arguments = (ins I1:$condition, Tile_AnyPointer:$address, AnyType:$value, AnyAttr:$kind, AnyAttr:$element);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    custom<Word>($kind) $condition `,` custom<Value>($address, type($address)) `,` custom<Value>($value, type($value))
        `element` custom<Word>($element)
    attr-dict (`:` type($outputs)^)?
  }];
}

def Tile_NarrowOp : Tile_Op<"thread_narrow", [Pure]> {
  let summary = "Rounds two f32 to a narrow float's bits, as `cvt.rn` does, saturating for fp8. The first is the low half.";
  let arguments = (ins Variadic<F32>:$values, AnyAttr:$format);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $values `format` custom<Word>($format)
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_PairOp : Tile_Op<"thread_pair", [Pure]> {
  let summary = "Adds, subtracts or multiplies two pairs of 16-bit floats, each pair in one word.";
  let arguments = (ins I32:$lhs, I32:$rhs, AnyAttr:$kind, AnyAttr:$format);
  let results = (outs I32:$result);
  let assemblyFormat = [{
    custom<Word>($kind) $lhs `,` $rhs `format` custom<Word>($format)
    attr-dict
  }];
}

def Tile_SaturateOp : Tile_Op<"thread_saturate", [Pure]> {
  let summary = "Clamps to the range from 0 to 1, and gives 0 for NaN. On the GPU it is a part of the instruction before it.";
  let arguments = (ins F32:$value);
  let results = (outs F32:$result);
  let assemblyFormat = [{
    $value
    attr-dict
  }];
}

def Tile_DivideOp : Tile_Op<"thread_divide", [NoMemoryEffect]> {
  let summary = "`arith.divf` for a branch that is seldom taken. LLVM would lift that one out of the branch, and always run it.";
  let arguments = (ins F32:$lhs, F32:$rhs);
  let results = (outs F32:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs
    attr-dict
  }];
}

def Tile_NibblesOp : Tile_Op<"thread_nibbles", [Pure]> {
  let summary = "For each of two words, the low and the high nibble of one byte, each XOR `flip`, in the halves of a word.";
  let arguments = (ins I32:$first, I32:$second, I32:$byte, AnyAttr:$flip);
  let results = (outs Variadic<I32>:$outputs);
  let assemblyFormat = [{
    $first `,` $second `,` $byte `flip` custom<Plain>($flip)
    attr-dict (`:` type($outputs)^)?
  }];
}

def Tile_WidenOp : Tile_Op<"thread_widen", [Pure]> {
  let summary = "A narrow float's bits as an f32.";
  let arguments = (ins AnyType:$bits, AnyAttr:$format);
  let results = (outs F32:$result);
  let assemblyFormat = [{
    custom<Value>($bits, type($bits)) `format` custom<Word>($format)
    attr-dict
  }];
}

def Tile_WidenPairOp : Tile_Op<"thread_widen_pair", [Pure]> {
  let summary = "Two fp8 as two f32, or as the bits of two f16. The first is the low byte.";
  let arguments = (ins I16:$bits, AnyAttr:$format);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    $bits `format` custom<Word>($format)
    attr-dict (`:` type($outputs)^)?
  }];
}

def Tile_WgmmaOp : Tile_Op<"thread_wgmma", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "One `wgmma` of 64 rows and `n` columns. The GPU keeps the accumulator's private memory in registers.";
  let arguments = (ins Tile_Pointer:$accumulator, AnyType:$a, I64:$b, AnyAttr:$n, AnyAttr:$element,
      OptionalAttr<AnyAttr>:$transpose_a, OptionalAttr<AnyAttr>:$transpose_b, OptionalAttr<AnyAttr>:$overwrite);
  let assemblyFormat = [{
    $accumulator `,` custom<Value>($a, type($a)) `,` $b `n` custom<Plain>($n) `element` custom<Word>($element)
    oilist(`transpose_a` `` custom<Flag>($transpose_a)
         | `transpose_b` `` custom<Flag>($transpose_b)
         | `overwrite` `` custom<Flag>($overwrite))
    attr-dict
  }];
}

def Tile_PinOp : Tile_Op<"thread_pin", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Keeps uses of `count` of wgmma's registers from moving across this point.";
  let arguments = (ins Tile_Pointer:$accumulator, AnyAttr:$count, OptionalAttr<AnyAttr>:$integer);
  let assemblyFormat = [{
    $accumulator `count` custom<Plain>($count)
    oilist(`integer` `` custom<Flag>($integer))
    attr-dict
  }];
}

def Tile_ArriveIfOp : Tile_Op<"thread_arrive_if", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "A predicated arrival on an mbarrier: this block's, or the one at the same address in the cluster's block `rank`.";
  let arguments = (ins I1:$condition, Tile_AnyPointer:$address, Optional<I32>:$rank, OptionalAttr<AnyAttr>:$expects);
  let assemblyFormat = [{
    $condition `,` custom<Value>($address, type($address))
    oilist(`rank` $rank
         | `expects` custom<Plain>($expects))
    attr-dict
  }];
}

def Tile_WarpMmaOp : Tile_Op<"warp_mma", [MemoryEffects<[MemRead]>]> {
  let summary = "`acc` plus the product of `a` and `b`, by `ldmatrix` and `mma.sync`. f32 is multiplied as tf32.";
  let arguments = (ins AnyRankedTensor:$acc, AnyType:$a, Tile_View:$b, OptionalAttr<AnyAttr>:$k_axes,
      OptionalAttr<AnyAttr>:$column_warps, OptionalAttr<AnyAttr>:$unsigned);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    custom<Value>($acc, type($acc)) `,` custom<Value>($a, type($a)) `,` custom<Value>($b, type($b))
    oilist(`k_axes` custom<Plain>($k_axes)
         | `column_warps` custom<Plain>($column_warps)
         | `unsigned` `` custom<Flag>($unsigned))
    attr-dict `` custom<TypeLike>(ref(type($acc)), type($result))
  }];
}

def Tile_MmaSyncOp : Tile_Op<"thread_mma_sync", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "One `mma.sync` of 16 rows, 8 columns and 32 bytes of the summed axis. Each operand is this lane's fragment.";
  let arguments = (ins AnyType:$acc, AnyType:$a, AnyType:$b, AnyAttr:$element, OptionalAttr<AnyAttr>:$in_halves);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    custom<Value>($acc, type($acc)) `,` custom<Value>($a, type($a)) `,` custom<Value>($b, type($b)) `element`
        custom<Word>($element)
    oilist(`in_halves` `` custom<Flag>($in_halves))
    attr-dict `` custom<TypeLike>(ref(type($acc)), type($result))
  }];
}

def Tile_PollOp : Tile_Op<"thread_poll", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Tests an mbarrier until the phase of this `parity` has ended. Only Hopper has a wait that suspends the thread.";
  let arguments = (ins Tile_AnyPointer:$address, I32:$parity);
  let assemblyFormat = [{
    custom<Value>($address, type($address)) `,` $parity
    attr-dict
  }];
}

def Tile_NewAccumulatorOp : Tile_Op<"new_accumulator", []> {
  let summary = "Registers that `wgmma` may update while the program goes on.";
  let arguments = (ins AnyRankedTensor:$value, OptionalAttr<AnyAttr>:$unset);
  let results = (outs Res<Tile_Accumulator, "", [MemAlloc]>:$result);
  let assemblyFormat = [{
    custom<Value>($value, type($value))
    oilist(`unset` `` custom<Flag>($unset))
    attr-dict
  }];
}

def Tile_SetAccumulatorOp : Tile_Op<"set_accumulator", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Replaces what the registers hold.";
  let arguments = (ins Tile_Accumulator:$accumulator, AnyRankedTensor:$value);
  let assemblyFormat = [{
    $accumulator `,` custom<Value>($value, type($value))
    attr-dict
  }];
}

def Tile_MmaOp : Tile_Op<"mma", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Starts adding the product of `a` and `b`, over the range `k` of the summed axis, as one group.";
  let arguments = (ins Tile_Accumulator:$accumulator, AnyType:$a, Tile_View:$b, AnyAttr:$k,
      OptionalAttr<AnyAttr>:$k_axes, OptionalAttr<AnyAttr>:$unsigned, OptionalAttr<AnyAttr>:$overwrite,
      OptionalAttr<AnyAttr>:$parts, OptionalAttr<AnyAttr>:$first_column);
  let assemblyFormat = [{
    $accumulator `,` custom<Value>($a, type($a)) `,` custom<Value>($b, type($b)) `k` custom<Plain>($k)
    oilist(`k_axes` custom<Plain>($k_axes)
         | `unsigned` `` custom<Flag>($unsigned)
         | `overwrite` `` custom<Flag>($overwrite)
         | `parts` custom<Plain>($parts)
         | `first_column` custom<Plain>($first_column))
    attr-dict
  }];
}

def Tile_MmaWaitOp : Tile_Op<"mma_wait", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Waits until at most `pending` groups are unfinished.";
  let arguments = (ins OptionalAttr<AnyAttr>:$pending);
  let assemblyFormat = [{
    oilist(`pending` custom<Plain>($pending))
    attr-dict
  }];
}

def Tile_AccumulatedOp : Tile_Op<"accumulated", [MemoryEffects<[MemRead]>]> {
  let summary = "The accumulators, once they have been waited for.";
  let arguments = (ins Tile_Accumulator:$accumulator);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $accumulator
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_SortOp : Tile_Op<"sort", [Pure]> {
  let summary = "The least keys along `axis`, in ascending order: as many as the result has room for.";
  let arguments = (ins Variadic<AnyRankedTensor>:$words, AnyAttr:$axis, OptionalAttr<AnyAttr>:$segment);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let assemblyFormat = [{
    custom<Values>($words, type($words)) `axis` custom<Plain>($axis)
    oilist(`segment` custom<Plain>($segment))
    attr-dict `` custom<TypeLike>(ref(type($words)), type($outputs))
  }];
}

def Tile_CompareExchangeOp : Tile_Op<"compare_exchange", [Pure]> {
  let summary = "Steps of a bitonic merge, one for each of `bits` in turn.";
  let arguments = (ins Variadic<AnyRankedTensor>:$words, AnyAttr:$axis, AnyAttr:$bits);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let assemblyFormat = [{
    custom<Values>($words, type($words)) `axis` custom<Plain>($axis) `bits` custom<Plain>($bits)
    attr-dict `` custom<TypeLike>(ref(type($words)), type($outputs))
  }];
}

def Tile_GatherOp : Tile_Op<"gather", [Pure]> {
  let summary = "Element `p` is the element of `value` at `p`, but at `indices[p]` on `axis`. An index outside gives 0.";
  let arguments = (ins AnyRankedTensor:$value, AnyRankedTensor:$indices, AnyAttr:$axis);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    custom<Value>($value, type($value)) `,` custom<Value>($indices, type($indices)) `axis` custom<Plain>($axis)
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_BincountOp : Tile_Op<"bincount", [Pure]> {
  let summary = "Element `i` is how many elements of `value` equal `i`.";
  let arguments = (ins AnyRankedTensor:$value);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    custom<Value>($value, type($value))
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_DimOp : Tile_Op<"dim", [Pure]> {
  let summary = "The extent of a view on one axis.";
  let arguments = (ins Tile_View:$view, AnyAttr:$axis);
  let results = (outs I64:$result);
  let hasFolder = 1;
  let assemblyFormat = [{
    custom<Value>($view, type($view)) `axis` custom<Plain>($axis)
    attr-dict
  }];
}

def Tile_HasTensorMapOp : Tile_Op<"has_tensor_map", [Pure]> {
  let summary = "Whether TMA can serve the view, given its array's `tile.facts`, as `as_tensor_map` says in Python.";
  let arguments = (ins Tile_View:$view);
  let results = (outs I1:$result);
  let assemblyFormat = [{
    custom<Value>($view, type($view))
    attr-dict
  }];
}

def Tile_LengthOp : Tile_Op<"length", [Pure]> {
  let summary = "How many arrays a list has, which is at least 1.";
  let arguments = (ins Tile_List:$arrays);
  let results = (outs I64:$result);
  let assemblyFormat = [{
    custom<Value>($arrays, type($arrays))
    attr-dict
  }];
}

def Tile_MemberOp : Tile_Op<"member", [Pure]> {
  let summary = "One array of a list. For an index outside the list, an array with no element.";
  let arguments = (ins Tile_List:$arrays, I64:$index);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    custom<Value>($arrays, type($arrays)) `[` $index `]`
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_CaptureOp : Tile_Op<"capture", [Pure]> {
  let summary = "Wraps a scalar or a view that a view's function takes. A list of operands has one type.";
  let arguments = (ins AnyType:$value);
  let results = (outs Tile_Captured:$result);
  let assemblyFormat = [{
    custom<Value>($value, type($value))
    attr-dict
  }];
}

def Tile_ChooseOp : Tile_Op<"choose", [Pure]> {
  let summary = "`first` if `condition` holds, and otherwise `second`. An access becomes one to each, of which one is masked.";
  let arguments = (ins I1:$condition, Tile_View:$first, Tile_View:$second);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    $condition `,` custom<Value>($first, type($first)) `,` custom<Value>($second, type($second))
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_StridedOp : Tile_Op<"strided", [Pure, AttrSizedOperandSegments, Tile_SingleOperands<[0]>]> {
  let summary = "Slices, indexes, permutes and broadcasts.";
  let arguments = (ins Tile_View:$source, Variadic<I64>:$origin, Variadic<I64>:$shape, Variadic<I64>:$steps,
      AnyAttr:$axes);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    custom<Value>($source, type($source)) `origin` ` ` `[` $origin `]` `shape` ` ` `[` $shape `]` `steps` ` ` `[` $steps
        `]` `axes` custom<Plain>($axes)
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_WindowOp : Tile_Op<"window", [Pure, AttrSizedOperandSegments, Tile_SingleOperands<[0]>]> {
  let summary = "Element `p` is the source's element `origin + p`.";
  let arguments = (ins Tile_View:$source, Variadic<I64>:$origin, Variadic<I64>:$shape,
      OptionalAttr<AnyAttr>:$boundary);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    custom<Value>($source, type($source)) `origin` ` ` `[` $origin `]` `shape` ` ` `[` $shape `]`
    oilist(`boundary` custom<Word>($boundary))
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_ReshapedOp : Tile_Op<"reshaped", [Pure]> {
  let summary = "The source's elements in row-major order, under another shape. Elements past the source's last are refused.";
  let arguments = (ins Tile_View:$source, Variadic<I64>:$shape);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    custom<Value>($source, type($source)) `shape` ` ` `[` $shape `]`
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_TiledOp : Tile_Op<"tiled", [Pure]> {
  let summary = "Tile indices, then the position in the tile. The last tiles overhang.";
  let arguments = (ins Tile_View:$source, Variadic<I64>:$tile_shape);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    custom<Value>($source, type($source)) `tile_shape` ` ` `[` $tile_shape `]`
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_Im2colOp : Tile_Op<"im2col", [Pure]> {
  let summary = "An NHWC source as the matrix `(N·P·Q, R·S·C)`. Padding is out of bounds.";
  let arguments = (ins Tile_View:$source, AnyAttr:$kernel, OptionalAttr<AnyAttr>:$stride,
      OptionalAttr<AnyAttr>:$padding, OptionalAttr<AnyAttr>:$dilation);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    custom<Value>($source, type($source)) `kernel` custom<Plain>($kernel)
    oilist(`stride` custom<Plain>($stride)
         | `padding` custom<Plain>($padding)
         | `dilation` custom<Plain>($dilation))
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_RelayoutOp : Tile_Op<"relayout", [Pure, AttrSizedOperandSegments, Tile_SingleOperands<[0]>]> {
  let summary = "A user's layout: `function(coordinates..., captures...)` gives the source's coordinates and a verdict.";
  let arguments = (ins Tile_View:$source, Variadic<I64>:$shape, Variadic<Tile_Captured>:$captures, AnyAttr:$function);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    custom<Value>($source, type($source)) `shape` ` ` `[` $shape `]` `function` custom<Plain>($function)
    oilist(`captures` ` ` `[` $captures `]`)
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_MapOp : Tile_Op<"map", [Pure]> {
  let summary = "Reads as `function(the source's element, coordinates..., captures...)`.";
  let arguments = (ins Tile_View:$source, Variadic<Tile_Captured>:$captures, AnyAttr:$function);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    custom<Value>($source, type($source)) `function` custom<Plain>($function)
    oilist(`captures` ` ` `[` $captures `]`)
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_OnWriteOp : Tile_Op<"on_write", [Pure]> {
  let summary = "A write stores `function(value, coordinates..., captures...)` in the source. It cannot be read.";
  let arguments = (ins Tile_View:$source, Variadic<Tile_Captured>:$captures, AnyAttr:$function);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    custom<Value>($source, type($source)) `function` custom<Plain>($function)
    oilist(`captures` ` ` `[` $captures `]`)
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_ComputedOp : Tile_Op<"computed", [Pure, AttrSizedOperandSegments]> {
  let summary = "Reads as `function(coordinates..., captures...)`.";
  let arguments = (ins Variadic<I64>:$shape, Variadic<Tile_Captured>:$captures, AnyAttr:$function);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    `shape` ` ` `[` $shape `]` `function` custom<Plain>($function)
    oilist(`captures` ` ` `[` $captures `]`)
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_SinkOp : Tile_Op<"sink", [Pure, AttrSizedOperandSegments]> {
  let summary = "A write calls `function(value, coordinates..., captures...)` for each element in bounds. It cannot be read.";
  let arguments = (ins Variadic<I64>:$shape, Variadic<Tile_Captured>:$captures, AnyAttr:$function);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    `shape` ` ` `[` $shape `]` `function` custom<Plain>($function)
    oilist(`captures` ` ` `[` $captures `]`)
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_DecodedOp : Tile_Op<"decoded", [Pure, AttrSizedOperandSegments, Tile_SingleOperands<[0]>]> {
  let summary = "Values packed along `axis` into the source's 8- or 32-bit words, the first in the lowest bits.";
  let arguments = (ins Tile_View:$source, AnyAttr:$format, AnyAttr:$axis, Optional<Tile_View>:$scales,
      Optional<Tile_View>:$zeros, Optional<Tile_View>:$table, Optional<AnyType>:$global_scale,
      OptionalAttr<AnyAttr>:$block);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    custom<Value>($source, type($source)) `format` custom<Word>($format) `axis` custom<Plain>($axis)
    oilist(`scales` custom<Value>($scales, type($scales))
         | `zeros` custom<Value>($zeros, type($zeros))
         | `table` custom<Value>($table, type($table))
         | `global_scale` custom<Value>($global_scale, type($global_scale))
         | `block` custom<Plain>($block))
    attr-dict `:` qualified(type($result))
  }];
}
