// The checker of one cluster. The model and the instrumented kernel tell it what happens, and it throws a `Failure`
// at the first access that nothing orders after an earlier, conflicting one.
#pragma once

#include <map>
#include <optional>

#include "../model/machine.h"
#include "launch_checker.h"

namespace tileir::checker {

using model::Block;
using model::Mbarrier;
using model::Thread;
using model::TmaBox;

class Checker {
 public:
  Checker(LaunchChecker& launch, model::Cluster& cluster) : launch_(launch), cluster_(cluster) {}

  // lifetimes.cpp
  void start();
  void enter_block(const Thread& thread, int64_t x, int64_t y, int64_t z);
  void allocate(const Thread& thread, int buffer);
  void count_stage(const Thread& thread, int site, int64_t ring, bool is_received);
  void exit_block(const Block& block);
  // What to report of a run that ended with `fault`, or with none.
  std::optional<Failure> verdict(std::optional<Failure> fault);
  std::string describe_shared(const Thread& thread, uint32_t address) const;

  // accesses.cpp
  void access_shared(const Thread& thread, int site, const char* pointer, int bytes, int align, Kind kind);
  void access_global(const Thread& thread, int site, const char* pointer, int bytes, int align, Kind kind);
  void begin_atomic(const Thread& thread, int site, const char* pointer, int bytes);
  void end_atomic() { launch_.atomics.unlock(); }

  // ordering.cpp
  void synchronise(const Thread& last, const model::Queue& others);
  void arrive_at_cluster(const Thread& thread, bool is_last);
  void leave_cluster_barrier(const Thread& thread);
  void fence(const Thread& thread);
  void fence_proxy(const Thread& thread, bool global_too);

  // mbarriers.cpp
  void initialise(const Thread& thread, int site, uint32_t address);
  void fence_initialisations(const Thread& thread);
  void arrive(const Thread& thread, int site, const Block& owner, uint32_t address);
  void end_phase(const Block& owner, const Mbarrier& barrier);
  void finish_wait(const Thread& thread, int site, uint32_t address);

  // copies.cpp
  void tma_load(const Thread& thread, int site, const Block& owner, const TmaBox& box, uint32_t mbarrier);
  void tma_store(const Thread& thread, int site, const TmaBox& box);
  void await_stores(const Thread& thread, int pending, bool read_only);
  void cp_async(const Thread& thread, int site, uint32_t address, const char* source, int bytes, int source_bytes);
  void cp_async_arrive(const Thread& thread, int site, uint32_t mbarrier);
  void await_cp_asyncs(const Thread& thread);

  // products.cpp
  void access_registers(const Thread& thread, int site, const char* start, int bytes);
  void wgmma_fence(const Thread& thread);
  void wgmma(const Thread& thread, int site, const model::WgmmaShape& shape, const void* accumulator,
             const void* a_registers);
  void await_wgmmas(const Thread& thread, int pending);

 private:
  // An access, and its shared address.
  using Placed = std::pair<Access, uint32_t>;

  struct Allocation {
    const SharedBuffer* buffer;
    uint32_t number;  // the same in every thread that makes it
  };

  struct RegisterAccess {
    const void *start, *end;
    int site;
    bool covers(const void* address) const { return address >= start && address < end; }
  };

  // An accumulator or a first operand, until the wait for its group.
  struct RegistersInUse {
    const void* start;
    uint32_t group;
    int site;
  };

  struct ThreadState {
    int agent;
    uint32_t block;
    Knowledge known;
    std::array<Epoch, kPlanes> own{1, 0, 0};
    std::vector<Allocation> allocations;  // the newest last
    uint32_t allocations_made = 0;

    // A fence releases through the atomics after it, and acquires what those before it have seen.
    std::optional<std::pair<Knowledge, std::array<Epoch, kPlanes>>> at_fence;
    Releases released, seen;

    // Agents, made when first needed.
    int store_reads = 0, store_writes = 0, cp_asyncs = 0;
    Epoch cp_async_epoch = 1;

    bool has_wgmma_fence = false;
    std::vector<RegisterAccess> unfenced_registers;
    std::vector<RegistersInUse> registers_in_use;
  };

  struct MbarrierState {
    int agent = 0;  // its epoch is the number of phases that have ended
    Epoch ended = 0, ended_before_initialisation = 0;
    Access initialisation;
    Epoch fenced_at = 0;  // the epoch of the initialising thread's next fence.mbarrier_init
    Access last_load;
    Gathering arriving;
    Knowledge last_phase;
    std::unordered_map<int, Access> arrivals, waits;  // the last of each thread
  };

  // The writes that one wgmma reads, which every thread that issues it must come after.
  struct Operands {
    std::vector<Placed> writes;
    Clock last_checked;
  };

  struct WarpgroupState {
    int agent = 0;
    std::unordered_map<uint32_t, Operands> in_flight;  // by the wgmma's number
  };

  struct SharedCell {
    Cell cell;
    uint32_t allocation = 0;
    uint16_t written = 0;  // the bytes that have been, since that allocation
  };

  // How often one of the grid's blocks has used one ring.
  struct RingUse {
    std::map<int, int> fills, receipts;  // by thread
    int site = 0;                        // of the last fill
  };

  struct BlockState {
    std::vector<ThreadState> threads;
    std::vector<WarpgroupState> warpgroups;
    std::vector<SharedCell> cells;
    std::unordered_map<uint32_t, MbarrierState> mbarriers;
    std::map<std::pair<uint32_t, int64_t>, RingUse> rings;  // by the grid's block, and the ring's offset
    std::unordered_map<int, Placed> visitors;  // by agent, the last access from an engine or another block
  };

  BlockState& state(const Block& block) { return blocks_[&block - cluster_.blocks.data()]; }
  ThreadState& state(const Thread& thread) { return blocks_[thread.info.cluster_rank].threads[thread.info.thread]; }
  int agent_in(int& slot) { return slot ? slot : slot = agents_++; }

  // lifetimes.cpp
  Allocation allocation_at(const Thread& thread, uint32_t address) const;
  void check_visitors(const Block& block);
  void check_rings(const Block& block);

  // accesses.cpp
  Access make_access(const Thread& thread, int site, Kind kind);
  Access make_access(const Thread& thread, int site, Kind kind, int agent, Epoch epoch);
  static bool knows(const ThreadState& self, const Access& earlier, Plane plane = kPlain);
  static bool knows_global(const ThreadState& self, const Access& earlier, Plane plane);
  void record_shared(const Thread& thread, const Block& owner, Access access, uint32_t address, int bytes);
  void record_global(const Thread& thread, Access access, const char* pointer, int bytes);
  SharedCell& cell_at(const Block& owner, uint32_t address) { return state(owner).cells[address / kCellBytes]; }
  static uint16_t unwritten(const SharedCell& cell, const Allocation& allocation, uint16_t bytes);
  void suspect_unwritten(const Thread& thread, const Access& access, uint32_t address);
  [[noreturn]] void report_shared_race(const Thread& thread, const Access& later, const Access& earlier,
                                       uint32_t address);
  [[noreturn]] void report_race(const std::string& place, const Access& later, const Access& earlier,
                                const char* remedy) const;

  // ordering.cpp
  void publish(const Thread& thread, Gathering& gathering);
  void learn(const Thread& thread, const Knowledge& knowledge);
  void learn(const Thread& thread, int agent, Epoch epoch);

  // mbarriers.cpp
  MbarrierState& use_mbarrier(const Thread& thread, const Access& use, const Block& owner, uint32_t address);

  // products.cpp
  void lend_registers(const Thread& thread, int site, const void* start);
  void read_operand(const Thread& thread, const Access& access, uint64_t descriptor, int rows, bool transposed,
                    Operands& operands);

  LaunchChecker& launch_;
  model::Cluster& cluster_;
  std::vector<BlockState> blocks_;
  int agents_ = 0;
  ClockAlgebra clocks_;
  Gathering at_cluster_barrier_;
  Knowledge after_cluster_barrier_;
  std::optional<Failure> unwritten_read_;
  bool found_race_ = false;
};

// Calls `tell(checker)` if the launch is checked. Nothing may unwind through a kernel, so a report ends here.
template <typename Tell>
inline void check(model::Cluster& cluster, Tell tell) {
  if (!cluster.checker) [[likely]]
    return;
  if (!model::running_thread) return tell(*cluster.checker);
  try {
    return tell(*cluster.checker);
  } catch (Failure& failure) {
    cluster.fail(std::move(failure));
  } catch (const std::bad_alloc&) {
    cluster.fail({"LaunchError", "out of memory"});
  }
  cluster.abandon();
}

}  // namespace tileir::checker

namespace tileir::model {
using checker::check;
using checker::Checker;
}  // namespace tileir::model
