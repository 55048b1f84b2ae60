// Barriers of a block and of a cluster. A thread that has exited never counts as arrived.
#include <utility>

#include "../checker/checker.h"

using namespace tileir::model;

void tileir::model::synchronise(Rendezvous& place, Thread& thread, int site, const char* instruction, int expected) {
  meet(place, thread, site, instruction, expected, [&] {
    check(*thread.cluster, [&](Checker& checker) { checker.synchronise(thread, place.waiting); });
  });
}

void tileir_barrier(int32_t site, int32_t id, int32_t threads) {
  Thread& thread = *running_thread;
  if (id < 0 || id >= kNamedBarriers) fault("TileError", site, "there is no barrier %d: a block has 0 to 15", id);
  if (threads <= 0 || threads % kWarp)
    fault("TileError", site, "a barrier counts %d threads, and needs a positive multiple of 32", threads);
  synchronise(thread.block->barriers[id], thread, site, "barrier", threads);
}

void tileir_cluster_arrive(int32_t site) {
  Thread& thread = *running_thread;
  Cluster& cluster = *thread.cluster;
  if (std::exchange(thread.awaits_cluster, true))
    fault("DeadlockError", site, "thread %d arrives at the cluster barrier twice with no wait", thread.info.thread);
  thread.cluster_phase = cluster.barrier_phase;
  const bool is_last = ++cluster.barrier.arrived == cluster.barrier.expected;
  check(cluster, [&](Checker& checker) { checker.arrive_at_cluster(thread, is_last); });
  if (!is_last) return;
  cluster.barrier.arrived = 0;
  ++cluster.barrier_phase;
  cluster.wake(cluster.barrier.waiting);
}

void tileir_cluster_wait(int32_t site) {
  Thread& thread = *running_thread;
  Cluster& cluster = *thread.cluster;
  thread.site = site;
  if (!std::exchange(thread.awaits_cluster, false) || thread.cluster_phase == cluster.barrier_phase)
    cluster.wait_in(cluster.barrier.waiting, thread);
  check(cluster, [&](Checker& checker) { checker.leave_cluster_barrier(thread); });
}
