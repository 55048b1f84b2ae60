#include "launcher.h"

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <span>

#include "failure.h"
#include "target_limits.h"

namespace tileir {
namespace {

int64_t slot(const Slots& slots, int64_t index) {
  if (index < 0 || index >= std::ssize(slots))
    refuse_launch("the launch plan reads slot %" PRId64 ", and there are %zu", index, slots.size());
  return slots[index];
}

int64_t floor_divide(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return -static_cast<uint64_t>(a);  // INT64_MIN / -1 would trap
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

int64_t evaluate(const Step& step, const Slots& slots) {
  if (step.op == Step::kConst) return step.a;
  const int64_t a = slot(slots, step.a);
  if (step.operand_count() == 1) {
    const uint64_t divisor = std::max<int64_t>(a, 1);
    const int shift = std::bit_width(divisor - 1);
    if (step.op == Step::kShift) return shift;
    return static_cast<int64_t>(((static_cast<unsigned __int128>(1) << (63 + shift)) + divisor - 1) / divisor);
  }
  const int64_t b = slot(slots, step.b);
  switch (step.op) {
    case Step::kAdd: return static_cast<uint64_t>(a) + static_cast<uint64_t>(b);
    case Step::kMul: return static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
    case Step::kMin: return std::min(a, b);
    case Step::kMax: return std::max(a, b);
    default: return floor_divide(a, b);
  }
}

Im2colWalk walk_of(const TensorMapPlan& plan) {
  const auto copy = [](const char* name, const std::vector<int>& pair, int least, int most, int8_t* to) {
    if (pair.size() != 2 || std::min(pair[0], pair[1]) < least || std::max(pair[0], pair[1]) > most)
      refuse_launch("an im2col tensor map's `%s` must be two numbers from %d to %d", name, least, most);
    std::copy_n(pair.begin(), 2, to);
  };
  Im2colWalk walk;
  copy("steps", plan.steps, 1, 8, walk.steps);
  copy("lower", plan.lower, INT8_MIN, INT8_MAX, walk.lower);
  copy("upper", plan.upper, INT8_MIN, INT8_MAX, walk.upper);
  return walk;
}

}  // namespace

// Clusters may leave some SMs out. That is not worth a second wave, nor any extra wave on an odd grid.
int Launcher::persistent_cluster(const Grid& grid) {
  const int64_t extent = grid[plan_.cluster_axis], tiles = grid[0] * grid[1] * grid[2];
  const auto waves = [&](int cluster) { return (tiles - 1) / resident_blocks(cluster) + 1; };
  const bool gains = extent % plan_.cluster == 0
                         ? waves(plan_.cluster) == 1 || waves(1) > 1
                         : plan_.pairs_any_grid && extent > 1 && waves(plan_.cluster) <= waves(1);
  return gains ? plan_.cluster : 1;
}

Grid Launcher::piece_limit(int cluster) const {
  return {limits.grid[0] / cluster * cluster, limits.grid[1], limits.grid[2]};
}

void Launcher::append_slots(Slots& slots, const Grid& grid, const Grid& origin, Status status) {
  slots.insert(slots.end(), {grid[0], grid[1], grid[2], origin[0], origin[1], origin[2],
                             reinterpret_cast<intptr_t>(status.words), status.tag});
  if (plan_.derived.empty()) return;
  const auto is_unchanged = [&](const auto& input) { return slots[input.first] == input.second; };
  if (slots.size() == last_.given_slots && std::ranges::all_of(last_.inputs, is_unchanged))
    slots.insert(slots.end(), last_.results.begin(), last_.results.end());
  else
    derive(slots);
}

void Launcher::derive(Slots& slots) {
  const size_t given = slots.size();
  for (const Step& step : plan_.derived) slots.push_back(evaluate(step, slots));
  last_.given_slots = given;
  last_.results.assign(slots.begin() + given, slots.end());
  last_.inputs.clear();
  for (const Step& step : plan_.derived) {
    const int64_t operands[] = {step.a, step.b};
    for (const size_t index : std::span(operands, step.operand_count()))
      if (index < given) last_.inputs.emplace_back(index, slots[index]);
  }
}

TensorMap Launcher::tensor_map(size_t index, const Slots& slots) const {
  const TensorMapPlan& plan = plan_.tensor_maps[index];
  const size_t rank = plan.extents.size();
  if (rank < 1 || rank > kTensorMapRank || plan.box.size() != rank || plan.strides.size() != rank - 1)
    refuse_launch("a tensor map has %zu extents, %zu strides and %zu box edges, and TMA takes ranks 1 to 5", rank,
                  plan.strides.size(), plan.box.size());
  TensorMap map;
  map.base = slot(slots, plan.base);
  map.rank = rank;
  map.swizzle = plan.swizzle;
  map.sums = plan.sums;
  if (!plan.steps.empty()) map.walk = walk_of(plan);
  for (size_t axis = 0; axis < rank; ++axis) {
    map.extents[axis] = slot(slots, plan.extents[axis]);
    map.strides[axis] = axis ? slot(slots, plan.strides[axis - 1]) : plan.itemsize;
    map.box[axis] = plan.box[axis];
  }
  return map;
}

}  // namespace tileir
