// The few CUDA driver calls of a launch. They are declared here and found at run time, so that tileir builds with
// no CUDA headers and imports with no driver.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tileir::cuda {

using Result = int;
using Handle = void*;  // a context, a function, a stream or an event

// CUlaunchAttribute.
struct alignas(8) LaunchAttribute {
  enum Id : int32_t { kClusterDimension = 4, kProgrammaticSerialization = 6 } id;
  int32_t padding = 0;
  uint32_t values[3] = {1, 1, 1};
  char unused[52] = {};
};
static_assert(sizeof(LaunchAttribute) == 72);

// CUlaunchConfig.
struct LaunchConfig {
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t shared_bytes;
  Handle stream;
  LaunchAttribute* attributes;
  uint32_t attribute_count;
};
static_assert(sizeof(LaunchConfig) == 56);

enum TensorMapType : int { kUint8, kUint16, kUint32, kUint64 = 4, kFloat16 = 6, kBfloat16 = 9, kFlushingFloat32 = 10 };
enum TensorMapSwizzle : int { kNoSwizzle, kSwizzle32, kSwizzle64, kSwizzle128 };
constexpr int kNoInterleave = 0, kPromoteL2By256 = 3, kZeroFill = 0;
constexpr int kEventWithoutTiming = 2, kRelaxedCapture = 2, kPerThreadStream = 2;

struct Driver {
  Result (*error_string)(Result, const char** text);
  Result (*current_context)(Handle* context);
  Result (*push_context)(Handle context);
  Result (*pop_context)(Handle* context);
  Result (*launch)(const LaunchConfig*, Handle function, void** parameters, void** extra);
  Result (*blocks_per_sm)(int* blocks, Handle function, int threads, size_t shared_bytes);
  Result (*active_clusters)(int* clusters, Handle function, const LaunchConfig*);
  Result (*encode_tiled)(void* map, TensorMapType, uint32_t rank, void* base, const uint64_t* extents,
                         const uint64_t* strides, const uint32_t* box, const uint32_t* element_strides, int interleave,
                         TensorMapSwizzle, int l2_promotion, int fill);
  Result (*encode_im2col)(void* map, TensorMapType, uint32_t rank, void* base, const uint64_t* extents,
                          const uint64_t* strides, const int* lower, const int* upper, uint32_t channels,
                          uint32_t pixels, const uint32_t* element_strides, int interleave, TensorMapSwizzle,
                          int l2_promotion, int fill);
  Result (*version)(int* version);
  Result (*allocate)(uint64_t* address, size_t bytes);
  Result (*allocate_pinned)(void** address, size_t bytes, unsigned flags);
  Result (*upload)(uint64_t to, const void* from, size_t bytes, Handle stream);
  Result (*create_event)(Handle* event, unsigned flags);
  Result (*record_event)(Handle event, Handle stream);
  Result (*query_event)(Handle event);
  Result (*await_event)(Handle event);
  Result (*is_capturing)(Handle stream, int* status);
  Result (*exchange_capture_mode)(int* mode);
};

const Driver& driver();
void check(Result result, const char* action);

// Makes a context current, and puts the caller's back afterwards.
class ContextScope {
 public:
  explicit ContextScope(Handle context);
  ContextScope(const ContextScope&) = delete;
  ~ContextScope();

 private:
  bool pushed_;
};

}  // namespace tileir::cuda
