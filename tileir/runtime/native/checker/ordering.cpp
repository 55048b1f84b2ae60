// Barriers and fences: how what one thread knows reaches the others.
#include "checker.h"

namespace tileir::checker {

void Checker::publish(const Thread& thread, Gathering& gathering) {
  ThreadState& self = state(thread);
  gathering.add(self.known);
  for (Plane plane : {kPlain, kSharedFenced, kGlobalFenced}) gathering.raise(self.agent, plane, self.own[plane]);
  ++self.own[kPlain];
}

void Checker::learn(const Thread& thread, const Knowledge& knowledge) {
  Knowledge& known = state(thread).known;
  known.local = clocks_.joined(known.local, knowledge.local);
  known.acquired.merge(knowledge.acquired);
  known.acquired_and_fenced.merge(knowledge.acquired_and_fenced);
}

void Checker::learn(const Thread& thread, int agent, Epoch epoch) {
  state(thread).known.local = clocks_.raised(state(thread).known.local, agent, epoch);
}

void Checker::synchronise(const Thread& last, const model::Queue& others) {
  Gathering gathering;
  publish(last, gathering);
  for (const Thread* other = others.front(); other; other = other->next) publish(*other, gathering);
  const Knowledge all = gathering.finish();
  state(last).known = all;
  for (const Thread* other = others.front(); other; other = other->next) state(*other).known = all;
}

void Checker::arrive_at_cluster(const Thread& thread, bool is_last) {
  publish(thread, at_cluster_barrier_);
  if (is_last) after_cluster_barrier_ = at_cluster_barrier_.finish();
}

void Checker::leave_cluster_barrier(const Thread& thread) { learn(thread, after_cluster_barrier_); }

void Checker::fence(const Thread& thread) {
  ThreadState& self = state(thread);
  self.known.acquired.merge(self.seen);
  self.at_fence = {self.known, self.own};
  ++self.own[kPlain];
}

// The fence may stand anywhere between a write and the engine that follows it, in the writer or in a later thread.
void Checker::fence_proxy(const Thread& thread, bool global_too) {
  ThreadState& self = state(thread);
  self.known.local = clocks_.fenced(self.known.local, global_too);
  self.own[kSharedFenced] = self.own[kPlain];
  if (global_too) {
    self.own[kGlobalFenced] = self.own[kPlain];
    self.known.acquired_and_fenced = self.known.acquired;
  }
  ++self.own[kPlain];
}

}  // namespace tileir::checker
