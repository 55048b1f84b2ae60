// The CPU model of a Hopper GPU, as the launcher sees it.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "../failure.h"
#include "instructions.h"

namespace tileir::checker {
class Checker;
class LaunchChecker;
}  // namespace tileir::checker

namespace tileir::model {

using Entry = void (*)(const char* params, const ThreadInfo* info);

struct GridLaunch {
  Entry entry;
  const char* params;
  std::array<int64_t, 3> grid;
  int threads;
  int shared_bytes;
  int cluster_size;
  checker::LaunchChecker* checker;  // or null
};

// Runs every block and returns the fault of the lowest that has one. The calling thread only waits, and asks
// `interrupted` now and then whether to give up.
std::optional<Failure> run_grid(const GridLaunch& launch, const std::function<bool()>& interrupted);

// How many clusters run at once.
int host_threads();

// The addresses of the functions in instructions.h, by name.
std::map<std::string, uintptr_t> symbols();

}  // namespace tileir::model
