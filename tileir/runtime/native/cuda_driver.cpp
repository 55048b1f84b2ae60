#include "cuda_driver.h"

#include <dlfcn.h>

#include "failure.h"

namespace tileir::cuda {
namespace {

Driver load_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) refuse_launch("the NVIDIA driver cannot be loaded (%s). Install it, or pass host arrays.", dlerror());
  const auto find = [library]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (!function) refuse_launch("the NVIDIA driver has no %s. Update it to one for CUDA 12 or later.", name);
  };
  Driver found;
  find(found.error_string, "cuGetErrorString");
  find(found.current_context, "cuCtxGetCurrent");
  find(found.push_context, "cuCtxPushCurrent_v2");
  find(found.pop_context, "cuCtxPopCurrent_v2");
  find(found.launch, "cuLaunchKernelEx");
  find(found.blocks_per_sm, "cuOccupancyMaxActiveBlocksPerMultiprocessor");
  find(found.active_clusters, "cuOccupancyMaxActiveClusters");
  find(found.encode_tiled, "cuTensorMapEncodeTiled");
  find(found.encode_im2col, "cuTensorMapEncodeIm2col");
  find(found.version, "cuDriverGetVersion");
  find(found.allocate, "cuMemAlloc_v2");
  find(found.allocate_pinned, "cuMemHostAlloc");
  find(found.upload, "cuMemcpyHtoDAsync_v2");
  find(found.create_event, "cuEventCreate");
  find(found.record_event, "cuEventRecord");
  find(found.query_event, "cuEventQuery");
  find(found.await_event, "cuEventSynchronize");
  find(found.is_capturing, "cuStreamIsCapturing");
  find(found.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
  return found;
}

}  // namespace

const Driver& driver() {
  static const Driver loaded = load_driver();
  return loaded;
}

void check(Result result, const char* action) {
  if (result == 0) return;
  const char* text = nullptr;
  driver().error_string(result, &text);
  refuse_launch("CUDA could not %s: %s (error %d)", action, text ? text : "unknown error", result);
}

ContextScope::ContextScope(Handle context) {
  Handle current;
  check(driver().current_context(&current), "read the current context");
  pushed_ = current != context;
  if (pushed_) check(driver().push_context(context), "enter the device's context");
}

ContextScope::~ContextScope() {
  Handle popped;
  if (pushed_) driver().pop_context(&popped);
}

}  // namespace tileir::cuda
