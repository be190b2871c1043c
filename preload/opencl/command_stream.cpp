#include "preload/opencl/command_stream.h"

#include "hooks/opencl/known_events.h"
#include "hooks/opencl/versions.h"
#include "preload/opencl/contexts.h"

namespace gpuvm::preload {
namespace {

using hooks::Transfer;
using opencl::api;
using opencl::Api;
using opencl::info;
using opencl::memory_of;

// The commands that the transfer waits for must get going even if the program is yet to flush them: a fault may
// come first.
bool waits_are_sound(const Transfer& transfer, cl_context context) {
  if (!transfer.waits != !transfer.wait_count) return false;
  for (cl_event event : std::span(transfer.waits, transfer.wait_count)) {
    if (!event || opencl::table_of(event) != opencl::table_of(context) ||
        info<cl_context>(event, CL_EVENT_CONTEXT) != context || opencl::status_of(event) < CL_COMPLETE)
      return false;
    if (opencl::status_of(event) == CL_QUEUED)
      if (auto* queue = info<cl_command_queue>(event, CL_EVENT_COMMAND_QUEUE)) api(queue).clFlush(queue);
  }
  return true;
}

bool fits_object(const Transfer& transfer) {
  const bool is_buffer = info<cl_mem_object_type>(transfer.memory, CL_MEM_TYPE) == CL_MEM_OBJECT_BUFFER;
  if (is_buffer != (transfer.shape != Transfer::Shape::image)) return false;
  // The copy that stands in is not given the host's pitches, so it cannot refuse them.
  if (transfer.shape == Transfer::Shape::rect && transfer.host.slice_pitch % transfer.host.row_pitch)
    return false;
  // PoCL 3 crashes in the copies that would stand in, if the object lies in another.
  if (transfer.shape != Transfer::Shape::linear)
    return transfer.origin && !info<cl_mem>(transfer.memory, CL_MEM_ASSOCIATED_MEMOBJECT);
  const auto size = info<size_t>(transfer.memory, CL_MEM_SIZE);
  return transfer.offset <= size && transfer.host.payload() <= size - transfer.offset;
}

// One end of a copy between buffers.
struct Place {
  cl_mem buffer;
  const size_t* origin;
  size_t row_pitch = 0, slice_pitch = 0;
};

class UserEvent final : public engine::Gate {
 public:
  explicit UserEvent(cl_event event) : event_(event) {}

 private:
  void open(bool succeeded) override {
    api(event_).clSetUserEventStatus(event_, succeeded ? CL_COMPLETE : CL_OUT_OF_RESOURCES);
    api(event_).clReleaseEvent(event_);
    os::destroy(this);
  }

  cl_event event_;
};

class ClStream final : public engine::CommandStream {
 public:
  explicit ClStream(const Transfer& transfer) : transfer_(transfer) {}

 private:
  bool is_regular() override {
    cl_mem memory = transfer_.memory;
    cl_command_queue named = transfer_.queue;
    if (transfer_.irregular || !memory || (named && opencl::table_of(memory) != opencl::table_of(named)))
      return false;
    context_ = info<cl_context>(memory, CL_MEM_CONTEXT);
    if (!context_ || !fits_object(transfer_)) return false;
    return !named ||
           (!opencl::is_closed_to_host(info<cl_mem_flags>(memory, CL_MEM_FLAGS), transfer_.direction) &&
            info<cl_context>(named, CL_QUEUE_CONTEXT) == context_ && waits_are_sound(transfer_, context_));
  }

  Device* device() override {
    return shadow_device(context_,
                         transfer_.queue ? info<cl_device_id>(transfer_.queue, CL_QUEUE_DEVICE) : nullptr);
  }

  bool await_turn() override {
    const auto is_over = [](cl_event event) { return opencl::share_event(event).wait(); };
    if (!std::ranges::all_of(std::span(transfer_.waits, transfer_.wait_count), is_over)) return false;
    return !opencl::is_in_order(transfer_.queue) || opencl::enqueue_marker(transfer_.queue).wait();
  }

  void open(CopyQueue* own_queue) override {
    queue = own_queue ? opencl::queue_of(*own_queue) : transfer_.queue;
    in_order = opencl::is_in_order(native());
    opencl::place_markers_in(native());
    for (cl_event event : std::span(transfer_.waits, transfer_.wait_count)) waits_.push_back(event);
  }

  void close(bool done) override {
    if (done && transfer_.event) *transfer_.event = hooks::present_as(transfer_.type, first, last);
    first = last = {};
    awaited_.clear();
  }

  void wait_for(const FenceRef& fence) override {
    if (!fence.is_done()) waits_.push_back(opencl::event_of(awaited_.push_back(fence)));
  }

  bool copy_on_device(Buffer& shadow, size_t shadow_offset, size_t buffer_offset, size_t bytes) override {
    return copy_buffer(memory_of(shadow), shadow_offset, transfer_.memory, buffer_offset, bytes);
  }

  bool copy_shape(Buffer& shadow, size_t shadow_offset) override {
    const size_t in_shadow[] = {shadow_offset, 0, 0};
    if (transfer_.shape == Transfer::Shape::rect) return copy_rect({memory_of(shadow), in_shadow});
    if (shadow_offset == 0) return copy_image(memory_of(shadow));

    // rusticl 25 mishandles a buffer's offset in a copy of an image. The driver keeps this buffer until its
    // commands are over.
    const size_t bytes = transfer_.host.payload();
    cl_mem between = api(context_).clCreateBuffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, nullptr);
    if (!between) return false;
    if (!transfer_.is_upload()) copy_image(between);
    copy_buffer(memory_of(shadow), shadow_offset, between, 0, bytes);
    if (transfer_.is_upload()) copy_image(between);
    api(between).clReleaseMemObject(between);
    return !refused;
  }

  bool copy_host(Buffer* shadow, size_t offset, Range host, bool blocking) override {
    cl_mem memory = shadow ? memory_of(*shadow) : transfer_.memory;
    return transfer_.is_upload()
               ? add<&Api::clEnqueueWriteBuffer>(memory, blocking, offset, host.size(), host.data())
               : add<&Api::clEnqueueReadBuffer>(memory, blocking, offset, host.size(), host.data());
  }

  // A marker would wait for all of an out-of-order queue.
  bool mark(Buffer& shadow) override {
    constexpr char zero = 0;
    return add<&Api::clEnqueueFillBuffer>(memory_of(shadow), &zero, 1, 0, 1);
  }

  engine::Gate* add_gate() override {
    cl_event event = api(context_).clCreateUserEvent(context_, nullptr);
    if (!event) return nullptr;
    wait_for(opencl::share_event(event));
    return os::create<UserEvent>(event);
  }

  void submit() override { api(native()).clFlush(native()); }

  std::optional<engine::BufferVersion> buffer_version() override {
    return hooks::versions::of(transfer_.memory);
  }
  void note_write() override { hooks::versions::note_write(transfer_.memory); }

  cl_command_queue native() const { return static_cast<cl_command_queue>(queue); }

  std::pair<Place, Place> in_direction(Place host_side, Place other) const {
    return transfer_.is_upload() ? std::pair(host_side, other) : std::pair(other, host_side);
  }

  bool copy_buffer(cl_mem shadow, size_t shadow_offset, cl_mem other, size_t other_offset, size_t bytes) {
    const auto [from, to] = in_direction({shadow, &shadow_offset}, {other, &other_offset});
    return add<&Api::clEnqueueCopyBuffer>(from.buffer, to.buffer, *from.origin, *to.origin, bytes);
  }

  bool copy_rect(Place host_side) {
    const size_t region[] = {transfer_.host.row_bytes, transfer_.host.rows, transfer_.host.slices};
    const auto [from, to] = in_direction(
        host_side, {transfer_.memory, transfer_.origin, transfer_.row_pitch, transfer_.slice_pitch});
    return add<&Api::clEnqueueCopyBufferRect>(from.buffer, to.buffer, from.origin, to.origin, region,
                                              from.row_pitch, from.slice_pitch, to.row_pitch, to.slice_pitch);
  }

  bool copy_image(cl_mem packed) {
    const Transfer& image = transfer_;
    return image.is_upload()
               ? add<&Api::clEnqueueCopyBufferToImage>(packed, image.memory, 0, image.origin, image.region)
               : add<&Api::clEnqueueCopyImageToBuffer>(image.memory, packed, image.origin, image.region, 0);
  }

  // Enqueues a command with these arguments between the queue and the wait list.
  template <auto entry, class... Arguments>
  bool add(Arguments... arguments) {
    cl_event event = nullptr;
    const cl_event* waits = waits_.empty() ? nullptr : waits_.data();
    refused =
        refused || (api(native()).*entry)(native(), arguments..., waits_.size(), waits, &event) != CL_SUCCESS;
    if (refused) return false;
    last = opencl::adopt_event(event);
    if (!first) first = last;
    waits_.clear();
    if (!in_order) waits_.push_back(event);
    return true;
  }

  const Transfer& transfer_;
  cl_context context_ = nullptr;
  os::Vector<cl_event> waits_;
  Fences awaited_;  // keeps those events alive
};

}  // namespace

engine::Outcome substitute(const Transfer& transfer) {
  ClStream stream(transfer);
  return engine::substitute(transfer, stream);
}

}  // namespace gpuvm::preload
