// Puts the tables of a launch's lists in device memory, in the order of its stream.
#pragma once

#include <mutex>

#include "arguments.h"
#include "cuda_driver.h"

namespace tileir {

// Make one before the launch, with the context current and the GIL released, and drop it once the launch is queued.
class DeviceTables {
 public:
  DeviceTables(cuda::Handle context, const Tables& tables, cuda::Handle stream);
  ~DeviceTables();

  int64_t address() const { return address_; }

 private:
  std::unique_lock<std::mutex> lock_;
  cuda::Handle stream_, used_ = nullptr;
  int64_t address_;
};

}  // namespace tileir
