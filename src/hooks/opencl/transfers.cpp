// The six commands that transfer.
#include "device/opencl/image_layout.h"
#include "hooks/opencl/call.h"
#include "hooks/opencl/versions.h"
#include "memory/edge_pins.h"
#include "stats/call_site.h"

namespace gpuvm::hooks {
namespace {

using Shape = Transfer::Shape;

// `enqueue` makes the real call, with the event pointer that it is given. `base` is the program's own pointer.
template <class Enqueue>
cl_int pass_through(const Transfer& transfer, const void* base, bool large, Enqueue enqueue) {
  const Range bytes = transfer.host.span();
  if (transfer.is_upload() && !transfer.blocking && !engine::work_may_wait_for_program())
    engine::wait_for_downloaded_edges(bytes);
  const Duration duration = transfer.blocking ? Duration::blocking
                            : large           ? Duration::lengthy
                                              : Duration::brief;
  return enqueue_using(transfer.queue, {{bytes, transfer.host_access()}}, duration, transfer.event,
                       [&](cl_event* out) {
                         if (!transfer.linear) unpin_edges_if_overrun(bytes);
                         if (transfer.shape == Shape::rect)
                           unpin_edges_if_overrun({address_of(base), bytes.end});
                         const InQueue until_noted(transfer.queue);
                         const cl_int error = enqueue(out);
                         if (transfer.is_upload() && error == CL_SUCCESS) versions::note_write(transfer.memory);
                         return error;
                       });
}

struct CommandName {
  cl_command_type type;
  const char* call;
};

// By shape and direction.
constexpr CommandName command_names[][2] = {
    {{CL_COMMAND_WRITE_BUFFER, "clEnqueueWriteBuffer"}, {CL_COMMAND_READ_BUFFER, "clEnqueueReadBuffer"}},
    {{CL_COMMAND_WRITE_BUFFER_RECT, "clEnqueueWriteBufferRect"},
     {CL_COMMAND_READ_BUFFER_RECT, "clEnqueueReadBufferRect"}},
    {{CL_COMMAND_WRITE_IMAGE, "clEnqueueWriteImage"}, {CL_COMMAND_READ_IMAGE, "clEnqueueReadImage"}}};

// The arguments that all six have.
struct Common {
  cl_command_queue queue;
  cl_bool blocking;
  const void* host;
  cl_uint wait_count;
  const cl_event* waits;
  cl_event* event;
};

// `place` are the real call's arguments between `blocking` and the wait list.
template <auto entry, class... Place>
cl_int run(Transfer& transfer, const Common& common, Place... place) {
  const SignalsBlocked blocked(signals_to_postpone());
  const CommandName& name = command_names[static_cast<size_t>(transfer.shape)][!transfer.is_upload()];
  const CallScope scope(name.call);
  transfer.type = name.type;
  transfer.queue = common.queue;
  transfer.blocking = common.blocking;
  transfer.wait_count = common.wait_count;
  transfer.waits = common.waits;
  transfer.event = common.event;
  SmallArguments::settle_all(transfer.origin, transfer.region, common.wait_count, common.waits, common.event);
  const std::optional<Bypass> unseen = bypass_by_size(transfer.host.payload());
  const engine::Outcome outcome = unseen ? engine::Outcome{false, *unseen} : front_end->substitute(transfer);
  const cl_int error =
      outcome.done ? CL_SUCCESS : pass_through(transfer, common.host, !unseen, [&](cl_event* out) {
        return call_command(api(common.queue).*entry, common.queue, transfer.memory, common.blocking, place...,
                            common.wait_count, common.waits, out);
      });
  if (error == CL_SUCCESS)
    count_transfer(transfer.queue, transfer.direction, transfer.host.payload(), transfer.blocking, outcome);
  return error;
}

template <class Host>
constexpr Direction direction_for = std::is_const_v<Host> ? Direction::upload : Direction::download;

template <auto entry, class Host>
cl_int transfer_linear(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t bytes,
                       Host* host, cl_uint wait_count, const cl_event* waits, cl_event* event) {
  Transfer transfer(direction_for<Host>, Shape::linear, buffer, HostLayout::of_bytes(host, bytes),
                    __builtin_return_address(0));
  transfer.offset = offset;
  return run<entry>(transfer, {queue, blocking, host, wait_count, waits, event}, offset, bytes, host);
}

template <auto entry, class Host>
cl_int transfer_rect(cl_command_queue queue, cl_mem buffer, cl_bool blocking, const size_t* origin,
                     const size_t* host_origin, const size_t* region, size_t row_pitch, size_t slice_pitch,
                     size_t host_row_pitch, size_t host_slice_pitch, Host* host, cl_uint wait_count,
                     const cl_event* waits, cl_event* event) {
  Transfer transfer(direction_for<Host>, Shape::rect, buffer,
                    HostLayout::of_rect(host, host_origin, region, host_row_pitch, host_slice_pitch),
                    __builtin_return_address(0));
  transfer.origin = origin;
  transfer.region = region;
  transfer.row_pitch = row_pitch;
  transfer.slice_pitch = slice_pitch;
  return run<entry>(transfer, {queue, blocking, host, wait_count, waits, event}, origin, host_origin, region,
                    row_pitch, slice_pitch, host_row_pitch, host_slice_pitch, host);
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

template <auto entry, class Host>
cl_int transfer_image(cl_command_queue queue, cl_mem image, cl_bool blocking, const size_t* origin,
                      const size_t* region, size_t row_pitch, size_t slice_pitch, Host* host,
                      cl_uint wait_count, const cl_event* waits, cl_event* event) {
  Transfer transfer(direction_for<Host>, Shape::image, image,
                    opencl::layout_of(image, host, region, row_pitch, slice_pitch),
                    __builtin_return_address(0));
  transfer.origin = origin;
  transfer.region = region;
  transfer.irregular = image && has_odd_pitches(image, transfer.host, slice_pitch);
  return run<entry>(transfer, {queue, blocking, host, wait_count, waits, event}, origin, region, row_pitch,
                    slice_pitch, host);
}

}  // namespace

void cover_transfers(Api& table) {
  table.clEnqueueReadBuffer = transfer_linear<&Api::clEnqueueReadBuffer>;
  table.clEnqueueWriteBuffer = transfer_linear<&Api::clEnqueueWriteBuffer>;
  table.clEnqueueReadBufferRect = transfer_rect<&Api::clEnqueueReadBufferRect>;
  table.clEnqueueWriteBufferRect = transfer_rect<&Api::clEnqueueWriteBufferRect>;
  table.clEnqueueReadImage = transfer_image<&Api::clEnqueueReadImage>;
  table.clEnqueueWriteImage = transfer_image<&Api::clEnqueueWriteImage>;
}

}  // namespace gpuvm::hooks
