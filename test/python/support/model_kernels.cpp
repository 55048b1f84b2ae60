// Kernels written by hand against the CPU model, so that it is tested without the compiler.
// The `handwritten` fixture builds this file, with each tileir_* name defined as its address.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>

#define KERNEL(name) extern "C" void name(const char* params, const ThreadInfo* info)

namespace {

// Walks the slots in order.
struct Slots {
  Slots(const char* params, int maps = 0) : next(reinterpret_cast<const int64_t*>(params + 128 * maps)) {}
  int64_t scalar() { return *next++; }
  template <typename T>
  T* array(int rank) {
    shape = next + 1;
    next += 1 + 2 * rank;
    return reinterpret_cast<T*>(shape[-1]);
  }
  const int64_t* next;
  const int64_t* shape;
};

uint64_t address_field(const char* shared) { return (reinterpret_cast<uintptr_t>(shared) & 0x3FFFF) >> 4; }

}  // namespace

// Copies the slots that follow `out`.
KERNEL(echo_slots) {
  Slots slots(params);
  int64_t* out = slots.array<int64_t>(1);
  if (info->thread == 0) std::copy_n(slots.next, slots.shape[0], out);
}

KERNEL(count_visits) {
  Slots slots(params);
  int32_t* visits = slots.array<int32_t>(1);
  const int64_t *grid = slots.next, *origin = grid + 3;
  const int64_t x = origin[0] + info->block[0], y = origin[1] + info->block[1], z = origin[2] + info->block[2];
  if (info->thread == 0) ++visits[(z * grid[1] + y) * grid[0] + x];
}

KERNEL(hardware_grid) {
  int32_t* out = Slots(params).array<int32_t>(2) + 5 * info->block[0];
  const int32_t row[] = {info->grid[0], info->grid[1], info->grid[2], info->cluster_rank, info->cluster_size};
  std::copy_n(row, 5, out);
}

KERNEL(report_and_print) {
  const int64_t* launch = Slots(params).next;
  if (info->thread != 0) return;
  auto* status = reinterpret_cast<int64_t*>(launch[6]);
  status[0] = launch[7] + 1, status[1] = -5, status[2] = 8;
  std::printf("no newline");
}

KERNEL(row_sums) {
  Slots slots(params);
  const int32_t* x = slots.array<int32_t>(2);
  const int threads = slots.shape[1];
  int32_t* out = slots.array<int32_t>(2);
  const int64_t repeats = slots.scalar(), at = int64_t{info->block[0]} * threads + info->thread;
  int32_t sum = 0;
  for (int64_t i = 0; i < repeats; ++i) {
    sum = x[at];
    for (int mask = 16; mask; mask /= 2) sum += tileir_shuffle_xor(0, sum, mask);
  }
  auto* partial = reinterpret_cast<int32_t*>(info->shared);
  partial[info->thread / 32] = sum;
  tileir_barrier(0, 0, threads);
  const int32_t mine = partial[info->thread % 32 % (threads / 32)];
  out[at] = 0;
  for (int warp = 0; warp < threads / 32; ++warp) out[at] += tileir_shuffle_idx(0, mine, warp);
}

// Loads registers with ldmatrix, and stores them into a second buffer with stmatrix.
KERNEL(matrices) {
  Slots slots(params);
  const char* in = slots.array<char>(3);
  const int count = slots.shape[0];
  int32_t* registers = slots.array<int32_t>(2) + count * info->thread;
  char* out = slots.array<char>(3);
  const int load_transposed = slots.scalar(), store_transposed = slots.scalar();
  if (info->thread == 0) std::memcpy(info->shared, in, 128 * count);
  tileir_warp_sync(0);
  int32_t r[4] = {};
  tileir_ldmatrix(0, info->shared + 16 * info->thread, count, load_transposed, r);
  std::copy_n(r, count, registers);
  tileir_stmatrix(0, info->shared + 512 + 16 * info->thread, count, store_transposed, r[0], r[1], r[2], r[3]);
  if (info->thread == 0) std::memcpy(out, info->shared + 512, 128 * count);
}

// Arguments: the box as it lies in shared memory, its corner, its offset there, whether to wait; then the tensor.
KERNEL(tma_load) {
  Slots slots(params, 1);
  char* image = slots.array<char>(1);
  const int bytes = slots.shape[0];
  const int32_t* c = slots.array<int32_t>(1);
  char* box = info->shared + 1024 + slots.scalar();
  if (info->thread != 0) return;
  tileir_mbarrier_init(0, info->shared, 1);
  tileir_mbarrier_arrive_expect_tx(0, info->shared, bytes);
  tileir_tma_load(1, box, params, info->shared, 0, c[0], c[1], c[2], c[3], c[4]);
  if (slots.scalar()) tileir_mbarrier_wait(2, info->shared, 0);
  std::memcpy(image, box, bytes);
}

KERNEL(tma_store) {
  Slots slots(params, 1);
  const char* image = slots.array<char>(1);
  const int bytes = slots.shape[0];
  const int32_t* c = slots.array<int32_t>(1);
  char* box = info->shared + 1024 + slots.scalar();
  if (info->thread != 0) return;
  std::memcpy(box, image, bytes);
  tileir_tma_store(1, box, params, c[0], c[1], c[2], c[3], c[4]);
  tileir_bulk_commit(0);
  tileir_bulk_wait(0, slots.scalar() ? 0 : 1, 1);
  std::memset(box, 0x55, bytes);
}

// Thread t copies the first t % 17 of its 16 bytes. Mode 0 does not wait, 1 waits for all, 2 uses an mbarrier.
KERNEL(cp_async) {
  Slots slots(params);
  const char* in = slots.array<char>(2);
  char* out = slots.array<char>(2);
  const int mode = slots.scalar(), t = info->thread;
  char* barrier = info->shared + 512;
  if (t == 0) tileir_mbarrier_init(0, barrier, 32);
  tileir_warp_sync(0);
  tileir_cp_async(0, info->shared + 16 * t, t % 17 ? in + 16 * t : nullptr, 16, t % 17);
  if (mode == 1) tileir_cp_async_wait_all(0);
  if (mode == 2) {
    tileir_cp_async_arrive(0, barrier);
    tileir_mbarrier_arrive(0, barrier);
    tileir_mbarrier_wait(0, barrier, 0);
  }
  std::memcpy(out + 16 * t, info->shared + 16 * t, 16);
}

// One wgmma on an image of shared memory. The descriptors' addresses count from the image's start.
KERNEL(wgmma) {
  Slots slots(params);
  const char* image = slots.array<char>(1);
  const int bytes = slots.shape[0];
  int32_t* acc = slots.array<int32_t>(2);
  const int n = 2 * slots.shape[1];
  const int32_t* a = slots.array<int32_t>(2);
  a = slots.shape[0] ? a + 4 * info->thread : nullptr;
  const uint64_t* descriptors = slots.array<uint64_t>(1);
  const uint64_t base = address_field(info->shared);
  const int type = slots.scalar(), transpose_a = slots.scalar(), transpose_b = slots.scalar();
  const int accumulate = slots.scalar(), pending = slots.scalar();
  if (info->thread == 0) std::memcpy(info->shared, image, bytes);
  tileir_fence_proxy_async(0, false);
  tileir_barrier(0, 0, 128);
  tileir_wgmma_fence(0);
  tileir_wgmma(1, acc + n / 2 * info->thread, descriptors[0] + base, a, descriptors[1] + base, n, type, transpose_a,
               transpose_b, accumulate);
  tileir_wgmma_commit(0);
  tileir_wgmma_wait(0, pending);
}

// A persistent f16 product in 128x256x64 tiles: a producer, two consumers, and B shared across the cluster.
KERNEL(matmul) {
  constexpr int kStages = 4, kStageBytes = (128 + 256) * 128;
  Slots slots(params, 2);
  slots.array<char>(2);
  const int steps = (slots.shape[1] + 63) / 64;
  slots.array<char>(2);
  float* c = slots.array<float>(2);
  const int64_t rows = slots.shape[0], columns = slots.shape[1];
  const bool b_is_k_major = slots.scalar();
  const int64_t* grid = slots.next;
  char *full = info->shared + kStages * kStageBytes, *empty = full + 8 * kStages;
  const int t = info->thread, cluster = info->cluster_size;
  for (int stage = 0; stage < kStages && t == 0; ++stage) {
    tileir_mbarrier_init(0, full + 8 * stage, 1);
    tileir_mbarrier_init(0, empty + 8 * stage, 2 * cluster);
  }
  tileir_cluster_arrive(0);
  tileir_cluster_wait(0);
  const auto release = [&](int step) {
    if (t % 128 < cluster) tileir_mbarrier_arrive_remote(0, empty + step % kStages * 8, t % 128);
  };
  for (int tile = info->block[0], step = 0; tile < grid[0] * grid[1]; tile += info->grid[0]) {
    const int m = tile % grid[0] * 128, n = tile / grid[0] * 256;
    float acc[128];
    for (int k = 0; k < steps; ++k, ++step) {
      const int stage = step % kStages, parity = step / kStages % 2;
      char *a = info->shared + stage * kStageBytes, *b = a + 128 * 128, *landed = full + 8 * stage;
      if (t == 0) {
        tileir_mbarrier_wait(0, empty + 8 * stage, parity ^ 1);
        tileir_mbarrier_arrive_expect_tx(0, landed, kStageBytes);
        tileir_tma_load(0, a, params, landed, 0, 64 * k, m, 0, 0, 0);
        for (int part = info->cluster_rank; part < 4; part += cluster)
          tileir_tma_load(0, b + part * 8192, params + 128, landed, cluster > 1 ? (1 << cluster) - 1 : 0,
                          b_is_k_major ? 64 * k : n + 64 * part, b_is_k_major ? n + 64 * part : 64 * k, 0, 0, 0);
      }
      if (t < 128) continue;
      tileir_mbarrier_wait(0, landed, parity);
      const uint64_t layout = 1ull << 62 | 64ull << 32 | 512 << 16;
      for (int i = 0; i < 4; ++i)
        tileir_wgmma(0, acc, layout | address_field(a + (t / 128 - 1) * 8192 + 32 * i), nullptr,
                     layout | address_field(b + (b_is_k_major ? 32 : 2048) * i), 256, 0, 0, !b_is_k_major, k || i);
      tileir_wgmma_commit(0);
      tileir_wgmma_wait(0, 1);
      if (k) release(step - 1);
    }
    if (t < 128) continue;
    tileir_wgmma_wait(0, 0);
    release(step - 1);
    for (int i = 0; i < 128; ++i) {
      const int64_t row = m + (t - 128) / 32 * 16 + t % 32 / 4 + i / 2 % 2 * 8,
                    column = n + i / 4 * 8 + t % 4 * 2 + i % 2;
      if (row < rows && column < columns) c[row * columns + column] = acc[i];
    }
  }
  tileir_cluster_arrive(0);
  tileir_cluster_wait(0);
}

// Each mistake is made at site 1.
KERNEL(mistake) {
  char* barrier = info->shared;
  const int t = info->thread;
  if (t == 0) tileir_mbarrier_init(0, barrier, 2);
  tileir_cluster_arrive(0);
  tileir_cluster_wait(0);
  switch (Slots(params).scalar()) {
    case 0:
      if (t == 0) tileir_mbarrier_arrive_expect_tx(0, barrier, 4096);
      return t < 32 ? tileir_barrier(0, 0, 64) : tileir_mbarrier_wait(1, barrier, 0);
    case 1: return t < 32 ? tileir_barrier(1, 3, 64) : void();
    case 2: return t % 32 ? void(tileir_shuffle_xor(1, 0, 1)) : tileir_warp_sync(1);
    case 3: return tileir_mbarrier_arrive(1, barrier + 8);
    case 4: return tileir_mbarrier_arrive_expect_tx(1, barrier, 16);
    case 5: return tileir_cp_async(1, info->shared + 1024, params, 16, 16);
    case 6: return tileir_stmatrix(1, info->shared + 24, 1, 0, 0, 0, 0, 0);
    case 7: return tileir_mbarrier_arrive_remote(1, barrier, 1);
    case 8:
      for (;;) tileir_warp_sync(1);
  }
}
