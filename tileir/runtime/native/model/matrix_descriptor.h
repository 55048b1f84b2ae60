// The 64-bit descriptor of a wgmma operand in shared memory, as the PTX ISA defines it.
#pragma once

#include "machine.h"

namespace tileir::model {

// An operand is made of 16-byte chunks. K-major, a chunk holds half a row. MN-major (16-bit types only), it holds
// one k of eight rows.
struct MatrixDescriptor {
  explicit MatrixDescriptor(uint64_t bits)
      : start((bits & 0x3FFF) << 4),
        leading((bits >> 16 & 0x3FFF) << 4),
        stride((bits >> 32 & 0x3FFF) << 4),
        base_offset(bits >> 49 & 7),
        swizzle(bits >> 62 ? 256 >> (bits >> 62) : 0) {}

  uint32_t k_major_chunk(uint32_t row, uint32_t half) const {
    if (!swizzle) return start + row / 8 * stride + row % 8 * 16 + half * leading;
    return swizzled(start + row / 8 * stride + row % 8 * swizzle + half * 16, swizzle);
  }

  uint32_t mn_major_chunk(uint32_t first_row, uint32_t k) const {
    if (!swizzle) return start + first_row / 8 * stride + k % 8 * 16 + k / 8 * leading;
    const uint32_t byte = 2 * first_row, panel = byte >> __builtin_ctz(swizzle);
    return swizzled(start + panel * leading + (byte & (swizzle - 1)) + k % 8 * swizzle + k / 8 * stride, swizzle);
  }

  // An operand of `rows` rows has the chunks 0 to `2 * rows`.
  uint32_t chunk(uint32_t index, bool transposed) const {
    return transposed ? mn_major_chunk(index / 16 * 8, index % 16) : k_major_chunk(index / 2, index % 2);
  }

  uint32_t start, leading, stride, base_offset, swizzle;
};

}  // namespace tileir::model
