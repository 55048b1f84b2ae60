// Shared memory that holds nothing defined, and accesses that leave it.
#include <cinttypes>

#include "machine.h"

namespace tileir::model {

void poison(char* start, size_t bytes) {
  constexpr uint16_t kNan = 0x7FFF;  // repeated, a NaN in every float type from 8 to 64 bits
  for (size_t at = 0; at < bytes; at += sizeof kNan) std::memcpy(start + at, &kNan, sizeof kNan);
}

void fault_shared_access(const Block& block, int site, const char* instruction, int64_t address, int64_t bytes,
                         int align) {
  const int64_t offset = address - kSharedStart;
  if (offset < 0 || address + bytes > block.shared_end)
    fault("OutOfBoundsError", site, "%s touches bytes %" PRId64 " to %" PRId64 " of shared memory, which has %u",
          instruction, offset, offset + bytes, block.shared_end - kSharedStart);
  fault("TileError", site, "%s is at byte %" PRId64 " of shared memory, and needs a multiple of %d", instruction,
        offset, align);
}

}  // namespace tileir::model
