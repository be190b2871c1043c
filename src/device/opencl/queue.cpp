#include "device/opencl/queue.h"

#include "device/continuation.h"

namespace gpuvm::opencl {
namespace {

// An event of this context that ends as the fence does, with a reference for the caller. Null on failure.
cl_event stand_in_for(const FenceRef& fence, const Api& cl, cl_context context) {
  cl_event event = cl.clCreateUserEvent(context, nullptr);
  if (!event) return nullptr;
  run_after(only(fence), [event, kept = share_event(event)](bool succeeded) {
    const cl_int status = succeeded ? CL_COMPLETE : CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
    return api(event).clSetUserEventStatus(event, status) == CL_SUCCESS;
  });
  return event;
}

class ClQueue final : public Queue {
 public:
  ClQueue(cl_context context, cl_command_queue named) : Queue(named), context_(context) {}

  bool wait_for(std::span<const FenceRef> fences) override {
    os::Vector<cl_event> events;
    Fences stand_ins;
    for (const FenceRef& fence : fences) {
      cl_event event = event_of(fence);
      if (!event || info<cl_context>(event, CL_EVENT_CONTEXT) != context_) {
        event = stand_in_for(fence, api(handle), context_);
        if (!event) return false;
        stand_ins.push_back(adopt_event(event));
      }
      if (!comes_first_anyway(event)) events.push_back(event);
    }
    if (events.empty()) return true;
    place_markers_in(queue());
    if (is_in_order(queue())) return enqueue_barrier({events.data(), events.size()});
    // PoCL holds commands behind the last barrier only, and lets a barrier pass an earlier one. A marker
    // cannot.
    cl_event marker = nullptr;
    if (api(handle).clEnqueueMarkerWithWaitList(queue(), events.size(), events.data(), &marker) != CL_SUCCESS)
      return false;
    const FenceRef released_at_return = adopt_event(marker);
    return enqueue_barrier({&marker, 1});
  }

  FenceRef record() override { return enqueue_marker(queue()); }

  bool reaches(const Buffer& buffer) override {
    return static_cast<ClDevice&>(buffer.device).context == context_ &&
           info<cl_mem_object_type>(memory_of(buffer), CL_MEM_TYPE) == CL_MEM_OBJECT_BUFFER;
  }

  bool copy(Buffer& from, size_t from_offset, Buffer& to, Range offsets) override {
    place_markers_in(queue());
    return from.handle == to.handle ||
           api(handle).clEnqueueCopyBuffer(queue(), memory_of(from), memory_of(to), from_offset, offsets.begin,
                                           offsets.size(), 0, nullptr, nullptr) == CL_SUCCESS;
  }

  void destroy() override { os::destroy(this); }

 private:
  cl_command_queue queue() const { return static_cast<cl_command_queue>(handle); }

  bool comes_first_anyway(cl_event event) const {
    return info<cl_command_queue>(event, CL_EVENT_COMMAND_QUEUE) == queue() && is_in_order(queue());
  }

  bool enqueue_barrier(std::span<const cl_event> events) const {
    return api(handle).clEnqueueBarrierWithWaitList(queue(), events.size(), events.data(), nullptr) ==
           CL_SUCCESS;
  }

  cl_context context_;
};

}  // namespace

Queue* name_queue(ClDevice& device, cl_command_queue queue) {
  if (info<cl_context>(queue, CL_QUEUE_CONTEXT) != device.context ||
      info<cl_device_id>(queue, CL_QUEUE_DEVICE) != device.id)
    return nullptr;
  return os::create<ClQueue>(device.context, queue);
}

}  // namespace gpuvm::opencl
