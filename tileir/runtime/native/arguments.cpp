#include "arguments.h"

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <type_traits>

#include "failure.h"
#include "target_limits.h"

namespace tileir {
namespace {

constexpr int kVectorBytes = 16;

uint8_t power_of_two_divisor(uint64_t value) { return 1 << std::countr_zero(value | kVectorBytes); }

bool is_forward(__int128 stride) { return stride > 0 && stride < limits.tma_stride; }

// Whether an axis's stride is never used, so that any value may stand in for it.
bool is_free(const StridedArray& array, int axis, bool nonempty) { return !nonempty || array.shape[axis] == 1; }

int find_unit_axis(const StridedArray& array, bool nonempty) {
  int free_axis = -1;
  for (int axis = array.rank - 1; axis >= 0; --axis) {
    if (is_free(array, axis, nonempty))
      free_axis = std::max(free_axis, axis);
    else if (array.strides[axis] == array.itemsize)
      return axis;
  }
  return free_axis;
}

// Gives each free axis the stride that merges it with a neighbour where that keeps the other facts, and else 16.
void normalise_free_strides(StridedArray& array, const Facts& facts) {
  for (int axis = array.rank - 1; axis >= 0; --axis) {
    if (!is_free(array, axis, facts.nonempty)) continue;
    __int128 merging = 0;
    if (axis + 1 < array.rank) {
      merging = __int128{array.shape[axis + 1]} * array.strides[axis + 1];
    } else {
      for (int outer = 0; outer < axis; ++outer)
        if (!is_free(array, outer, facts.nonempty)) merging = array.strides[outer];
    }
    const bool keeps_facts = is_forward(merging) && (merging & (facts.align - 1)) == 0;
    array.strides[axis] = axis == facts.unit_axis ? array.itemsize : keeps_facts ? int64_t(merging) : kVectorBytes;
  }
}

}  // namespace

Arguments::Arguments() {
  slots.reserve(64);
  facts.reserve(8);
  spans_.reserve(8);
}

void Arguments::add_array(StridedArray array) {
  Facts found{Facts::kArray, uint8_t(array.element), uint8_t(array.rank)};
  found.device = array.device;
  found.writable = array.writable;

  __int128 elements = 1;
  found.small = true;
  for (int axis = 0; axis < array.rank; ++axis) {
    const int64_t extent = array.shape[axis];
    if (extent < 0 || extent > limits.extent)
      refuse_launch("axis %d of an array has extent %" PRId64 ", and the limit is %" PRId64, axis, extent,
                    limits.extent);
    found.small &= extent <= limits.tma_extent;
    elements = std::min<__int128>(elements * extent, INT64_MAX);
  }
  found.nonempty = elements > 0;
  found.small &= elements <= limits.tma_extent;
  if (found.nonempty) record_overlaps(array);

  found.unit_axis = find_unit_axis(array, found.nonempty);
  found.whole_vectors = found.unit_axis >= 0 && array.shape[found.unit_axis] * array.itemsize % kVectorBytes == 0;
  uint64_t offsets = array.address;
  for (int axis = 0; axis < array.rank; ++axis)
    if (axis != found.unit_axis && !is_free(array, axis, found.nonempty)) offsets |= array.strides[axis];
  found.align = power_of_two_divisor(offsets);

  normalise_free_strides(array, found);
  found.forward = std::all_of(array.strides, array.strides + array.rank, is_forward);
  for (int axis = 0; axis + 1 < array.rank; ++axis)
    if (array.strides[axis] == __int128{array.shape[axis + 1]} * array.strides[axis + 1]) found.merges |= 1 << axis;

  facts.push_back(found);
  slots.push_back(array.address);
  slots.insert(slots.end(), array.shape, array.shape + array.rank);
  slots.insert(slots.end(), array.strides, array.strides + array.rank);
}

void Arguments::record_overlaps(const StridedArray& array) {
  Span span{static_cast<int>(facts.size()), array.address, __int128{array.address} + array.itemsize};
  for (int axis = 0; axis < array.rank; ++axis)
    (array.strides[axis] < 0 ? span.start : span.end) += __int128{array.shape[axis] - 1} * array.strides[axis];
  for (const Span& earlier : spans_)
    if (earlier.start < span.end && span.start < earlier.end) overlaps.emplace_back(earlier.argument, span.argument);
  spans_.push_back(span);
}

void Arguments::add_int(int64_t value, bool fine) {
  Facts found{Facts::kInt};
  const uint8_t divisor = power_of_two_divisor(value);
  found.align = fine || divisor == kVectorBytes ? divisor : 1;
  found.small = value == static_cast<int32_t>(value);
  facts.push_back(found);
  slots.push_back(value);
}

void Arguments::add_float(double value) {
  facts.push_back({Facts::kFloat});
  slots.push_back(std::bit_cast<int64_t>(value));
}

void Arguments::add_bool(bool value) {
  facts.push_back({Facts::kBool});
  slots.push_back(value);
}

void Arguments::append_key(std::string& key) const {
  static_assert(std::has_unique_object_representations_v<Facts>, "padding would leak into the key");
  const uint32_t counts[] = {uint32_t(facts.size()), uint32_t(overlaps.size())};
  key.append(reinterpret_cast<const char*>(counts), sizeof counts);
  key.append(reinterpret_cast<const char*>(facts.data()), facts.size() * sizeof facts[0]);
  key.append(reinterpret_cast<const char*>(overlaps.data()), overlaps.size() * sizeof overlaps[0]);
}

}  // namespace tileir
