"""The `tile` dialect: its types, and a class and a builder function for each op that a program is written with.

The ops that only passes make are in the modules that the first import names, which registers them.
"""

from tileir.dialect import (  # noqa: F401
    arithmetic_ops,
    checker_ops,
    folded_ops,
    mailbox_ops,
    pipe_ops,
    thread_ops,
    warp_ops,
    wgmma_ops,
)
from tileir.dialect.access_ops import (
    ArriveOp,
    AssertOp,
    AtomicOp,
    BarrierOp,
    FreeOp,
    InBoundsOp,
    MaskedViewOp,
    ReadMaskedOp,
    ReadOp,
    SharedOp,
    StoreWaitOp,
    TensorMapLoadOp,
    TensorMapStoreOp,
    WaitOp,
    WriteOp,
)
from tileir.dialect.context import new_context, register_dialect
from tileir.dialect.declaration import builder as _builder
from tileir.dialect.order_ops import BincountOp, GatherOp, SortOp
from tileir.dialect.tile_ops import (
    ApproximateOp,
    AssumeOp,
    BlockIdOp,
    BroadcastOp,
    ConcatenateOp,
    ConvertOp,
    DotOp,
    ExtractOp,
    FloorDivOp,
    FloorModOp,
    GridSizeOp,
    InlinePtxOp,
    IotaOp,
    LogGammaOp,
    PermuteOp,
    PrintOp,
    ReduceOp,
    ReshapeOp,
    ScanOp,
    SliceOp,
)
from tileir.dialect.types import ViewType, barrier_type, list_type, scalar_type, tile_type, view_type
from tileir.dialect.verifier import verify
from tileir.dialect.view_ops import (
    CaptureOp,
    ChooseOp,
    ComputedOp,
    DecodedOp,
    DimOp,
    HasTensorMapOp,
    Im2colOp,
    LengthOp,
    MapOp,
    MemberOp,
    OnWriteOp,
    RelayoutOp,
    ReshapedOp,
    SinkOp,
    StridedOp,
    TiledOp,
    WindowOp,
)

approximate = _builder(ApproximateOp)
arrive = _builder(ArriveOp)
assert_ = _builder(AssertOp)
assume = _builder(AssumeOp)
atomic = _builder(AtomicOp)
barrier = _builder(BarrierOp)
bincount = _builder(BincountOp)
block_id = _builder(BlockIdOp)
broadcast = _builder(BroadcastOp)
capture = _builder(CaptureOp)
choose = _builder(ChooseOp)
computed = _builder(ComputedOp)
concatenate = _builder(ConcatenateOp)
convert = _builder(ConvertOp)
decoded = _builder(DecodedOp)
dim = _builder(DimOp)
dot = _builder(DotOp)
extract = _builder(ExtractOp)
floor_div = _builder(FloorDivOp)
floor_mod = _builder(FloorModOp)
free = _builder(FreeOp)
gather = _builder(GatherOp)
grid_size = _builder(GridSizeOp)
has_tensor_map = _builder(HasTensorMapOp)
im2col = _builder(Im2colOp)
in_bounds = _builder(InBoundsOp)
inline_ptx = _builder(InlinePtxOp)
iota = _builder(IotaOp)
length = _builder(LengthOp)
log_gamma = _builder(LogGammaOp)
map = _builder(MapOp)
masked = _builder(MaskedViewOp)
member = _builder(MemberOp)
on_write = _builder(OnWriteOp)
permute = _builder(PermuteOp)
print = _builder(PrintOp)
read_masked = _builder(ReadMaskedOp)
read = _builder(ReadOp)
reduce = _builder(ReduceOp)
relayout = _builder(RelayoutOp)
reshape = _builder(ReshapeOp)
reshaped = _builder(ReshapedOp)
scan = _builder(ScanOp)
shared = _builder(SharedOp)
sink = _builder(SinkOp)
slice = _builder(SliceOp)
sort = _builder(SortOp)
store_wait = _builder(StoreWaitOp)
strided = _builder(StridedOp)
tensor_map_load = _builder(TensorMapLoadOp)
tensor_map_store = _builder(TensorMapStoreOp)
tiled = _builder(TiledOp)
wait = _builder(WaitOp)
window = _builder(WindowOp)
write = _builder(WriteOp)

__all__ = [
    "ViewType", "barrier_type", "new_context", "register_dialect", "scalar_type", "tile_type", "verify",
    "view_type", "ApproximateOp", "ArriveOp", "AssumeOp", "AtomicOp", "BarrierOp", "BlockIdOp", "BroadcastOp",
    "CaptureOp", "ComputedOp", "ConcatenateOp", "ConvertOp", "DecodedOp", "DimOp", "DotOp", "ExtractOp",
    "FloorDivOp", "FloorModOp", "FreeOp", "GridSizeOp", "Im2colOp", "InBoundsOp", "IotaOp", "MapOp", "OnWriteOp",
    "PermuteOp", "PrintOp", "ReadMaskedOp", "ReadOp", "ReduceOp", "RelayoutOp", "ReshapeOp", "ReshapedOp", "ScanOp",
    "SharedOp", "SinkOp", "SliceOp", "StoreWaitOp", "StridedOp", "TensorMapLoadOp", "TensorMapStoreOp", "TiledOp",
    "WaitOp", "WindowOp", "WriteOp", "approximate", "arrive", "assume", "atomic", "barrier", "block_id",
    "broadcast", "capture", "computed", "concatenate", "convert", "decoded", "dim", "dot", "extract", "floor_div",
    "floor_mod", "free", "grid_size", "im2col", "in_bounds", "iota", "map", "on_write", "permute", "print",
    "read_masked", "read", "reduce", "relayout", "reshape", "reshaped", "scan", "shared", "sink", "slice",
    "store_wait", "strided", "tensor_map_load", "tensor_map_store", "tiled", "wait", "window", "write",
    "AssertOp", "MaskedViewOp", "assert_", "masked",
    "BincountOp", "GatherOp", "SortOp", "bincount", "gather", "sort",
    "HasTensorMapOp", "has_tensor_map",
    "ChooseOp", "LengthOp", "MemberOp", "choose", "length", "list_type", "member",
    "InlinePtxOp", "LogGammaOp", "inline_ptx", "log_gamma",
]  # fmt: skip
