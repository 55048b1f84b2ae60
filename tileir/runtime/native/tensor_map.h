// A tensor map before it is encoded, and the rules that the hardware sets for one.
#pragma once

#include <cstdint>

namespace tileir {

constexpr int kTensorMapRank = 5;

// How an im2col map walks an image, along W and then H: in `steps`, from `lower` to the last pixel plus `upper`.
struct Im2colWalk {
  int8_t steps[2] = {}, lower[2] = {}, upper[2] = {};

  bool operator==(const Im2colWalk&) const = default;
};

// The type of the elements to which TMA adds. Sums of f32 flush subnormals, and those of halves keep them.
enum class Sums : int8_t { kNone, kF32, kF16, kBf16 };

// Axes go innermost first. Those past `rank` have an extent and a box of 1.
struct TensorMap {
  int64_t base = 0;
  int64_t extents[kTensorMapRank] = {1, 1, 1, 1, 1};
  int64_t strides[kTensorMapRank] = {};  // in bytes; the first is the element size
  int32_t box[kTensorMapRank] = {1, 1, 1, 1, 1};
  int32_t rank = 0;
  int32_t swizzle = 0;  // 0, 32, 64 or 128 bytes
  Im2colWalk walk;      // with it the axes are C, W, H and N, and the box counts channels and pixels
  Sums sums = Sums::kNone;

  bool adds() const { return sums != Sums::kNone; }
  bool is_im2col() const { return walk.steps[0] != 0; }
  int64_t itemsize() const { return strides[0]; }
  bool operator==(const TensorMap&) const = default;
  void validate() const;
};

// A kernel parameter: the driver's encoding on a GPU, and the `TensorMap` itself on the CPU.
struct alignas(128) EncodedTensorMap {
  char bytes[128];
};
static_assert(sizeof(TensorMap) <= sizeof(EncodedTensorMap));

}  // namespace tileir
