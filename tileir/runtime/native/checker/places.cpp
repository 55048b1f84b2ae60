#include "places.h"

#include <algorithm>
#include <numeric>

#include "../model/machine.h"

namespace tileir::checker {

std::string join(const Ints& values) {
  std::string text;
  for (int64_t value : values) text += (text.empty() ? "" : ", ") + std::to_string(value);
  return text;
}

std::pair<int64_t, int64_t> NamedArray::span() const {
  int64_t start = address, end = address + itemsize;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return {address, address};
    (strides[axis] < 0 ? start : end) += (shape[axis] - 1) * strides[axis];
  }
  return {start, end};
}

std::string NamedArray::describe(int64_t byte) const {
  const auto [start, end] = span();
  if (byte < start || byte >= end) return "";
  Ints axes(shape.size()), position(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {}, [&](int64_t axis) { return -std::abs(strides[axis]); });
  int64_t rest = byte - start;
  for (int64_t axis : axes) {
    const int64_t step = std::abs(strides[axis]), steps = step ? std::min(rest / step, shape[axis] - 1) : 0;
    position[axis] = strides[axis] < 0 ? shape[axis] - 1 - steps : steps;
    rest -= steps * step;
  }
  return rest < itemsize ? name + "[" + join(position) + "]" : "";
}

Ints SharedBuffer::position(int64_t byte) const {
  const int64_t plain = model::swizzled((byte - offset) % stage_bytes, swizzle);
  const int64_t in_panel = plain % panel_bytes / itemsize;
  Ints position(shape.size());
  position[inner] = plain / panel_bytes * panel + in_panel % panel;
  int64_t row = in_panel / panel;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (axis == inner) continue;
    position[axis] = row % padded[axis];
    row /= padded[axis];
  }
  return position;
}

std::string SharedBuffer::describe(int64_t byte) const {
  const std::string cell = shape.empty() ? name : name + "[" + join(position(byte)) + "]";
  return stages > 1 ? cell + " of stage " + std::to_string((byte - offset) / stage_bytes) : cell;
}

}  // namespace tileir::checker
