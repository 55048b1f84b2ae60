#include "clock.h"

#include <algorithm>
#include <utility>

namespace tileir::checker {
namespace {

constexpr int kWholeBlock = -1;

// The bits below the leading one spell a path from the root. The agent's come last, to keep a block's keys together.
uint64_t key_of(uint32_t block, int agent) { return (uint64_t(agent + 2) << 32) | block; }

bool covers(const Clock& clock, const Clock& other) {
  if (!other || clock == other) return true;
  return clock && clock->size() >= other->size() &&
         std::equal(other->begin(), other->end(), clock->begin(), std::less_equal<>());
}

}  // namespace

void raise(Epochs& epochs, int agent, Plane plane, Epoch epoch) {
  if (epochs.size() <= size_t(agent * kPlanes)) epochs.resize((agent + 1) * kPlanes);
  Epoch& known = epochs[agent * kPlanes + plane];
  known = std::max(known, epoch);
}

void merge(Epochs& epochs, const Clock& other) {
  if (!other) return;
  if (epochs.size() < other->size()) epochs.resize(other->size());
  std::transform(other->begin(), other->end(), epochs.begin(), epochs.begin(),
                 [](Epoch a, Epoch b) { return std::max(a, b); });
}

struct Releases::Node {
  Link children[2];
  Clock clock;  // a block's, or one thread's own epochs as agent 0
};

Releases::Releases(uint32_t block, const Clock& clock, int agent, const std::array<Epoch, kPlanes>& own)
    : root_(merged(path_to(key_of(block, kWholeBlock), {{}, clock}),
                   path_to(key_of(block, agent), {{}, std::make_shared<Epochs>(own.begin(), own.end())}))) {}

Releases::Link Releases::path_to(uint64_t key, Node leaf) {
  if (key == 1) return std::make_shared<Node>(std::move(leaf));
  Node node;
  node.children[key & 1] = path_to(key >> 1, std::move(leaf));
  return std::make_shared<Node>(std::move(node));
}

Releases::Link Releases::merged(const Link& a, const Link& b) {
  if (!b || a == b) return a;
  if (!a) return b;
  Node node{{merged(a->children[0], b->children[0]), merged(a->children[1], b->children[1])}, a->clock};
  if (covers(b->clock, a->clock)) {
    node.clock = b->clock;
  } else if (!covers(a->clock, b->clock)) {
    Epochs both = *a->clock;
    checker::merge(both, b->clock);
    node.clock = std::make_shared<Epochs>(std::move(both));
  }
  for (const Link& old : {b, a})
    if (old->clock == node.clock && std::ranges::equal(old->children, node.children)) return old;
  return std::make_shared<Node>(std::move(node));
}

const Releases::Node* Releases::find(uint64_t key) const {
  const Node* node = root_.get();
  for (; node && key != 1; key >>= 1) node = node->children[key & 1].get();
  return node;
}

Epoch Releases::epoch(uint32_t block, int agent, Plane plane) const {
  const Node *whole = find(key_of(block, kWholeBlock)), *own = find(key_of(block, agent));
  return std::max(whole ? epoch_in(whole->clock.get(), agent, plane) : 0,
                  own ? epoch_in(own->clock.get(), 0, plane) : 0);
}

void Gathering::add(const Knowledge& known) {
  if (known.local != all_.local) merge(epochs_, all_.local = known.local);
  all_.acquired.merge(known.acquired);
  all_.acquired_and_fenced.merge(known.acquired_and_fenced);
}

Knowledge Gathering::finish() {
  all_.local = std::make_shared<Epochs>(std::exchange(epochs_, {}));
  return std::exchange(all_, {});
}

template <typename Change>
Clock ClockAlgebra::derive(const Clock& clock, const Clock& other, int64_t tag, Change change) {
  const uint64_t bits = reinterpret_cast<uintptr_t>(clock.get()) + 3 * reinterpret_cast<uintptr_t>(other.get()) + tag;
  Memo& memo = memos_[(bits * 0x9E3779B97F4A7C15 >> 40) % memos_.size()];
  if (!memo.result || memo.clock != clock || memo.other != other || memo.tag != tag) {
    Epochs epochs = clock ? *clock : Epochs();
    change(epochs);
    memo = {clock, other, tag, std::make_shared<Epochs>(std::move(epochs))};
  }
  return memo.result;
}

Clock ClockAlgebra::joined(const Clock& clock, const Clock& other) {
  if (!other || clock == other) return clock;
  return derive(clock, other, 0, [&](Epochs& epochs) { merge(epochs, other); });
}

Clock ClockAlgebra::raised(const Clock& clock, int agent, Epoch epoch) {
  if (epoch_in(clock.get(), agent, kPlain) >= epoch) return clock;
  return derive(clock, nullptr, int64_t{agent} << 32 | epoch,
                [&](Epochs& epochs) { raise(epochs, agent, kPlain, epoch); });
}

Clock ClockAlgebra::fenced(const Clock& clock, bool global_too) {
  return derive(clock, nullptr, -1 - global_too, [&](Epochs& epochs) {
    for (size_t at = 0; at < epochs.size(); at += kPlanes) {
      epochs[at + kSharedFenced] = epochs[at];
      if (global_too) epochs[at + kGlobalFenced] = epochs[at];
    }
  });
}

}  // namespace tileir::checker
