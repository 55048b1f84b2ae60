// Says why no thread of a cluster can run.
#include <cinttypes>

#include "../checker/checker.h"

namespace tileir::model {
namespace {

// One stuck wait holds up many others, so the report names the wait that is likeliest to be the cause.
enum Suspicion { kNone, kClusterBarrier, kBlockBarrier, kWarpMeeting, kIdleMbarrier, kPartPaidMbarrier };

class Report {
 public:
  void consider(const Mbarrier& barrier) {
    const bool part_paid = barrier.bytes != 0 || barrier.pending != barrier.expected;
    if (!adopt(part_paid ? kPartPaidMbarrier : kIdleMbarrier, barrier.waiting)) return;
    const Thread& waiter = *barrier.waiting.front();
    const Checker* checker = waiter.cluster->checker;
    failure.message += format("for phase %u of ", barrier.phase) +
                       (checker ? checker->describe_shared(waiter, barrier.address) : "an mbarrier") +
                       format(", which is owed %d of its %d arrivals", barrier.pending, barrier.expected);
    if (barrier.bytes > 0) failure.message += format(" and %" PRId64 " bytes", barrier.bytes);
    if (barrier.bytes < 0) failure.message += format(" and got %" PRId64 " bytes too many", -barrier.bytes);
    failure.message += ". No other thread can run, and no copy for it is in flight.";
  }

  void consider(const Rendezvous& place, Suspicion suspicion) {
    if (!adopt(suspicion, place.waiting)) return;
    const Block& block = *place.waiting.front()->block;
    failure.message +=
        format("at a %s, which is owed %d of its %d threads. %d of the block's threads have exited.", place.instruction,
               place.expected - place.arrived, place.expected, static_cast<int>(block.threads.size()) - block.running);
  }

  Failure failure{"DeadlockError", ""};

 private:
  bool adopt(Suspicion suspicion, const Queue& waiting) {
    if (waiting.empty() || suspicion <= suspicion_) return false;
    suspicion_ = suspicion;
    const Thread& thread = *waiting.front();
    failure.site = thread.site;
    failure.message = format("thread %d of block (%d, %d, %d) waits for ever ", thread.info.thread,
                             thread.info.block[0], thread.info.block[1], thread.info.block[2]);
    return true;
  }

  Suspicion suspicion_ = kNone;
};

}  // namespace

Failure describe_deadlock(const Cluster& cluster) {
  Report report;
  report.consider(cluster.barrier, kClusterBarrier);
  for (const Block& block : cluster.blocks) {
    for (const Mbarrier& barrier : block.mbarriers) report.consider(barrier);
    for (const Rendezvous& named : block.barriers) report.consider(named, kBlockBarrier);
    for (const Warp& warp : block.warps) report.consider(warp.meeting, kWarpMeeting);
    for (const Warpgroup& group : block.warpgroups) report.consider(group.meeting, kWarpMeeting);
  }
  return report.failure;
}

}  // namespace tileir::model
