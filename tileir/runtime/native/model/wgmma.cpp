// Issuing and awaiting wgmma. Nothing is read or computed before the wait that covers it.
#include <algorithm>

#include "../checker/checker.h"
#include "matrix_descriptor.h"

using namespace tileir::model;

namespace {

Warpgroup& warpgroup_of(Thread& thread, int site) {
  const size_t index = thread.info.thread / kWarpgroup;
  if (index >= thread.block->warpgroups.size())
    fault("TileError", site, "wgmma needs whole warpgroups, and the block has %zu threads",
          thread.block->threads.size());
  return thread.block->warpgroups[index];
}

void check_operand(const Block& block, int site, const char* name, uint64_t bits, uint32_t rows, bool transposed) {
  const MatrixDescriptor descriptor(bits);
  if (descriptor.base_offset)
    fault("TileError", site, "%s has a base offset of %u, and the CPU model knows only 0", name,
          descriptor.base_offset);
  uint32_t low = UINT32_MAX, high = 0;
  for (uint32_t i = 0; i < 2 * rows; ++i) {
    const uint32_t chunk = descriptor.chunk(i, transposed);
    low = std::min(low, chunk);
    high = std::max(high, chunk);
  }
  check_shared(block, site, name, low, high + 16 - low, 16);
}

void check_shape(const Block& block, int site, const WgmmaShape& shape) {
  if (shape.type < kF16 || shape.type > kU8) fault("TileError", site, "wgmma has no type %d", shape.type);
  const int step = shape.type >= kS8 && shape.n > 24 ? 16 : 8;
  if (shape.n < 8 || shape.n > 256 || shape.n % step)
    fault("TileError", site, "wgmma has n = %d, and needs a multiple of %d up to 256", shape.n, step);
  if ((shape.transpose_a || shape.transpose_b) && shape.type > kBf16)
    fault("TileError", site, "wgmma can transpose only 16-bit operands");
  if (shape.transpose_a && shape.a_in_registers) fault("TileError", site, "wgmma cannot transpose A in registers");
  if (!shape.a_in_registers) check_operand(block, site, "wgmma's A", shape.desc_a, 64, shape.transpose_a);
  check_operand(block, site, "wgmma's B", shape.desc_b, shape.n, shape.transpose_b);
}

}  // namespace

// Accumulators live in memory here, so only the checker misses a fence.
void tileir_wgmma_fence(int32_t) {
  Thread& thread = *running_thread;
  check(*thread.cluster, [&](Checker& checker) { checker.wgmma_fence(thread); });
}

void tileir_wgmma(int32_t site, void* acc, uint64_t desc_a, const int32_t* a_registers, uint64_t desc_b, int32_t n,
                  int32_t type, int32_t transpose_a, int32_t transpose_b, int32_t accumulate) {
  Thread& thread = *running_thread;
  Warpgroup& group = warpgroup_of(thread, site);
  const WgmmaShape shape{a_registers ? 0 : desc_a, desc_b,         n, type, a_registers != nullptr, transpose_a != 0,
                         transpose_b != 0,         accumulate != 0};
  const uint32_t index = thread.wgmmas++ - group.retired;
  if (index == group.in_flight.size()) {
    check_shape(*thread.block, site, shape);
    group.in_flight.emplace_back(shape, thread.wgmma_groups);
  }
  Wgmma& wgmma = group.in_flight[index];
  if (wgmma.shape != shape || wgmma.group != thread.wgmma_groups)
    fault("TileError", site, "thread %d gives wgmma other descriptors or modes than the rest of its warpgroup",
          thread.info.thread);
  const int member = thread.info.thread % kWarpgroup;
  wgmma.accumulators[member] = acc;
  if (a_registers) std::copy_n(a_registers, 4, wgmma.a_registers[member]);
  check(*thread.cluster, [&](Checker& checker) { checker.wgmma(thread, site, shape, acc, a_registers); });
}

void tileir_wgmma_commit(int32_t) { ++running_thread->wgmma_groups; }

// The whole warpgroup meets here. On the chip too, one thread's wait frees the operands for all of them.
void tileir_wgmma_wait(int32_t site, int32_t pending) {
  Thread& thread = *running_thread;
  Warpgroup& group = warpgroup_of(thread, site);
  meet(group.meeting, thread, site, "wgmma wait", kWarpgroup, [&] {
    for (const Thread* other = group.meeting.waiting.front(); other; other = other->next)
      if (other->wgmmas != thread.wgmmas || other->wgmma_groups != thread.wgmma_groups)
        fault("TileError", site, "threads %d and %d of one warpgroup have issued different wgmmas", other->info.thread,
              thread.info.thread);
    auto& queue = group.in_flight;
    size_t due = 0;
    while (due < queue.size() && queue[due].group + pending < thread.wgmma_groups) ++due;
    execute_wgmmas(*thread.block, queue.data(), queue.data() + due);
    queue.erase(queue.begin(), queue.begin() + due);
    group.retired += due;
  });
  check(*thread.cluster, [&](Checker& checker) { checker.await_wgmmas(thread, pending); });
}
