// Run-time arguments as slots, and the facts that they select a binary by.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace tileir {

constexpr int kRankCapacity = 16;
constexpr int kHost = -1;

struct StridedArray {
  int64_t address;
  int rank;
  int64_t shape[kRankCapacity];
  int64_t strides[kRankCapacity];  // in bytes
  int element;                     // an index into tileir.arrays.DLPACK_ELEMENTS
  int itemsize;
  int device;
  bool writable;
};

// The fields of tileir.facts, and all else that must be equal for two arguments to share a binary.
struct Facts {
  enum Kind : uint8_t { kArray, kInt, kFloat, kBool, kList, kUnsigned } kind;
  uint8_t element = 0, rank = 0;
  uint8_t align = 1;  // of an int, its divisor
  int8_t unit_axis = -1;
  bool whole_vectors = false, forward = false, nonempty = false, small = false, writable = false;
  uint16_t merges = 0;  // a bit an axis
  int16_t device = kHost;
};

// The rows that describe the members of a call's lists. They are too many for a kernel's parameters.
struct Tables {
  std::vector<int64_t> words;
  std::vector<size_t> slots;  // those that hold an offset into `words`, in bytes

  size_t bytes() const { return words.size() * sizeof words[0]; }
  // Turns those offsets into addresses, for a copy of `words` at `base`.
  void place(std::vector<int64_t>& values, int64_t base) const {
    for (size_t slot : slots) values[slot] += base;
  }
};

class Arguments {
 public:
  Arguments();

  void add_array(StridedArray array);
  // False, having done nothing, unless there are members, and they agree in element, rank and device.
  bool add_list(std::vector<StridedArray>& members);
  // A `fine` int is specialised on its whole power-of-two divisor up to 16, and any other on 16 or 1.
  void add_int(int64_t value, bool fine);
  // An int of 2^63 or more, which the kernel takes as u64.
  void add_unsigned(uint64_t value);
  void add_float(double value);
  void add_bool(bool value);

  // Equal keys mean equal facts and overlaps.
  void append_key(std::string& key) const;

  std::vector<int64_t> slots;
  Tables tables;
  std::vector<Facts> facts;
  std::vector<std::pair<int, int>> overlaps;  // pairs of arguments whose spans of memory meet

 private:
  struct Span {
    int argument;
    __int128 start, end;
  };
  void add_span(const StridedArray& array);
  // Of the argument whose spans start at `first`, with those before it.
  void record_overlaps(size_t first);

  std::vector<Span> spans_;
};

}  // namespace tileir
