// mma.sync: a warp multiplies 16 rows by 8 columns, over 32 bytes of the summed axis.
#include <bit>
#include <cmath>
#include <cstring>

#include "machine.h"

using namespace tileir::model;

namespace {

constexpr int kRows = 16, kColumns = 8, kMaxK = 32;
// Where each operand starts among a lane's registers.
constexpr int kSums = 0, kA = 4, kB = 8;
constexpr int kF64 = kU8 + 1;

float half_value(uint32_t code) {
  const uint32_t exponent = code >> 10 & 31, fraction = code & 1023;
  const float magnitude = exponent == 0    ? fraction * 0x1p-24f
                          : exponent == 31 ? (fraction ? NAN : INFINITY)
                                           : std::bit_cast<float>((exponent + 112) << 23 | fraction << 13);
  return code & 0x8000 ? -magnitude : magnitude;
}

// As an f16, these bits are the value divided by 2**8. The format has no infinity.
float e4m3_value(uint32_t code) {
  return (code & 0x7F) == 0x7F ? NAN : half_value((code & 0x80) << 8 | (code & 0x7F) << 7) * 0x1p8f;
}

float element(int type, uint32_t word, int index) {
  switch (type) {
    case kF16: return half_value(word >> 16 * index & 0xFFFF);
    case kBf16: return std::bit_cast<float>(word >> 16 * index << 16);
    case kTf32: return std::bit_cast<float>(word & ~0x1FFFu);
    case kE4m3: return e4m3_value(word >> 8 * index & 0xFF);
    case kE5m2: return half_value((word >> 8 * index & 0xFF) << 8);
    case kS8: return static_cast<int8_t>(word >> 8 * index);
    default: return static_cast<uint8_t>(word >> 8 * index);
  }
}

// Lane 4g + t holds word t of a 16-byte half of the summed axis. A's registers are of row g and of row g + 8 in the
// first half, then in the second. B's are of column g in each half. The sums are columns 2t and 2t + 1 of both rows.
template <int kPerWord>
void multiply(int32_t* const* lanes, int type) {
  float a[kRows][kMaxK], b[kMaxK][kColumns], product[kRows][kColumns] = {};
  for (int lane = 0; lane < kWarp; ++lane) {
    for (int half = 0; half < 2; ++half) {
      for (int i = 0; i < kPerWord; ++i) {
        const int g = lane / 4, k = (4 * half + lane % 4) * kPerWord + i;
        a[g][k] = element(type, lanes[lane][kA + 2 * half], i);
        a[g + 8][k] = element(type, lanes[lane][kA + 2 * half + 1], i);
        b[k][g] = element(type, lanes[lane][kB + half], i);
      }
    }
  }
  for (int row = 0; row < kRows; ++row)
    for (int k = 0; k < 8 * kPerWord; ++k)
      for (int column = 0; column < kColumns; ++column) product[row][column] += a[row][k] * b[k][column];
  for (int lane = 0; lane < kWarp; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const float term = product[lane / 4 + i / 2 * 8][2 * (lane % 4) + i % 2];
      int32_t& sum = lanes[lane][kSums + i];
      // 32 products of bytes sum exactly in f32.
      sum = type >= kS8 ? int32_t(uint32_t(sum) + uint32_t(int32_t(term)))
                        : std::bit_cast<int32_t>(std::bit_cast<float>(sum) + term);
    }
  }
}

// The same places, with one f64 where a lane had its words of both halves.
void multiply_f64(int32_t* const* lanes) {
  struct {
    double accumulator[4], a[2], b;
  } own[kWarp];
  for (int lane = 0; lane < kWarp; ++lane) std::memcpy(&own[lane], lanes[lane], sizeof own[lane]);
  for (int lane = 0; lane < kWarp; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const int g = lane / 4, column = 2 * (lane % 4) + i % 2;
      double& sum = own[lane].accumulator[i];
      for (int k = 0; k < 4; ++k) sum = std::fma(own[4 * g + k].a[i / 2], own[4 * column + k].b, sum);
    }
    std::memcpy(lanes[lane], own[lane].accumulator, sizeof own[lane].accumulator);
  }
}

}  // namespace

void tileir_mma_sync(int32_t site, int32_t type, int32_t* registers) {
  Thread& thread = *running_thread;
  Warp& warp = *thread.warp;
  if (type < kF16 || type > kF64) fault("TileError", site, "mma.sync has no operands of type %d", type);
  warp.matrix_registers[thread.lane] = registers;
  meet(warp.meeting, thread, site, "mma.sync", kWarp, [&] {
    if (type == kF64) return multiply_f64(warp.matrix_registers);
    (type == kTf32 ? multiply<1> : type <= kBf16 ? multiply<2> : multiply<4>)(warp.matrix_registers, type);
  });
}
