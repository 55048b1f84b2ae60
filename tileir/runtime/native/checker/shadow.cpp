#include "shadow.h"

#include <tuple>

namespace tileir::checker {
namespace {

// Of two accesses that agree in this, whatever comes after the later also comes after the earlier.
auto identity(const Access& access) { return std::tuple(access.block, access.agent, access.bytes, Kind(access.kind)); }

}  // namespace

// The write comes after all earlier accesses to its bytes, so it stands for them from now on.
void Cell::add_write(const Access& access) {
  size_t kept = 0, writes = 0;
  for (size_t i = 0; i < accesses_.size(); ++i) {
    if (!(accesses_[i].bytes &= ~access.bytes)) continue;
    writes += i < writes_;
    accesses_[kept++] = accesses_[i];
  }
  accesses_.resize(kept);
  accesses_.insert(accesses_.begin() + writes, access);
  writes_ = writes + 1;
  read_bytes_ &= ~access.bytes;
  atomic_bytes_ &= ~access.bytes;
}

void Cell::add_other(const Access& access) {
  (access.kind == kAtomic ? atomic_bytes_ : read_bytes_) |= access.bytes;
  if (accesses_.size() > writes_ && identity(accesses_.back()) == identity(access)) {
    accesses_.back() = access;
    return;
  }
  if (accesses_.size() >= 32 && accesses_.size() == accesses_.capacity()) drop_superseded();
  accesses_.push_back(access);
}

void Cell::drop_superseded() {
  const auto first = accesses_.begin() + writes_;
  std::sort(first, accesses_.end(), [](const Access& a, const Access& b) {
    return std::pair(identity(a), b.epoch) < std::pair(identity(b), a.epoch);
  });
  const auto same = [](const Access& a, const Access& b) { return identity(a) == identity(b); };
  accesses_.erase(std::unique(first, accesses_.end(), same), accesses_.end());
  accesses_.reserve(2 * accesses_.size());  // or the next access would sort again
}

}  // namespace tileir::checker
