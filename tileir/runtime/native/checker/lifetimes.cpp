// The starts and ends of clusters, blocks and shared buffers.
#include <utility>

#include "checker.h"

namespace tileir::checker {

void Checker::start() {
  blocks_.resize(cluster_.blocks.size());
  agents_ = 0;
  for (const Block& block : cluster_.blocks) {
    BlockState& own = state(block);
    own.threads.assign(block.threads.size(), {});
    for (const Thread& thread : block.threads) {
      state(thread).agent = agents_++;
      enter_block(thread, thread.info.block[0], thread.info.block[1], thread.info.block[2]);
    }
    own.warpgroups.assign(block.warpgroups.size(), {});
    own.cells.resize(block.shared_end / kCellBytes + 1);
    for (SharedCell& shared : own.cells) {
      shared.cell.clear();
      shared.written = 0;
    }
    own.mbarriers.clear();
    own.rings.clear();
    own.visitors.clear();
  }
}

// A persistent block runs many of the grid's blocks in turn, and that order is no promise to the user.
void Checker::enter_block(const Thread& thread, int64_t x, int64_t y, int64_t z) {
  ThreadState& self = state(thread);
  self.block = launch_.block_number(x, y, z);
  self.known.acquired = self.known.acquired_and_fenced = self.released = self.seen = {};
  self.at_fence.reset();
}

void Checker::allocate(const Thread& thread, int index) {
  ThreadState& self = state(thread);
  const SharedBuffer* buffer = &launch_.program.buffers[index];
  std::erase_if(self.allocations, [&](const Allocation& old) { return old.buffer == buffer; });
  self.allocations.push_back({buffer, ++self.allocations_made});
}

Checker::Allocation Checker::allocation_at(const Thread& thread, uint32_t address) const {
  const auto& allocations = blocks_[thread.info.cluster_rank].threads[thread.info.thread].allocations;
  for (auto newest = allocations.rbegin(); newest != allocations.rend(); ++newest)
    if (newest->buffer->contains(address - model::kSharedStart)) return *newest;
  return {nullptr, 0};
}

std::string Checker::describe_shared(const Thread& thread, uint32_t address) const {
  const SharedBuffer* buffer = allocation_at(thread, address).buffer;
  const uint32_t byte = address - model::kSharedStart;
  return buffer ? buffer->describe(byte) : format("byte %u of shared memory", byte);
}

void Checker::count_stage(const Thread& thread, int site, int64_t ring, bool is_received) {
  RingUse& use = state(*thread.block).rings[{state(thread).block, ring}];
  ++(is_received ? use.receipts : use.fills)[thread.info.thread];
  if (!is_received) use.site = site;
}

void Checker::exit_block(const Block& block) {
  check_visitors(block);
  check_rings(block);
}

// A persistent block would take a stage that is left over for one of its next block's.
void Checker::check_rings(const Block& block) {
  for (const auto& [key, use] : state(block).rings) {
    const auto [filler, fills] = use.fills.empty() ? std::pair<const int, int>() : *use.fills.begin();
    const int receipts = use.receipts.empty() ? 0 : use.receipts.begin()->second;
    if (fills <= receipts) continue;
    throw Failure{"RaceError",
                  launch_.describe_thread(key.first, filler) +
                      format(" fills %d stages of a ring, and its block receives %d. The counts must be equal.", fills,
                             receipts),
                  use.site};
  }
}

// The next block may get this shared memory as soon as the last thread has gone.
void Checker::check_visitors(const Block& block) {
  if (state(block).visitors.empty()) return;
  Gathering exits;
  for (const Thread& thread : block.threads) publish(thread, exits);
  const Clock known = exits.finish().local;
  for (const auto& [agent, visit] : state(block).visitors) {
    const auto& [access, address] = visit;
    if (epoch_in(known.get(), agent, kPlain) >= access.epoch) continue;
    found_race_ = true;
    throw Failure{"RaceError",
                  describe_shared(block.threads[0], address) + " is " + launch_.describe(access) +
                      ", and the block that owns it may have exited by then. The block must wait for this first.",
                  access.site};
  }
}

// A read that finds nothing written is often just early, and the race with the write then names both lines.
std::optional<Failure> Checker::verdict(std::optional<Failure> fault) {
  return unwritten_read_ && !found_race_ ? unwritten_read_ : fault;
}

}  // namespace tileir::checker
