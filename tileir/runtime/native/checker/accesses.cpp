// Loads, stores and atomics against the shadow memory, and the reports of their races.
#include <bit>

#include "checker.h"

namespace tileir::checker {
namespace {

const char* remedy_within_block(const Access& later, const Access& earlier, bool only_lacks_fence) {
  if (only_lacks_fence) return "A proxy fence must come between them.";
  switch (earlier.kind) {
    case kTmaLoadRead:
    case kTmaLoadWrite:
    case kCpAsyncRead:
    case kCpAsyncWrite: return "Wait on the load's barrier first.";
    case kTmaStoreRead:
    case kTmaStoreWrite: return "Wait for the store first.";
    case kWgmmaRead: return "Wait for the product first.";
    default: break;
  }
  if (later.kind == kWrite && earlier.kind == kWrite && later.site == earlier.site)
    return "No two elements of one write may go to the same cell.";
  if (later.kind == kTmaLoadWrite) return "Wait on the load's barrier before using its buffer.";
  return "A barrier must come between them.";
}

// Calls `visit(address, mask)` for each cell that the bytes lie in.
template <typename Visit>
void for_each_cell(int64_t address, int bytes, Visit visit) {
  while (bytes > 0) {
    const int first = address % kCellBytes, count = std::min(bytes, kCellBytes - first);
    visit(address - first, byte_mask(first, count));
    address += count;
    bytes -= count;
  }
}

int first_common_byte(const Access& a, const Access& b) { return std::countr_zero<uint16_t>(a.bytes & b.bytes); }

}  // namespace

Access Checker::make_access(const Thread& thread, int site, Kind kind) {
  const ThreadState& self = state(thread);
  return make_access(thread, site, kind, self.agent, self.own[kPlain]);
}

Access Checker::make_access(const Thread& thread, int site, Kind kind, int agent, Epoch epoch) {
  return {state(thread).block, epoch, uint16_t(agent), uint16_t(site), 0, uint16_t(thread.info.thread), kind};
}

bool Checker::knows(const ThreadState& self, const Access& earlier, Plane plane) {
  if (earlier.agent == self.agent && self.own[plane] >= earlier.epoch) return true;
  return epoch_in(self.known.local.get(), earlier.agent, plane) >= earlier.epoch;
}

bool Checker::knows_global(const ThreadState& self, const Access& earlier, Plane plane) {
  if (earlier.block == self.block && knows(self, earlier, plane)) return true;
  return self.known.acquired.epoch(earlier.block, earlier.agent, plane) >= earlier.epoch ||
         self.known.acquired_and_fenced.epoch(earlier.block, earlier.agent, kPlain) >= earlier.epoch;
}

void Checker::report_race(const std::string& place, const Access& later, const Access& earlier,
                          const char* remedy) const {
  throw Failure{"RaceError",
                "race on " + place + ": it is " + launch_.describe(later) + " here, and " + launch_.describe(earlier) +
                    " at " + launch_.line(earlier.site) + ", in either order. " + remedy,
                later.site};
}

void Checker::report_shared_race(const Thread& thread, const Access& later, const Access& earlier, uint32_t address) {
  found_race_ = true;
  report_race(describe_shared(thread, address), later, earlier,
              remedy_within_block(later, earlier, knows(state(thread), earlier)));
}

uint16_t Checker::unwritten(const SharedCell& cell, const Allocation& allocation, uint16_t bytes) {
  return cell.allocation == allocation.number ? bytes & ~cell.written : bytes;
}

void Checker::suspect_unwritten(const Thread& thread, const Access& access, uint32_t address) {
  if (unwritten_read_) return;
  unwritten_read_ = Failure{"RaceError",
                            describe_shared(thread, address) + " is " + launch_.describe(access) +
                                ", and nothing has written it. Shared memory starts undefined.",
                            access.site};
}

void Checker::record_shared(const Thread& thread, const Block& owner, Access access, uint32_t address, int bytes) {
  const ThreadState& self = state(thread);
  const Allocation allocation = allocation_at(thread, address);
  for_each_cell(address, bytes, [&](uint32_t start, uint16_t mask) {
    SharedCell& shared = cell_at(owner, start);
    access.bytes = mask;
    shared.cell.record(access, [&](const Access& earlier) {
      if (!knows(self, earlier, needs_proxy_fence(earlier.kind, access.kind) ? kSharedFenced : kPlain))
        report_shared_race(thread, access, earlier, start + first_common_byte(access, earlier));
    });
    if (is_write(access.kind)) {
      shared.written = mask | (shared.allocation == allocation.number ? shared.written : 0);
      shared.allocation = allocation.number;
    } else if (const uint16_t missing = unwritten(shared, allocation, mask)) {
      suspect_unwritten(thread, access, start + std::countr_zero(missing));
    }
  });
}

void Checker::record_global(const Thread& thread, Access access, const char* pointer, int bytes) {
  const ThreadState& self = state(thread);
  const int64_t address = reinterpret_cast<intptr_t>(pointer);
  const bool writing = is_write(access.kind) || access.kind == kAtomic;
  const LaunchChecker::Region* region = launch_.find(address, bytes, writing);
  if (!region)
    throw Failure{"OutOfBoundsError",
                  format("the %d bytes at ", bytes) + launch_.describe_address(address) + " are " +
                      launch_.describe(access) + ", and do not lie in " + (writing ? "a writable array" : "an array"),
                  access.site};
  if (!region->may_race) return;
  for_each_cell(address, bytes, [&](int64_t start, uint16_t mask) {
    access.bytes = mask;
    launch_.shadow.record(start, access, [&](const Access& earlier) {
      if (knows_global(self, earlier, needs_proxy_fence(earlier.kind, access.kind) ? kGlobalFenced : kPlain)) return;
      const bool only_lacks_fence = knows_global(self, earlier, kPlain);
      report_race(launch_.describe_address(start + first_common_byte(access, earlier)), access, earlier,
                  earlier.block == access.block || only_lacks_fence
                      ? remedy_within_block(access, earlier, only_lacks_fence)
                      : "Between blocks, only an atomic that releases and one that acquires order accesses.");
    });
  });
}

void Checker::access_shared(const Thread& thread, int site, const char* pointer, int bytes, int align, Kind kind) {
  const Access access = make_access(thread, site, kind);
  const int64_t address = reinterpret_cast<intptr_t>(pointer) - reinterpret_cast<intptr_t>(thread.block->window);
  if (address < model::kSharedStart || address > int64_t{thread.block->shared_end} - bytes)
    throw Failure{"OutOfBoundsError",
                  "byte " + std::to_string(address - model::kSharedStart) + " of shared memory is " +
                      launch_.describe(access) +
                      format(", and there are %u", thread.block->shared_end - model::kSharedStart),
                  site};
  if (address % align)
    throw Failure{"TileError",
                  describe_shared(thread, address) + " is " + launch_.describe(access) +
                      format(" with an instruction that needs an address aligned to %d bytes", align),
                  site};
  record_shared(thread, *thread.block, access, address, bytes);
}

void Checker::access_global(const Thread& thread, int site, const char* pointer, int bytes, int align, Kind kind) {
  const Access access = make_access(thread, site, kind);
  if (const int64_t address = reinterpret_cast<intptr_t>(pointer); address % align)
    throw Failure{"TileError",
                  launch_.describe_address(address) + " is " + launch_.describe(access) +
                      format(" with an instruction that needs an address aligned to %d bytes", align),
                  site};
  record_global(thread, access, pointer, bytes);
}

// Every atomic reads and writes, so it passes on all that was released at its address before.
void Checker::begin_atomic(const Thread& thread, int site, const char* pointer, int bytes) {
  ThreadState& self = state(thread);
  const int64_t address = reinterpret_cast<intptr_t>(pointer);
  access_global(thread, site, pointer, bytes, bytes, kAtomic);
  if (self.at_fence) {
    const auto& [known, own] = *self.at_fence;
    self.released = known.acquired;
    self.released.merge(Releases(self.block, known.local, self.agent, own));
    self.at_fence.reset();
  }
  std::unique_lock lock(launch_.atomics);
  if (launch_.is_status(address)) {
    if (launch_.first_to_report.empty())
      launch_.first_to_report = launch_.describe_thread(self.block, thread.info.thread);
  } else if (!self.released.empty() || launch_.released_at.contains(address)) {
    Releases& here = launch_.released_at[address];
    self.seen.merge(here);
    here.merge(self.released);
  }
  lock.release();
}

}  // namespace tileir::checker
