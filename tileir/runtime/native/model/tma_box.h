// The cells of a TMA box, at both its ends.
#pragma once

#include <algorithm>

#include "machine.h"

namespace tileir::model {

constexpr int kChunk = 16;

inline int64_t box_bytes(const TensorMap& map) {
  int64_t bytes = map.itemsize();
  for (int32_t edge : map.box) bytes *= edge;
  return bytes;
}

// Moves `at` from one row of the box to the next.
inline void next_row(const TmaBox& box, int64_t* at) {
  const TensorMap& map = *box.map;
  if (!map.is_im2col()) {
    for (int axis = 1; axis < map.rank && ++at[axis] - box.corner[axis] == map.box[axis]; ++axis)
      at[axis] = box.corner[axis];
    return;
  }
  for (int side = 0; side < 2; ++side) {
    if ((at[side + 1] += map.walk.steps[side]) < map.extents[side + 1] + map.walk.upper[side]) return;
    at[side + 1] = map.walk.lower[side];
  }
  ++at[3];
}

// Calls `visit(address, global, bytes)` for each 16-byte chunk of the box, in order. `address` is its place in shared
// memory, and `bytes` counts how many of it lie in the tensor. `global` is null where none do.
template <typename Visit>
void for_each_chunk(const TmaBox& box, Visit visit) {
  const TensorMap& map = *box.map;
  const int64_t row_bytes = map.box[0] * map.itemsize(), rows = box_bytes(map) / row_bytes;
  const int64_t first_column = box.corner[0] * map.itemsize(), end_column = map.extents[0] * map.itemsize();
  const uint32_t swizzle = map.swizzle;
  uint32_t address = box.address;
  int64_t place[kTensorMapRank];
  std::copy_n(box.corner, kTensorMapRank, place);
  for (int64_t row = 0; row < rows; ++row) {
    bool inside = true;
    int64_t start = map.base;
    for (int axis = 1; axis < map.rank && inside; ++axis) {
      const int64_t at = place[axis] + box.tap[axis];
      inside = at >= 0 && at < map.extents[axis];
      if (inside) start += at * map.strides[axis];
    }
    for (int64_t column = first_column; column < first_column + row_bytes; column += kChunk, address += kChunk) {
      const int64_t bytes = inside && column >= 0 ? std::clamp<int64_t>(end_column - column, 0, kChunk) : 0;
      visit(swizzled(address, swizzle), bytes ? reinterpret_cast<char*>(start + column) : nullptr, bytes);
    }
    next_row(box, place);
  }
}

}  // namespace tileir::model
