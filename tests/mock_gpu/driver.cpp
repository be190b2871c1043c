#include "mock_gpu/driver.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <mutex>
#include <thread>

#include "mock_gpu/pins.h"
#include "mock_gpu/platforms.h"
#include "support/require.h"

namespace mock_gpu {
namespace {

using Table = cl_icd_dispatch;
using Finder = void* (*)(const char*);

constexpr const char* pocl_icd = "/etc/OpenCL/vendors/pocl.icd";

Table real;

using ErrorCallback = void (*)(const char*, const void*, size_t, void*);
std::mutex error_mutex;
ErrorCallback error_callback;
void* error_data;

bool fails(Call call) {
  const auto decide = controls().fails.load();
  return decide && decide(call);
}

std::nullptr_t refuse(cl_int* error, cl_int code) {
  if (error) *error = code;
  return nullptr;
}

cl_int get_device_info(cl_device_id device, cl_device_info name, size_t size, void* value, size_t* size_out) {
  const cl_int error = real.clGetDeviceInfo(device, name, size, value, size_out);
  if (error != CL_SUCCESS || !value) return error;
  const Controls& wanted = controls();
  if (name == CL_DEVICE_TYPE) *static_cast<cl_device_type*>(value) = CL_DEVICE_TYPE_GPU;
  if (name == CL_DEVICE_HOST_UNIFIED_MEMORY) *static_cast<cl_bool*>(value) = CL_FALSE;
  if (name == CL_DEVICE_SVM_CAPABILITIES && wanted.has_system_svm)
    *static_cast<cl_device_svm_capabilities*>(value) |= CL_DEVICE_SVM_FINE_GRAIN_SYSTEM;
  if (name == CL_DEVICE_GLOBAL_MEM_SIZE && wanted.capacity && wanted.admits_capacity)
    *static_cast<cl_ulong*>(value) = wanted.capacity;
  return error;
}

cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t bytes, void* host, cl_int* error) {
  Controls& state = controls();
  const bool on_device = !(flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR));
  if (fails(allocation) || (on_device && state.capacity && state.live_bytes + bytes > state.capacity))
    return report_error("no room"), refuse(error, CL_MEM_OBJECT_ALLOCATION_FAILURE);
  if (flags & CL_MEM_USE_HOST_PTR && fails(mapping)) return refuse(error, CL_OUT_OF_HOST_MEMORY);
  cl_mem buffer = real.clCreateBuffer(context, flags, bytes, host, error);
  if (!buffer) return nullptr;
  if (flags & CL_MEM_ALLOC_HOST_PTR) ++state.staging_buffers;
  if (!on_device) return buffer;
  state.live_bytes += bytes;
  const auto forget = [](cl_mem, void* size) { controls().live_bytes -= reinterpret_cast<size_t>(size); };
  real.clSetMemObjectDestructorCallback(buffer, forget, reinterpret_cast<void*>(bytes));
  return buffer;
}

cl_command_queue create_queue(cl_context context, cl_device_id device, cl_command_queue_properties properties,
                              cl_int* error) {
  if (fails(queue_creation)) return refuse(error, CL_OUT_OF_RESOURCES);
  return real.clCreateCommandQueue(context, device, properties, error);
}

void* map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags, size_t offset,
                 size_t bytes, cl_uint wait_count, const cl_event* waits, cl_event* event, cl_int* error) {
  if (fails(mapping)) return refuse(error, CL_MAP_FAILURE);
  return real.clEnqueueMapBuffer(queue, buffer, blocking, flags, offset, bytes, wait_count, waits, event,
                                 error);
}

cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t bytes,
                   void* host, cl_uint wait_count, const cl_event* waits, cl_event* event) {
  if (fails(transfer)) return CL_OUT_OF_RESOURCES;
  { const std::lock_guard no_error_is_being_reported(error_mutex); }
  return real.clEnqueueReadBuffer(queue, buffer, blocking, offset, bytes, host, wait_count, waits, event);
}

template <auto entry, class Host>
cl_int transfer_rect(cl_command_queue queue, cl_mem buffer, cl_bool blocking, const size_t* origin,
                     const size_t* host_origin, const size_t* region, size_t row_pitch, size_t slice_pitch,
                     size_t host_row_pitch, size_t host_slice_pitch, Host* host, cl_uint wait_count,
                     const cl_event* waits, cl_event* event) {
  if (fails(transfer)) return CL_OUT_OF_RESOURCES;
  const size_t pitch = host_row_pitch ? host_row_pitch : region[0];
  const char* first = static_cast<const char*>(host) + host_origin[1] * pitch + host_origin[0];
  const char* end = first + (region[1] - 1) * pitch + region[0];
  // A driver might also look the pin up by the pointer alone.
  if (leaves_its_pin(first, end) || leaves_its_pin(static_cast<const char*>(host), end))
    return CL_INVALID_VALUE;
  return (real.*entry)(queue, buffer, blocking, origin, host_origin, region, row_pitch, slice_pitch,
                       host_row_pitch, host_slice_pitch, host, wait_count, waits, event);
}

// Assumed to copy as a transfer does, and so to refuse likewise.
cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format* format,
                    const cl_image_desc* shape, void* host, cl_int* error) {
  const char* first = static_cast<const char*>(host);
  if (flags & CL_MEM_COPY_HOST_PTR &&
      leaves_its_pin(first, first + shape->image_row_pitch * shape->image_height))
    return refuse(error, CL_INVALID_VALUE);
  return real.clCreateImage(context, flags, format, shape, host, error);
}

cl_int copy_image_to_buffer(cl_command_queue queue, cl_mem image, cl_mem buffer, const size_t* origin,
                            const size_t* region, size_t offset, cl_uint wait_count, const cl_event* waits,
                            cl_event* event) {
  return real.clEnqueueCopyImageToBuffer(queue, image, buffer, origin, region,
                                         controls().ignores_image_offsets ? 0 : offset, wait_count, waits,
                                         event);
}

cl_int copy_buffer_to_image(cl_command_queue queue, cl_mem buffer, cl_mem image, size_t offset,
                            const size_t* origin, const size_t* region, cl_uint wait_count,
                            const cl_event* waits, cl_event* event) {
  return real.clEnqueueCopyBufferToImage(queue, buffer, image, controls().ignores_image_offsets ? 0 : offset,
                                         origin, region, wait_count, waits, event);
}

cl_context create_context(const cl_context_properties* properties, cl_uint count, const cl_device_id* devices,
                          ErrorCallback callback, void* data, cl_int* error) {
  const std::lock_guard locked(error_mutex);
  error_callback = callback, error_data = data;
  return real.clCreateContext(properties, count, devices, callback, data, error);
}

cl_int build_program(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                     void (*callback)(cl_program, void*), void* data) {
  if (!callback || !controls().builds_on_a_thread)
    return real.clBuildProgram(program, count, devices, options, callback, data);
  real.clRetainProgram(program);
  const cl_int error = real.clBuildProgram(program, count, devices, options, nullptr, nullptr);
  std::thread([=] { callback(program, data), real.clReleaseProgram(program); }).detach();
  return error;
}

cl_int wait_for_events(cl_uint count, const cl_event* events) {
  const cl_int error = real.clWaitForEvents(count, events);
  return fails(waiting) ? CL_OUT_OF_RESOURCES : error;
}

template <auto entry, class... Arguments>
cl_int enqueue(Arguments... arguments) {
  return fails(transfer) ? CL_OUT_OF_RESOURCES : (real.*entry)(arguments...);
}

template <auto... entries>
void cover_commands(Table& table) {
  ((table.*entries = enqueue<entries>), ...);
}

void cover(Table& table) {
  const auto page = reinterpret_cast<uintptr_t>(&table) / getpagesize() * getpagesize();
  syscall(SYS_mprotect, page, reinterpret_cast<uintptr_t>(&table + 1) - page, PROT_READ | PROT_WRITE);
  cover_pins(table);
  real = table;
  table.clGetDeviceInfo = get_device_info;
  table.clCreateBuffer = create_buffer;
  table.clCreateImage = create_image;
  table.clCreateCommandQueue = create_queue;
  table.clEnqueueMapBuffer = map_buffer;
  table.clEnqueueReadBuffer = read_buffer;
  table.clEnqueueReadBufferRect = transfer_rect<&Table::clEnqueueReadBufferRect>;
  table.clEnqueueWriteBufferRect = transfer_rect<&Table::clEnqueueWriteBufferRect>;
  table.clEnqueueCopyImageToBuffer = copy_image_to_buffer;
  table.clEnqueueCopyBufferToImage = copy_buffer_to_image;
  table.clCreateContext = create_context;
  table.clBuildProgram = build_program;
  table.clWaitForEvents = wait_for_events;
  cover_commands<&Table::clEnqueueWriteBuffer, &Table::clEnqueueCopyBuffer, &Table::clEnqueueFillBuffer,
                 &Table::clEnqueueCopyBufferRect, &Table::clEnqueueMarkerWithWaitList>(table);
}

Finder open_pocl() {
  std::string name;
  std::ifstream{pocl_icd} >> name;
  void* library = dlopen(name.c_str(), RTLD_NOW);
  // By version, or the preload library's dlsym would put gpuvm underneath the mock.
  const auto find_symbol = reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5"));
  const auto find = reinterpret_cast<Finder>(find_symbol(library, "clGetExtensionFunctionAddress"));
  cl_platform_id platform = nullptr;
  reinterpret_cast<cl_int (*)(cl_uint, cl_platform_id*, cl_uint*)>(find("clIcdGetPlatformIDsKHR"))(1, &platform,
                                                                                                   nullptr);
  cover(**reinterpret_cast<Table**>(platform));
  set_up_platforms(platform);
  return find;
}

}  // namespace

Controls& controls() {
  static Controls only;
  return only;
}

void report_error(const char* text) {
  const std::lock_guard locked(error_mutex);
  if (error_callback) error_callback(text, nullptr, 0, error_data);
}

void choose() {
  if (access(pocl_icd, R_OK) != 0) {
    dprintf(STDERR_FILENO, "the mock GPU needs PoCL\n");
    _exit(support::skipped_status);
  }
  Dl_info library{};
  dladdr(&real, &library);
  setenv("OCL_ICD_VENDORS", library.dli_fname, 1);
  unsetenv("GPUVM_TEST_PLATFORM");
}

}  // namespace mock_gpu

// All that an ICD loader asks a driver for by name.
void* clGetExtensionFunctionAddress(const char* name) {
  static const mock_gpu::Finder find = mock_gpu::open_pocl();
  void* own = mock_gpu::find_platform_function(name);
  return own ? own : find(name);
}
