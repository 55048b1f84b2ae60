// The parts of DLPack's ABI (major version 1) that a warm launch uses.
#pragma once

#include <cstdint>

namespace tileir::dlpack {

constexpr int32_t kCpu = 1, kCuda = 2;

struct Tensor {
  void* data;
  int32_t device_type, device_id;
  int32_t ndim;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t* shape;
  int64_t* strides;  // in elements
  uint64_t byte_offset;
};

// What an array type's `__dlpack_c_exchange_api__` points at. The functions return 0, or set a Python error.
struct ExchangeApi {
  uint32_t major, minor;
  void* previous;
  void* allocate;
  void* export_managed;
  void* import_managed;
  int (*describe)(void* object, Tensor* out);
  int (*current_stream)(int32_t device_type, int32_t device_id, void** out);
};

}  // namespace tileir::dlpack
