// Every OpenCL object starts with a pointer to its driver's table of entry points. Every ICD loader calls
// through that table, so patching it shows gpuvm each call once, however the program reached OpenCL. gpuvm's
// own calls use a copy from before the patch, and need no loader at all.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>

#include <cstddef>

namespace gpuvm::opencl {

using Api = cl_icd_dispatch;

inline Api* table_of(const void* object) { return *static_cast<Api* const*>(object); }

// One driver. Entries that its table is too short for are null in the copies.
struct Driver {
  static constexpr size_t max_count = 12;

  Api* table;
  size_t table_bytes;
  size_t index;
  Api original;

  [[nodiscard]] bool patch(const Api& wanted) const;  // leaves null what is null in `original`
};

// Since cl_khr_icd 2.0, a driver may ask the loader to call through a table of the loader's own. Patching ends
// that, so it also does the loader's work for the entries that the driver's table lacks.
bool loader_keeps_own_table(cl_platform_id platform);

// For a driver that find_driver does not know. Null if it is older than OpenCL 1.2, or there are too many.
// Needs the setup lock.
const Driver* adopt_driver(cl_platform_id platform);

const Driver& driver_at(size_t index);

// Null if the object's driver was never adopted.
const Driver* find_driver(const void* object);

// The entry points, unpatched, of the object's driver.
inline const Api& api(const void* object) {
  const Driver* driver = find_driver(object);
  return driver ? driver->original : *table_of(object);
}

// A fixed-size property of an object, or zero if the driver refuses.
template <class Value, auto query, class Object>
Value info(Object object, cl_uint name) {
  Value value{};
  return (api(object).*query)(object, name, sizeof value, &value, nullptr) == CL_SUCCESS ? value : Value{};
}

template <class Value>
Value info(cl_device_id device, cl_uint name) {
  return info<Value, &Api::clGetDeviceInfo>(device, name);
}
template <class Value>
Value info(cl_command_queue queue, cl_uint name) {
  return info<Value, &Api::clGetCommandQueueInfo>(queue, name);
}
template <class Value>
Value info(cl_mem memory, cl_uint name) {
  return info<Value, &Api::clGetMemObjectInfo>(memory, name);
}
template <class Value>
Value info(cl_event event, cl_uint name) {
  return info<Value, &Api::clGetEventInfo>(event, name);
}

inline bool is_in_order(cl_command_queue queue) {
  return !(info<cl_command_queue_properties>(queue, CL_QUEUE_PROPERTIES) &
           CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
}

}  // namespace gpuvm::opencl
