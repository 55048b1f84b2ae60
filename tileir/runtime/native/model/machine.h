// The state of one cluster: its blocks, their warps and threads, and the work that they have in flight.
#pragma once

#include <atomic>
#include <cstring>
#include <deque>
#include <variant>
#include <vector>

#include "../tensor_map.h"
#include "fibre.h"
#include "model.h"

namespace tileir::model {

constexpr int kWarp = 32;
constexpr int kWarpgroup = 128;
constexpr int kNamedBarriers = 16;
constexpr uint32_t kWindowBytes = 1 << 18;
constexpr uint32_t kSharedStart = 1024;  // the chip keeps a block's first KiB for itself

struct Thread;
struct Block;
class Cluster;

// Threads in a line, linked through `Thread::next`. A thread is in at most one.
class Queue {
 public:
  bool empty() const { return !head_; }
  Thread* front() const { return head_; }
  inline void push(Thread& thread);
  inline Thread* pop();
  inline void take_to_front(Queue& other);

 private:
  Thread* head_ = nullptr;
  Thread* tail_ = nullptr;
};

// A place where a fixed number of threads meet.
struct Rendezvous {
  Queue waiting;
  int arrived = 0;
  int expected = 0;
  const char* instruction = nullptr;
};

struct Warp {
  Rendezvous meeting;
  uint32_t shuffles = 0;
  int32_t shuffled[2][kWarp];  // two, because a lane may post its next value before the others read this one
  char* matrix_rows[kWarp];
  int32_t* matrix_registers[kWarp];
};

enum WgmmaType : int32_t { kF16, kBf16, kTf32, kE4m3, kE5m2, kS8, kU8 };

// The operands of a wgmma that every thread of the warpgroup gives alike.
struct WgmmaShape {
  uint64_t desc_a, desc_b;
  int32_t n, type;
  bool a_in_registers, transpose_a, transpose_b, accumulate;
  bool operator==(const WgmmaShape&) const = default;
};

struct Wgmma {
  // Leaves the arrays unset: each thread fills its own entry.
  Wgmma(const WgmmaShape& shape, uint32_t group) : shape(shape), group(group) {}

  WgmmaShape shape;
  uint32_t group;
  bool done = false;
  void* accumulators[kWarpgroup];
  int32_t a_registers[kWarpgroup][4];
};

struct Warpgroup {
  Rendezvous meeting;
  std::vector<Wgmma> in_flight;
  uint32_t retired = 0;  // how many wgmmas came before `in_flight[0]`
};

// A box of a tensor map, and the shared address of its other end.
struct TmaBox {
  const TensorMap* map;
  uint32_t address;
  int32_t corner[kTensorMapRank];
  int32_t tap[kTensorMapRank] = {};  // im2col adds it to each place of the filter's corner
};

struct TmaStore {
  TmaBox box;
  uint32_t group;
  std::vector<char> data;  // empty until the store has read shared memory
};

struct CpAsync {
  char* dst;
  const char* src;
  int32_t bytes, src_bytes;
};

// An arrival that follows the first `copies` cp.asyncs of a thread.
struct CpAsyncArrival {
  Thread* thread;
  uint64_t copies;
};

struct Mbarrier {
  uint32_t address = 0;
  int32_t expected = 0, pending = 0;
  int64_t bytes = 0;
  uint32_t phase = 0;
  Queue waiting;
  std::deque<std::variant<TmaBox, CpAsyncArrival>> in_flight;
};

struct Thread {
  void* stack_pointer;
  Thread* next;
  Cluster* cluster;
  Block* block;
  Warp* warp;
  int32_t lane;
  int32_t site;  // of the last instruction that could wait
  ThreadInfo info;
  uint32_t wgmmas, wgmma_groups, bulk_groups;
  bool awaits_cluster;     // it has arrived at the cluster barrier, and not yet waited
  uint32_t cluster_phase;  // in which it did
  uint64_t copies_landed;
  std::vector<CpAsync> copies;
  std::vector<TmaStore> stores;
};

struct Block {
  char* window;  // shared address 0
  uint32_t shared_end;
  int running;
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  std::vector<Warpgroup> warpgroups;
  std::deque<Mbarrier> mbarriers;
  Rendezvous barriers[kNamedBarriers];
};

// Runs clusters one after another on the calling host thread, a fibre to each GPU thread.
class Cluster {
 public:
  void configure(const GridLaunch& launch, const std::atomic<bool>& stop);
  // Runs the cluster whose first block is the `first_block`th of the grid.
  std::optional<Failure> run(int64_t first_block);

  // Runs other threads until `wake` has been called on `queue`.
  inline void wait_in(Queue& queue, Thread& thread);
  // The woken go first, so that a warp runs on while its stacks are in the cache.
  void wake(Queue& queue) { ready_.take_to_front(queue); }
  void fail(Failure failure) { fault_ = std::move(failure); }
  // Abandons every fibre: kernels have no unwind tables.
  [[noreturn]] void abandon();

  std::vector<Block> blocks;
  Rendezvous barrier;
  uint32_t barrier_phase;
  checker::Checker* checker = nullptr;

 private:
  static void thread_body();
  void start_block(int rank, int64_t index);
  inline void switch_from(Thread& thread);

  GridLaunch launch_;
  const std::atomic<bool>* stop_;
  Reservation stack_memory_, shared_memory_;
  char* stacks_;
  Queue ready_;
  void* scheduler_;
  std::optional<Failure> fault_;
};

inline thread_local Thread* running_thread = nullptr;

// scheduler.cpp
[[noreturn, gnu::format(printf, 3, 4)]] void fault(const char* error, int site, const char* pattern, ...);

// barriers.cpp. A meeting that also orders the threads' accesses to memory.
void synchronise(Rendezvous& place, Thread& thread, int site, const char* instruction, int expected);

// shared_memory.cpp
void poison(char* start, size_t bytes);
[[noreturn]] void fault_shared_access(const Block& block, int site, const char* instruction, int64_t address,
                                      int64_t bytes, int align);

// mbarrier.cpp
Mbarrier& find_mbarrier(Block& block, int site, uint32_t address);
Block& find_peer(Thread& thread, int site, int rank);
// Lands the copies of one awaited mbarrier until its phase ends. False if none has any in flight.
bool land_awaited_copies(Cluster& cluster);

// tma.cpp
int64_t land_tma_load(Block& block, const TmaBox& box);
void land_tma_stores(Thread& thread, size_t count);

// cp_async.cpp
void land_cp_asyncs(Thread& thread, uint64_t copies);

// wgmma_product.cpp
void execute_wgmmas(const Block& block, Wgmma* first, Wgmma* last);

// deadlock.cpp
Failure describe_deadlock(const Cluster& cluster);

inline void check_shared(const Block& block, int site, const char* instruction, int64_t address, int64_t bytes,
                         int align) {
  if (address < kSharedStart || address + bytes > block.shared_end || address & (align - 1)) [[unlikely]]
    fault_shared_access(block, site, instruction, address, bytes, align);
}

inline uint32_t shared_address(const Block& block, int site, const char* instruction, const char* pointer,
                               int64_t bytes, int align) {
  const int64_t address = reinterpret_cast<intptr_t>(pointer) - reinterpret_cast<intptr_t>(block.window);
  check_shared(block, site, instruction, address, bytes, align);
  return static_cast<uint32_t>(address);
}

// TMA and wgmma both XOR address bits 7 and up into bits 4 and up, over rows of `width` bytes (0 for no swizzle).
inline uint32_t swizzled(uint32_t address, uint32_t width) {
  return width ? address ^ ((address >> 3) & (width - 16)) : address;
}

inline void Queue::push(Thread& thread) {
  thread.next = nullptr;
  (head_ ? tail_->next : head_) = &thread;
  tail_ = &thread;
}

inline Thread* Queue::pop() {
  Thread* thread = head_;
  if (thread) head_ = thread->next;
  return thread;
}

inline void Queue::take_to_front(Queue& other) {
  if (other.empty()) return;
  other.tail_->next = head_;
  if (!head_) tail_ = other.tail_;
  head_ = other.head_;
  other.head_ = nullptr;
}

inline void Cluster::switch_from(Thread& thread) {
  Thread* next = stop_->load(std::memory_order_relaxed) ? nullptr : ready_.pop();
  running_thread = next;
  tileir_switch_fibre(&thread.stack_pointer, next ? next->stack_pointer : scheduler_);
}

inline void Cluster::wait_in(Queue& queue, Thread& thread) {
  queue.push(thread);
  switch_from(thread);
}

// Waits until `expected` threads have come. The last one runs `finish` before any of them goes on.
template <typename Finish>
inline void meet(Rendezvous& place, Thread& thread, int site, const char* instruction, int expected, Finish finish) {
  thread.site = site;
  if (place.arrived++ == 0) {
    place.instruction = instruction;
    place.expected = expected;
  } else if (place.instruction != instruction || place.expected != expected) [[unlikely]] {
    fault("DeadlockError", site, "thread %d is at a %s of %d threads, while others wait there in a %s of %d",
          thread.info.thread, instruction, expected, place.instruction, place.expected);
  }
  if (place.arrived < expected) return thread.cluster->wait_in(place.waiting, thread);
  place.arrived = 0;
  finish();
  thread.cluster->wake(place.waiting);
}

}  // namespace tileir::model
