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
  enum Kind : uint8_t { kArray, kInt, kFloat, kBool } kind;
  uint8_t element = 0, rank = 0;
  uint8_t align = 1;  // of an int, its divisor
  int8_t unit_axis = -1;
  bool whole_vectors = false, forward = false, nonempty = false, small = false, writable = false;
  uint16_t merges = 0;  // a bit an axis
  int16_t device = kHost;
};

class Arguments {
 public:
  Arguments();

  void add_array(StridedArray array);
  // A `fine` int is specialised on its whole power-of-two divisor up to 16, and any other on 16 or 1.
  void add_int(int64_t value, bool fine);
  void add_float(double value);
  void add_bool(bool value);

  // Equal keys mean equal facts and overlaps.
  void append_key(std::string& key) const;

  std::vector<int64_t> slots;
  std::vector<Facts> facts;
  std::vector<std::pair<int, int>> overlaps;  // pairs of arrays whose spans of memory meet

 private:
  struct Span {
    int argument;
    __int128 start, end;
  };
  void record_overlaps(const StridedArray& array);

  std::vector<Span> spans_;
};

}  // namespace tileir
