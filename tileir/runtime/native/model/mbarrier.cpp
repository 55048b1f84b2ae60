// mbarriers. A phase ends when no arrival and no byte is owed.
#include "../checker/checker.h"

using namespace tileir::model;

namespace {

constexpr int32_t kMaxCount = (1 << 20) - 1;

// What an mbarrier's eight bytes of shared memory hold. A stray write to them spoils the mark, and is noticed.
struct Handle {
  static constexpr uint32_t kMark = 0x6D626172;
  uint32_t mark, index;
};

uint32_t address_of(const Thread& thread, int site, const char* mbarrier) {
  return shared_address(*thread.block, site, "an mbarrier", mbarrier, sizeof(Handle), 8);
}

void end_phase_if_paid(Cluster& cluster, const Block& owner, Mbarrier& barrier) {
  if (barrier.pending != 0 || barrier.bytes != 0) return;
  check(cluster, [&](Checker& checker) { checker.end_phase(owner, barrier); });
  ++barrier.phase;
  barrier.pending = barrier.expected;
  cluster.wake(barrier.waiting);
}

void arrive(Thread& thread, int site, Block& owner, const char* mbarrier, int32_t bytes) {
  if (bytes < 0 || bytes > kMaxCount)
    fault("TileError", site, "an mbarrier expects %d bytes, and can count 0 to %d", bytes, kMaxCount);
  Mbarrier& barrier = find_mbarrier(owner, site, address_of(thread, site, mbarrier));
  if (barrier.pending == 0)
    fault("RaceError", site, "a barrier got more than its %d arrivals in one phase. Wait on it before arriving again",
          barrier.expected);
  check(*thread.cluster, [&](Checker& checker) { checker.arrive(thread, site, owner, barrier.address); });
  barrier.bytes += bytes;
  --barrier.pending;
  end_phase_if_paid(*thread.cluster, owner, barrier);
}

}  // namespace

namespace tileir::model {

Mbarrier& find_mbarrier(Block& block, int site, uint32_t address) {
  Handle handle;
  std::memcpy(&handle, block.window + address, sizeof handle);
  if (handle.mark != Handle::kMark || handle.index >= block.mbarriers.size() ||
      block.mbarriers[handle.index].address != address)
    fault("RaceError", site, "the mbarrier at byte %u of shared memory is not initialised, or was overwritten",
          address - kSharedStart);
  return block.mbarriers[handle.index];
}

Block& find_peer(Thread& thread, int site, int rank) {
  if (rank < 0 || rank >= thread.info.cluster_size)
    fault("TileError", site, "there is no block %d in a cluster of %d", rank, thread.info.cluster_size);
  Block& peer = thread.cluster->blocks[rank];
  if (peer.running == 0)
    fault("RaceError", site, "block %d of the cluster has exited, and its shared memory is gone", rank);
  return peer;
}

bool land_awaited_copies(Cluster& cluster) {
  for (Block& block : cluster.blocks) {
    for (Mbarrier& barrier : block.mbarriers) {
      if (barrier.waiting.empty() || barrier.in_flight.empty()) continue;
      while (!barrier.waiting.empty() && !barrier.in_flight.empty()) {
        if (const auto* box = std::get_if<TmaBox>(&barrier.in_flight.front())) {
          barrier.bytes -= land_tma_load(block, *box);
        } else {
          const auto& arrival = std::get<CpAsyncArrival>(barrier.in_flight.front());
          land_cp_asyncs(*arrival.thread, arrival.copies);
          --barrier.pending;
        }
        barrier.in_flight.pop_front();
        end_phase_if_paid(cluster, block, barrier);
      }
      return true;
    }
  }
  return false;
}

}  // namespace tileir::model

void tileir_mbarrier_init(int32_t site, char* mbarrier, int32_t count) {
  Thread& thread = *running_thread;
  const uint32_t address = address_of(thread, site, mbarrier);
  if (count < 1 || count > kMaxCount)
    fault("TileError", site, "an mbarrier counts %d arrivals, and must count 1 to %d", count, kMaxCount);
  auto& barriers = thread.block->mbarriers;
  Handle handle{Handle::kMark, 0};
  while (handle.index < barriers.size() && barriers[handle.index].address != address) ++handle.index;
  Mbarrier& barrier = handle.index < barriers.size() ? barriers[handle.index] : barriers.emplace_back();
  if (!barrier.waiting.empty() || !barrier.in_flight.empty())
    fault("RaceError", site, "an mbarrier is initialised again while %s",
          barrier.waiting.empty() ? "a copy that signals it is in flight" : "threads wait on it");
  barrier.address = address;
  barrier.expected = barrier.pending = count;
  barrier.bytes = barrier.phase = 0;
  std::memcpy(mbarrier, &handle, sizeof handle);
  check(*thread.cluster, [&](Checker& checker) { checker.initialise(thread, site, address); });
}

void tileir_fence_mbarrier_init(int32_t) {
  Thread& thread = *running_thread;
  check(*thread.cluster, [&](Checker& checker) { checker.fence_initialisations(thread); });
}

void tileir_mbarrier_arrive(int32_t site, char* mbarrier) {
  Thread& thread = *running_thread;
  arrive(thread, site, *thread.block, mbarrier, 0);
}

void tileir_mbarrier_arrive_expect_tx(int32_t site, char* mbarrier, int32_t bytes) {
  Thread& thread = *running_thread;
  arrive(thread, site, *thread.block, mbarrier, bytes);
}

void tileir_mbarrier_arrive_remote(int32_t site, char* mbarrier, int32_t cluster_rank) {
  Thread& thread = *running_thread;
  arrive(thread, site, find_peer(thread, site, cluster_rank), mbarrier, 0);
}

void tileir_mbarrier_arrive_remote_expect_tx(int32_t site, char* mbarrier, int32_t cluster_rank, int32_t bytes) {
  Thread& thread = *running_thread;
  arrive(thread, site, find_peer(thread, site, cluster_rank), mbarrier, bytes);
}

void tileir_mbarrier_wait(int32_t site, char* mbarrier, int32_t parity) {
  Thread& thread = *running_thread;
  Mbarrier& barrier = find_mbarrier(*thread.block, site, address_of(thread, site, mbarrier));
  thread.site = site;
  // A loop, because a thread that sleeps through two phases misses both, as on the chip.
  while ((barrier.phase & 1) == static_cast<uint32_t>(parity & 1)) thread.cluster->wait_in(barrier.waiting, thread);
  check(*thread.cluster, [&](Checker& checker) { checker.finish_wait(thread, site, barrier.address); });
}
