// The arithmetic of wgmma: operands are decoded to f32, and a chain into one accumulator is one product.
#include <algorithm>
#include <bit>
#include <cmath>

#include "matrix_descriptor.h"

// The helpers are inlined into one function for each instruction set, so that each is vectorised for it.
#define INLINE [[gnu::always_inline]] inline

namespace tileir::model {
namespace {

constexpr int kM = 64, kMaxN = 256;
constexpr int kMaxK = 128;  // this many products of 8-bit integers still sum exactly in f32
// Rows of the decoded B are padded, so that a walk down a column does not stay in one cache set.
constexpr int kPitchK = kMaxK + 8, kPitchN = kMaxN + 16;

using Floats = float __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));
using Halves = uint16_t __attribute__((vector_size(16)));

struct Operands {
  alignas(64) float a[kMaxK][kM];
  alignas(64) float b[std::max(kMaxK * kPitchN, kMaxN* kPitchK)];  // [k][n] when B is transposed, and else [n][k]
};

constexpr int elements_per_chunk(int type) { return type <= kBf16 ? 8 : type == kTf32 ? 4 : 16; }

float byte_value(int type, int code) {
  if (type == kS8) return static_cast<int8_t>(code);
  if (type == kU8) return code;
  const int fraction_bits = type == kE4m3 ? 3 : 2, bias = type == kE4m3 ? 7 : 15;
  const int exponent = (code & 0x7F) >> fraction_bits, fraction = code & ((1 << fraction_bits) - 1);
  float value =
      std::ldexp(exponent ? fraction + (1 << fraction_bits) : fraction, std::max(exponent, 1) - bias - fraction_bits);
  if (type == kE4m3 && (code & 0x7F) == 0x7F) value = NAN;
  if (type == kE5m2 && exponent == 31) value = fraction ? NAN : INFINITY;
  return code & 0x80 ? -value : value;
}

const auto kByteValues = [] {
  std::array<std::array<float, 256>, kU8 + 1 - kE4m3> tables;
  for (int type = kE4m3; type <= kU8; ++type)
    for (int code = 0; code < 256; ++code) tables[type - kE4m3][code] = byte_value(type, code);
  return tables;
}();

INLINE void decode_chunk(int type, const void* chunk, float* out) {
  if (type <= kBf16) {
    Halves halves;
    std::memcpy(&halves, chunk, sizeof halves);
    const Words codes = __builtin_convertvector(halves, Words);
    Words bits = codes << 16;
    if (type == kF16) {
      // Move the exponent's bias from 15 to 127. Subnormals go through a subtraction, and all-ones stays all-ones.
      const Words magnitude = (codes & 0x7FFF) << 13, exponent = codes & 0x7C00;
      const Words subnormal = Words(Floats(magnitude + (113 << 23)) - 0x1p-14f);
      const Words normal = (magnitude + (112 << 23)) | (Words(exponent == 0x7C00) & 0x7F800000);
      bits = (bits & 0x80000000) | (exponent == 0 ? subnormal : normal);
    }
    std::memcpy(out, &bits, sizeof bits);
  } else if (type == kTf32) {
    uint32_t words[4];
    std::memcpy(words, chunk, sizeof words);
    for (int i = 0; i < 4; ++i) out[i] = std::bit_cast<float>(words[i] & ~0x1FFFu);
  } else {
    for (int i = 0; i < 16; ++i) out[i] = kByteValues[type - kE4m3][static_cast<const uint8_t*>(chunk)[i]];
  }
}

// Decodes an operand in shared memory: K-major to `out[row * pitch + k]`, MN-major to `out[k * pitch + row]`.
INLINE void decode_shared(const char* window, uint64_t bits, int type, int rows, bool transposed, float* out,
                          int pitch) {
  const MatrixDescriptor descriptor(bits);
  if (transposed) {
    for (int k = 0; k < 16; ++k)
      for (int row = 0; row < rows; row += 8)
        decode_chunk(type, window + descriptor.mn_major_chunk(row, k), out + k * pitch + row);
  } else {
    for (int row = 0; row < rows; ++row)
      for (int half = 0; half < 2; ++half)
        decode_chunk(type, window + descriptor.k_major_chunk(row, half),
                     out + row * pitch + half * elements_per_chunk(type));
  }
}

INLINE void decode_a(const char* window, const Wgmma& wgmma, float (*out)[kM]) {
  const WgmmaShape& shape = wgmma.shape;
  if (shape.transpose_a) return decode_shared(window, shape.desc_a, shape.type, kM, true, out[0], kM);
  const int per_chunk = elements_per_chunk(shape.type);
  float rows[kM][32];
  if (shape.a_in_registers) {
    // Four neighbouring threads hold a chunk. Bit 0 of the register's number picks the row, and bit 1 the half.
    for (int row = 0; row < kM; ++row) {
      for (int half = 0; half < 2; ++half) {
        int32_t chunk[4];
        for (int i = 0; i < 4; ++i)
          chunk[i] = wgmma.a_registers[row / 16 * 32 + row % 8 * 4 + i][row / 8 % 2 + 2 * half];
        decode_chunk(shape.type, chunk, &rows[row][half * per_chunk]);
      }
    }
  } else {
    decode_shared(window, shape.desc_a, shape.type, kM, false, rows[0], 32);
  }
  for (int k = 0; k < 2 * per_chunk; ++k)
    for (int row = 0; row < kM; ++row) out[k][row] = rows[row][k];
}

// Adds one warp's 16 rows of four columns to the registers that hold them. Lane l has rows l / 4 and l / 4 + 8 of
// columns 2(l % 4) and 2(l % 4) + 1 in each group of eight, in that row-major order.
template <typename Register>
INLINE void accumulate(void* const* lanes, int column, const float (&sums)[4][16], bool keep) {
  for (int row = 0; row < 8; ++row) {
    for (int pair = 0; pair < 2; ++pair) {
      Register* registers = static_cast<Register*>(lanes[4 * row + column % 8 / 2 + pair]) + column / 8 * 4;
      for (int i = 0; i < 4; ++i) {
        const float sum = sums[2 * pair + i % 2][row + i / 2 * 8];
        const Register value = std::is_integral_v<Register> ? Register(static_cast<int32_t>(sum)) : Register(sum);
        registers[i] = keep ? registers[i] + value : value;
      }
    }
  }
}

INLINE void multiply(const Operands& operands, const Wgmma& head, int depth) {
  const WgmmaShape& shape = head.shape;
  const int column_step = shape.transpose_b ? 1 : kPitchK, k_step = shape.transpose_b ? kPitchN : 1;
  for (int column = 0; column < shape.n; column += 4) {
    for (int row = 0; row < kM; row += 16) {
      Floats low[4] = {}, high[4] = {};
      const float* b = operands.b + column * column_step;
      for (int k = 0; k < depth; ++k, b += k_step) {
        Floats a_low, a_high;
        std::memcpy(&a_low, &operands.a[k][row], sizeof a_low);
        std::memcpy(&a_high, &operands.a[k][row + 8], sizeof a_high);
        for (int i = 0; i < 4; ++i) {
          low[i] += a_low * b[i * column_step];
          high[i] += a_high * b[i * column_step];
        }
      }
      float sums[4][16];
      for (int i = 0; i < 4; ++i) {
        std::memcpy(&sums[i][0], &low[i], sizeof(Floats));
        std::memcpy(&sums[i][8], &high[i], sizeof(Floats));
      }
      void* const* lanes = head.accumulators + row / 16 * kWarp;
      if (shape.type >= kS8)
        accumulate<uint32_t>(lanes, column, sums, shape.accumulate);
      else
        accumulate<float>(lanes, column, sums, shape.accumulate);
    }
  }
}

bool continues(const Wgmma& head, const Wgmma& next) {
  return next.shape.accumulate && next.shape.n == head.shape.n && next.shape.type == head.shape.type &&
         next.shape.transpose_b == head.shape.transpose_b &&
         std::equal(head.accumulators, head.accumulators + kWarpgroup, next.accumulators);
}

// Executes `*head` together with the later wgmmas that go on summing into the same registers.
INLINE void execute_chain(const char* window, Wgmma* head, Wgmma* last) {
  Operands operands;
  const WgmmaShape& shape = head->shape;
  const int step = 2 * elements_per_chunk(shape.type);
  int depth = 0;
  for (Wgmma* link = head; link != last && depth < kMaxK; ++link) {
    if (link->accumulators[0] != head->accumulators[0]) continue;
    if (link != head && !continues(*head, *link)) break;
    decode_a(window, *link, operands.a + depth);
    decode_shared(window, link->shape.desc_b, shape.type, shape.n, shape.transpose_b,
                  operands.b + depth * (shape.transpose_b ? kPitchN : 1), shape.transpose_b ? kPitchN : kPitchK);
    link->done = true;
    depth += step;
  }
  multiply(operands, *head, depth);
}

void execute_chain_portably(const char* window, Wgmma* head, Wgmma* last) { execute_chain(window, head, last); }

// Products of these types are exact in f32, so fusing them with the addition changes no result.
#ifdef __x86_64__
[[gnu::target("avx2,fma")]] void execute_chain_with_avx2(const char* window, Wgmma* head, Wgmma* last) {
  execute_chain(window, head, last);
}
#endif

}  // namespace

void execute_wgmmas(const Block& block, Wgmma* first, Wgmma* last) {
  auto* execute = execute_chain_portably;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) execute = execute_chain_with_avx2;
#endif
  for (; first != last; ++first)
    if (!first->done) execute(block.window, first, last);
}

}  // namespace tileir::model
