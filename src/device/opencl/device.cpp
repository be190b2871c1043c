#include "device/opencl/device.h"

#include <array>
#include <string_view>

#include "device/opencl/own_pages.h"
#include "device/transfer.h"
#include "os/pages.h"
#include "stats/counters.h"

namespace gpuvm::opencl {
namespace {

class ClCopyQueue final : public CopyQueue {
 public:
  ClCopyQueue(cl_context context, cl_command_queue own_queue) : queue(own_queue), context_(context) {}

  char* allocate_staging(size_t bytes) override {
    const Api& cl = api(queue);
    pinned_ = cl.clCreateBuffer(context_, CL_MEM_ALLOC_HOST_PTR, bytes, nullptr, nullptr);
    if (!pinned_) return nullptr;
    return static_cast<char*>(cl.clEnqueueMapBuffer(queue, pinned_, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, 0,
                                                    bytes, 0, nullptr, nullptr, nullptr));
  }

  void destroy() override {
    const Api& cl = api(queue);
    if (staging) cl.clEnqueueUnmapMemObject(queue, pinned_, staging, 0, nullptr, nullptr);
    if (staging) cl.clFinish(queue);
    if (pinned_) cl.clReleaseMemObject(pinned_);
    cl.clReleaseCommandQueue(queue);
    os::destroy(this);
  }

  cl_command_queue const queue;

 private:
  cl_context context_;
  cl_mem pinned_ = nullptr;
};

bool copy(CopyQueue& queue, cl_mem from, size_t from_offset, cl_mem to, size_t to_offset, size_t bytes) {
  cl_event event = nullptr;
  const cl_int error =
      api(to).clEnqueueCopyBuffer(queue_of(queue), from, to, from_offset, to_offset, bytes, 0, nullptr, &event);
  return complete(error, event);
}

class ClBuffer final : public Buffer {
 public:
  ClBuffer(ClDevice& owner, cl_mem memory, size_t bytes, cl_mem_flags flags, char* own_pages = nullptr)
      : Buffer(owner, memory, bytes), flags_(flags), own_pages_(own_pages) {
    may_be_on_host = flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR);
  }

  char* host_address() const override {
    return static_cast<ClDevice&>(device).works_in_place() ? own_pages_ : nullptr;
  }

  bool transfer(CopyQueue& queue, Direction direction, size_t offset, Range host) override {
    const bool up = direction == Direction::upload;
    if (is_closed_to_host(flags_, direction)) return transfer_indirectly(queue, direction, offset, host);
    // A write that blocks has only read the host's memory: its event says when the bytes are there.
    cl_event event = nullptr;
    const Api& cl = api(handle);
    const cl_int error = up ? cl.clEnqueueWriteBuffer(queue_of(queue), memory_of(*this), CL_TRUE, offset,
                                                      host.size(), host.data(), 0, nullptr, &event)
                            : cl.clEnqueueReadBuffer(queue_of(queue), memory_of(*this), CL_TRUE, offset,
                                                     host.size(), host.data(), 0, nullptr, &event);
    return complete(error, event);
  }

  bool copy_from(CopyQueue& queue, Buffer& source, size_t offset, size_t bytes) override {
    if (context_of(source) != context_of(*this)) return false;
    if (source.is_image) return source.copy_to(queue, *this, {offset, offset + bytes});
    return source.handle == handle || copy(queue, memory_of(source), offset, memory_of(*this), offset, bytes);
  }

  bool rescue(size_t offset, Range host) override {
    return descriptor >= 0 && static_cast<ClDevice&>(device).rescue(descriptor, size, offset, host);
  }

  void destroy() override {
    if (own_pages_) ++dying_buffers;
    api(handle).clReleaseMemObject(memory_of(*this));
    os::destroy(this);
  }

  int descriptor = -1;  // of memory that was imported

 private:
  // A buffer that is closed to the host is still open to copies.
  bool transfer_indirectly(CopyQueue& queue, Direction direction, size_t offset, Range host) {
    Buffer* between = device.allocate(host.size());
    if (!between) return false;
    const bool landed = direction == Direction::upload
                            ? between->transfer(queue, direction, 0, host) &&
                                  copy(queue, memory_of(*between), 0, memory_of(*this), offset, host.size())
                            : copy(queue, memory_of(*this), offset, memory_of(*between), 0, host.size()) &&
                                  between->transfer(queue, direction, 0, host);
    between->destroy();
    return landed;
  }

  cl_mem_flags flags_;
  char* own_pages_;
};

bool is_processor(cl_device_id id) { return info<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU; }

bool is_of_platform(cl_device_id id, std::string_view wanted) {
  const auto name = info<std::array<char, 32>, &Api::clGetPlatformInfo>(
      info<cl_platform_id>(id, CL_DEVICE_PLATFORM), CL_PLATFORM_NAME);
  return name.data() == wanted;
}

}  // namespace

bool shares_host_memory(cl_device_id id) {
  return is_processor(id) || info<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY);
}

void retain_permanently_on_pocl(cl_device_id id) {
  if (info<cl_device_id>(id, CL_DEVICE_PARENT_DEVICE) && is_of_platform(id, "Portable Computing Language"))
    api(id).clRetainDevice(id);
}

bool complete(cl_int error, cl_event event) {
  if (error != CL_SUCCESS) return false;
  const FenceRef fence = adopt_event(event);
  if (!fence.wait_for_own_copy()) return false;
  if (timing_enabled) {
    const auto time = [&](cl_uint name) { return info<cl_ulong, &Api::clGetEventProfilingInfo>(event, name); };
    count(Counter::device_copy_ns, time(CL_PROFILING_COMMAND_END) - time(CL_PROFILING_COMMAND_START));
  }
  return true;
}

cl_command_queue queue_of(CopyQueue& queue) { return static_cast<ClCopyQueue&>(queue).queue; }

ClDevice::ClDevice(cl_context its_context, cl_device_id its_id, cl_command_queue program_queue)
    : context(its_context), id(its_id), timeline(program_queue), is_processor_(is_processor(id)) {
  retain_permanently_on_pocl(id);
  shares_host_memory = opencl::shares_host_memory(id);
  memory_bytes = info<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE);
}

CopyQueue* ClDevice::create_copy_queue() {
  const cl_command_queue_properties properties = timing_enabled ? CL_QUEUE_PROFILING_ENABLE : 0;
  cl_command_queue queue = api(context).clCreateCommandQueue(context, id, properties, nullptr);
  return queue ? os::create<ClCopyQueue>(context, queue) : nullptr;
}

// Not for linked buffers: other devices may keep copies of one, which would miss what the host writes.
bool ClDevice::works_in_place() {
  if (!in_place_ && is_processor_ && !serves_links)
    if (const BorrowedQueue queue(*this); queue) in_place_ = probe_in_place(queue_of(*queue));
  return in_place_ && *in_place_.load();
}

// NVIDIA's driver has a thread that does nothing but call back.
bool ClDevice::works_beside_callbacks() { return works_in_place() || is_of_platform(id, "NVIDIA CUDA"); }

Buffer* ClDevice::allocate(size_t bytes) {
  const bool on_own_pages = is_processor_ && (!serves_links || bytes >= os::huge_page_size);
  const auto [memory, own_pages] =
      on_own_pages ? create_on_own_pages(context, bytes)
                   : OwnPages{api(context).clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, nullptr, nullptr)};
  if (!memory) return nullptr;
  Buffer* buffer = os::create<ClBuffer>(*this, memory, bytes, CL_MEM_READ_WRITE, own_pages);
  if (own_pages && !serves_links) return works_in_place(), buffer;  // the answer comes before it is needed
  // A driver may find out only at first use that it has no room.
  const BorrowedQueue queue(*this);
  const char zero = 0;
  cl_event event = nullptr;
  if (queue) {
    const cl_int error =
        api(memory).clEnqueueFillBuffer(queue_of(*queue), memory, &zero, 1, 0, 1, 0, nullptr, &event);
    if (complete(error, event)) return buffer;
  }
  buffer->destroy();
  return nullptr;
}

// No command ever names the buffer: mapping it would copy it to the device, behind every running kernel.
void* ClDevice::pin(Range bytes) {
  return api(context).clCreateBuffer(context, CL_MEM_USE_HOST_PTR, bytes.size(), bytes.data(), nullptr);
}

void ClDevice::unpin(void* pin) { api(pin).clReleaseMemObject(static_cast<cl_mem>(pin)); }

Buffer& adopt_imported(ClDevice& device, cl_mem buffer, size_t bytes, int descriptor) {
  auto* const adopted = os::create<ClBuffer>(device, buffer, bytes, CL_MEM_READ_WRITE);
  adopted->descriptor = descriptor;
  return *adopted;
}

Buffer& share_buffer(ClDevice& device, cl_mem buffer, size_t bytes) {
  api(buffer).clRetainMemObject(buffer);
  return *os::create<ClBuffer>(device, buffer, bytes, info<cl_mem_flags>(buffer, CL_MEM_FLAGS));
}

}  // namespace gpuvm::opencl
