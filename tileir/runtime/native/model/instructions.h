// What a kernel compiled for the CPU calls in place of Hopper's instructions.
//
// `site` indexes LaunchPlan.sites. A pointer to shared memory is a host pointer whose low 18 bits are its shared
// address. Asynchronous work completes as late as the PTX memory model allows.
#pragma once

#include <atomic>
#include <cstdint>

struct ThreadInfo {
  char* shared;
  int32_t thread, block[3], grid[3], cluster_rank, cluster_size;
  const std::atomic<bool>* stopping;  // long loops read it, and call `tileir_stop` once it is set
};

extern "C" {

// scheduler.cpp. It does not return.
void tileir_stop(int32_t site);

// barriers.cpp
void tileir_barrier(int32_t site, int32_t id, int32_t threads);
void tileir_cluster_arrive(int32_t site);
void tileir_cluster_wait(int32_t site);

// warp.cpp
void tileir_warp_sync(int32_t site);
int32_t tileir_shuffle_xor(int32_t site, int32_t value, int32_t lane_mask);
int32_t tileir_shuffle_idx(int32_t site, int32_t value, int32_t lane);
void tileir_stmatrix(int32_t site, char* row, int32_t count, int32_t transpose, int32_t r0, int32_t r1, int32_t r2,
                     int32_t r3);
void tileir_ldmatrix(int32_t site, char* row, int32_t count, int32_t transpose, int32_t* out);

// mma_sync.cpp. `registers` are four sums, which it updates, four words of A and two of B. `type` is a `WgmmaType`,
// or the number after those for f64, whose sums take two words each.
void tileir_mma_sync(int32_t site, int32_t type, int32_t* registers);

// mbarrier.cpp
void tileir_mbarrier_init(int32_t site, char* mbarrier, int32_t count);
void tileir_fence_mbarrier_init(int32_t site);
void tileir_mbarrier_arrive(int32_t site, char* mbarrier);
void tileir_mbarrier_arrive_expect_tx(int32_t site, char* mbarrier, int32_t bytes);
void tileir_mbarrier_arrive_remote(int32_t site, char* mbarrier, int32_t cluster_rank);
void tileir_mbarrier_arrive_remote_expect_tx(int32_t site, char* mbarrier, int32_t cluster_rank, int32_t bytes);
void tileir_mbarrier_wait(int32_t site, char* mbarrier, int32_t parity);

// tma.cpp. Coordinates go innermost first, and a `multicast_mask` of 0 means none.
void tileir_tma_load(int32_t site, char* dst, const char* map, char* mbarrier, int32_t multicast_mask, int32_t c0,
                     int32_t c1, int32_t c2, int32_t c3, int32_t c4);
void tileir_tma_load_im2col(int32_t site, char* dst, const char* map, char* mbarrier, int32_t multicast_mask, int32_t c,
                            int32_t w, int32_t h, int32_t n, int32_t tap_w, int32_t tap_h);
void tileir_tma_store(int32_t site, char* src, const char* map, int32_t c0, int32_t c1, int32_t c2, int32_t c3,
                      int32_t c4);
void tileir_tma_add(int32_t site, char* src, const char* map, int32_t c0, int32_t c1, int32_t c2, int32_t c3, int32_t c4);
void tileir_bulk_commit(int32_t site);
void tileir_bulk_wait(int32_t site, int32_t pending, int32_t read_only);
void tileir_fence_proxy_async(int32_t site, int32_t global_too);

// cp_async.cpp. The arrivals are `cp.async.mbarrier.arrive`, without and with `.noinc`.
void tileir_cp_async(int32_t site, char* dst, const char* src, int32_t bytes, int32_t src_bytes);
void tileir_cp_async_arrive(int32_t site, char* mbarrier);
void tileir_cp_async_arrive_noinc(int32_t site, char* mbarrier);
void tileir_cp_async_wait_all(int32_t site);

// wgmma.cpp. `acc` is the thread's n/2 accumulator registers, and must stay valid until the wait. `a_registers` is
// four words, or null to use `desc_a`. `type` is a `WgmmaType`, and a transposed operand is MN-major.
void tileir_wgmma_fence(int32_t site);
void tileir_wgmma(int32_t site, void* acc, uint64_t desc_a, const int32_t* a_registers, uint64_t desc_b, int32_t n,
                  int32_t type, int32_t transpose_a, int32_t transpose_b, int32_t accumulate);
void tileir_wgmma_commit(int32_t site);
void tileir_wgmma_wait(int32_t site, int32_t pending);

// ../checker/hooks.cpp. Each comes just before what it tells of, and a `kind` is 0 to read, 1 to write or 2 for an
// atomic. A global atomic lies between a pair of calls.
void tileir_check_block(int32_t site, int64_t x, int64_t y, int64_t z);
void tileir_check_buffer(int32_t site, int64_t index);
void tileir_check_shared(int32_t site, const char* address, int64_t bytes, int64_t align, int64_t kind);
void tileir_check_global(int32_t site, const char* address, int64_t bytes, int64_t align, int64_t kind);
void tileir_check_atomic(int32_t site, const char* address, int64_t bytes);
void tileir_check_atomic_end(int32_t site);
void tileir_check_stage(int32_t site, int64_t ring, int64_t is_received);
void tileir_check_fence(int32_t site);
void tileir_check_accumulator(int32_t site, const char* start, int64_t bytes);
}
