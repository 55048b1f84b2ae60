// Instructions that all 32 lanes of a warp run together.
#include "../checker/checker.h"

using namespace tileir::model;

namespace {

int32_t shuffle(Thread& thread, int site, int32_t value, int source_lane) {
  Warp& warp = *thread.warp;
  int32_t* values = warp.shuffled[warp.shuffles & 1];
  values[thread.lane] = value;
  const int32_t* source = &values[source_lane & (kWarp - 1)];
  meet(warp.meeting, thread, site, "shuffle", kWarp, [&] { ++warp.shuffles; });
  return *source;
}

// ldmatrix and stmatrix move `count` 8x8 matrices of 16-bit cells. Lane 8m + r points at row r of matrix m.
// Register m of lane l holds cells 2(l % 4) and 2(l % 4) + 1 of row l / 4, or of that column when transposed.
template <bool kStore>
void move_matrices(int site, char* row, int count, bool transpose, int32_t* registers) {
  const char* instruction = kStore ? "stmatrix" : "ldmatrix";
  Thread& thread = *running_thread;
  Warp& warp = *thread.warp;
  if (count != 1 && count != 2 && count != 4)
    fault("TileError", site, "%s moves %d matrices, and must move 1, 2 or 4", instruction, count);
  if (thread.lane < 8 * count) {
    shared_address(*thread.block, site, instruction, row, 16, 16);
    const auto kind = kStore ? tileir::checker::kWrite : tileir::checker::kRead;
    check(*thread.cluster, [&](Checker& checker) { checker.access_shared(thread, site, row, 16, 16, kind); });
  }
  warp.matrix_rows[thread.lane] = row;
  warp.matrix_registers[thread.lane] = registers;
  meet(warp.meeting, thread, site, instruction, kWarp, [&] {
    for (int matrix = 0; matrix < count; ++matrix) {
      char* const* rows = &warp.matrix_rows[8 * matrix];
      for (int lane = 0; lane < kWarp; ++lane) {
        for (int half = 0; half < 2; ++half) {
          const int major = lane / 4, minor = 2 * (lane % 4) + half;
          char* cell = transpose ? rows[minor] + 2 * major : rows[major] + 2 * minor;
          char* held = reinterpret_cast<char*>(&warp.matrix_registers[lane][matrix]) + 2 * half;
          std::memcpy(kStore ? cell : held, kStore ? held : cell, 2);
        }
      }
    }
  });
}

}  // namespace

void tileir_warp_sync(int32_t site) {
  Thread& thread = *running_thread;
  synchronise(thread.warp->meeting, thread, site, "warp barrier", kWarp);
}

int32_t tileir_shuffle_xor(int32_t site, int32_t value, int32_t lane_mask) {
  Thread& thread = *running_thread;
  return shuffle(thread, site, value, thread.lane ^ lane_mask);
}

int32_t tileir_shuffle_idx(int32_t site, int32_t value, int32_t lane) {
  return shuffle(*running_thread, site, value, lane);
}

void tileir_stmatrix(int32_t site, char* row, int32_t count, int32_t transpose, int32_t r0, int32_t r1, int32_t r2,
                     int32_t r3) {
  int32_t registers[] = {r0, r1, r2, r3};
  move_matrices<true>(site, row, count, transpose, registers);
}

void tileir_ldmatrix(int32_t site, char* row, int32_t count, int32_t transpose, int32_t* out) {
  move_matrices<false>(site, row, count, transpose, out);
}
