#include "launch_checker.h"

#include <cinttypes>

namespace tileir::checker {

LaunchChecker::LaunchChecker(const Program& program, std::vector<NamedArray> arrays,
                             const std::array<int64_t, 3>& grid, const std::vector<int64_t>& status)
    : program(program), arrays_(std::move(arrays)), grid_(grid) {
  const int64_t words = reinterpret_cast<intptr_t>(status.data());
  status_ = {words, words + 8 * std::ssize(status), true, false};
  // Written arrays go first: a race is best named by the array that was written.
  std::ranges::stable_partition(arrays_, &NamedArray::written);
  for (const NamedArray& array : arrays_) {
    const auto [start, end] = array.span();
    const auto is_written_here = [&](const Region& r) { return r.writable && r.start < end && start < r.end; };
    regions_.push_back({start, end, array.written, array.written || std::ranges::any_of(regions_, is_written_here)});
  }
  regions_.push_back(status_);
}

const LaunchChecker::Region* LaunchChecker::find(int64_t address, int bytes, bool writing) const {
  for (const Region& region : regions_)
    if (address >= region.start && address <= region.end - bytes && (region.writable || !writing)) return &region;
  return nullptr;
}

std::string LaunchChecker::describe_address(int64_t address) const {
  const NamedArray* nearest = nullptr;
  for (const NamedArray& array : arrays_) {
    if (std::string text = array.describe(address); !text.empty()) return text;
    if (!nearest || std::abs(address - array.address) < std::abs(address - nearest->address)) nearest = &array;
  }
  if (!nearest) return format("address %#" PRIx64, address);
  return format("byte %" PRId64 " from the start of ", address - nearest->address) + nearest->name;
}

std::string LaunchChecker::describe_thread(uint32_t block, int thread) const {
  const Ints id{block % grid_[0], block / grid_[0] % grid_[1], block / grid_[0] / grid_[1]};
  return format("thread %d of block (%s)", thread, join(id).c_str());
}

std::string LaunchChecker::describe(const Access& access) const {
  static const char* const kActions[] = {
      "read by",
      "written by",
      "updated atomically by",
      "read by a TMA load from",
      "written by a TMA load from",
      "read by a TMA store from",
      "written by a TMA store from",
      "read by a cp.async from",
      "written by a cp.async from",
      "read by a wgmma from",
      "initialised by",
      "arrived on by",
      "awaited by",
  };
  return std::string(kActions[access.kind]) + " " + describe_thread(access.block, access.thread);
}

std::string LaunchChecker::line(int site) const {
  return site < std::ssize(program.lines) ? program.lines[site] : "an unknown line";
}

}  // namespace tileir::checker
