// The calls that only a kernel compiled for checking makes.
#include "checker.h"

using namespace tileir::checker;
using tileir::model::running_thread;

namespace {

template <typename... Parameters, typename... Arguments>
void tell(void (Checker::*event)(const Thread&, Parameters...), Arguments... arguments) {
  const Thread& thread = *running_thread;
  check(*thread.cluster, [&](Checker& checker) { (checker.*event)(thread, arguments...); });
}

}  // namespace

void tileir_check_block(int32_t, int64_t x, int64_t y, int64_t z) { tell(&Checker::enter_block, x, y, z); }

void tileir_check_buffer(int32_t, int64_t index) { tell(&Checker::allocate, index); }

void tileir_check_stage(int32_t site, int64_t ring, int64_t is_received) {
  tell(&Checker::count_stage, site, ring, is_received);
}

void tileir_check_shared(int32_t site, const char* address, int64_t bytes, int64_t align, int64_t kind) {
  tell(&Checker::access_shared, site, address, bytes, align, Kind(kind));
}

void tileir_check_global(int32_t site, const char* address, int64_t bytes, int64_t align, int64_t kind) {
  tell(&Checker::access_global, site, address, bytes, align, Kind(kind));
}

void tileir_check_atomic(int32_t site, const char* address, int64_t bytes) {
  tell(&Checker::begin_atomic, site, address, bytes);
}

void tileir_check_atomic_end(int32_t) {
  check(*running_thread->cluster, [](Checker& checker) { checker.end_atomic(); });
}

void tileir_check_fence(int32_t) { tell(&Checker::fence); }

void tileir_check_accumulator(int32_t site, const char* start, int64_t bytes) {
  tell(&Checker::access_registers, site, start, bytes);
}
