#include "mock_gpu/pins.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "mock_gpu/dma.h"
#include "mock_gpu/driver.h"

namespace mock_gpu {
namespace {

constexpr size_t page_bytes = 4096, least_upload = 65536, least_download = 64;

struct Pin {
  const char *first, *end;
  std::optional<unsigned> pages;  // none if the driver only pretends, or for a part of a page
};

cl_icd_dispatch real;
std::mutex mutex;
auto& pins = *new std::map<cl_mem, Pin>;  // never destroyed: gpuvm still calls the driver at exit

cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void* host, cl_int* error) {
  cl_mem buffer = real.clCreateBuffer(context, flags, size, host, error);
  if (!buffer || !(flags & CL_MEM_USE_HOST_PTR)) return buffer;
  const auto* first = static_cast<const char*>(host);
  Controls& state = controls();
  const bool holds_pages = state.follows_pinned_pages && size % page_bytes == 0;
  const std::lock_guard locked(mutex);
  pins[buffer] = {first, first + size, holds_pages ? dma::pin(first, size) : std::nullopt};
  ++state.live_pins;
  ++state.pins_made;
  state.pinned_bytes += size;
  return buffer;
}

cl_int release_buffer(cl_mem buffer) {
  {
    const std::lock_guard locked(mutex);
    if (const auto pin = pins.extract(buffer)) {
      if (pin.mapped().pages) dma::unpin(*pin.mapped().pages);
      controls().pinned_bytes -= pin.mapped().end - pin.mapped().first;
      --controls().live_pins;
    }
  }
  return real.clReleaseMemObject(buffer);
}

std::optional<unsigned> pages_of(const char* first, size_t bytes) {
  const std::lock_guard locked(mutex);
  for (const auto& [buffer, pin] : pins)
    if (pin.first <= first && first + bytes <= pin.end) return pin.pages;
  return {};
}

struct Copy {
  void* buffer;
  size_t offset, bytes;
  const char* host;
  unsigned pin;
  bool is_upload;
};

void run_copy(void* argument) {
  const Copy& copy = *static_cast<Copy*>(argument);
  char* const on_device = static_cast<char*>(copy.buffer) + copy.offset;
  copy.is_upload ? dma::read(copy.pin, copy.host, on_device, copy.bytes)
                 : dma::write(copy.pin, copy.host, on_device, copy.bytes);
}

template <auto entry, class Host>
cl_int read_or_write(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t bytes,
                     Host* host, cl_uint wait_count, const cl_event* waits, cl_event* event) {
  constexpr bool is_upload = std::is_const_v<Host>;
  const auto* const first = static_cast<const char*>(host);
  const auto pin = bytes >= (is_upload ? least_upload : least_download) ? pages_of(first, bytes) : std::nullopt;
  if (!pin) return (real.*entry)(queue, buffer, blocking, offset, bytes, host, wait_count, waits, event);
  Copy copy{buffer, offset, bytes, first, *pin, is_upload};
  const void* place = &copy.buffer;
  cl_event done = nullptr;
  cl_int error = real.clEnqueueNativeKernel(queue, run_copy, &copy, sizeof copy, 1, &buffer, &place, wait_count,
                                            waits, &done);
  if (error != CL_SUCCESS) return error;
  if (blocking) error = real.clWaitForEvents(1, &done);
  if (event && error == CL_SUCCESS)
    *event = done;
  else
    real.clReleaseEvent(done);
  return error;
}

}  // namespace

void cover_pins(cl_icd_dispatch& table) {
  real = table;
  table.clCreateBuffer = create_buffer;
  table.clReleaseMemObject = release_buffer;
  table.clEnqueueReadBuffer = read_or_write<&cl_icd_dispatch::clEnqueueReadBuffer>;
  table.clEnqueueWriteBuffer = read_or_write<&cl_icd_dispatch::clEnqueueWriteBuffer>;
}

bool leaves_its_pin(const char* first, const char* end) {
  const std::lock_guard locked(mutex);
  return std::ranges::any_of(pins, [&](const auto& pin) {
    return pin.second.first <= first && first < pin.second.end && pin.second.end < end;
  });
}

bool can_pin() { return dma::is_available(); }

}  // namespace mock_gpu
