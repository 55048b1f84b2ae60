// What launching takes on either device: the slots, the tensor maps and the hardware's grids.
// tileir/launch_plan.py defines the terms.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "arguments.h"
#include "tensor_map.h"

namespace tileir {

using Grid = std::array<int64_t, 3>;
using Slots = std::vector<int64_t>;

struct Step {
  enum Op { kConst, kAdd, kMul, kMin, kMax, kDiv, kShift, kMultiplier } op;
  int64_t a, b;

  size_t operand_count() const { return op == kConst ? 0 : op == kShift || op == kMultiplier ? 1 : 2; }
};

struct TensorMapPlan {
  int itemsize, base;
  std::vector<int> extents, strides, box;
  int swizzle;
  std::vector<int> steps, lower, upper;
  Sums sums;
};

struct Plan {
  int threads, shared_bytes;
  bool persistent;
  int cluster, cluster_axis;
  bool pairs_any_grid;
  bool starts_early;
  std::vector<Step> derived;
  std::vector<TensorMapPlan> tensor_maps;
};

struct Status {
  volatile int64_t* words;
  int64_t tag;
};

class Launcher {
 public:
  explicit Launcher(Plan plan) : plan_(std::move(plan)) {}
  virtual ~Launcher() = default;

  // `slots` holds the arguments' slots, and is changed. Call it with the GIL held.
  virtual void launch(const Grid& grid, Slots& slots, const Tables& tables, uintptr_t stream) = 0;
  // Whether an earlier launch has failed, and waits to be reported.
  virtual bool has_failure() const { return false; }

 protected:
  // One launch as the hardware sees it.
  struct Piece {
    const Slots& slots;
    Grid grid;
    int cluster;
  };

  // Completes `slots`, and calls `run(piece)` for each part of the grid.
  template <typename Run>
  void for_each_piece(const Grid& grid, Slots& slots, Status status, Run run);
  TensorMap tensor_map(size_t index, const Slots& slots) const;
  // How many blocks a persistent kernel starts at most, a multiple of `cluster`.
  virtual int64_t resident_blocks(int cluster) = 0;

  const Plan plan_;

 private:
  int persistent_cluster(const Grid& grid);
  Grid piece_limit(int cluster) const;
  void append_slots(Slots& slots, const Grid& grid, const Grid& origin, Status status);
  void derive(Slots& slots);

  // What the plan's steps last gave, and from which slots. Most launches differ from the last only in addresses.
  struct Derivation {
    size_t given_slots = 0;
    std::vector<std::pair<size_t, int64_t>> inputs;
    Slots results;
  } last_;  // the GIL guards it
};

template <typename Run>
void Launcher::for_each_piece(const Grid& grid, Slots& slots, Status status, Run run) {
  if (!grid[0] || !grid[1] || !grid[2]) return;
  if (plan_.persistent) {
    append_slots(slots, grid, {}, status);
    const int cluster = persistent_cluster(grid);
    const int64_t blocks = std::min(grid[0] * grid[1] * grid[2], resident_blocks(cluster));
    return run(Piece{slots, {(blocks + cluster - 1) / cluster * cluster, 1, 1}, cluster});
  }
  const int cluster = grid[0] % plan_.cluster ? 1 : plan_.cluster;
  const size_t argument_slots = slots.size();
  const Grid limit = piece_limit(cluster);
  for (int64_t z = 0; z < grid[2]; z += limit[2]) {
    for (int64_t y = 0; y < grid[1]; y += limit[1]) {
      for (int64_t x = 0; x < grid[0]; x += limit[0]) {
        slots.resize(argument_slots);
        append_slots(slots, grid, {x, y, z}, status);
        const Grid part{std::min(grid[0] - x, limit[0]), std::min(grid[1] - y, limit[1]),
                        std::min(grid[2] - z, limit[2])};
        run(Piece{slots, part, cluster});
      }
    }
  }
}

}  // namespace tileir
