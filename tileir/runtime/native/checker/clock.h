// Vector clocks: which accesses are known to have happened before now.
//
// An *agent* is a thread or an asynchronous engine, and counts its *epochs* from 1. Clocks are immutable, so the
// threads that leave a barrier share one, and most operations compare pointers.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

namespace tileir::checker {

// A clock has three epochs an agent: the last known, and the last that a proxy fence has shown to TMA and wgmma.
enum Plane { kPlain, kSharedFenced, kGlobalFenced, kPlanes };

using Epoch = int32_t;
using Epochs = std::vector<Epoch>;  // indexed by `agent * kPlanes + plane`; what is missing is 0
using Clock = std::shared_ptr<const Epochs>;

inline Epoch epoch_in(const Epochs* epochs, int agent, Plane plane) {
  const size_t index = agent * kPlanes + plane;
  return epochs && index < epochs->size() ? (*epochs)[index] : 0;
}

void raise(Epochs& epochs, int agent, Plane plane, Epoch epoch);
void merge(Epochs& epochs, const Clock& other);

// The clocks that blocks have released through atomics. It is a persistent trie, so a chain of n blocks that each
// acquire the one before takes n log n.
class Releases {
 public:
  Releases() = default;
  // What one thread of `block` knows: a clock, and its own epochs.
  Releases(uint32_t block, const Clock& clock, int agent, const std::array<Epoch, kPlanes>& own);

  bool empty() const { return !root_; }
  void merge(const Releases& other) { root_ = merged(root_, other.root_); }
  Epoch epoch(uint32_t block, int agent, Plane plane) const;

 private:
  struct Node;
  using Link = std::shared_ptr<const Node>;

  static Link path_to(uint64_t key, Node leaf);
  static Link merged(const Link& a, const Link& b);
  const Node* find(uint64_t key) const;

  Link root_;
};

struct Knowledge {
  Clock local;  // of the agents of this cluster
  Releases acquired, acquired_and_fenced;
};

// Collects what the threads that arrive at a barrier know.
class Gathering {
 public:
  void add(const Knowledge& known);
  void raise(int agent, Plane plane, Epoch epoch) { checker::raise(epochs_, agent, plane, epoch); }
  // Also starts afresh.
  Knowledge finish();

 private:
  Epochs epochs_;
  Knowledge all_;  // `local` is the last clock added
};

// Derives clocks, and remembers recent results: threads that share a clock and do the same go on sharing one.
class ClockAlgebra {
 public:
  Clock joined(const Clock& clock, const Clock& other);
  Clock raised(const Clock& clock, int agent, Epoch epoch);
  Clock fenced(const Clock& clock, bool global_too);

 private:
  struct Memo {
    Clock clock, other;
    int64_t tag = 0;
    Clock result;
  };

  template <typename Change>
  Clock derive(const Clock& clock, const Clock& other, int64_t tag, Change change);

  std::array<Memo, 128> memos_;
};

}  // namespace tileir::checker
