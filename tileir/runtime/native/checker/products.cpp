// wgmma: its reads of shared memory, and the registers that it owns until its wait.
#include <algorithm>
#include <bit>

#include "../model/matrix_descriptor.h"
#include "checker.h"

namespace tileir::checker {
namespace {

// A product is padded to whole instructions. Rows past M or N give sums that nothing uses, but padding in K counts.
bool is_unused_row(const SharedBuffer& buffer, int64_t byte, bool transposed) {
  if (buffer.shape.size() != 2 || !buffer.contains(byte)) return false;
  const int axis = transposed ? buffer.inner : 1 - buffer.inner;
  return buffer.position(byte)[axis] >= buffer.shape[axis];
}

// A stage that holds several kinds of tile by turns is a row of bytes, and the operand may be any of them.
bool is_padding(const SharedBuffer* owner, const std::vector<SharedBuffer>& all, uint32_t address, bool transposed) {
  return owner && std::ranges::any_of(all, [&](const SharedBuffer& buffer) {
    const bool is_in_stage = owner->shape.size() == 1 && buffer.stage_bytes == owner->stage_bytes;
    return (&buffer == owner || is_in_stage) && is_unused_row(buffer, address - model::kSharedStart, transposed);
  });
}

}  // namespace

void Checker::access_registers(const Thread& thread, int site, const char* start, int bytes) {
  ThreadState& self = state(thread);
  const RegisterAccess access{start, start + bytes, site};
  for (const RegistersInUse& busy : self.registers_in_use)
    if (access.covers(busy.start))
      throw Failure{"RaceError",
                    launch_.describe_thread(self.block, thread.info.thread) + " uses registers that the wgmma at " +
                        launch_.line(busy.site) + " may still be using. Wait for the product first.",
                    site};
  std::erase_if(self.unfenced_registers, [&](const RegisterAccess& old) { return old.start == start; });
  self.unfenced_registers.push_back(access);
}

void Checker::wgmma_fence(const Thread& thread) {
  state(thread).has_wgmma_fence = true;
  state(thread).unfenced_registers.clear();
}

void Checker::read_operand(const Thread& thread, const Access& access, uint64_t bits, int rows, bool transposed,
                           Operands& operands) {
  const model::MatrixDescriptor descriptor(bits);
  const Allocation allocation = allocation_at(thread, descriptor.start);
  for (int i = 0; i < 2 * rows; ++i) {
    const uint32_t address = descriptor.chunk(i, transposed);
    SharedCell& shared = cell_at(*thread.block, address);
    shared.cell.record(access, [&](const Access& write) {
      const Access* last = operands.writes.empty() ? nullptr : &operands.writes.back().first;
      if (!last || last->agent != write.agent || last->epoch < write.epoch)
        operands.writes.push_back({write, address + std::countr_zero(write.bytes)});
    });
    if (const uint16_t missing = unwritten(shared, allocation, access.bytes)) {
      const uint32_t first = address + std::countr_zero(missing);
      if (!is_padding(allocation.buffer, launch_.program.buffers, first, transposed))
        suspect_unwritten(thread, access, first);
    }
  }
  state(*thread.block).visitors[access.agent] = {access, descriptor.start};
}

void Checker::lend_registers(const Thread& thread, int site, const void* start) {
  ThreadState& self = state(thread);
  const auto report = [&](const std::string& since) {
    const std::string who = launch_.describe_thread(self.block, thread.info.thread);
    throw Failure{"RaceError", who + " starts a wgmma with no wgmma fence since " + since, site};
  };
  for (const RegisterAccess& use : self.unfenced_registers)
    if (use.covers(start)) report("it used the registers at " + launch_.line(use.site));
  if (!self.has_wgmma_fence) report("the kernel began");
  self.registers_in_use.push_back({start, thread.wgmma_groups, site});
}

void Checker::wgmma(const Thread& thread, int site, const model::WgmmaShape& shape, const void* accumulator,
                    const void* a_registers) {
  const ThreadState& self = state(thread);
  lend_registers(thread, site, accumulator);
  if (a_registers) lend_registers(thread, site, a_registers);

  WarpgroupState& group = state(*thread.block).warpgroups[thread.info.thread / model::kWarpgroup];
  Access access = make_access(thread, site, kWgmmaRead, agent_in(group.agent), thread.wgmma_groups + 1);
  access.bytes = byte_mask(0, kCellBytes);
  const auto [entry, is_first] = group.in_flight.try_emplace(thread.wgmmas);
  Operands& operands = entry->second;
  if (is_first) {
    if (!shape.a_in_registers) read_operand(thread, access, shape.desc_a, 64, shape.transpose_a, operands);
    read_operand(thread, access, shape.desc_b, shape.n, shape.transpose_b, operands);
  } else if (operands.last_checked == self.known.local) {
    return;
  }
  // The thread's own epochs do not count: the other lanes read what it wrote, too.
  operands.last_checked = self.known.local;
  for (const auto& [write, address] : operands.writes) {
    const Plane plane = needs_proxy_fence(write.kind, kWgmmaRead) ? kSharedFenced : kPlain;
    if (epoch_in(self.known.local.get(), write.agent, plane) < write.epoch)
      report_shared_race(thread, access, write, address);
  }
}

void Checker::await_wgmmas(const Thread& thread, int pending) {
  const size_t index = thread.info.thread / model::kWarpgroup;
  WarpgroupState& group = state(*thread.block).warpgroups[index];
  learn(thread, agent_in(group.agent), Epoch(thread.wgmma_groups) - pending);
  std::erase_if(state(thread).registers_in_use,
                [&](const RegistersInUse& busy) { return busy.group + pending < thread.wgmma_groups; });
  const uint32_t retired = thread.block->warpgroups[index].retired;
  if (thread.info.thread % model::kWarpgroup == 0)
    std::erase_if(group.in_flight, [&](const auto& entry) { return entry.first <= retired; });
}

}  // namespace tileir::checker
