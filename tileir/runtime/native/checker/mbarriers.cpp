// mbarriers. A wait names its phase only by parity, so the order of phases is checked as well as what they publish.
#include "checker.h"

namespace tileir::checker {

void Checker::initialise(const Thread& thread, int site, uint32_t address) {
  MbarrierState& barrier = state(*thread.block).mbarriers[address];
  const Access access = make_access(thread, site, kInitialise);
  for (const auto* uses : {&barrier.arrivals, &barrier.waits})
    for (const auto& [agent, use] : *uses)
      if (!knows(state(thread), use)) report_shared_race(thread, access, use, address);
  agent_in(barrier.agent);
  barrier.ended_before_initialisation = barrier.ended;
  barrier.initialisation = access;
  barrier.fenced_at = 0;
  barrier.arriving = {};
  barrier.last_phase = {};
  barrier.waits.clear();
}

void Checker::fence_initialisations(const Thread& thread) {
  ThreadState& self = state(thread);
  for (auto& [address, barrier] : state(*thread.block).mbarriers)
    if (barrier.initialisation.agent == self.agent && !barrier.fenced_at) barrier.fenced_at = self.own[kPlain];
  ++self.own[kPlain];
}

Checker::MbarrierState& Checker::use_mbarrier(const Thread& thread, const Access& use, const Block& owner,
                                              uint32_t address) {
  const ThreadState& self = state(thread);
  MbarrierState& barrier = state(owner).mbarriers[address];
  const auto report = [&](const char* remedy) {
    report_race(describe_shared(thread, address), use, barrier.initialisation, remedy);
  };
  if (!knows(self, barrier.initialisation)) report("A barrier must come between them.");
  if (use.kind == kTmaLoadWrite || &owner != thread.block) {
    Access fence = barrier.initialisation;
    fence.epoch = barrier.fenced_at;
    if (!(barrier.fenced_at && knows(self, fence)) && !knows(self, barrier.initialisation, kSharedFenced))
      report("fence.mbarrier_init must come between them.");
  }
  const Epoch needed = barrier.ended - (use.kind == kWait);
  if (needed > barrier.ended_before_initialisation && epoch_in(self.known.local.get(), barrier.agent, kPlain) < needed)
    throw Failure{"RaceError",
                  describe_shared(thread, address) + " is " + launch_.describe(use) +
                      format(" for phase %d, and nothing makes the phase before end first",
                             needed - barrier.ended_before_initialisation),
                  use.site};
  return barrier;
}

void Checker::arrive(const Thread& thread, int site, const Block& owner, uint32_t address) {
  const Access access = make_access(thread, site, kArrive);
  MbarrierState& barrier = use_mbarrier(thread, access, owner, address);
  barrier.arrivals[access.agent] = access;
  if (&owner != thread.block) state(owner).visitors[access.agent] = {access, address};
  publish(thread, barrier.arriving);
}

void Checker::end_phase(const Block& owner, const Mbarrier& ending) {
  MbarrierState& barrier = state(owner).mbarriers[ending.address];
  const auto report = [&](const std::string& problem, int site) {
    found_race_ = true;
    const std::string phase = format("phase %u of ", ending.phase) + describe_shared(owner.threads[0], ending.address);
    throw Failure{"RaceError", phase + " may end " + problem, site};
  };
  if (!ending.in_flight.empty())
    report("before it is " + launch_.describe(barrier.last_load) + ". It expects too few bytes or arrivals.",
           barrier.last_load.site);
  barrier.arriving.raise(barrier.agent, kPlain, ++barrier.ended);
  barrier.last_phase = barrier.arriving.finish();
  for (const auto& [agent, wait] : barrier.waits)
    if (epoch_in(barrier.last_phase.local.get(), agent, kPlain) < wait.epoch)
      report("before the phase before it is " + launch_.describe(wait) + ", which would then miss both", wait.site);
}

void Checker::finish_wait(const Thread& thread, int site, uint32_t address) {
  const Access access = make_access(thread, site, kWait);
  MbarrierState& barrier = use_mbarrier(thread, access, *thread.block, address);
  barrier.waits[access.agent] = access;
  learn(thread, barrier.last_phase);
}

}  // namespace tileir::checker
