// The launcher's copy of the limits in tileir/targets/limits.py and tileir/launch_plan.py. It is filled in at import.
#pragma once

#include <array>
#include <cstdint>

namespace tileir {

struct Limits {
  int rank;
  int64_t extent;
  int64_t blocks;
  std::array<int64_t, 3> grid;
  int64_t tma_extent;
  int64_t tma_stride;
  int status_words;
};

inline Limits limits;

}  // namespace tileir
