// Shadow memory: for each 16 bytes, the accesses that a later one could race with.
#pragma once

#include <algorithm>
#include <array>
#include <mutex>
#include <unordered_map>

#include "clock.h"

namespace tileir::checker {

constexpr int kCellBytes = 16;

enum Kind : uint16_t {
  kRead,
  kWrite,
  kAtomic,
  kTmaLoadRead,
  kTmaLoadWrite,
  kTmaStoreRead,
  kTmaStoreWrite,
  kCpAsyncRead,
  kCpAsyncWrite,
  kWgmmaRead,
  kInitialise,
  kArrive,
  kWait,
};

constexpr bool is_write(Kind kind) {
  return kind == kWrite || kind == kTmaLoadWrite || kind == kTmaStoreWrite || kind == kCpAsyncWrite;
}
constexpr bool is_async_proxy(Kind kind) {
  return (kind >= kTmaLoadRead && kind <= kTmaStoreWrite) || kind == kWgmmaRead;
}
constexpr bool needs_proxy_fence(Kind earlier, Kind later) {
  // Reads count too: an mbarrier's arrival does not wait for the loads before it, which a copy could then overtake.
  return is_async_proxy(later) && !is_async_proxy(earlier);
}

// It is complete once `agent` is known to have reached `epoch`.
struct Access {
  uint32_t block;  // its place in the launch's grid, as one number
  Epoch epoch;
  uint16_t agent, site;
  uint16_t bytes;  // a bit for each byte of the cell
  uint16_t thread : 10;
  Kind kind : 6;
};

inline uint16_t byte_mask(int first, int count) { return ((1u << count) - 1) << first; }

class Cell {
 public:
  // Calls `visit(earlier)` for each access that `access` must come after, and then records it.
  template <typename Visit>
  void record(const Access& access, Visit visit) {
    const bool writes = is_write(access.kind);
    const uint16_t rivals = writes ? 0xFFFF : access.kind == kAtomic ? read_bytes_ : atomic_bytes_;
    const size_t count = rivals & access.bytes ? accesses_.size() : writes_;
    for (size_t i = 0; i < count; ++i) {
      const Access& earlier = accesses_[i];
      const bool conflicts = writes || i < writes_ || (earlier.kind == kAtomic) != (access.kind == kAtomic);
      if (conflicts && earlier.bytes & access.bytes) visit(earlier);
    }
    writes ? add_write(access) : add_other(access);
  }

  void clear() {
    accesses_.clear();
    writes_ = read_bytes_ = atomic_bytes_ = 0;
  }

 private:
  void add_write(const Access& access);
  void add_other(const Access& access);
  void drop_superseded();

  std::vector<Access> accesses_;  // the writes come first
  uint16_t writes_ = 0, read_bytes_ = 0, atomic_bytes_ = 0;
};

// The cells of global memory, which all host threads share.
class GlobalShadow {
 public:
  template <typename Visit>
  void record(uintptr_t address, const Access& access, Visit visit) {
    const uintptr_t cell = address / kCellBytes, page = cell / kPageCells;
    Shard& shard = shards_[page % shards_.size()];
    std::lock_guard lock(shard.mutex);
    shard.pages[page][cell % kPageCells].record(access, visit);
  }

 private:
  static constexpr int kPageCells = 32;
  struct alignas(64) Shard {
    std::mutex mutex;
    std::unordered_map<uintptr_t, std::array<Cell, kPageCells>> pages;
  };

  std::array<Shard, 251> shards_;
};

}  // namespace tileir::checker
