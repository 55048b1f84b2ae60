#include "arguments.h"

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <span>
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

bool is_nonempty(const StridedArray& array) {
  return std::none_of(array.shape, array.shape + array.rank, [](int64_t extent) { return extent == 0; });
}

// The last axis whose elements are adjacent in every array. One that is free in all of them is the second choice.
int find_unit_axis(std::span<const StridedArray> arrays) {
  unsigned possible = (1u << arrays[0].rank) - 1, used = 0;
  for (const StridedArray& array : arrays) {
    const bool nonempty = is_nonempty(array);
    for (int axis = 0; axis < array.rank; ++axis) {
      if (is_free(array, axis, nonempty)) continue;
      used |= 1u << axis;
      if (array.strides[axis] != array.itemsize) possible &= ~(1u << axis);
    }
  }
  return static_cast<int>(std::bit_width(possible & used ? possible & used : possible)) - 1;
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

// Also normalises the array's free strides.
Facts find_facts(StridedArray& array, int unit_axis) {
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

  found.unit_axis = unit_axis;
  found.whole_vectors = found.unit_axis >= 0 && array.shape[found.unit_axis] * array.itemsize % kVectorBytes == 0;
  uint64_t offsets = array.address;
  for (int axis = 0; axis < array.rank; ++axis)
    if (axis != found.unit_axis && !is_free(array, axis, found.nonempty)) offsets |= array.strides[axis];
  found.align = power_of_two_divisor(offsets);

  normalise_free_strides(array, found);
  found.forward = std::all_of(array.strides, array.strides + array.rank, is_forward);
  for (int axis = 0; axis + 1 < array.rank; ++axis)
    if (array.strides[axis] == __int128{array.shape[axis + 1]} * array.strides[axis + 1]) found.merges |= 1 << axis;
  return found;
}

// Leaves in `common` what holds of `member` too.
void keep_common(Facts& common, const Facts& member) {
  common.align = std::min(common.align, member.align);
  common.whole_vectors &= member.whole_vectors;
  common.forward &= member.forward;
  common.small &= member.small;
  common.writable &= member.writable;
  common.merges &= member.merges;
}

void append_description(std::vector<int64_t>& words, const StridedArray& array) {
  words.push_back(array.address);
  words.insert(words.end(), array.shape, array.shape + array.rank);
  words.insert(words.end(), array.strides, array.strides + array.rank);
}

}  // namespace

Arguments::Arguments() {
  slots.reserve(64);
  facts.reserve(8);
  spans_.reserve(8);
}

void Arguments::add_array(StridedArray array) {
  const Facts found = find_facts(array, find_unit_axis({&array, 1}));
  if (found.nonempty) {
    add_span(array);
    record_overlaps(spans_.size() - 1);
  }
  facts.push_back(found);
  append_description(slots, array);
}

bool Arguments::add_list(std::vector<StridedArray>& members) {
  const auto differ = [](const StridedArray& a, const StridedArray& b) {
    return a.element != b.element || a.rank != b.rank || a.device != b.device;
  };
  if (members.empty() || std::ranges::adjacent_find(members, differ) != members.end()) return false;
  tables.slots.push_back(slots.size());
  slots.push_back(tables.bytes());
  slots.push_back(members.size());

  const int unit_axis = find_unit_axis(members);
  const size_t first_span = spans_.size();
  Facts common{Facts::kList};
  for (StridedArray& member : members) {
    if (!is_nonempty(member)) member.address = 0;  // or it would count against the others' alignment
    const Facts found = find_facts(member, unit_axis);
    if (&member == &members[0]) common = found;
    keep_common(common, found);
    if (found.nonempty) add_span(member);
    append_description(tables.words, member);
  }
  // An index out of range gets this last row, an empty array.
  tables.words.resize(tables.words.size() + 1 + 2 * members[0].rank);
  common.kind = Facts::kList;
  common.nonempty = false;
  record_overlaps(first_span);
  facts.push_back(common);
  return true;
}

void Arguments::add_span(const StridedArray& array) {
  Span span{static_cast<int>(facts.size()), array.address, __int128{array.address} + array.itemsize};
  for (int axis = 0; axis < array.rank; ++axis)
    (array.strides[axis] < 0 ? span.start : span.end) += __int128{array.shape[axis] - 1} * array.strides[axis];
  spans_.push_back(span);
}

void Arguments::record_overlaps(size_t first) {
  if (first == spans_.size()) return;
  // Each argument's spans are kept sorted and apart, so that one sweep compares two arguments.
  std::ranges::sort(spans_.begin() + first, spans_.end(), {}, &Span::start);
  size_t last = first;
  for (size_t next = first + 1; next < spans_.size(); ++next) {
    if (spans_[next].start <= spans_[last].end)
      spans_[last].end = std::max(spans_[last].end, spans_[next].end);
    else
      spans_[++last] = spans_[next];
  }
  spans_.resize(last + 1);

  size_t own = first;
  for (size_t i = 0; i < first; ++i) {
    const Span& earlier = spans_[i];
    if (i && earlier.argument != spans_[i - 1].argument) own = first;
    while (own <= last && spans_[own].end <= earlier.start) ++own;
    if (own > last || spans_[own].start >= earlier.end) continue;
    const std::pair found{earlier.argument, spans_[own].argument};
    if (overlaps.empty() || overlaps.back() != found) overlaps.push_back(found);
  }
}

void Arguments::add_int(int64_t value, bool fine) {
  Facts found{Facts::kInt};
  const uint8_t divisor = power_of_two_divisor(value);
  found.align = fine || divisor == kVectorBytes ? divisor : 1;
  found.small = value == static_cast<int32_t>(value);
  facts.push_back(found);
  slots.push_back(value);
}

void Arguments::add_unsigned(uint64_t value) {
  facts.push_back({Facts::kUnsigned});
  slots.push_back(std::bit_cast<int64_t>(value));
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
