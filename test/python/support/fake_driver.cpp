// A stand-in for libcuda.so.1, compiled against the real cuda.h, so that the CUDA launcher is tested without a GPU.
// Device memory is host memory, and a launch only logs itself as a line of JSON.
// There are two cards. Like the real driver, it refuses one card's code, function, stream or event on the other.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace {

struct Card {
  int major, minor, sm_count, shared_bytes;
  bool events_complete = true;
};
Card cards[] = {{9, 0, 132, 227 * 1024}, {8, 6, 72, 99 * 1024}};
constexpr int kCards = std::size(cards);

// A context, an event or a stream other than the default one names its card in its last hex digit.
constexpr uintptr_t kPrimary = 0xC0, kEvent = 0xE0, kOwnStream = 0x50;
int card_of(const void* handle) { return reinterpret_cast<uintptr_t>(handle) % 16; }

constexpr int64_t kIm2colMark = 1;
thread_local std::vector<CUcontext> contexts;
std::string events;
unsigned last_blocks;
CUstream captured;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

template <typename T>
std::string list(const T* values, size_t count) {
  std::string text = "[";
  for (size_t i = 0; i < count; ++i) text += (i ? "," : "") + std::to_string(values[i]);
  return text + "]";
}

CUresult in_context() { return contexts.empty() ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS; }
int current_card() { return contexts.empty() ? 0 : card_of(contexts.back()); }
CUresult on_card(int card) { return card == current_card() ? in_context() : CUDA_ERROR_INVALID_HANDLE; }
CUresult on_stream(CUstream stream) { return stream ? on_card(card_of(stream)) : in_context(); }

// For the calls that CUDA refuses while a stream is captured.
CUresult outside_capture() {
  const bool refused = captured && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  return refused ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : in_context();
}

unsigned cluster_of(const CUlaunchConfig* config) {
  if (config->numAttrs == 0) return 0;
  const CUlaunchAttribute& attribute = config->attrs[0];
  const auto& size = attribute.value.clusterDim;
  return attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION ? size.x * size.y * size.z
         : attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION ? 0
                                                                                 : -1;
}

int occurrences(const void* text, const char* word) {
  int count = 0;
  for (const char* at = static_cast<const char*>(text); (at = std::strstr(at, word)); ++at) ++count;
  return count;
}

// The "PTX" of a fake kernel is its numbers of tensor maps and of slots. Those of real PTX are counted.
struct Function {
  int maps, slots, shared_limit, card, target;
};

}  // namespace

extern "C" {

const char* fake_take_events() {
  static std::string taken;
  taken = std::move(events);
  events.clear();
  return taken.c_str();
}

void fake_capture(uintptr_t stream) { captured = reinterpret_cast<CUstream>(stream); }
int fake_context_depth() { return contexts.size(); }

// Like the real driver, it has no function as of a version later than its own.
CUresult cuGetProcAddress(const char* name, void** function, int wanted, cuuint64_t, CUdriverProcAddressQueryResult*) {
  int version;
  cuDriverGetVersion(&version);
  if (wanted > version) return *function = nullptr, CUDA_ERROR_INVALID_VALUE;
  void* self = dlopen("libcuda.so.1", RTLD_NOW);
  *function = dlsym(self, (std::string(name) + "_v2").c_str());
  if (!*function) *function = dlsym(self, name);
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) {
  const char* chosen = std::getenv("FAKE_DRIVER_VERSION");
  return *version = chosen ? std::atoi(chosen) : CUDA_VERSION, CUDA_SUCCESS;
}
CUresult cuGetErrorString(CUresult, const char** text) { return *text = "fake error", CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return *count = kCards, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return std::snprintf(name, size, "Fake %d", device), CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT       ? cards[device].sm_count
           : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? cards[device].major
           : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? cards[device].minor
                                                                       : 0;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return *context = reinterpret_cast<CUcontext>(kPrimary + device), CUDA_SUCCESS;
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  return *context = contexts.empty() ? nullptr : contexts.back(), CUDA_SUCCESS;
}
CUresult cuCtxPushCurrent(CUcontext context) { return contexts.push_back(context), CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext* context) { return *context = contexts.back(), contexts.pop_back(), CUDA_SUCCESS; }
CUresult cuCtxSynchronize() { return cards[current_card()].events_complete = true, in_context(); }

// An event completes when the context is next synchronised.
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status = stream && stream == captured ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return on_stream(stream);
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return std::swap(*mode, capture_mode), CUDA_SUCCESS;
}
CUresult cuEventCreate(CUevent* event, unsigned) {
  return *event = reinterpret_cast<CUevent>(kEvent + current_card()), in_context();
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  cards[card_of(event)].events_complete = false;
  return on_stream(stream) ? on_stream(stream) : on_card(card_of(event));
}
CUresult cuEventQuery(CUevent event) {
  return cards[card_of(event)].events_complete ? on_card(card_of(event)) : CUDA_ERROR_NOT_READY;
}
CUresult cuEventDestroy(CUevent event) { return on_card(card_of(event)); }
CUresult cuEventSynchronize(CUevent event) {
  return cards[card_of(event)].events_complete = true, on_card(card_of(event));
}
// The time is a microsecond for each block of the last launch. cuda.h gives this name to the call of CUDA 12.8.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float* milliseconds, CUevent, CUevent end) {
  return *milliseconds = last_blocks / 1000.0f, cuEventQuery(end);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  *address = reinterpret_cast<CUdeviceptr>(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
  return outside_capture();
}
CUresult cuMemFree(CUdeviceptr address) { return std::free(reinterpret_cast<void*>(address)), in_context(); }
CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned flags) {
  *address = std::memset(std::malloc(bytes), 0xFF, bytes);
  return !flags || flags & CU_MEMHOSTALLOC_DEVICEMAP ? outside_capture() : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuMemsetD8Async(CUdeviceptr, unsigned char, size_t, CUstream stream) { return on_stream(stream); }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return std::memcpy(reinterpret_cast<void*>(to), from, bytes), in_context();
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  events += "{\"copied\":" + std::to_string(bytes) + ",\"from\":" + std::to_string(reinterpret_cast<uintptr_t>(from)) +
            ",\"stream\":" + std::to_string(reinterpret_cast<uintptr_t>(stream)) + "}\n";
  return std::memcpy(reinterpret_cast<void*>(to), from, bytes), on_stream(stream);
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return std::memcpy(to, reinterpret_cast<void*>(from), bytes), in_context();
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  events += "{\"downloaded\":" + std::to_string(bytes) +
            ",\"stream\":" + std::to_string(reinterpret_cast<uintptr_t>(stream)) + "}\n";
  return std::memcpy(to, reinterpret_cast<void*>(from), bytes), on_stream(stream);
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  *stream = reinterpret_cast<CUstream>(kOwnStream + current_card());
  return flags == CU_STREAM_NON_BLOCKING ? in_context() : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuStreamDestroy(CUstream stream) { return on_stream(stream); }
CUresult cuStreamSynchronize(CUstream stream) {
  if (stream && stream == captured) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return on_stream(stream) ? on_stream(stream) : outside_capture();
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  Function function{};
  if (occurrences(image, ".entry"))
    function = {occurrences(image, "\t.param .align 64"), occurrences(image, "\t.param .u64")};
  else if (std::sscanf(static_cast<const char*>(image), "%d %d", &function.maps, &function.slots) != 2)
    return CUDA_ERROR_INVALID_PTX;
  int version, ptx_major = 0, ptx_minor = 0;
  cuDriverGetVersion(&version);
  if (const char* line = std::strstr(static_cast<const char*>(image), ".version "))
    std::sscanf(line, ".version %d.%d", &ptx_major, &ptx_minor);
  if (1000 * (ptx_major + 4) + 10 * ptx_minor > version) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;  // 8.0 is 12.0's
  function.card = current_card();
  if (const char* line = std::strstr(static_cast<const char*>(image), ".target sm_"))
    std::sscanf(line, ".target sm_%d", &function.target);
  if (function.target > 10 * cards[function.card].major + cards[function.card].minor)
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
  *module = reinterpret_cast<CUmodule>(new Function(function));
  return in_context();
}
CUresult cuModuleLoadDataEx(CUmodule*, const void*, unsigned count, CUjit_option* options, void** values) {
  for (unsigned i = 0; i < count; ++i)
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER) std::strcpy(static_cast<char*>(values[i]), "line 1: syntax error");
  return CUDA_ERROR_INVALID_PTX;
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char*) {
  return *function = reinterpret_cast<CUfunction>(module), in_context();
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return in_context();
  if (value > cards[current_card()].shared_bytes) return CUDA_ERROR_INVALID_VALUE;
  reinterpret_cast<Function*>(function)->shared_limit = value;
  return in_context();
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int threads, size_t) {
  return *blocks = 1024 / threads, in_context();
}
CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction, const CUlaunchConfig* config) {
  return *clusters = 128 / cluster_of(config), in_context();
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* base,
                                const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* element_strides, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill fill) {
  if (reinterpret_cast<uintptr_t>(map) % 64 || type != CU_TENSOR_MAP_DATA_TYPE_UINT16 ||
      element_strides[rank - 1] != 1 || interleave != CU_TENSOR_MAP_INTERLEAVE_NONE ||
      swizzle != CU_TENSOR_MAP_SWIZZLE_128B || promotion != CU_TENSOR_MAP_L2_PROMOTION_L2_256B ||
      fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
    return CUDA_ERROR_INVALID_VALUE;
  map->opaque[0] = reinterpret_cast<uintptr_t>(base);
  events += "{\"extents\":" + list(extents, rank) + ",\"strides\":" + list(strides, rank - 1) +
            ",\"box\":" + list(box, rank) + "}\n";
  return in_context();
}

// The map's second word starts with every bit set, and a launch logs it, so that a test sees which bits are cleared.
CUresult cuTensorMapEncodeIm2col(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void*,
                                 const cuuint64_t* extents, const cuuint64_t* strides, const int* lower,
                                 const int* upper, cuuint32_t channels, cuuint32_t pixels, const cuuint32_t* steps,
                                 CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle, CUtensorMapL2promotion,
                                 CUtensorMapFloatOOBfill fill) {
  if (reinterpret_cast<uintptr_t>(map) % 64 || type != CU_TENSOR_MAP_DATA_TYPE_UINT16 || rank != 4 ||
      interleave != CU_TENSOR_MAP_INTERLEAVE_NONE || swizzle != CU_TENSOR_MAP_SWIZZLE_128B ||
      fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
    return CUDA_ERROR_INVALID_VALUE;
  map->opaque[0] = kIm2colMark;
  map->opaque[1] = -1;
  const cuuint32_t box[] = {channels, pixels};
  events += "{\"extents\":" + list(extents, rank) + ",\"strides\":" + list(strides, rank - 1) +
            ",\"box\":" + list(box, 2) + ",\"steps\":" + list(steps, rank) + ",\"lower\":" + list(lower, 2) +
            ",\"upper\":" + list(upper, 2) + "}\n";
  return in_context();
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction handle, void** parameters, void**) {
  const Function& function = *reinterpret_cast<Function*>(handle);
  if (static_cast<int>(config->sharedMemBytes) > function.shared_limit) return CUDA_ERROR_INVALID_VALUE;
  if (on_card(function.card) || on_stream(config->hStream)) return CUDA_ERROR_INVALID_HANDLE;
  last_blocks = config->gridDimX * config->gridDimY * config->gridDimZ;
  std::vector<int64_t> words;
  for (int i = 0; i < function.maps + function.slots; ++i) words.push_back(*static_cast<int64_t*>(parameters[i]));
  for (int i = 0; i < function.maps; ++i)
    if (words[i] == kIm2colMark) words[i] = static_cast<int64_t*>(parameters[i])[1];
  events += "{\"grid\":" + list(&config->gridDimX, 3) + ",\"block\":" + list(&config->blockDimX, 3) +
            ",\"shared\":" + std::to_string(config->sharedMemBytes) +
            ",\"stream\":" + std::to_string(reinterpret_cast<uintptr_t>(config->hStream)) +
            ",\"card\":" + std::to_string(function.card) + ",\"target\":" + std::to_string(function.target) +
            ",\"cluster\":" + std::to_string(cluster_of(config)) + ",\"words\":" + list(words.data(), words.size()) +
            "}\n";
  return in_context();
}
}
