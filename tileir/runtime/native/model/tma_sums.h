// The arithmetic of TMA's sums into global memory.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "../tensor_map.h"

namespace tileir::model {

inline float flushed(float value) {
  return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0f, value) : value;
}

// A float of 16 bits, of which `kFraction` follow the point.
template <int kFraction>
struct Half {
  static constexpr int kOne = 1 << kFraction, kSign = 0x8000, kInfinity = kSign - kOne;
  static constexpr int kLeastExponent = 2 - (1 << (14 - kFraction));  // of normal numbers

  static double value(uint16_t code) {
    const int size = code & ~kSign, steps = std::max(size / kOne - 1, 0);
    const double magnitude = size > kInfinity    ? NAN
                             : size == kInfinity ? INFINITY
                                                 : std::ldexp(size - steps * kOne, kLeastExponent + steps - kFraction);
    return code & kSign ? -magnitude : magnitude;
  }

  static uint16_t nearest(double value) {
    if (std::isnan(value)) return kSign - 1;
    const int sign = std::signbit(value) ? kSign : 0;
    if (std::isinf(value)) return sign | kInfinity;
    const int exponent = value == 0 ? kLeastExponent : std::max(std::ilogb(value), kLeastExponent);
    const int digits = std::lrint(std::ldexp(std::fabs(value), kFraction - exponent));
    return sign | std::min((exponent - kLeastExponent) * kOne + digits, kInfinity);
  }

  // A double has over twice the digits, so its own rounding never shows.
  static uint16_t add(uint16_t a, uint16_t b) { return nearest(value(a) + value(b)); }
};

// Other blocks run on other threads of the host.
template <typename Element, typename Add>
void add_atomically(char* global, const char* data, int bytes, Add add) {
  for (int at = 0; at < bytes; at += sizeof(Element)) {
    Element term;
    std::memcpy(&term, data + at, sizeof term);
    std::atomic_ref sum(*reinterpret_cast<Element*>(global + at));
    for (Element old = sum.load(); !sum.compare_exchange_weak(old, add(old, term));) continue;
  }
}

inline void add_elements(Sums type, char* global, const char* data, int bytes) {
  if (type == Sums::kF32)
    add_atomically<float>(global, data, bytes, [](float a, float b) { return flushed(flushed(a) + flushed(b)); });
  else
    add_atomically<uint16_t>(global, data, bytes, type == Sums::kF16 ? Half<10>::add : Half<7>::add);
}

}  // namespace tileir::model
