// Arrays and shared buffers, which turn an address back into a position that the user knows.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tileir::checker {

using Ints = std::vector<int64_t>;

std::string join(const Ints& values);

struct NamedArray {
  std::string name;
  int64_t address, itemsize;
  Ints shape, strides;
  bool written;

  // The addresses of its first byte and past its last.
  std::pair<int64_t, int64_t> span() const;
  // As `name[3, 5]`, or empty if the byte lies between the array's elements.
  std::string describe(int64_t byte) const;
};

// The fields of tileir.launch_plan.SharedBuffer.
struct SharedBuffer {
  std::string name;
  int64_t offset, size, stages, stage_bytes;
  Ints shape, padded;
  int64_t itemsize, inner, panel, panel_bytes, swizzle;

  bool contains(int64_t byte) const {
    return byte >= offset && (stages == 1 ? byte - offset < size : is_in_a_stage(byte - offset));
  }
  Ints position(int64_t byte) const;
  std::string describe(int64_t byte) const;

 private:
  bool is_in_a_stage(int64_t byte) const { return byte < stages * stage_bytes && byte % stage_bytes < size; }
};

}  // namespace tileir::checker
