// Fibres: stacks that one host thread switches between, with no system call.
#pragma once

#include <cstddef>

// Saves the running fibre's stack pointer in `*from`, and resumes the one at `to`.
extern "C" void tileir_switch_fibre(void** from, void* to);

namespace tileir::model {

// Returns the stack pointer of a new fibre that calls `body` when first resumed. `body` must not return.
void* make_fibre(char* stack_top, void (*body)());

// Address space that takes memory only where it is touched.
class Reservation {
 public:
  Reservation() = default;
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() { release(); }

  // Returns at least `bytes`, reusing the pages of earlier calls when they suffice.
  char* reserve(size_t bytes);

 private:
  void release();

  char* start_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace tileir::model
