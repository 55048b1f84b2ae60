// Spreads the clusters of a grid over host threads.
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <ctime>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>

#include "../checker/checker.h"

namespace tileir::model {
namespace {

constexpr std::chrono::milliseconds kInterruptInterval{20};
// After a fault the other blocks go on, since one of them may report its cause. They may also wait for the faulty one
// for ever, so each host thread gets only this much more. It is CPU time, which a busy machine does not shorten.
constexpr std::clock_t kTimeAfterFault = CLOCKS_PER_SEC / 2;

// Idle clusters keep their stacks, so that the next launch takes no page faults.
class ClusterPool {
 public:
  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

  std::unique_ptr<Cluster> take() {
    std::lock_guard lock(mutex_);
    if (idle_.empty()) return std::make_unique<Cluster>();
    std::unique_ptr<Cluster> cluster = std::move(idle_.back());
    idle_.pop_back();
    return cluster;
  }

  void give_back(std::unique_ptr<Cluster> cluster) {
    std::lock_guard lock(mutex_);
    if (std::ssize(idle_) < host_threads()) idle_.push_back(std::move(cluster));
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Cluster>> idle_;
};

// Never destroyed: a daemon thread may still be launching when the process exits.
ClusterPool& pool = *new ClusterPool;
// A child must not inherit the pool locked by a thread that it does not have.
const int fork_handlers = pthread_atfork([] { pool.lock(); }, [] { pool.unlock(); }, [] { pool.unlock(); });

// Host threads live for one launch, so that a forked child needs nothing rebuilt.
class GridRun {
 public:
  explicit GridRun(const GridLaunch& launch)
      : launch_(launch), blocks_(launch.grid[0] * launch.grid[1] * launch.grid[2]) {}

  std::optional<Failure> run(const std::function<bool()>& interrupted) {
    const size_t wanted = std::min<int64_t>(host_threads(), blocks_ / launch_.cluster_size);
    std::vector<std::thread> workers;
    workers.reserve(wanted);
    try {
      while (workers.size() < wanted) workers.emplace_back([this] { work(); });
    } catch (const std::system_error& error) {
      if (workers.empty()) refuse_launch("the CPU model cannot start a thread: %s", error.what());
    }
    while (!finishes_soon(workers.size()))
      if (!stop_ && (has_run_on_enough(workers.size()) || interrupted())) stop_ = true;
    for (std::thread& worker : workers) worker.join();
    return fault_;
  }

 private:
  bool finishes_soon(size_t workers) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, kInterruptInterval, [&] { return finished_ == workers; });
  }

  bool has_run_on_enough(size_t workers) {
    std::lock_guard lock(mutex_);
    return fault_ && std::clock() - faulted_at_ > kTimeAfterFault * static_cast<std::clock_t>(workers);
  }

  // The lowest block's fault is kept, whichever host thread is the quicker.
  void note(int64_t block, Failure fault) {
    std::lock_guard lock(mutex_);
    if (!fault_) faulted_at_ = std::clock();
    if (fault_ && faulty_block_ <= block) return;
    fault_ = std::move(fault);
    faulty_block_ = block;
  }

  // Whether a fault ended it. That leaves the checker's state half made, so the next blocks need a new one.
  bool run_until_fault() {
    std::unique_ptr<Cluster> cluster = pool.take();
    cluster->configure(launch_, stop_);
    const auto checker = launch_.checker ? std::make_unique<Checker>(*launch_.checker, *cluster) : nullptr;
    cluster->checker = checker.get();
    std::optional<Failure> fault;
    int64_t first = 0;
    while (!fault && !stop_ && (first = next_block_.fetch_add(launch_.cluster_size)) < blocks_)
      fault = cluster->run(first);
    pool.give_back(std::move(cluster));
    if (!fault || stop_) return false;
    note(first, std::move(*fault));
    return true;
  }

  void work() {
    std::fesetenv(FE_DFL_ENV);  // some libraries leave flush-to-zero on in the thread that we inherit from
    try {
      while (run_until_fault()) continue;
    } catch (const Failure& failure) {
      note(blocks_, failure);
    } catch (const std::bad_alloc&) {
      note(blocks_, {"LaunchError", "the CPU model ran out of memory"});
    }
    std::lock_guard lock(mutex_);
    ++finished_;
    changed_.notify_one();
  }

  const GridLaunch& launch_;
  const int64_t blocks_;
  alignas(64) std::atomic<bool> stop_ = false;  // read at every switch, so it has a cache line to itself
  alignas(64) std::atomic<int64_t> next_block_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t finished_ = 0;
  std::optional<Failure> fault_;
  int64_t faulty_block_ = 0;
  std::clock_t faulted_at_ = 0;
};

}  // namespace

int host_threads() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1u, std::thread::hardware_concurrency());
}

std::optional<Failure> run_grid(const GridLaunch& launch, const std::function<bool()>& interrupted) {
  if (launch.threads < kWarp || launch.threads > 1024 || launch.threads % kWarp)
    refuse_launch("a block has %d threads, and must have a multiple of 32 up to 1024", launch.threads);
  if (launch.shared_bytes < 0 || launch.shared_bytes > 227 * 1024)
    refuse_launch("a block needs %d bytes of shared memory, and Hopper has %d", launch.shared_bytes, 227 * 1024);
  if (launch.cluster_size < 1 || launch.cluster_size > 8)
    refuse_launch("a cluster has %d blocks, and must have 1 to 8", launch.cluster_size);
  std::optional<Failure> fault = GridRun(launch).run(interrupted);
  std::fflush(stdout);  // kernels print through the C library
  return fault;
}

}  // namespace tileir::model
