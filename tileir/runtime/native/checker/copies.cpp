// TMA and cp.async. A copy is recorded when it starts, as an access by an agent that only its wait advances.
#include "../model/tma_box.h"
#include "checker.h"

namespace tileir::checker {

void Checker::tma_load(const Thread& thread, int site, const Block& owner, const TmaBox& box, uint32_t mbarrier) {
  MbarrierState& barrier = use_mbarrier(thread, make_access(thread, site, kTmaLoadWrite), owner, mbarrier);
  const Access read = make_access(thread, site, kTmaLoadRead, barrier.agent, barrier.ended + 1);
  const Access write = make_access(thread, site, kTmaLoadWrite, barrier.agent, barrier.ended + 1);
  for_each_chunk(box, [&](uint32_t address, const char* global, int64_t bytes) {
    if (global) record_global(thread, read, global, bytes);
    record_shared(thread, owner, write, address, model::kChunk);
  });
  barrier.last_load = write;
  state(owner).visitors[barrier.agent] = {write, box.address};
  publish(thread, barrier.arriving);  // the bytes land after whatever came before the load
}

void Checker::tma_store(const Thread& thread, int site, const TmaBox& box) {
  ThreadState& self = state(thread);
  const Access read = make_access(thread, site, kTmaStoreRead, agent_in(self.store_reads), thread.bulk_groups + 1);
  const Kind kind = box.map->adds() ? kAtomic : kTmaStoreWrite;
  const Access write = make_access(thread, site, kind, agent_in(self.store_writes), thread.bulk_groups + 1);
  for_each_chunk(box, [&](uint32_t address, const char* global, int64_t) {
    if (!global) return;
    record_shared(thread, *thread.block, read, address, model::kChunk);
    record_global(thread, write, global, model::kChunk);
  });
  state(*thread.block).visitors[read.agent] = {read, box.address};
}

void Checker::await_stores(const Thread& thread, int pending, bool read_only) {
  ThreadState& self = state(thread);
  const Epoch done = Epoch(thread.bulk_groups) - pending;
  learn(thread, agent_in(self.store_reads), done);
  if (!read_only) learn(thread, agent_in(self.store_writes), done);
}

void Checker::cp_async(const Thread& thread, int site, uint32_t address, const char* source, int bytes,
                       int source_bytes) {
  ThreadState& self = state(thread);
  const int agent = agent_in(self.cp_asyncs);
  if (source_bytes)
    record_global(thread, make_access(thread, site, kCpAsyncRead, agent, self.cp_async_epoch), source, source_bytes);
  const Access write = make_access(thread, site, kCpAsyncWrite, agent, self.cp_async_epoch);
  record_shared(thread, *thread.block, write, address, bytes);
  state(*thread.block).visitors[agent] = {write, address};
}

void Checker::cp_async_arrive(const Thread& thread, int site, uint32_t mbarrier) {
  ThreadState& self = state(thread);
  MbarrierState& barrier = use_mbarrier(thread, make_access(thread, site, kArrive), *thread.block, mbarrier);
  barrier.arriving.raise(agent_in(self.cp_asyncs), kPlain, self.cp_async_epoch++);
}

void Checker::await_cp_asyncs(const Thread& thread) {
  ThreadState& self = state(thread);
  learn(thread, agent_in(self.cp_asyncs), self.cp_async_epoch++);
}

}  // namespace tileir::checker
