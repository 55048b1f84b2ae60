// cp.async: a thread's small copies from global to shared memory.
#include "../checker/checker.h"

using namespace tileir::model;

void tileir::model::land_cp_asyncs(Thread& thread, uint64_t copies) {
  if (copies <= thread.copies_landed) return;
  const auto due = thread.copies.begin() + (copies - thread.copies_landed);
  for (auto copy = thread.copies.begin(); copy != due; ++copy) {
    if (copy->src_bytes) std::memcpy(copy->dst, copy->src, copy->src_bytes);
    std::memset(copy->dst + copy->src_bytes, 0, copy->bytes - copy->src_bytes);
  }
  thread.copies.erase(thread.copies.begin(), due);
  thread.copies_landed = copies;
}

void tileir_cp_async(int32_t site, char* dst, const char* src, int32_t bytes, int32_t src_bytes) {
  Thread& thread = *running_thread;
  if (bytes != 4 && bytes != 8 && bytes != 16)
    fault("TileError", site, "cp.async copies %d bytes, and must copy 4, 8 or 16", bytes);
  if (src_bytes < 0 || src_bytes > bytes)
    fault("TileError", site, "cp.async reads %d bytes for a copy of %d", src_bytes, bytes);
  if (const int excess = reinterpret_cast<uintptr_t>(src) & (bytes - 1); src_bytes && excess)
    fault("TileError", site, "the source of cp.async is %d bytes past a multiple of %d", excess, bytes);
  const uint32_t address = shared_address(*thread.block, site, "cp.async", dst, bytes, bytes);
  check(*thread.cluster, [&](Checker& checker) { checker.cp_async(thread, site, address, src, bytes, src_bytes); });
  poison(dst, bytes);
  thread.copies.push_back({dst, src, bytes, src_bytes});
}

static Mbarrier& arrive_after_copies(int32_t site, char* mbarrier) {
  Thread& thread = *running_thread;
  Mbarrier& barrier =
      find_mbarrier(*thread.block, site, shared_address(*thread.block, site, "an mbarrier", mbarrier, 8, 8));
  check(*thread.cluster, [&](Checker& checker) { checker.cp_async_arrive(thread, site, barrier.address); });
  barrier.in_flight.push_back(CpAsyncArrival{&thread, thread.copies_landed + thread.copies.size()});
  return barrier;
}

void tileir_cp_async_arrive(int32_t site, char* mbarrier) { ++arrive_after_copies(site, mbarrier).pending; }

// The checker takes it for the thread's own arrival too, since it cannot come before the thread's earlier waits.
void tileir_cp_async_arrive_noinc(int32_t site, char* mbarrier) {
  Thread& thread = *running_thread;
  const uint32_t address = arrive_after_copies(site, mbarrier).address;
  check(*thread.cluster, [&](Checker& checker) { checker.arrive(thread, site, *thread.block, address); });
}

void tileir_cp_async_wait_all(int32_t) {
  Thread& thread = *running_thread;
  land_cp_asyncs(thread, thread.copies_landed + thread.copies.size());
  check(*thread.cluster, [&](Checker& checker) { checker.await_cp_asyncs(thread); });
}
