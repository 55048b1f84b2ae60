#include "cuda_launcher.h"

#include <nanobind/nanobind.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <span>

#include "device_tables.h"
#include "failure.h"

namespace tileir {
namespace {

constexpr int kMapSetBits = 6;
constexpr size_t kMapsInSet = 4;  // so that the maps of one launch seldom evict each other
constexpr size_t kParametersOnStack = 128;
constexpr size_t kMaxTensorMaps = 32;  // these fill the 4 KiB that a kernel's parameters may take

size_t cache_set(const TensorMap& map) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  uint64_t hash = map.base * kGoldenRatio;
  for (int axis = 0; axis < map.rank; ++axis) hash = (hash + map.extents[axis] + (map.box[axis] << 20)) * kGoldenRatio;
  for (int side = 0; side < 2 && map.is_im2col(); ++side)
    hash = (hash + map.walk.steps[side] + map.walk.lower[side] * 16 + map.walk.upper[side] * 4096) * kGoldenRatio;
  return hash >> (64 - kMapSetBits);
}

// Drivers up to 13.1 set a bit that only tensors of 128 KiB or more may have. CUTLASS and Triton clear it too.
void mend_small_map(const TensorMap& map, EncodedTensorMap& encoded) {
  constexpr int kLastFaultyDriver = 13010, kLargeTensorBit = 85;
  int version = 0;
  cuda::check(cuda::driver().version(&version), "read the driver's version");
  double span = map.itemsize();  // it may pass 64 bits
  for (int axis = 0; axis < map.rank; ++axis) span += double(map.extents[axis] - 1) * map.strides[axis];
  if (version <= kLastFaultyDriver && span < 128 * 1024)
    encoded.bytes[kLargeTensorBit / 8] &= ~(1 << kLargeTensorBit % 8);
}

bool is_in_any(nanobind::handle file, nanobind::handle folders) {
  for (nanobind::handle folder : nanobind::borrow<nanobind::tuple>(folders))
    if (PyUnicode_Tailmatch(file.ptr(), folder.ptr(), 0, PY_SSIZE_T_MAX, -1) == 1) return true;
  return false;
}

}  // namespace

CudaLauncher::CudaLauncher(Plan plan, cuda::Handle context, cuda::Handle function, int sm_count, Status status)
    : Launcher(std::move(plan)), context_(context), function_(function), sm_count_(sm_count), status_(status) {
  if (plan_.tensor_maps.size() > kMaxTensorMaps)
    refuse_launch("the kernel has %zu tensor maps, and the limit is %zu", plan_.tensor_maps.size(), kMaxTensorMaps);
  if (!plan_.tensor_maps.empty()) map_cache_.resize(kMapsInSet << kMapSetBits);
}

void CudaLauncher::tag_by_caller(nanobind::tuple folders, nanobind::object tags) {
  library_folders_ = std::move(folders);
  tags_by_caller_ = std::move(tags);
}

Status CudaLauncher::status_of_this_launch() {
  if (!tags_by_caller_) return status_;
  for (nanobind::object held = nanobind::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame())); held;) {
    auto* const frame = reinterpret_cast<PyFrameObject*>(held.ptr());
    const nanobind::object code = nanobind::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
    const int instruction = PyFrame_GetLasti(frame);
    if (code.is(last_caller_.code) && instruction == last_caller_.instruction) return {status_.words, last_caller_.tag};
    const nanobind::handle file = reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename;
    if (!is_in_any(file, library_folders_)) {
      const nanobind::object caller = nanobind::make_tuple(file, PyFrame_GetLineNumber(frame));
      const auto tag = nanobind::cast<int64_t>(nanobind::object(tags_by_caller_[caller]));
      last_caller_ = {code, instruction, tag};
      return {status_.words, tag};
    }
    held = nanobind::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)));
  }
  return status_;
}

const EncodedTensorMap& CudaLauncher::encode(const TensorMap& map) {
  const std::span set(&map_cache_[cache_set(map) * kMapsInSet], kMapsInSet);
  if (const auto found = std::ranges::find(set, map, &CachedMap::map); found != set.end()) return found->encoded;
  map.validate();
  std::shift_right(set.begin(), set.end(), 1);  // which drops the oldest
  CachedMap& cached = set.front();
  uint64_t extents[kTensorMapRank], strides[kTensorMapRank];
  uint32_t box[kTensorMapRank];
  uint32_t element_strides[kTensorMapRank] = {1, 1, 1, 1, 1};
  std::copy_n(map.extents, kTensorMapRank, extents);
  std::copy_n(map.strides, kTensorMapRank, strides);
  std::copy_n(map.box, kTensorMapRank, box);
  const int64_t size = map.itemsize();
  const auto bits = size == 1 ? cuda::kUint8 : size == 2 ? cuda::kUint16 : size == 4 ? cuda::kUint32 : cuda::kUint64;
  const auto type = map.sums == Sums::kF32    ? cuda::kFlushingFloat32
                    : map.sums == Sums::kF16  ? cuda::kFloat16
                    : map.sums == Sums::kBf16 ? cuda::kBfloat16
                                              : bits;
  const auto swizzle = map.swizzle == 128  ? cuda::kSwizzle128
                       : map.swizzle == 64 ? cuda::kSwizzle64
                       : map.swizzle == 32 ? cuda::kSwizzle32
                                           : cuda::kNoSwizzle;
  cached.map = {};
  void* const base = reinterpret_cast<void*>(map.base);
  if (map.is_im2col()) {
    // The corners go W first, like every other array here, although cuda.h lists them as {D, H, W}.
    const Im2colWalk& walk = map.walk;
    const int lower[] = {walk.lower[0], walk.lower[1]}, upper[] = {walk.upper[0], walk.upper[1]};
    std::copy_n(walk.steps, 2, element_strides + 1);
    cuda::check(cuda::driver().encode_im2col(&cached.encoded, type, map.rank, base, extents, strides + 1, lower, upper,
                                             box[0], box[1], element_strides, cuda::kNoInterleave, swizzle,
                                             cuda::kPromoteL2By256, cuda::kZeroFill),
                "encode an im2col tensor map");
    mend_small_map(map, cached.encoded);
  } else {
    cuda::check(cuda::driver().encode_tiled(&cached.encoded, type, map.rank, base, extents, strides + 1, box,
                                            element_strides, cuda::kNoInterleave, swizzle, cuda::kPromoteL2By256,
                                            cuda::kZeroFill),
                "encode a tensor map");
  }
  cached.map = map;
  return cached.encoded;
}

cuda::LaunchConfig CudaLauncher::configure(const Grid& grid, int cluster, Attributes& attributes,
                                           uintptr_t stream) const {
  uint32_t count = 0;
  if (cluster > 1) attributes[count++] = {cuda::LaunchAttribute::kClusterDimension, 0, {uint32_t(cluster), 1, 1}};
  if (plan_.starts_early) attributes[count++] = {cuda::LaunchAttribute::kProgrammaticSerialization, 0, {1, 0, 0}};
  return {{uint32_t(grid[0]), uint32_t(grid[1]), uint32_t(grid[2])},
          {uint32_t(plan_.threads), 1, 1},
          uint32_t(plan_.shared_bytes),
          reinterpret_cast<cuda::Handle>(stream),
          attributes,
          count};
}

int64_t CudaLauncher::resident_blocks(int cluster) {
  int64_t& blocks = resident_blocks_[cluster > 1];
  if (blocks) return blocks;
  int fit = 0;
  if (cluster > 1) {
    Attributes attributes;
    const cuda::LaunchConfig config = configure({int64_t{sm_count_} * cluster, 1, 1}, cluster, attributes, 0);
    cuda::check(cuda::driver().active_clusters(&fit, function_, &config), "count the clusters that fit");
  } else {
    cuda::check(cuda::driver().blocks_per_sm(&fit, function_, plan_.threads, plan_.shared_bytes),
                "count the blocks that fit");
  }
  if (fit < 1)
    refuse_launch("the GPU has no room for a cluster of %d blocks with %d threads and %d bytes of shared memory each",
                  cluster, plan_.threads, plan_.shared_bytes);
  return blocks = int64_t{fit} * (cluster > 1 ? cluster : sm_count_);
}

void CudaLauncher::launch(const Grid& grid, Slots& slots, const Tables& tables, uintptr_t stream) {
  const Status status = status_of_this_launch();
  const cuda::ContextScope scope(context_);
  std::optional<DeviceTables> copy;
  if (tables.bytes() && grid[0] && grid[1] && grid[2]) {
    const nanobind::gil_scoped_release release;
    tables.place(slots, copy.emplace(context_, tables, reinterpret_cast<cuda::Handle>(stream)).address());
  }
  for_each_piece(grid, slots, status, [&](const Piece& piece) {
    EncodedTensorMap maps[kMaxTensorMaps];  // copies, since the cache may change once the GIL is released
    const size_t map_count = plan_.tensor_maps.size(), count = map_count + piece.slots.size();
    void* few[kParametersOnStack];
    const auto many = count > kParametersOnStack ? std::make_unique<void*[]>(count) : nullptr;
    void** const parameters = many ? many.get() : few;
    for (size_t i = 0; i < map_count; ++i) {
      maps[i] = encode(tensor_map(i, piece.slots));
      parameters[i] = &maps[i];
    }
    for (size_t i = map_count; i < count; ++i) parameters[i] = const_cast<int64_t*>(&piece.slots[i - map_count]);

    Attributes attributes;
    const cuda::LaunchConfig config = configure(piece.grid, piece.cluster, attributes, stream);
    const nanobind::gil_scoped_release release;  // the call blocks while the stream's queue is full
    cuda::check(cuda::driver().launch(&config, function_, parameters, nullptr), "launch the kernel");
  });
}

}  // namespace tileir
