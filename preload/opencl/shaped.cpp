#include "device/opencl/device.h"
#include "engine/shadow_copy.h"
#include "hooks/opencl/versions.h"
#include "memory/coherence.h"

namespace gpuvm::preload {
namespace {

using opencl::Api;
using opencl::HostLayout;

constexpr size_t max_edge_stretches = 24;

// One end of a copy between buffers.
struct Place {
  cl_mem buffer;
  const size_t* origin;
  size_t row_pitch, slice_pitch;
};

void copy_linear(const Shadowing& step, Place host_side, Place other) {
  const auto [from, to] = step.transfer.is_upload() ? std::pair(host_side, other) : std::pair(other, host_side);
  step.chain.add<&Api::clEnqueueCopyBuffer>(from.buffer, to.buffer, *from.origin, *to.origin,
                                            step.transfer.host.payload());
}

void copy_rect(const Shadowing& step, Place host_side, Place other) {
  const HostLayout& host = step.transfer.host;
  const size_t region[] = {host.row_bytes, host.rows, host.slices};
  const auto [from, to] = step.transfer.is_upload() ? std::pair(host_side, other) : std::pair(other, host_side);
  step.chain.add<&Api::clEnqueueCopyBufferRect>(from.buffer, to.buffer, from.origin, to.origin, region,
                                                from.row_pitch, from.slice_pitch, to.row_pitch, to.slice_pitch);
}

void copy_image(const Shadowing& step, cl_mem packed, size_t offset) {
  const Transfer& transfer = step.transfer;
  if (transfer.is_upload())
    step.chain.add<&Api::clEnqueueCopyBufferToImage>(packed, transfer.memory, offset, transfer.origin,
                                                     transfer.region);
  else
    step.chain.add<&Api::clEnqueueCopyImageToBuffer>(transfer.memory, packed, transfer.origin, transfer.region,
                                                     offset);
}

// Copies between the shadow, which is laid out like the host, and the program's object.
bool copy_whole(const Shadowing& step) {
  const Transfer& transfer = step.transfer;
  const size_t in_shadow[] = {step.array.offsets(transfer.host.span()).begin, 0, 0};
  const Place shadow{opencl::memory_of(step.shadow.buffer), in_shadow, transfer.host.row_pitch,
                     transfer.host.slice_pitch};
  if (transfer.shape == Transfer::Shape::linear) {
    copy_linear(step, shadow, {transfer.memory, &transfer.offset, 0, 0});
  } else if (transfer.shape == Transfer::Shape::rect) {
    copy_rect(step, shadow, {transfer.memory, transfer.origin, transfer.row_pitch, transfer.slice_pitch});
  } else if (transfer.host.is_dense()) {
    copy_image(step, shadow.buffer, in_shadow[0]);
  } else {
    // Images are copied only to and from packed rows. The driver keeps this buffer until its commands are over.
    Buffer* packed = step.shadow.device().allocate(transfer.host.payload());
    if (!packed) return false;
    constexpr size_t origin[3] = {};
    if (!transfer.is_upload()) copy_image(step, opencl::memory_of(*packed), 0);
    copy_rect(step, shadow, {opencl::memory_of(*packed), origin, 0, 0});
    if (transfer.is_upload()) copy_image(step, opencl::memory_of(*packed), 0);
    packed->destroy();
  }
  if (step.chain.refused()) return false;
  step.note_device_copy(transfer.host.payload());
  return true;
}

// The parts of the edges that are not gaps between rows; false if there are too many to send one by one.
bool list_stretches(const Shadowing& step, os::Vector<Range>& stretches) {
  for (Range rest : step.edges()) {
    for (Range stretch; !(stretch = step.transfer.host.first_stretch(rest)).empty(); rest.begin = stretch.end) {
      if (stretches.size() == max_edge_stretches) return false;
      stretches.push_back(stretch);
    }
  }
  return true;
}

template <auto entry>
void move_edge(const Shadowing& step, Range edge, Counter counter) {
  const Range offsets = step.array.offsets(edge);
  if (edge.empty() || !step.chain.add<entry>(opencl::memory_of(step.shadow.buffer), CL_FALSE, offsets.begin,
                                             edge.size(), edge.data()))
    return;
  step.shadow.note(offsets, step.transfer.lost_access(), step.chain.last());
  count(counter, edge.size());
}

}  // namespace

bool upload_shaped(const Shadowing& step) {
  const Range bytes = step.transfer.host.span();
  if (!to_device(step.array, step.shadow, step.pages, step.to_protect)) return false;
  step.wait_for_shadow(step.pages, Access::read);
  for (const Range edge : step.edges()) step.wait_for_shadow(edge, Access::write);
  for (const Range edge : step.edges()) move_edge<&Api::clEnqueueWriteBuffer>(step, edge, Counter::uploaded);
  const bool enqueued = copy_whole(step);
  step.shadow.note(step.array.offsets(bytes), Access::read, step.chain.last());
  stamps::note_write(step.transfer.memory);
  return enqueued;
}

bool download_shaped(const Shadowing& step) {
  const Range bytes = step.transfer.host.span();
  os::Vector<Range> stretches;
  if (!list_stretches(step, stretches)) return false;
  // The gaps keep their bytes by going to the shadow first, and nobody may change them in between.
  const bool has_gaps = !step.transfer.host.is_dense();
  if (has_gaps) {
    const auto is_unwatched = [&](Run run) { return !(run.copies & step.shadow.bit); };
    if (!to_device(step.array, step.shadow, step.pages, step.to_protect) ||
        !step.array.runs.hull_where(step.pages, is_unwatched).empty())
      return false;
  }
  step.wait_for_shadow(bytes, Access::write);
  if (!copy_whole(step)) return false;
  step.shadow.note(step.array.offsets(bytes), Access::write, step.chain.last());
  for (const Range stretch : stretches)
    move_edge<&Api::clEnqueueReadBuffer>(step, stretch, Counter::downloaded);
  opencl::api(step.chain.queue).clFlush(step.chain.queue);
  if (has_gaps) return leave_on(step.array, step.shadow, step.pages);
  written_on(step.array, step.shadow, step.pages, step.to_protect);
  return true;
}

}  // namespace gpuvm::preload
