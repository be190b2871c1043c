// The six commands that transfer.
#include "device/opencl/event.h"
#include "engine/device_lock.h"
#include "engine/tracking.h"
#include "hooks/callback_thread.h"
#include "hooks/opencl/call.h"
#include "hooks/opencl/transfer.h"
#include "hooks/opencl/versions.h"
#include "memory/pending_io.h"
#include "memory/pin.h"
#include "stats/call_site.h"

namespace gpuvm::preload {
namespace {

using opencl::HostLayout;
using Shape = Transfer::Shape;

// `enqueue` makes the real call, with the event pointer that it is given.
template <class Enqueue>
cl_int pass_through(const Transfer& transfer, bool large, Enqueue enqueue) {
  const Range bytes = transfer.host.span();
  if (transfer.is_upload() && !transfer.blocking && !any_user_event_unset())
    in_flight::wait_for_downloaded_edges(bytes);
  HostAccess hold;
  hold.add(bytes, transfer.host_access());
  if (transfer.shape != Shape::linear) unpin_if_overrun(bytes);
  if (transfer.host_base) unpin_if_overrun({address_of(transfer.host_base), bytes.end});
  const Enqueuing until_noted(transfer.queue);
  cl_event own = nullptr;
  const bool needs_fence = !transfer.blocking && (large || any_user_event_unset());
  const cl_int error = enqueue(needs_fence && !transfer.event ? &own : transfer.event);
  if (transfer.is_upload() && error == CL_SUCCESS) stamps::note_write(transfer.memory);
  if (error != CL_SUCCESS || transfer.blocking) return error;
  FenceRef fence;
  if (needs_fence) fence = transfer.event ? opencl::share_event(*transfer.event) : opencl::adopt_event(own);
  in_flight::add(transfer.queue, bytes, transfer.host_access(), std::move(fence));
  return error;
}

const char* call_name(const Transfer& transfer) {
  constexpr const char* names[][2] = {{"clEnqueueReadBuffer", "clEnqueueWriteBuffer"},
                                      {"clEnqueueReadBufferRect", "clEnqueueWriteBufferRect"},
                                      {"clEnqueueReadImage", "clEnqueueWriteImage"}};
  return names[static_cast<size_t>(transfer.shape)][transfer.is_upload()];
}

template <class Enqueue>
cl_int run(Transfer transfer, cl_bool blocking, cl_uint wait_count, const cl_event* waits, cl_event* event,
           Enqueue enqueue) {
  const HandlersDeferred deferred;
  const CallScope scope(call_name(transfer));
  transfer.blocking = blocking;
  transfer.wait_count = wait_count;
  transfer.waits = waits;
  transfer.event = event;
  SmallArguments::settle_all(transfer.origin, transfer.region, wait_count, waits, event);
  const std::optional<Bypass> unseen = bypass_by_size(transfer.host.payload());
  const Outcome outcome = unseen ? Outcome{{}, *unseen} : substitute(transfer);
  const cl_int error = outcome.result ? *outcome.result : pass_through(transfer, !unseen, enqueue);
  if (blocking) catch_up_on_callbacks();
  if (error == CL_SUCCESS) count_transfer(transfer.direction, transfer.host.payload(), outcome);
  return error;
}

template <class Host>
constexpr Direction direction_for = std::is_const_v<Host> ? Direction::upload : Direction::download;

template <auto entry, cl_command_type type, class Host>
cl_int transfer_linear(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t bytes,
                       Host* host, cl_uint wait_count, const cl_event* waits, cl_event* event) {
  Transfer transfer{direction_for<Host>, Shape::linear, type, queue, buffer, HostLayout::of_bytes(host, bytes)};
  transfer.offset = offset;
  transfer.caller = __builtin_return_address(0);
  return run(transfer, blocking, wait_count, waits, event, [&](cl_event* out) {
    return call_command(api(queue).*entry, queue, buffer, blocking, offset, bytes, host, wait_count, waits,
                        out);
  });
}

template <auto entry, cl_command_type type, class Host>
cl_int transfer_rect(cl_command_queue queue, cl_mem buffer, cl_bool blocking, const size_t* origin,
                     const size_t* host_origin, const size_t* region, size_t row_pitch, size_t slice_pitch,
                     size_t host_row_pitch, size_t host_slice_pitch, Host* host, cl_uint wait_count,
                     const cl_event* waits, cl_event* event) {
  Transfer transfer{direction_for<Host>,
                    Shape::rect,
                    type,
                    queue,
                    buffer,
                    HostLayout::of_rect(host, host_origin, region, host_row_pitch, host_slice_pitch)};
  transfer.origin = origin;
  transfer.region = region;
  transfer.row_pitch = row_pitch;
  transfer.slice_pitch = slice_pitch;
  transfer.host_base = host;
  transfer.caller = __builtin_return_address(0);
  return run(transfer, blocking, wait_count, waits, event, [&](cl_event* out) {
    return call_command(api(queue).*entry, queue, buffer, blocking, origin, host_origin, region, row_pitch,
                        slice_pitch, host_row_pitch, host_slice_pitch, host, wait_count, waits, out);
  });
}

// A flat image refuses a slice pitch, and drivers differ on which pitch parts the layers of a 1D array.
bool has_odd_pitches(cl_mem image, const HostLayout& host, size_t slice_pitch) {
  switch (info<cl_mem_object_type>(image, CL_MEM_TYPE)) {
    case CL_MEM_OBJECT_IMAGE1D_ARRAY: return host.row_pitch != host.slice_pitch;
    case CL_MEM_OBJECT_IMAGE2D_ARRAY:
    case CL_MEM_OBJECT_IMAGE3D: return false;
    default: return slice_pitch != 0;
  }
}

template <auto entry, cl_command_type type, class Host>
cl_int transfer_image(cl_command_queue queue, cl_mem image, cl_bool blocking, const size_t* origin,
                      const size_t* region, size_t row_pitch, size_t slice_pitch, Host* host,
                      cl_uint wait_count, const cl_event* waits, cl_event* event) {
  Transfer transfer{direction_for<Host>,
                    Shape::image,
                    type,
                    queue,
                    image,
                    HostLayout::of_image(host, image, region, row_pitch, slice_pitch)};
  transfer.origin = origin;
  transfer.region = region;
  transfer.caller = __builtin_return_address(0);
  transfer.irregular = image && has_odd_pitches(image, transfer.host, slice_pitch);
  return run(transfer, blocking, wait_count, waits, event, [&](cl_event* out) {
    return call_command(api(queue).*entry, queue, image, blocking, origin, region, row_pitch, slice_pitch, host,
                        wait_count, waits, out);
  });
}

}  // namespace

void count_transfer(Direction direction, size_t payload, const Outcome& outcome) {
  const bool up = direction == Direction::upload;
  count(Counter::transfers);
  count(up ? Counter::upload_requested : Counter::download_requested, payload);
  if (outcome.result) return;
  count(up ? Counter::uploaded : Counter::downloaded, payload);
  count(outcome.why_not, payload);
  if (outcome.pinned) count(Counter::pinned_moved, payload);
}

void cover_transfers(Api& table) {
  table.clEnqueueReadBuffer = transfer_linear<&Api::clEnqueueReadBuffer, CL_COMMAND_READ_BUFFER>;
  table.clEnqueueWriteBuffer = transfer_linear<&Api::clEnqueueWriteBuffer, CL_COMMAND_WRITE_BUFFER>;
  table.clEnqueueReadBufferRect = transfer_rect<&Api::clEnqueueReadBufferRect, CL_COMMAND_READ_BUFFER_RECT>;
  table.clEnqueueWriteBufferRect = transfer_rect<&Api::clEnqueueWriteBufferRect, CL_COMMAND_WRITE_BUFFER_RECT>;
  table.clEnqueueReadImage = transfer_image<&Api::clEnqueueReadImage, CL_COMMAND_READ_IMAGE>;
  table.clEnqueueWriteImage = transfer_image<&Api::clEnqueueWriteImage, CL_COMMAND_WRITE_IMAGE>;
}

}  // namespace gpuvm::preload
