// Runs the threads of one cluster until they finish, fault or deadlock.
#include <utility>

#include "../checker/checker.h"

namespace tileir::model {
namespace {

// The odd part staggers the stack tops, which would otherwise all fall in the same cache sets.
constexpr size_t kStackBytes = (1 << 20) + 4096 + 320;

}  // namespace

void Cluster::configure(const GridLaunch& launch, const std::atomic<bool>& stop) {
  launch_ = launch;
  stop_ = &stop;
  stacks_ = stack_memory_.reserve(kStackBytes * launch.threads * launch.cluster_size);
  char* windows = shared_memory_.reserve(size_t{kWindowBytes} * (launch.cluster_size + 1));
  windows += -reinterpret_cast<uintptr_t>(windows) % kWindowBytes;
  blocks.resize(launch.cluster_size);
  for (Block& block : blocks) {
    block.window = std::exchange(windows, windows + kWindowBytes);
    block.shared_end = kSharedStart + launch.shared_bytes;
    block.threads.resize(launch.threads);
    block.warps.resize(launch.threads / kWarp);
    block.warpgroups.resize(launch.threads / kWarpgroup);
  }
}

void Cluster::start_block(int rank, int64_t index) {
  Block& block = blocks[rank];
  poison(block.window + kSharedStart, launch_.shared_bytes);
  block.running = launch_.threads;
  block.mbarriers.clear();
  for (Rendezvous& named : block.barriers) named = {};
  for (Warp& warp : block.warps) warp.meeting = {};
  for (Warpgroup& group : block.warpgroups) {
    group.meeting = {};
    group.in_flight.clear();
    group.retired = 0;
  }

  ThreadInfo info{block.window + kSharedStart, 0, {}, {}, rank, launch_.cluster_size, stop_};
  for (int axis = 0; axis < 3; ++axis) {
    info.grid[axis] = static_cast<int32_t>(launch_.grid[axis]);
    info.block[axis] = static_cast<int32_t>(index % launch_.grid[axis]);
    index /= launch_.grid[axis];
  }
  char* stack_top = stacks_ + kStackBytes * launch_.threads * rank;
  for (Thread& thread : block.threads) {
    thread.stack_pointer = make_fibre(stack_top += kStackBytes, thread_body);
    thread.cluster = this;
    thread.block = &block;
    thread.warp = &block.warps[info.thread / kWarp];
    thread.lane = info.thread % kWarp;
    thread.info = info;
    thread.wgmmas = thread.wgmma_groups = thread.bulk_groups = 0;
    thread.awaits_cluster = false;
    thread.copies_landed = 0;
    thread.copies.clear();
    thread.stores.clear();
    ready_.push(thread);
    ++info.thread;
  }
}

void Cluster::thread_body() {
  Thread& thread = *running_thread;
  Cluster& cluster = *thread.cluster;
  cluster.launch_.entry(cluster.launch_.params, &thread.info);
  if (--thread.block->running == 0) {
    check(cluster, [&](Checker& checker) { checker.exit_block(*thread.block); });
    for (Thread& finished : thread.block->threads)
      if (!finished.stores.empty()) land_tma_stores(finished, finished.stores.size());
  }
  cluster.switch_from(thread);
}

std::optional<Failure> Cluster::run(int64_t first_block) {
  ready_ = {};
  barrier = {{}, 0, launch_.cluster_size * launch_.threads, "cluster barrier"};
  barrier_phase = 0;
  fault_.reset();
  for (int rank = 0; rank < launch_.cluster_size; ++rank) start_block(rank, first_block + rank);
  if (checker) checker->start();

  // Threads hand over to each other, and come back here only when none of them can run.
  while (!fault_ && !stop_->load(std::memory_order_relaxed)) {
    if ((running_thread = ready_.pop())) {
      tileir_switch_fibre(&scheduler_, running_thread->stack_pointer);
      continue;
    }
    int running = 0;
    for (const Block& block : blocks) running += block.running;
    if (running == 0) break;
    if (!land_awaited_copies(*this)) fault_ = describe_deadlock(*this);
  }
  return checker ? checker->verdict(fault_) : fault_;
}

void Cluster::abandon() {
  tileir_switch_fibre(&running_thread->stack_pointer, scheduler_);
  __builtin_unreachable();
}

void fault(const char* error, int site, const char* pattern, ...) {
  char message[400];  // not a std::string, because this frame is never unwound
  va_list values;
  va_start(values, pattern);
  std::vsnprintf(message, sizeof message, pattern, values);
  va_end(values);
  const ThreadInfo& info = running_thread->info;
  Cluster& cluster = *running_thread->cluster;
  cluster.fail({error,
                format("%s (thread %d of block (%d, %d, %d))", message, info.thread, info.block[0], info.block[1],
                       info.block[2]),
                site});
  cluster.abandon();
}

}  // namespace tileir::model

void tileir_stop(int32_t) { tileir::model::running_thread->cluster->abandon(); }
