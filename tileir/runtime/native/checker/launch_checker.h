// What the checker knows of a whole launch: its arrays, and the accesses to them from every host thread.
#pragma once

#include "../failure.h"
#include "places.h"
#include "shadow.h"

namespace tileir::checker {

// What the compiler says of a kernel.
struct Program {
  std::vector<std::string> lines;  // by site, as `file:line`
  std::vector<SharedBuffer> buffers;
};

class LaunchChecker {
 public:
  struct Region {
    int64_t start, end;
    bool writable;
    bool may_race;  // something that the kernel can write lies in it
  };

  LaunchChecker(const Program& program, std::vector<NamedArray> arrays, const std::array<int64_t, 3>& grid,
                const std::vector<int64_t>& status);

  // An array that holds all these bytes, or null.
  const Region* find(int64_t address, int bytes, bool writing) const;
  bool is_status(int64_t address) const { return address >= status_.start && address < status_.end; }

  uint32_t block_number(int64_t x, int64_t y, int64_t z) const { return (z * grid_[1] + y) * grid_[0] + x; }
  std::string describe_address(int64_t address) const;
  // As `thread 3 of block (1, 0, 0)`.
  std::string describe_thread(uint32_t block, int thread) const;
  // What the access does to "it", and who did it.
  std::string describe(const Access& access) const;
  std::string line(int site) const;

  const Program& program;
  GlobalShadow shadow;

  // Held across each atomic, so that its releases stay in step with its value.
  std::mutex atomics;
  std::unordered_map<int64_t, Releases> released_at;
  std::string first_to_report;  // the thread that wrote the launch's status

 private:
  std::vector<NamedArray> arrays_;
  std::vector<Region> regions_;
  std::array<int64_t, 3> grid_;
  Region status_;
};

}  // namespace tileir::checker
