// TMA: boxes of a tensor map, copied to and from shared memory.
#include <algorithm>

#include "../checker/checker.h"
#include "tma_box.h"
#include "tma_sums.h"

using namespace tileir;
using namespace tileir::model;

namespace {

// Stores that have read their source wait for a full wait to land, but only this many a thread: it bounds memory.
constexpr size_t kMaxHeldStores = 16;

TmaBox make_box(const Thread& thread, int site, const char* instruction, const char* shared, const char* encoded,
                std::array<int32_t, kTensorMapRank> corner, bool im2col = false) {
  const auto& map = *reinterpret_cast<const TensorMap*>(encoded);
  if (map.is_im2col() != im2col)
    fault("LaunchError", site, "%s is given %s tensor map", instruction, im2col ? "a tiled" : "an im2col");
  TmaBox box{&map, shared_address(*thread.block, site, instruction, shared, box_bytes(map), 128), {}};
  std::copy_n(corner.begin(), map.rank, box.corner);
  if (corner[0] * map.itemsize() % kChunk)
    fault("OutOfBoundsError", site, "%s starts at column %d of %d-byte elements, and needs a multiple of 16 bytes",
          instruction, corner[0], static_cast<int>(map.itemsize()));
  return box;
}

void read_source(const Block& block, TmaStore& store) {
  if (!store.data.empty()) return;
  store.data.resize(box_bytes(*store.box.map));
  for (uint32_t at = 0; at < store.data.size(); at += kChunk)
    std::memcpy(&store.data[at], block.window + swizzled(store.box.address + at, store.box.map->swizzle), kChunk);
}

void start_load(Thread& thread, Block& block, int site, const TmaBox& box, uint32_t mbarrier) {
  find_mbarrier(block, site, mbarrier).in_flight.push_back(box);
  check(*thread.cluster, [&](Checker& checker) { checker.tma_load(thread, site, block, box, mbarrier); });
  // The old contents may go at any moment from now, so a thread that still needs them must get a wrong answer.
  poison(block.window + box.address, box_bytes(*box.map));
}

void start_loads(Thread& thread, int site, const TmaBox& box, char* mbarrier, int32_t multicast_mask) {
  const uint32_t signal = shared_address(*thread.block, site, "an mbarrier", mbarrier, 8, 8);
  if (multicast_mask == 0) return start_load(thread, *thread.block, site, box, signal);
  for (int rank = 0; rank < 16; ++rank)
    if (multicast_mask >> rank & 1) start_load(thread, find_peer(thread, site, rank), site, box, signal);
}

void start_store(int site, const char* source, const char* map, std::array<int32_t, kTensorMapRank> corner, bool adds) {
  Thread& thread = *running_thread;
  const TmaBox box = make_box(thread, site, "a TMA store", source, map, corner);
  if (box.map->adds() != adds)
    fault("LaunchError", site, "TMA adds through a tensor map for sums, and only through one");
  for (int32_t at : box.corner)
    if (at < 0) fault("OutOfBoundsError", site, "a TMA store starts at coordinate %d, and none may be negative", at);
  check(*thread.cluster, [&](Checker& checker) { checker.tma_store(thread, site, box); });
  thread.stores.push_back({box, thread.bulk_groups, {}});
}

}  // namespace

namespace tileir::model {

int64_t land_tma_load(Block& block, const TmaBox& box) {
  char* window = block.window;
  for_each_chunk(box, [window](uint32_t address, const char* global, int64_t bytes) {
    if (bytes == kChunk) return void(std::memcpy(window + address, global, kChunk));
    std::memset(window + address, 0, kChunk);
    if (global) std::memcpy(window + address, global, bytes);
  });
  return box_bytes(*box.map);
}

void land_tma_stores(Thread& thread, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    TmaStore& store = thread.stores[i];
    read_source(*thread.block, store);
    const TensorMap& map = *store.box.map;
    const char* data = store.data.data();
    for_each_chunk(store.box, [&](uint32_t, char* global, int64_t) {
      // Whole, even past the last column, as Hopper does.
      if (global) map.adds() ? add_elements(map.sums, global, data, kChunk) : void(std::memcpy(global, data, kChunk));
      data += kChunk;
    });
  }
  thread.stores.erase(thread.stores.begin(), thread.stores.begin() + count);
}

}  // namespace tileir::model

void tileir_tma_load(int32_t site, char* dst, const char* map, char* mbarrier, int32_t multicast_mask, int32_t c0,
                     int32_t c1, int32_t c2, int32_t c3, int32_t c4) {
  Thread& thread = *running_thread;
  const TmaBox box = make_box(thread, site, "a TMA load", dst, map, {c0, c1, c2, c3, c4});
  start_loads(thread, site, box, mbarrier, multicast_mask);
}

void tileir_tma_load_im2col(int32_t site, char* dst, const char* map, char* mbarrier, int32_t multicast_mask, int32_t c,
                            int32_t w, int32_t h, int32_t n, int32_t tap_w, int32_t tap_h) {
  Thread& thread = *running_thread;
  TmaBox box = make_box(thread, site, "an im2col TMA load", dst, map, {c, w, h, n}, true);
  box.tap[1] = tap_w;
  box.tap[2] = tap_h;
  for (int axis = 1; axis <= 2; ++axis) {
    const Im2colWalk& walk = box.map->walk;
    const int32_t at = box.corner[axis];
    if (at < walk.lower[axis - 1] || at >= box.map->extents[axis] + walk.upper[axis - 1])
      fault("OutOfBoundsError", site, "an im2col TMA load starts at %d on axis %d, outside its map's corners", at, axis);
    if (box.tap[axis] > 255)
      fault("OutOfBoundsError", site, "an im2col TMA load has an offset of %d, and the limit is 255", box.tap[axis]);
  }
  start_loads(thread, site, box, mbarrier, multicast_mask);
}

void tileir_tma_store(int32_t site, char* src, const char* map, int32_t c0, int32_t c1, int32_t c2, int32_t c3,
                      int32_t c4) {
  start_store(site, src, map, {c0, c1, c2, c3, c4}, false);
}

void tileir_tma_add(int32_t site, char* src, const char* map, int32_t c0, int32_t c1, int32_t c2, int32_t c3, int32_t c4) {
  start_store(site, src, map, {c0, c1, c2, c3, c4}, true);
}

void tileir_bulk_commit(int32_t) { ++running_thread->bulk_groups; }

void tileir_bulk_wait(int32_t, int32_t pending, int32_t read_only) {
  Thread& thread = *running_thread;
  size_t due = 0;
  for (; due < thread.stores.size() && thread.stores[due].group + pending < thread.bulk_groups; ++due)
    read_source(*thread.block, thread.stores[due]);
  land_tma_stores(thread, read_only ? due - std::min(due, kMaxHeldStores) : due);
  check(*thread.cluster, [&](Checker& checker) { checker.await_stores(thread, pending, read_only); });
}

// The model has one copy of memory, so its proxies always agree, and only the checker misses a fence.
void tileir_fence_proxy_async(int32_t, int32_t global_too) {
  Thread& thread = *running_thread;
  check(*thread.cluster, [&](Checker& checker) { checker.fence_proxy(thread, global_too); });
}
