#include "device_tables.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <list>
#include <map>

namespace tileir {
namespace {

constexpr size_t kLeastBytes = 4096;
constexpr size_t kBuffersOfOneSize = 32;  // so the host can run this many launches with new tables ahead of the card

struct Buffer {
  void* pinned = nullptr;
  uint64_t device = 0;
  size_t bytes = 0;  // of the tables that it holds
  // The last launch that read it: its stream, and an event after it.
  cuda::Handle stream = nullptr, used = nullptr;

  explicit Buffer(size_t capacity) {
    cuda::check(cuda::driver().allocate(&device, capacity), "allocate the table of a list of arrays");
    cuda::check(cuda::driver().allocate_pinned(&pinned, capacity, 0), "allocate the table of a list of arrays");
    cuda::check(cuda::driver().create_event(&used, cuda::kEventWithoutTiming), "create an event");
  }

  bool holds(const Tables& tables) const {
    return bytes == tables.bytes() && std::memcmp(pinned, tables.words.data(), bytes) == 0;
  }

  // Whether a launch on `next` would follow all that has used it, so that one event can stand for them all.
  bool precedes(cuda::Handle next) const {
    const bool names_one_stream = reinterpret_cast<uintptr_t>(next) != cuda::kPerThreadStream;
    return (stream == next && names_one_stream) || cuda::driver().query_event(used) == 0;
  }

  void upload(const Tables& tables, cuda::Handle on) {
    if (!holds(tables)) std::memcpy(pinned, tables.words.data(), tables.bytes());
    bytes = 0;  // if the copy is refused
    cuda::check(cuda::driver().upload(device, pinned, tables.bytes(), on), "copy the table of a list of arrays");
    bytes = tables.bytes();
  }
};

// Nothing is freed. A buffer is used again, or else a graph may still refer to it.
struct Pool {
  std::mutex mutex;
  std::map<size_t, std::list<Buffer>> by_capacity;  // the least recently used first
  std::list<Buffer> captured;

  Buffer& for_launch(const Tables& tables, cuda::Handle stream) {
    const size_t capacity = std::bit_ceil(std::max(tables.bytes(), kLeastBytes));
    std::list<Buffer>& buffers = by_capacity[capacity];
    auto found = std::ranges::find_if(buffers, [&](const Buffer& b) { return b.holds(tables) && b.precedes(stream); });
    if (found == buffers.end()) {
      if (buffers.size() < kBuffersOfOneSize) buffers.emplace_front(capacity);
      found = buffers.begin();
      cuda::check(cuda::driver().await_event(found->used), "wait for an earlier launch");
      found->upload(tables, stream);
    }
    found->stream = stream;
    buffers.splice(buffers.end(), buffers, found);
    return *found;
  }

  // The copy becomes a node of the graph, so the bytes at both of its ends never change again.
  Buffer& for_graph(const Tables& tables, cuda::Handle stream) {
    const auto found = std::ranges::find_if(captured, [&](const Buffer& b) { return b.holds(tables); });
    Buffer& buffer = found == captured.end() ? captured.emplace_back(tables.bytes()) : *found;
    buffer.upload(tables, stream);
    return buffer;
  }
};

Pool& pool_of(cuda::Handle context) {
  static std::mutex mutex;
  static auto& pools = *new std::map<cuda::Handle, Pool>;  // another thread may launch while the process exits
  const std::lock_guard lock(mutex);
  return pools[context];
}

// While any stream captures, CUDA refuses allocations and waits, unless a thread says that they are no part of it.
class RelaxedCapture {
 public:
  RelaxedCapture() { cuda::check(cuda::driver().exchange_capture_mode(&mode_), "relax the capture mode"); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cuda::driver().exchange_capture_mode(&mode_); }

 private:
  int mode_ = cuda::kRelaxedCapture;
};

}  // namespace

DeviceTables::DeviceTables(cuda::Handle context, const Tables& tables, cuda::Handle stream) : stream_(stream) {
  Pool& pool = pool_of(context);
  lock_ = std::unique_lock(pool.mutex);
  const RelaxedCapture relaxed;
  int capturing = 0;
  cuda::check(cuda::driver().is_capturing(stream, &capturing), "ask whether the stream is captured");
  const Buffer& buffer = capturing ? pool.for_graph(tables, stream) : pool.for_launch(tables, stream);
  address_ = buffer.device;
  used_ = capturing ? nullptr : buffer.used;
}

// This fails only where the launch did, or the context is lost.
DeviceTables::~DeviceTables() {
  if (used_) cuda::driver().record_event(used_, stream_);
}

}  // namespace tileir
