// Barriers of a block and of a cluster. A thread that has exited never counts as arrived.
#include "machine.h"

using namespace tileir::model;

void tileir_barrier(int32_t site, int32_t id, int32_t threads) {
  Thread& thread = *running_thread;
  if (id < 0 || id >= kNamedBarriers) fault("TileError", site, "there is no barrier %d: a block has 0 to 15", id);
  if (threads <= 0 || threads % kWarp)
    fault("TileError", site, "a barrier counts %d threads, and needs a positive multiple of 32", threads);
  meet(thread.block->barriers[id], thread, site, "barrier", threads, [] {});
}

void tileir_cluster_sync(int32_t site) {
  Thread& thread = *running_thread;
  const int threads = thread.info.cluster_size * static_cast<int>(thread.block->threads.size());
  meet(thread.cluster->barrier, thread, site, "cluster barrier", threads, [] {});
}
